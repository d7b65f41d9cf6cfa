//! `qoe completions`: a script that completes the command in a shell.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) fn run(args: &Args, all: &clap::Command) -> Result<ExitCode, Failure> {
    // The generator would offer hidden subcommands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("qoe").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    // Written straight to a pipe that closes, the generator would panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "qoe", &mut script);
    output::text(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

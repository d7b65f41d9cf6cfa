//! `qoe check`: validates a policy, and prints it resolved.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_policy::Policy;

use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy file
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Print JSON instead of YAML
    #[arg(long)]
    json: bool,
    /// Print a JSON Schema of the policy file, for editors
    #[arg(long, conflicts_with = "file")]
    schema: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    match &args.file {
        Some(file) if args.json => output::json(&read_policy(file)?)?,
        Some(file) => output::text(&read_policy(file)?.to_string())?,
        None => output::text(&Policy::json_schema())?,
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn read_policy(path: &Path) -> Result<Policy, Failure> {
    let file = File::open(path).map_err(|error| {
        Failure::usage(format!(
            "cannot open the policy {path:?}: {error}\n  help: name a readable YAML file"
        ))
    })?;
    Policy::read(&path.to_string_lossy(), file).map_err(Failure::usage)
}

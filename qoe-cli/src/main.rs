//! The `qoe` command. Each subcommand is a module with its `Args` and a `run`.

mod check;
mod completions;
mod doctor;
mod failure;
mod inspect;
#[cfg(test)]
mod manual;
mod output;
mod page;
mod plan;
mod profile;
mod run;
mod scope;
mod share;
mod submit;
mod verify;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::Failure;

/// Limits, progress and checkpoints for programs that run for days.
#[derive(Parser)]
#[command(name = "qoe", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate a policy, a jobs file, a recipe or a scenario, and print what it comes to
    Check(check::Args),
    /// Run any program under a policy, and pass on its exit status
    Run(run::Args),
    /// Show the progress and the use of one run, or of all your running jobs
    Status(watch::status::Args),
    /// Watch all your running jobs on one screen
    Top(watch::top::Args),
    /// Have a running job save now, and wait until it has
    Checkpoint(watch::act::Args),
    /// Have a running job save and stop, and wait until it has
    Stop(watch::act::Args),
    /// Change the limits of a running job
    Set(watch::act::SetArgs),
    /// Write a page that plots a run, and suggests what to request next time
    Report(watch::report::Args),
    /// List and verify the checkpoints of a run, and export what they hold
    Inspect(inspect::Args),
    /// Stop and kill a program in a copy of its folder, and show whether it resumes to the same results
    Verify(verify::Args),
    /// Measure what CPU and heap are worth to a program, and recommend a policy
    Profile(profile::Args),
    /// Run several jobs in one budget, and move CPU and memory to those that gain most
    Share(share::Args),
    /// Give a running `qoe share` one more job
    Add(share::add::Args),
    /// Have a running `qoe share` leave CPU and memory free for a time
    Reserve(share::reserve::Args),
    /// Have a running `qoe share` save and suspend its jobs, as before a reboot
    Drain(share::drain::Args),
    /// Replay a workload, pack jobs or choose machines, before anything is changed
    Plan(plan::Args),
    /// Be the parent of one job of `qoe share`
    #[command(hide = true)]
    Keep {
        /// The job's name, for whoever lists processes
        name: String,
    },
    /// Run a command or a jobs file on Slurm, through time limits, preemption and lost nodes
    Submit(submit::Args),
    /// Have a Slurm job save, and go on on another node
    Migrate(watch::migrate::Args),
    /// Be the batch process of one job of `qoe submit`
    #[command(hide = true)]
    Attend(submit::attend::Args),
    /// Say what this machine can enforce, and how to get the rest
    Doctor(doctor::Args),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let own = <submit::Args as clap::Args>::augment_args(clap::Command::new("submit"));
    let (words, for_sbatch) = match submit::words::split(std::env::args_os(), &own) {
        Ok(parts) => parts,
        Err(cause) => return Failure::usage(cause).report(),
    };
    let outcome = match Cli::parse_from(words).command {
        Command::Check(args) => check::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Run(args) => run::run(args),
        Command::Verify(args) => verify::run(&args),
        Command::Profile(args) => profile::run(&args),
        Command::Status(args) => watch::status::run(&args),
        Command::Top(args) => watch::top::run(&args),
        Command::Report(args) => watch::report::run(&args),
        Command::Completions(args) => completions::run(&args, &Cli::command()),
        Command::Checkpoint(args) => watch::act::checkpoint(&args),
        Command::Stop(args) => watch::act::stop(&args),
        Command::Set(args) => watch::act::set(&args),
        Command::Share(args) => share::run(&args),
        Command::Add(args) => share::add::run(&args),
        Command::Reserve(args) => share::reserve::run(&args),
        Command::Drain(args) => share::drain::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Keep { .. } => share::keep(),
        Command::Submit(args) => submit::run(&args, for_sbatch),
        Command::Migrate(args) => watch::migrate::run(&args),
        Command::Attend(args) => submit::attend::run(args),
        Command::Doctor(args) => doctor::run(&args),
    };
    outcome.unwrap_or_else(Failure::report)
}

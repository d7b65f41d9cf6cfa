//! The `qoe` command, run as a user runs it.

mod check;
#[path = "../../../.ci/cluster.rs"]
mod cluster;
mod curves;
mod defaults;
mod doctor;
mod inspect;
mod lab;
mod limits;
mod linked;
mod ordeals;
mod outcomes;
mod outdated;
mod packing;
mod plan_choices;
mod plan_limits;
mod profile;
mod python;
mod queue;
mod recipes;
mod replay;
mod report;
mod run;
mod scenario;
mod schema;
mod share;
mod signals;
mod slurm;
mod soak;
mod verify;
mod watch;

use std::process::{Command, Output};

/// What a finished command left.
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

fn qoe(args: &[&str]) -> Outcome {
    Command::new(env!("CARGO_BIN_EXE_qoe")).args(args).output().unwrap().into()
}

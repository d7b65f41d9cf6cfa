//! `qoe check`: validates a policy, and prints it resolved.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_policy::{HeapRule, Policy};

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
    match args.file.as_deref().map(read_policy).transpose()? {
        Some(policy) if args.json => {
            output::json(&policy)?;
            // JSON has no comments, and what is printed must remain a valid policy.
            let _ = io::stderr().write_all(norms(&policy).as_bytes());
        }
        Some(policy) => output::text(&format!("{policy}{}", norms(&policy)))?,
        None => output::text(&Policy::json_schema())?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A comment line on the policy's matrix, or nothing if it has none.
fn norms(policy: &Policy) -> String {
    match policy.heap.as_ref().map(|heap| &heap.resize) {
        Some(HeapRule::Matrix(matrix)) => format!("# The heap's matrix: {}\n", matrix.norms()),
        _ => String::new(),
    }
}

pub(crate) fn read_policy(path: &Path) -> Result<Policy, Failure> {
    let file = File::open(path).map_err(|error| {
        Failure::usage(format!(
            "cannot open the policy {path:?}: {error}\n  help: name a readable YAML file"
        ))
    })?;
    Policy::read(&path.to_string_lossy(), file).map_err(Failure::usage)
}

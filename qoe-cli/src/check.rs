//! `qoe check`: validates a policy, a jobs file, a recipe or a scenario, and prints what it comes to.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_policy::recipe::Recipe;
use rt_policy::share::JobsFile;
use rt_policy::{HeapRule, Policy};
use rt_sched::scenario::Scenario;

use crate::failure::Failure;
use crate::{output, plan};

/// Enough for any reader to see that a file is too large.
const MOST_BYTES: u64 = 2 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy, the jobs file, the recipe or the scenario
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Print JSON instead of YAML
    #[arg(long)]
    json: bool,
    /// Print a JSON Schema of this kind of file, for editors
    #[arg(long, value_name = "KIND", conflicts_with = "file")]
    #[arg(num_args = 0..=1, default_missing_value = "policy")]
    schema: Option<Kind>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Policy,
    Jobs,
    Recipe,
    Scenario,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    match (&args.file, args.schema) {
        (Some(path), _) => check(path, args.json)?,
        (None, Some(Kind::Jobs)) => output::text(&JobsFile::json_schema())?,
        (None, Some(Kind::Recipe)) => output::text(&Recipe::json_schema())?,
        (None, Some(Kind::Scenario)) => output::text(&Scenario::json_schema())?,
        (None, _) => output::text(&Policy::json_schema())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn check(path: &Path, as_json: bool) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes)).map_err(
        |error| {
            Failure::usage(format!(
                "cannot read {path:?}: {error}\n  help: name a readable YAML file"
            ))
        },
    )?;
    if Scenario::is_meant(&bytes) {
        return plan::run::outline(&plan::run::read(path, &bytes[..])?, as_json);
    }
    if JobsFile::is_meant(&bytes) {
        let jobs = rt_node::jobs_file::read(path, &bytes[..]).map_err(Failure::usage)?;
        return if as_json { output::json(&jobs) } else { output::text(&jobs.to_string()) };
    }
    if Recipe::is_meant(&bytes) {
        let recipe = Recipe::read(&path.to_string_lossy(), &bytes[..]).map_err(Failure::usage)?;
        return if as_json { output::json(&recipe) } else { output::text(&recipe.to_string()) };
    }
    let policy = Policy::read(&path.to_string_lossy(), &bytes[..]).map_err(Failure::usage)?;
    if !as_json {
        return output::text(&format!("{policy}{}", norms(&policy)));
    }
    output::json(&policy)?;
    // JSON has no comments, and what is printed must remain a valid policy.
    let _ = io::stderr().write_all(norms(&policy).as_bytes());
    Ok(())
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

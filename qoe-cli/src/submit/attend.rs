//! `qoe attend`: the one line of a batch script that does anything.
//!
//! A job may wait in the queue while qoe is upgraded, so these options are only ever added to.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rt_node::slurm::Attendant;
use rt_policy::recipe::{Choice, Recipe};

use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long)]
    dir: PathBuf,
    #[arg(long)]
    policy: Option<PathBuf>,
    #[arg(long)]
    policy_text: Option<String>,
    #[arg(long)]
    progress: Option<String>,
    #[arg(long)]
    total: Option<f64>,
    #[arg(long)]
    recipe: Option<String>,
    #[arg(long)]
    recipe_text: Option<String>,
    #[arg(long)]
    may_start_over: Option<bool>,
    #[arg(long)]
    tries: u32,
    #[arg(long, value_parser = rt_policy::amount::time)]
    margin: Option<Duration>,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let recipe =
        match args.recipe_text.map(|text| Recipe::read("the job's recipe", text.as_bytes())) {
            Some(recipe) => Choice::Own(Box::new(recipe.map_err(Failure::usage)?)),
            None => crate::run::recipe(args.recipe.as_deref())?,
        };
    let may_start_over = args.may_start_over.unwrap_or(false);
    let Args { dir, policy, policy_text, progress, total, tries, margin, command, .. } = args;
    let attendant = Attendant {
        dir,
        command,
        policy,
        policy_text,
        progress,
        total,
        recipe,
        may_start_over,
        tries,
        margin,
    };
    Ok(ExitCode::from(attendant.run()?))
}

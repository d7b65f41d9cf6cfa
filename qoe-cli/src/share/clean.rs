//! `qoe clean`: has a supervisor forget the jobs that have ended.

use std::process::ExitCode;

use rt_core::text::counted;
use rt_node::share::ShareRequest;

use super::contact::Contact;
use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    contact: Contact,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut supervisor = args.contact.find()?;
    let mut names =
        Vec::from_iter(supervisor.ask(&ShareRequest::Clean)?.jobs.into_iter().map(|it| it.name));
    names.sort();
    match names.len() {
        _ if args.contact.json => output::json(&names)?,
        0 => output::text("there is no job to forget")?,
        count => {
            let (jobs, dir) = (counted(count, "job"), supervisor.dir.join("jobs"));
            output::text(&format!("forgot {jobs}; output and checkpoints stay in {dir:?}"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

//! `qoe retry`: gives a job that has ended unfinished one more try.

use std::process::ExitCode;

use rt_node::share::ShareRequest;

use super::contact::{Contact, owner_of};
use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job, a task such as sweep:3, or an array, of which the tasks that have not finished are tried
    name: String,
    #[command(flatten)]
    contact: Contact,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut all = args.contact.find_all()?;
    let Some((at, _)) = owner_of(&args.name, &mut all)? else {
        let help = "`qoe status` lists the jobs; a jobs file's need `qoe share --stay`, or `qoe submit` again";
        return Err(Failure::usage(format!(
            "no supervisor that runs has a job {:?}\n  help: {help}",
            args.name
        )));
    };
    let rows = all[at].ask(&ShareRequest::Retry(args.name.clone()))?.jobs;
    super::tell_of_queued(&args.name, &rows, args.contact.json)
}

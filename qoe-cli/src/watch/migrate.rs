//! `qoe migrate`: has a Slurm job save, and go on on another node.

use std::process::ExitCode;

use rt_control::{Migration, State, Status};
use rt_node::slurm;

use super::act::{self, explain, report, wait};
use super::target::Target;
use crate::failure::Failure;
use crate::output::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    act: act::Args,
    /// The node to go to [default: any that it does not run on]
    #[arg(long, value_name = "NODE")]
    to: Option<String>,
}

fn restarts(status: &Status) -> Option<u32> {
    status.slurm.as_ref()?.restarts
}

pub(crate) fn run(Args { act: args, to }: &Args) -> Result<ExitCode, Failure> {
    let mut target = Target::find(&args.run)?;
    let fail =
        |status: &Status, why: &str| Failure::other(printable(format!("{}: {why}", status.name)));
    if target.status.state.has_ended() {
        return Err(target.out_of_reach());
    } else if !slurm::is_attended(&target.status) {
        return Err(Failure::other(format!(
            "{} cannot move, since `qoe submit` has not started it\n  help: `qoe stop` it, and give \
             the same command on the other machine",
            printable(&target.status.name)
        )));
    }
    let before = restarts(&target.status);
    let reply = slurm::ask(&target.status, &Migration { to: to.clone(), why: None }.request());
    let reply = reply.map_err(|error| explain(&target, error))?;
    if args.no_wait {
        return report(&reply, args.json, "a move is asked for");
    }
    wait(args, "the job to save, and Slurm to start it again", || {
        target.refresh().map_err(|error| explain(&target, error))?;
        let status = &target.status;
        let has_moved = status.state == State::Running && restarts(status) > before;
        Ok((has_moved || status.state.has_ended()).then_some(()))
    })?;
    let status = &target.status;
    let nodes = status.slurm.as_ref().and_then(|job| job.nodes.as_deref()).unwrap_or_default();
    let left = reply.slurm.as_ref().and_then(|job| job.nodes.as_deref());
    match status.state {
        State::Running if left == Some(nodes) => Err(fail(
            status,
            &format!("Slurm has started it on {nodes} again; its output says why"),
        )),
        State::Running => report(status, args.json, &format!("runs on {nodes} now")),
        State::Finished => report(status, args.json, "finished"),
        state => Err(fail(status, status.message.as_deref().unwrap_or(state.name()))),
    }
}

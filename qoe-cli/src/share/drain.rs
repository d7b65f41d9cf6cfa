//! `qoe drain`: has every job that can save itself do so, as before a reboot.

use std::process::ExitCode;
use std::time::Duration;

use rt_control::{State, Status};
use rt_node::jobs_file::{now, zone};
use rt_node::share::ShareRequest;
use rt_policy::share::When;

use super::contact::Contact;
use super::reserve::list;
use crate::failure::Failure;
use crate::output::{self, printable};

const LOOK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Have them saved by then, as in 18:00, and return at once [default: now, and wait for it]
    #[arg(long, value_name = "TIME")]
    from: Option<When>,
    /// When the jobs go on [default: after --release, or after a reboot]
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    /// End the drain now
    #[arg(long, conflicts_with_all = ["from", "until"])]
    release: bool,
    #[command(flatten)]
    contact: Contact,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (mut supervisor, now) = (args.contact.find()?, now());
    let show = |status: &Status, text: &str| {
        if args.contact.json { output::json(status) } else { output::text(text) }
            .map(|()| ExitCode::SUCCESS)
    };
    if args.release {
        return show(
            &supervisor.ask(&ShareRequest::Release("drain".to_owned()))?,
            "drain: released",
        );
    }
    let from = args.from.map(|from| from.after(now, &zone())).filter(|from| *from > now);
    let until = args.until.map(|until| until.after(from.unwrap_or(now), &zone()));
    let mut status = supervisor.ask(&ShareRequest::Drain { from, until })?;
    if from.is_some() {
        return show(&status, &list(&status));
    }
    loop {
        if !status.reservations.iter().any(|it| it.name == "drain") {
            return Err(Failure::other("the drain has ended before all jobs were saved"));
        }
        std::thread::sleep(LOOK);
        status = supervisor.status()?;
        if status.state == State::Suspended {
            break;
        }
    }
    if args.contact.json {
        output::json(&status)?;
    }
    let alive = status.jobs.iter().filter(|job| job.allocation.is_some());
    match Vec::from_iter(alive.map(|job| printable(&job.name))).join(", ") {
        none if none.is_empty() && args.contact.json => {}
        none if none.is_empty() => output::text("drained: no job runs")?,
        names => {
            let help = "wait for them, or end them with `qoe stop`";
            return Err(Failure::other(format!(
                "these cannot save themselves, and run on: {names}\n  help: {help}"
            )));
        }
    }
    Ok(ExitCode::SUCCESS)
}

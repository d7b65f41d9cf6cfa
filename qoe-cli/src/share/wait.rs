//! `qoe wait`: waits for jobs to end.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rt_control::{State, Status};
use rt_node::share::ShareRequest;
use rt_policy::share::Array;

use super::contact::{Contact, Supervisor, absence, owner_of};
use crate::failure::Failure;
use crate::output::{self, printable};
use crate::watch;

/// So many jobs that have not finished are named.
const LISTED: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Jobs or arrays, or the folders of runs [default: all the jobs of your supervisors]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Fail if they have not ended in this time, such as 30s or 5min; they go on
    #[arg(long, value_name = "TIME", value_parser = rt_policy::amount::time)]
    timeout: Option<Duration>,
    #[command(flatten)]
    contact: Contact,
}

/// The pauses between looks, which thin out.
struct Pace {
    start: Instant,
    timeout: Option<Duration>,
}

impl Pace {
    fn pause(&self, awaited: &str) -> Result<(), Failure> {
        let waited = self.start.elapsed();
        if self.timeout.is_some_and(|timeout| waited >= timeout) {
            let cause = format!("gave up waiting for {}, which has not ended", printable(awaited));
            return Err(Failure::other(cause));
        }
        std::thread::sleep((waited / 100).clamp(Duration::from_millis(10), Duration::from_secs(1)));
        Ok(())
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let pace = Pace { start: Instant::now(), timeout: args.timeout };
    let ended = match args.names.is_empty() {
        true => wait_for_all(args.contact.find_all()?, &pace)?,
        false => wait_for_named(args, &pace)?,
    };
    if args.contact.json {
        output::json(&ended)?;
    }
    let unfinished = Vec::from_iter(ended.iter().filter(|job| job.state != State::Finished));
    if unfinished.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let line = |job: &&Status| {
        printable(format!("  {}: {}", job.name, job.message.as_deref().unwrap_or(job.state.name())))
    };
    let mut lines = vec!["these have not finished".to_owned()];
    lines.extend(unfinished.iter().take(LISTED).map(line));
    lines.extend(
        (unfinished.len() > LISTED).then(|| format!("  and {} more", unfinished.len() - LISTED)),
    );
    lines.push("  help: `qoe logs NAME` shows a job's output, `qoe retry NAME` tries it again, and `qoe clean` forgets it".to_owned());
    Err(Failure::other(lines.join("\n")))
}

/// Gives the jobs that have not finished.
fn wait_for_all(all: Vec<Supervisor>, pace: &Pace) -> Result<Vec<Status>, Failure> {
    if all.is_empty() {
        return Err(absence());
    }
    let unfinished = all.into_iter().map(|supervisor| wait_for_jobs_of(supervisor, pace));
    Ok(unfinished.collect::<Result<Vec<_>, _>>()?.concat())
}

fn wait_for_jobs_of(mut supervisor: Supervisor, pace: &Pace) -> Result<Vec<Status>, Failure> {
    while let Some(status) = supervisor.ask_while_it_runs(&ShareRequest::Unfinished)? {
        match status.jobs.iter().find(|job| !job.state.has_ended()) {
            Some(job) => pace.pause(&job.name)?,
            None => return Ok(status.jobs),
        }
    }
    let mut jobs = left_by(&supervisor.dir)?;
    jobs.retain(|job| job.state != State::Finished);
    Ok(jobs)
}

/// The jobs of a supervisor that has ended, of which none will now be heard of.
fn left_by(dir: &Path) -> Result<Vec<Status>, Failure> {
    let mut jobs = rt_node::share::stored_jobs(dir)?;
    for job in jobs.iter_mut().filter(|job| !job.state.has_ended()) {
        job.message = Some("its supervisor has ended; start that again".to_owned());
    }
    Ok(jobs)
}

fn wait_for_named(args: &Args, pace: &Pace) -> Result<Vec<Status>, Failure> {
    let mut all = args.contact.find_all()?;
    // Each with its supervisor. All are looked at in turn, since one that has finished is forgotten in time.
    let mut jobs = Vec::new();
    for name in &args.names {
        jobs.push(match owner_of(name, &mut all)? {
            Some((at, status)) => (Some(at), status),
            None => (None, unsupervised(name)?),
        });
    }
    let mut is_gone = vec![false; all.len()];
    loop {
        let is_open = |(at, job): &(Option<usize>, Status)| {
            !job.state.has_ended()
                && at.is_none_or(|at| !is_gone[at])
                && job.state != State::Unknown
        };
        let open = Vec::from_iter((0..jobs.len()).filter(|it| is_open(&jobs[*it])));
        let Some(first) = open.first() else {
            return Ok(jobs.into_iter().map(|it| it.1).collect());
        };
        pace.pause(&jobs[*first].1.name)?;
        for index in open {
            let (name, (at, job)) = (&args.names[index], &mut jobs[index]);
            let Some(at) = *at else {
                *job = watch::status_of(job.dir().unwrap_or(name.as_ref()))?;
                continue;
            };
            let row =
                match all[at].ask_while_it_runs(&ShareRequest::Outcomes(vec![name.clone()]))? {
                    Some(mut status) => status.jobs.pop(),
                    None => {
                        is_gone[at] = true;
                        worst(name, left_by(&all[at].dir)?)
                    }
                };
            let message = Some("it was forgotten before its end was seen".to_owned());
            *job = row.unwrap_or(Status {
                name: name.clone(),
                state: State::Unknown,
                message,
                ..Status::default()
            });
        }
    }
}

/// Of the job or the array `name` among `jobs`, one that has not finished if there is any.
fn worst(name: &str, jobs: Vec<Status>) -> Option<Status> {
    let own = jobs.into_iter().filter(|job| Array::covers(name, &job.name));
    own.min_by_key(|job| job.state == State::Finished)
}

/// A job of a supervisor that has ended, a job on Slurm, or any other run.
fn unsupervised(name: &str) -> Result<Status, Failure> {
    if let Some(job) = super::stored_job_dir(name).and_then(|dir| rt_node::slurm::look(&dir, None))
    {
        return Ok(job);
    }
    match super::likely_dirs().into_iter().find_map(|dir| worst(name, left_by(&dir).ok()?)) {
        Some(job) if job.state.has_ended() => Ok(job),
        Some(job) => Ok(Status { state: State::Unknown, ..job }),
        None => watch::status_of(name.as_ref()),
    }
}

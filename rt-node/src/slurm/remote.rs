//! Acts on a submitted job from the login node: [`ask`] and [`stop`].

use std::path::Path;
use std::time::{Duration, Instant};

use rt_control::{Error, Kind, PostedRequest, Request, State, Status};

use super::queue::Queue;
use super::{record, tools, view};

/// An attendant looks every two seconds, and may have to ask the controller before it answers.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(200);

/// Whether `status`, from [`look`](super::look), is that of a job that Slurm runs or will run.
pub fn is_attended(status: &Status) -> bool {
    status.slurm.as_ref().is_some_and(|job| job.restarts.is_some()) && !status.state.has_ended()
}

fn post(status: &Status, request: &Request) -> Result<PostedRequest, Error> {
    let (job, dir) = status.slurm.as_ref().zip(status.identity.dir.as_ref()).ok_or(Error::Gone)?;
    let refuse = |why: &str| Err(Error::Refused(why.to_owned()));
    match status.state {
        _ if status.kind == Kind::Supervisor && !status.jobs.is_empty() => {
            refuse("this is an array\n  help: name the folder of one of its tasks")
        }
        State::Queued => refuse("the job waits in Slurm's queue\n  help: ask again once it runs"),
        _ => Ok(record::mailbox(Path::new(dir), &job.id, job.restarts.unwrap_or(0)).post(request)?),
    }
}

fn hear(posted: &PostedRequest, since: Instant) -> Result<Status, Error> {
    loop {
        match posted.reply()? {
            Some(status) => return Ok(status),
            None if since.elapsed() > PATIENCE => return Err(Error::Silent),
            None => std::thread::sleep(PAUSE),
        }
    }
}

/// Sends `request` to the job's attendant, through the run's folder, and waits for the reply.
///
/// # Errors
/// [`Error::Refused`] with the reason, or [`Error::Silent`] after 20 s.
pub fn ask(status: &Status, request: &Request) -> Result<Status, Error> {
    let mut reply = hear(&post(status, request)?, Instant::now())?;
    reply.name = status.name.clone();
    reply.slurm = status.slurm.clone();
    Ok(reply)
}

/// Stops a job, or all tasks of an array, for good. One that runs takes as long to save as it needs.
/// One that waits, or does not answer, is cancelled.
///
/// # Errors
/// If Slurm does not cancel it.
pub fn stop(status: &Status) -> Result<(), crate::Error> {
    let all = if status.jobs.is_empty() { std::slice::from_ref(status) } else { &status.jobs };
    let request = Request::Stop { job: None, why: None };
    let (waiting, running): (Vec<_>, Vec<_>) =
        all.iter().filter(|it| is_attended(it)).partition(|it| it.state == State::Queued);
    // First, or they would start in the place of those that stop.
    cancel(&waiting)?;
    let since = Instant::now();
    let all_posted = Vec::from_iter(running.into_iter().map(|job| (job, post(job, &request))));
    let has_heard = |posted: &Result<PostedRequest, Error>| {
        posted.as_ref().is_ok_and(|posted| hear(posted, since).is_ok())
    };
    cancel(&Vec::from_iter(all_posted.iter().filter(|it| !has_heard(&it.1)).map(|it| it.0)))
}

fn cancel(jobs: &[&Status]) -> Result<(), crate::Error> {
    let dir = jobs.first().and_then(|job| job.identity.dir.as_ref());
    if let Some(why) = dir.and_then(|dir| view::why_out_of_reach(Path::new(dir))) {
        return Err(crate::Error::Slurm(format!("{why}\n  help: stop it from there")));
    }
    let ids = Vec::from_iter(jobs.iter().filter_map(|job| Some(job.slurm.as_ref()?.id.as_str())));
    // `scancel` joins the tasks of one array into one request.
    for some in ids.chunks(1000) {
        let outcome = tools::run("scancel", &[&["--quiet"], some].concat());
        Queue::forget();
        outcome.map_err(crate::Error::Slurm)?;
    }
    Ok(())
}

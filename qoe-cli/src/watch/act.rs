//! `qoe checkpoint`, `qoe stop` and `qoe set`: they act on a running job.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rt_control::{Checkpoint, Error, Kind, Request, State, Status, Time};
use rt_node::slurm;

use super::target::Target;
use super::{PATIENCE, printable_lines, words};
use crate::failure::Failure;
use crate::output::{self, printable, tell};

/// Looks begin this far apart, and thin out to one a second.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// After so long, the user is told what the command waits for.
const NOTICE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A run's folder, or a running job's name
    #[arg(value_hint = clap::ValueHint::DirPath)]
    pub(super) run: PathBuf,
    /// Ask, and return at once
    #[arg(long)]
    pub(super) no_wait: bool,
    /// Fail if it has not happened in this time, such as 30s or 5min; the request stands
    #[arg(long, value_name = "TIME", conflicts_with = "no_wait", value_parser = rt_policy::amount::time)]
    timeout: Option<Duration>,
    /// Print the job's status afterwards, as JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct SetArgs {
    /// A run's folder, or a running job's name
    #[arg(value_hint = clap::ValueHint::DirPath)]
    run: PathBuf,
    /// As in cpu=50%, memory=2GiB, heap=500MiB or a domain's licences=4; the value `none` lifts a
    /// limit, and `policy` goes back to the policy's
    #[arg(required = true, value_name = "NAME=LIMIT")]
    settings: Vec<String>,
    /// Print the job's status afterwards, as JSON
    #[arg(long)]
    json: bool,
}

/// Sends the request that `make` gives to the job, or to what runs it if it has no socket here.
fn send(target: &mut Target, make: impl Fn(Option<String>) -> Request) -> Result<Status, Error> {
    if let Some(client) = &mut target.client {
        return client.ask(&make(None), PATIENCE);
    } else if slurm::is_attended(&target.status) {
        return slurm::ask(&target.status, &make(None));
    }
    let (mut supervisor, name) = target.supervisor()?.ok_or(Error::Gone)?;
    let reply = supervisor.ask(&make(Some(name.clone())), PATIENCE)?;
    let time = reply.time;
    let mut row = row_of(reply, &name).ok_or(Error::Gone)?;
    row.time = time;
    Ok(row)
}

fn row_of(supervisor: Status, name: &str) -> Option<Status> {
    supervisor.jobs.into_iter().find(|job| job.name == name)
}

pub(super) fn explain(target: &Target, error: Error) -> Failure {
    match error {
        Error::Gone if target.client.is_none() => target.out_of_reach(),
        _ => {
            Failure::other(printable_lines(&format!("{}: {error}", printable(&target.status.name))))
        }
    }
}

pub(super) fn report(status: &Status, as_json: bool, line: &str) -> Result<ExitCode, Failure> {
    match as_json {
        true => output::json(status)?,
        false => output::text(&printable(format!("{}: {line}", status.name)))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Calls `look` until it gives something.
pub(super) fn wait<T>(
    args: &Args,
    what: &str,
    mut look: impl FnMut() -> Result<Option<T>, Failure>,
) -> Result<T, Failure> {
    let (start, mut notice) = (Instant::now(), Some(format!("waiting for {what}")));
    loop {
        if let Some(found) = look()? {
            return Ok(found);
        }
        let waited = start.elapsed();
        if args.timeout.is_some_and(|timeout| waited >= timeout) {
            return Err(Failure::other(format!("gave up waiting for {what}; the request stands")));
        }
        if let Some(line) = notice.take_if(|_| waited >= NOTICE) {
            tell(&line);
        }
        std::thread::sleep((waited / 10).clamp(FIRST_PAUSE, Duration::from_secs(1)));
    }
}

pub(crate) fn checkpoint(args: &Args) -> Result<ExitCode, Failure> {
    let mut target = Target::find(&args.run)?;
    if target.status.kind == Kind::Supervisor && !args.no_wait {
        return checkpoint_all(args, target);
    }
    let reply = send(&mut target, |job| Request::Checkpoint { job });
    let reply = reply.map_err(|error| explain(&target, error))?;
    if args.no_wait {
        return report(&reply, args.json, "a checkpoint is asked for");
    }
    let asked = reply.time.unwrap_or_else(Time::now);
    let newest = wait(args, "the job's next safe point, and its save", || {
        target.refresh().map_err(|error| explain(&target, error))?;
        let fail = |why| Failure::other(printable(format!("{}: {why}", reply.name)));
        saved_since(asked, &reply, &target.status).map_err(fail)
    })?;
    let size = newest.bytes.map(|size| format!(" ({})", words::bytes(size))).unwrap_or_default();
    report(&target.status, args.json, &format!("checkpoint {} is saved{size}", newest.generation))
}

/// The checkpoint that was `asked` of a job which was then as `before`, or why there will be none.
fn saved_since(asked: Time, before: &Status, now: &Status) -> Result<Option<Checkpoint>, String> {
    let generation = |status: &Status| status.checkpoints.newest.map(|newest| newest.generation);
    match &now.checkpoints.failure {
        _ if generation(now) != generation(before) && now.checkpoints.has_one_since(asked) => {
            Ok(now.checkpoints.newest)
        }
        Some(failure) if failure.time >= asked => Err(failure.text.clone()),
        _ if now.state.has_ended() || now.state == State::Queued => {
            Err("the job has ended before its next checkpoint".to_owned())
        }
        _ => Ok(None),
    }
}

/// Each of a supervisor's jobs that could save. One that runs is asked, since on a full disk its
/// log says nothing.
fn savers(supervisor: &Status) -> impl Iterator<Item = Status> {
    let dirs =
        supervisor.jobs.iter().filter(|job| job.checkpoints.can_save).filter_map(Status::dir);
    dirs.filter_map(|dir| Some(Target::of_folder(dir).ok()?.status))
}

fn checkpoint_all(args: &Args, mut target: Target) -> Result<ExitCode, Failure> {
    let (mut awaited, asked) =
        (Vec::from_iter(savers(&target.status).filter(|it| it.kind == Kind::Linked)), Time::now());
    send(&mut target, |job| Request::Checkpoint { job }).map_err(|it| explain(&target, it))?;
    let (mut saved, mut failures) = (0, Vec::new());
    wait(args, "each job's next safe point, and its save", || {
        while let Some(before) = awaited.last() {
            let now =
                Target::of_folder(before.identity.dir.as_deref().unwrap_or_default().as_ref())?
                    .status;
            match saved_since(asked, before, &now) {
                Ok(Some(_)) => saved += 1,
                Ok(None) if now.identity.process == before.identity.process => return Ok(None),
                Ok(None) => failures.push(format!("{}: it has started again unsaved", now.name)),
                Err(_) if now.state == State::Finished => {}
                Err(why) => failures.push(format!("{}: {why}", now.name)),
            }
            awaited.pop();
        }
        Ok(Some(()))
    })?;
    if !failures.is_empty() {
        return Err(Failure::other(printable_lines(&failures.join("\n"))));
    }
    target.refresh().map_err(|error| explain(&target, error))?;
    report(&target.status, args.json, &format!("jobs that have saved: {saved}"))
}

pub(crate) fn stop(args: &Args) -> Result<ExitCode, Failure> {
    let mut target = Target::find(&args.run)?;
    if slurm::is_attended(&target.status) {
        return stop_on_slurm(args, target);
    }
    let before = target.status.clone();
    let stop = |job| Request::Stop { job, why: None };
    // A supervisor would start the job again, were it not the one to stop it.
    let mut supervisor = target.supervisor().map_err(|error| explain(&target, error))?;
    let reply = match &mut supervisor {
        Some((client, name)) => client
            .ask(&stop(Some(name.clone())), PATIENCE)
            .map(|reply| row_of(reply, name).unwrap_or(before.clone())),
        None => send(&mut target, stop),
    };
    let reply = reply.map_err(|error| explain(&target, error))?;
    if args.no_wait {
        return report(&reply, args.json, "a stop is asked for");
    }
    let what =
        if before.checkpoints.can_save { "the job to save and end" } else { "the job to end" };
    let ended = wait(args, what, || {
        if let Some((client, name)) = &mut supervisor {
            match client.ask(&Request::Status, PATIENCE).map(|reply| row_of(reply, name)) {
                Ok(Some(row)) => return Ok(Some(row).filter(|row| row.state.has_ended())),
                Err(Error::Silent) => return Ok(None),
                _ => supervisor = None,
            }
        }
        target.refresh().map_err(|error| explain(&target, error))?;
        let status = &target.status;
        if status.identity.process == before.identity.process {
            return Ok(Some(status.clone()).filter(|status| status.state.has_ended()));
        }
        // Another process answers now, such as the `qoe run` of a script that goes on.
        Ok(Some(status.clone()))
    })?;
    // Only the job's own log says whether it has saved.
    let logged = target.dir().and_then(|dir| rt_control::read_status(&dir).ok());
    let says_more = |it: &Status| {
        let is_unsaved =
            before.checkpoints.can_save && matches!(it.state, State::Failed | State::Killed);
        it.identity.process == before.identity.process && (is_unsaved || !ended.state.has_ended())
    };
    let ended = logged.filter(says_more).unwrap_or(ended);
    let line = match (ended.state, &ended.message) {
        (state, _) if !state.has_ended() => "stopped, and something has started it again",
        (State::Killed, _) if !before.checkpoints.can_save => {
            "ended by SIGTERM, with no saver to save it"
        }
        (State::Killed, _) => "killed before it had saved",
        (_, Some(message)) => message,
        (state, None) => state.name(),
    };
    if ended.state == State::Failed || ended.state == State::Killed && before.checkpoints.can_save {
        return Err(Failure::other(printable(format!("{}: {line}", ended.name))));
    }
    let unsaved = savers(&before).filter(|it| matches!(it.state, State::Failed | State::Killed));
    let unsaved = Vec::from_iter(unsaved.map(|job| job.name)).join(", ");
    if !unsaved.is_empty() {
        let line = format!("{}: stopped, but these jobs have not saved: {unsaved}", ended.name);
        return Err(Failure::other(printable(&line)));
    }
    report(&ended, args.json, line)
}

/// Its attendant would requeue a job that it had not stopped itself.
fn stop_on_slurm(args: &Args, mut target: Target) -> Result<ExitCode, Failure> {
    let before = target.status.clone();
    slurm::stop(&before)?;
    if args.no_wait {
        return report(&before, args.json, "a stop is asked for");
    }
    wait(args, "the job to save and end", || {
        target.refresh().map_err(|error| explain(&target, error))?;
        Ok(target.status.state.has_ended().then_some(()))
    })?;
    let ended = &target.status;
    let is_unsaved = |it: &Status| matches!(it.state, State::Failed | State::Killed);
    let (line, has_failed) = match &ended.jobs[..] {
        [] => (ended.message.clone().unwrap_or(ended.state.name().to_owned()), is_unsaved(ended)),
        tasks => {
            let unsaved = |tasks: &[Status]| tasks.iter().filter(|it| is_unsaved(it)).count();
            (words::census(tasks), unsaved(tasks) > unsaved(&before.jobs))
        }
    };
    if has_failed {
        return Err(Failure::other(printable(format!("{}: {line}", ended.name))));
    }
    report(ended, args.json, &line)
}

pub(crate) fn set(args: &SetArgs) -> Result<ExitCode, Failure> {
    let mut target = Target::find(&args.run)?;
    let reply = send(&mut target, |job| Request::Set { job, settings: args.settings.clone() });
    let status = reply.map_err(|error| match error {
        Error::Refused(cause) => Failure::usage(printable_lines(&cause)),
        _ => explain(&target, error),
    })?;
    if let Some(warning) = status.warning.as_ref().filter(|it| Some(it.time) >= status.time) {
        tell(&format!("warning: {}", warning.text));
    }
    if let (Some(used), Some(limit)) = words::memory(&status)
        && used > limit
    {
        tell(&format!(
            "warning: the job uses {}, so it will save and stop unless it can give enough back",
            words::bytes(used)
        ));
    }
    let keys = args.settings.iter().filter_map(|setting| Some(setting.rsplit_once('=')?.0.trim()));
    let limits = Vec::from_iter(keys.map(|key| in_force(&status, key)));
    report(&status, args.json, &format!("in force now: {}", limits.join(", ")))
}

/// It may be lower than what was set, by the program's own limit or a supervisor's ceiling.
fn in_force(status: &Status, key: &str) -> String {
    let limit = match key.to_lowercase().as_str() {
        "cpu" => status.usage.cpu_limit_cores.map(words::cores),
        "memory" => status.usage.memory_limit_bytes.map(words::bytes),
        "heap" => status.usage.heap_max_bytes.map(words::bytes),
        lower => {
            let named = |name: &str| status.usage.domains.iter().find(|domain| domain.name == name);
            named(key).or(named(lower)).and_then(|it| Some(words::amount(it, it.limit?)))
        }
    };
    format!("{key} {}", limit.as_deref().unwrap_or("unlimited"))
}

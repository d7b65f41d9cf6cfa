//! How a submitted job is doing, as seen from the login node: [`look`] and [`list`].
//!
//! Three sources each know a part, and any may be behind the others: the program's logs have the
//! figures, the attendant's record has the reasons, and only the controller knows that a job waits,
//! or that its node has been lost.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_control::{Kind, Note, SlurmJob, State, Status, Time};

use super::queue::{self, Queue, Row};
use super::record::{Phase, Record, Submitted};
use crate::stored;

/// A [`list`] reads many files on a shared file system. It is kept for at least this long, and for
/// so many times as long as it took.
const KEPT: Duration = Duration::from_secs(2);
const KEPT_TIMES: u32 = 20;

/// What the controller knows of one job.
#[derive(Clone, Copy)]
enum Seen<'a> {
    Unknown,
    Absent,
    Listed(&'a Row),
}

/// The status of the Slurm job or array that has the folder `dir`. `own` is what the run itself says,
/// through its socket or its logs. `None` if `qoe submit` has not started the last run there.
pub fn look(dir: &Path, own: Option<&Status>) -> Option<Status> {
    let dir = std::path::absolute(dir).ok()?;
    let (submitted, record) = (submitted_to(&dir), Record::read(&dir));
    if let Some(refusal) = [Submitted::read(&dir).as_ref().err(), record.as_ref().err()]
        .into_iter()
        .flatten()
        .find(|error| stored::is_of_another_version(error))
    {
        let mut status = own.cloned().unwrap_or_default();
        status.place(&dir);
        status.state = State::Unknown;
        status.message = Some(refusal.to_string());
        return Some(status);
    }
    let record = record.ok().flatten();
    if submitted.is_none() && record.is_none() {
        return None;
    }
    match submitted {
        Some(submitted) if submitted.array.is_some() => {
            Some(array(&dir, &submitted, &Queue::recent()))
        }
        submitted => single(&dir, submitted.as_ref(), record, own.cloned(), &Queue::recent()),
    }
}

/// The same from the folder alone.
pub(super) fn look_offline(dir: &Path) -> Option<Status> {
    whole(dir, &Queue::default())
}

/// All of this user's jobs that are in Slurm's queue, by name, with an array's tasks as its `jobs`.
/// With `QOE_GROUP` set, only those that were submitted with the same value.
pub fn list() -> Vec<Status> {
    static LAST: Mutex<Option<(Instant, Vec<Status>)>> = Mutex::new(None);
    let mut last = LAST.lock();
    if let Some((_, all)) = last.as_ref().filter(|(until, _)| Instant::now() < *until) {
        return all.clone();
    } else if !Queue::is_worth_asking() {
        return Vec::new();
    }
    let (queue, start) = (Queue::recent(), Instant::now());
    let group = std::env::var("QOE_GROUP").ok().filter(|group| !group.is_empty());
    let is_in_group = |dir: &&PathBuf| {
        group.is_none() || submitted_to(dir).is_some_and(|submitted| submitted.group == group)
    };
    let live = queue.rows.values().filter(|row| row.is_live());
    let dirs = BTreeSet::from_iter(live.filter_map(Row::dir));
    let statuses = dirs.iter().filter(is_in_group).filter_map(|dir| whole(dir, &queue));
    let mut all = Vec::from_iter(statuses.filter(|status| !status.state.has_ended()));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    *last = Some((Instant::now() + KEPT.max(start.elapsed() * KEPT_TIMES), all.clone()));
    all
}

/// Whether the job of `row`, which was submitted with `dir`, will do no more work.
pub(super) fn has_concluded(dir: &Path, row: &Row) -> bool {
    let dir = row.index().map_or(dir.to_owned(), |index| dir.join(index.to_string()));
    Record::read(&dir).ok().flatten().is_some_and(|record| {
        (&record.job, record.restarts) == (&row.id, row.restarts) && record.phase.is_final()
    })
}

/// Why Slurm's commands cannot reach the job of the folder `dir` from here, if it is on another cluster.
pub(super) fn why_out_of_reach(dir: &Path) -> Option<String> {
    Queue::recent().for_job_of(submitted_to(dir)?.cluster.as_deref())?.failure
}

/// That of the folder itself, or else what its array's says of this task.
fn submitted_to(dir: &Path) -> Option<Submitted> {
    Submitted::read(dir).ok().flatten().or_else(|| {
        let index = dir.file_name()?.to_str()?.parse().ok()?;
        let array = Submitted::read(dir.parent()?).ok()??;
        array.indices()?.contains(&index).then(|| task(&array, index))
    })
}

fn task(array: &Submitted, index: u32) -> Submitted {
    Submitted { job: format!("{}_{index}", array.job), array: None, name: None, ..array.clone() }
}

fn whole(dir: &Path, queue: &Queue) -> Option<Status> {
    match submitted_to(dir) {
        Some(submitted) if submitted.array.is_some() => Some(array(dir, &submitted, queue)),
        submitted => from_folder(dir, submitted.as_ref(), queue),
    }
}

fn from_folder(dir: &Path, submitted: Option<&Submitted>, queue: &Queue) -> Option<Status> {
    single(
        dir,
        submitted,
        Record::read(dir).ok().flatten(),
        rt_control::read_status(dir).ok(),
        queue,
    )
}

/// Earlier submissions to the same folder may have had other indices.
fn array(dir: &Path, submitted: &Submitted, queue: &Queue) -> Status {
    let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let begun = BTreeSet::from_iter(names.filter_map(|name| name.to_str()?.parse::<u32>().ok()));
    let mut tasks = BTreeMap::from_iter(begun.iter().map(|&index| (index, None)));
    let tag = Some(queue::tag(dir));
    for row in queue.rows.values().filter(|row| row.is_live() && row.tag == tag) {
        let earlier = Submitted { job: row.id.clone(), time: queue.as_of, ..task(submitted, 0) };
        tasks.extend(row.index().map(|index| (index, Some(earlier))));
    }
    let newest = submitted.indices().into_iter().flatten();
    tasks.extend(newest.map(|index| (index, Some(task(submitted, index)))));

    let mut status = Status::default();
    status.place(dir);
    status.jobs = Vec::from_iter(tasks.into_iter().filter_map(|(index, submitted)| {
        let (dir, submitted) = (dir.join(index.to_string()), submitted.as_ref());
        match begun.contains(&index) {
            true => from_folder(&dir, submitted, queue),
            false => single(&dir, submitted, None, None, queue),
        }
    }));
    let has = |state: &State| status.jobs.iter().any(|task| task.state == *state);
    let is_at_work =
        status.jobs.iter().any(|it| !it.state.has_ended() && it.state != State::Queued);
    let by_weight = [State::Queued, State::Failed, State::Killed, State::Stopped, State::Finished];
    status.state = by_weight.into_iter().find(has).filter(|_| !is_at_work).unwrap_or_default();
    let finished = status.jobs.iter().filter(|task| task.state == State::Finished).count();
    status.progress.done = Some(finished as f64);
    status.progress.total = Some(status.jobs.len() as f64);
    status.name = submitted.name.clone().unwrap_or(status.name);
    status.kind = Kind::Supervisor;
    status.identity.program = Some(submitted.program.clone());
    status.slurm.insert(SlurmJob::new(&submitted.job)).restarts = Some(0);
    status
}

fn single(
    dir: &Path,
    submitted: Option<&Submitted>,
    record: Option<Record>,
    own: Option<Status>,
    queue: &Queue,
) -> Option<Status> {
    let elsewhere = submitted.and_then(|it| queue.for_job_of(it.cluster.as_deref()));
    let queue = elsewhere.as_ref().unwrap_or(queue);
    // A script that was given to `sbatch` by hand has no `submission.json`, or another job's.
    let (job, since) = match (submitted, &record) {
        (Some(submitted), Some(it)) if it.job != submitted.job && it.started < submitted.time => {
            (submitted.job.clone(), submitted.time)
        }
        (_, Some(record)) => (record.job.clone(), record.time),
        (submitted, None) => (submitted?.job.clone(), submitted?.time),
    };
    let record = record.filter(|record| record.job == job);
    let seen = match queue.rows.get(&job) {
        Some(row) => Seen::Listed(row),
        None if queue.as_of >= since => Seen::Absent,
        None => Seen::Unknown,
    };
    let is_ours = |own: &Status| own.slurm.as_ref().is_some_and(|slurm| slurm.id == job);
    let of_this_try = |own: &&Status| {
        is_ours(own) && record.as_ref().is_some_and(|it| own.time >= Some(it.started))
    };
    let (state, message) = judge(record.as_ref(), seen, own.as_ref().filter(of_this_try));
    // Slurm cancels a job whose forerunner has not finished, and does not say so.
    let is_dropped = state == State::Stopped && record.is_none();
    let (state, message) = match submitted.filter(|_| is_dropped).and_then(failed_forerunner) {
        Some(name) => {
            (State::Failed, Some(format!("not started, since `{name}` has not finished")))
        }
        None => (state, message),
    };
    if state.has_ended() && own.as_ref().is_some_and(|it| !is_ours(it) && it.time > Some(since)) {
        // It has been run by hand since.
        return None;
    }

    let is_current = own.as_ref().filter(of_this_try).is_some();
    let mut status = match own {
        // The next start removes what a finished run has left.
        Some(own) if is_ours(&own) || own.state != State::Finished => own,
        _ => Status::default(),
    };
    if status.identity.dir.is_none() {
        status.place(dir);
        status.kind = Kind::Unknown;
        status.identity.program = submitted.map(|it| it.program.clone());
    }
    if state == State::Queued || !is_current {
        status.identity.process = None;
        status.identity.host = None;
        status.elapsed_s = None;
        status.time = None;
        status.usage.cpu_s = None;
        status.forget_pace();
    }
    status.name = submitted.and_then(|submitted| submitted.name.clone()).unwrap_or(status.name);
    status.state = state;
    status.message = message;
    status.exit_status =
        record.as_ref().and_then(|it| it.exit_status).filter(|_| state.has_ended());
    if let Some(failure) = queue.failure.as_ref().filter(|_| !state.has_ended()) {
        status.warning = Some(Note::now(format!("the state may be out of date: {failure}")));
    }
    let row = queue.rows.get(&job).filter(|row| !is_behind(row, record.as_ref()));
    let slurm = status.slurm.insert(SlurmJob::new(job));
    slurm.state = row.map(|row| row.state.clone());
    slurm.restarts =
        Some(row.map_or(record.as_ref().map_or(0, |it| it.restarts), |it| it.restarts));
    if let Some(record) = record.filter(|_| !state.has_ended() && state != State::Queued) {
        let end = row.filter(|row| row.left.is_some()).and_then(|row| row.end);
        slurm.ends = record.ends.map(|ends| end.map_or(ends, |end| Time::at(end as f64)));
        status.decision = status.decision.take().or(record.before);
        slurm.nodes = record.nodes;
        slurm.restarts = Some(record.restarts);
    }
    Some(status)
}

/// The name of a job that `submitted` was to come after, and that has ended unfinished.
fn failed_forerunner(submitted: &Submitted) -> Option<String> {
    let has_failed = |dir: &&PathBuf| {
        let status = Submitted::read(dir).ok().flatten().and_then(|it| {
            // Not by its own forerunners, so that a long chain costs no more.
            let it = Submitted { after: Vec::new(), ..it };
            match it.array {
                Some(_) => Some(array(dir, &it, &Queue::recent())),
                None => from_folder(dir, Some(&it), &Queue::recent()),
            }
        });
        status.is_some_and(|status| status.state.has_ended() && status.state != State::Finished)
    };
    Some(submitted.after.iter().find(has_failed)?.file_name()?.to_string_lossy().into_owned())
}

/// Whether the attendant has told of something that happened after the controller was asked.
fn is_behind(row: &Row, record: Option<&Record>) -> bool {
    record.is_some_and(|record| {
        let has_left = record.phase == Phase::Requeued || record.phase.is_final();
        let is_early = row.state == "PENDING" || row.state == "RUNNING" && has_left;
        row.restarts < record.restarts || row.restarts == record.restarts && is_early
    })
}

/// The state, and why. `own` is what the program has said in the recorded try. Pure.
fn judge(record: Option<&Record>, seen: Seen<'_>, own: Option<&Status>) -> (State, Option<String>) {
    let seen = match seen {
        Seen::Listed(row) if is_behind(row, record) => Seen::Unknown,
        seen => seen,
    };
    let (phase, said) = (record.map(|it| it.phase), record.and_then(|it| it.message.clone()));
    let is_later = |row: &Row| record.is_none_or(|record| row.restarts > record.restarts);
    let is_revived = matches!(seen, Seen::Listed(row) if row.is_live() && is_later(row))
        && record.is_some_and(|record| !record.is_requeued_in_vain);
    let was_at_work = matches!(phase, Some(Phase::Running | Phase::Stopping));
    let because = |state, why: &str| (state, Some(why.to_owned()));
    match (phase, seen) {
        (Some(Phase::Finished), _) => (State::Finished, said),
        (Some(Phase::Stopped), _) if !is_revived => (State::Stopped, said),
        (Some(Phase::Failed), _) if !is_revived => (State::Failed, said),
        (_, Seen::Listed(row)) if !row.is_live() => match row.state.as_str() {
            ended if was_at_work && !is_later(row) => because(
                State::Killed,
                &format!("Slurm has ended it as {ended}, before it had saved"),
            ),
            "CANCELLED" => because(State::Stopped, "it was cancelled while it waited"),
            ended => because(
                State::Failed,
                &format!("Slurm has ended it as {ended} before it began; see its output"),
            ),
        },
        (Some(Phase::Stopping), Seen::Listed(row)) if row.state == "COMPLETING" => {
            (State::Stopping, said)
        }
        (_, Seen::Listed(row)) if is_later(row) => {
            let before = match phase {
                Some(Phase::Running) => Some("requeued, since its node was lost".to_owned()),
                _ => said.filter(|_| phase.is_some_and(|phase| !phase.is_final())),
            };
            let is_pinned = record.is_some_and(|record| record.placement.is_some());
            let now = match row.reason.as_str() {
                _ if row.state == "RUNNING" => "Slurm is starting it".to_owned(),
                "None" | "" => "it waits".to_owned(),
                reason if is_pinned && reason.starts_with("ReqNodeNotAvail") => format!(
                    "its node is down; `scontrol update job={} ReqNodeList= ExcNodeList=` frees it",
                    row.id
                ),
                reason => format!("it waits ({reason})"),
            };
            (State::Queued, Some(Vec::from_iter(before.into_iter().chain([now])).join("; ")))
        }
        (_, Seen::Absent) if was_at_work => {
            because(State::Killed, "it has left Slurm's queue, and has not said how it ended")
        }
        (_, Seen::Absent) => because(State::Stopped, "it has left Slurm's queue while it waited"),
        (_, Seen::Listed(row)) if matches!(&*row.state, "SUSPENDED" | "STOPPED") => {
            because(State::Suspended, "Slurm has suspended it")
        }
        (Some(Phase::Stopping), _) => (State::Stopping, said),
        // A program that has ended may be one step of a script.
        (Some(Phase::Running), _) => match own.filter(|own| !own.state.has_ended()) {
            Some(own) => (own.state, own.message.clone()),
            None => (State::Running, None),
        },
        _ => (State::Queued, said),
    }
}

#[cfg(test)]
mod tests;

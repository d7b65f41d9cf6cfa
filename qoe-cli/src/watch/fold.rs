//! Shortens a supervisor's list of jobs to what a user looks for. Pure.

use std::collections::HashMap;

use rt_control::{Identity, Kind, State, Status};
use rt_policy::share::Array;

/// So many rows are shown of those that wait, that have ended unfinished, and that have finished.
const QUEUED: usize = 15;
const UNFINISHED: usize = 10;
const FINISHED: usize = 3;

/// Those that run come first, then those that wait, those that have not finished, and those that have.
pub(super) fn rank(job: &Status) -> u8 {
    match job.state {
        State::Running | State::Stopping | State::Silent | State::Unknown => 0,
        State::Suspended => 1,
        State::Queued => 2,
        State::Failed | State::Killed => 3,
        State::Stopped => 4,
        State::Finished => 5,
    }
}

/// A row that stands for `count` jobs in the state of `example`.
fn summary(
    name: String,
    example: &Status,
    message: Option<String>,
    command: Option<String>,
) -> Status {
    let identity = Identity { command, ..Identity::default() };
    Status {
        name,
        kind: Kind::Unknown,
        state: example.state,
        message,
        identity,
        ..Status::default()
    }
}

/// The rows for `jobs`, by [`rank`]. The tasks of an array that are in one state and have no process become one
/// row. Of many that wait the first are kept, and of many that have ended the last.
pub(super) fn fold(jobs: &[Status]) -> Vec<Status> {
    let mut groups: Vec<Vec<&Status>> = Vec::new();
    let mut places = HashMap::new();
    for job in jobs {
        let place = match Array::split(&job.name) {
            (array, Some(_)) if rank(job) > 1 => {
                *places.entry((array, rank(job))).or_insert(groups.len())
            }
            _ => groups.len(),
        };
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(job);
    }
    let ended = |group: &[&Status]| {
        let times = group
            .iter()
            .filter(|job| job.state.has_ended())
            .map(|job| job.decision.as_ref().map(|it| it.time));
        std::cmp::Reverse(times.max().flatten())
    };
    groups.sort_by_cached_key(|group| (rank(group[0]), ended(group)));
    let mut rows = Vec::new();
    for alike in groups.chunk_by(|a, b| rank(a[0]) == rank(b[0])) {
        let most = match alike[0][0].state {
            State::Finished => FINISHED,
            State::Queued => QUEUED,
            state if state.has_ended() => UNFINISHED,
            _ => usize::MAX,
        };
        // A row that stood for one job would save nothing.
        let (shown, rest) = alike.split_at(if alike.len() - 1 > most { most } else { alike.len() });
        rows.extend(shown.iter().map(|group| row_of(group)));
        rows.extend(rest.first().map(|first| {
            let count: usize = rest.iter().map(Vec::len).sum();
            summary(format!("and {count} more"), first[0], None, None)
        }));
    }
    rows
}

fn row_of(tasks: &[&Status]) -> Status {
    let first = tasks[0];
    if tasks.len() == 1 {
        return first.clone();
    }
    let indices = tasks.iter().filter_map(|task| Array::split(&task.name).1?.parse().ok());
    let indices = Array { indices: indices.collect(), at_once: None }.to_string();
    let indices = if indices.len() > 16 { format!("{} tasks", tasks.len()) } else { indices };
    let name = format!("{}:[{indices}]", Array::split(&first.name).0);
    summary(name, first, first.message.clone(), first.identity.command.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_jobs_come_first_and_the_rest_is_folded() {
        let job = |name: String, state| Status { name, state, ..Status::default() };
        let mut jobs = Vec::from_iter((0..60).map(|n| job(format!("old{n}"), State::Finished)));
        jobs.extend((1..=30).map(|n| {
            let state = match n {
                7 => State::Failed,
                ..=10 => State::Stopped,
                11 | 12 => State::Running,
                _ => State::Queued,
            };
            job(format!("sweep:{n}"), state)
        }));
        let names = Vec::from_iter(fold(&jobs).into_iter().map(|row| row.name));
        let of_sweep = ["sweep:11", "sweep:12", "sweep:[13-30]", "sweep:7", "sweep:[1-6,8-10]"];
        assert_eq!(names, [&of_sweep[..], &["old0", "old1", "old2", "and 57 more"]].concat());
    }
}

//! Asks all the jobs of this machine at once, and adds the user's on Slurm: [`survey`].

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rt_control::{Address, Client, Error, Kind, Request, State, Status};

use crate::failure::Failure;

/// So many connections are open at a time, which is well within the usual limit on descriptors.
const AT_ONCE: usize = 256;

/// How long one of them is listened to before the next.
const TURN: Duration = Duration::from_millis(2);

/// A job, or a supervisor with its jobs.
#[derive(Clone)]
pub(super) struct Found {
    /// Without `jobs`, which are rows of their own.
    pub(super) status: Status,
    pub(super) address: Option<Address>,
    /// The socket of the supervisor that lists it.
    pub(super) supervisor: Option<Address>,
}

/// Every job and supervisor by name, with each supervisor followed by its jobs in its own order.
/// Those on Slurm come last, and an array keeps its tasks within it.
pub(super) fn survey(patience: Duration) -> Result<Vec<Found>, Failure> {
    let (mut all, submitted) = (survey_here(patience)?, rt_node::slurm::list());
    let each = submitted.iter().flat_map(|status| status.jobs.iter().chain([status]));
    let dirs =
        HashSet::<&String>::from_iter(each.filter_map(|status| status.identity.dir.as_ref()));
    // On its own node a job has answered too. A supervisor has more to say than its folder.
    let is_twice =
        |it: &Found| it.status.identity.dir.as_ref().is_some_and(|dir| dirs.contains(dir));
    all.retain(|it| it.supervisor.is_some() || it.status.kind == Kind::Supervisor || !is_twice(it));
    all.extend(submitted.into_iter().map(|status| Found {
        status,
        address: None,
        supervisor: None,
    }));
    Ok(all)
}

fn survey_here(patience: Duration) -> Result<Vec<Found>, Failure> {
    let addresses = rt_control::listening().map_err(|error| {
        Failure::other(format!("cannot list the jobs in /proc/net/unix: {error}"))
    })?;
    Ok(arrange(addresses.chunks(AT_ONCE).flat_map(|some| ask(some, patience)).collect()))
}

fn ask(addresses: &[Address], patience: Duration) -> Vec<(Address, Status)> {
    let call = |address: &Address| {
        let mut client = Client::connect(address)?;
        client.send(&Request::Status).map(|()| client)
    };
    let mut calls =
        Vec::from_iter(addresses.iter().map(call).map(|call| call.map(|it| (it, None))));
    // All take turns: a long reply comes in pieces, and must not wait behind a job that is silent.
    let deadline = Instant::now() + patience;
    let is_open =
        |call: &&mut Result<(Client, Option<Status>), Error>| matches!(call, Ok((_, None)));
    while Instant::now() < deadline && calls.iter_mut().any(|call| is_open(&call)) {
        for call in calls.iter_mut().filter(is_open) {
            if let Ok((client, reply)) = call {
                match client.receive(TURN.min(deadline.saturating_duration_since(Instant::now()))) {
                    Ok(heard) => *reply = heard,
                    Err(error) => *call = Err(error),
                }
            }
        }
    }
    let hear = |(&address, call): (&Address, Result<(Client, Option<Status>), Error>)| {
        let mut status = match call.map(|(_, reply)| reply) {
            Ok(Some(status)) => status,
            Err(Error::Gone | Error::Foreign { .. }) => return None,
            Ok(None) => silent(address, &Error::Silent),
            Err(error) => silent(address, &error),
        };
        // The kernel has vouched for this one.
        status.identity.user = Some(address.user);
        Some((address, status))
    };
    addresses.iter().zip(calls).filter_map(hear).collect()
}

/// Its folder is not touched: that may be what it waits for.
fn silent(address: Address, why: &Error) -> Status {
    let (mut status, process) = (Status::default(), format!("/proc/{}", address.process));
    let program = fs::read_to_string(format!("{process}/comm"));
    status.identity.program = program.ok().map(|name| name.trim_end().to_owned());
    let open = fs::read_dir(format!("{process}/fd")).into_iter().flatten().flatten();
    let log = open.flat_map(|it| fs::read_link(it.path())).find(|it| it.ends_with("events.jsonl"));
    let dir = log.as_deref().and_then(Path::parent);
    let text = |name: &OsStr| name.to_string_lossy().into_owned();
    status.identity.dir = dir.map(|dir| text(dir.as_os_str()));
    status.name =
        dir.and_then(Path::file_name).map_or(format!("process {}", address.process), text);
    status.kind = Kind::Unknown;
    status.state = State::Silent;
    status.identity.process = Some(address.process);
    status.message = Some(why.to_string());
    status
}

fn arrange(mut answers: Vec<(Address, Status)>) -> Vec<Found> {
    answers.sort_by(|(_, a), (_, b)| {
        (&a.name, run_of(a), a.identity.rank).cmp(&(&b.name, run_of(b), b.identity.rank))
    });
    // The lowest rank on this machine stands for its run.
    answers.dedup_by(|(_, next), (_, first)| {
        next.identity.rank > Some(0)
            && first.identity.rank.is_some()
            && run_of(next) == run_of(first)
    });
    let key = |address: &Address, status: &Status| {
        let process = status.identity.process.map(|id| id.to_string());
        (address.user, status.identity.dir.clone().or(process))
    };
    let index: HashMap<_, usize> = answers
        .iter()
        .enumerate()
        .map(|(at, (address, status))| (key(address, status), at))
        .collect();
    let mut own = Vec::from_iter(answers.into_iter().map(Some));
    let mut families = vec![Vec::new(); own.len()];
    for (at, family) in families.iter_mut().enumerate() {
        let Some((supervisor, status)) = &mut own[at] else { continue };
        let supervisor = *supervisor;
        for row in std::mem::take(&mut status.jobs) {
            let keys = [row.identity.dir.clone(), row.identity.process.map(|id| id.to_string())];
            let places = keys.into_iter().filter_map(|key| index.get(&(supervisor.user, key)));
            let is_job = |it: &mut (Address, Status)| it.1.kind != Kind::Supervisor;
            let (address, answer) = places.filter_map(|&at| own[at].take_if(is_job)).next().unzip();
            let mut status = merge(row, answer);
            status.identity.user = Some(supervisor.user);
            family.push(Found { status, address, supervisor: Some(supervisor) });
        }
    }
    let rows = own.into_iter().zip(families).flat_map(|(own, family)| {
        let head =
            own.map(|(address, status)| Found { status, address: Some(address), supervisor: None });
        head.into_iter().chain(family)
    });
    rows.collect()
}

fn run_of(status: &Status) -> Option<&Path> {
    status.dir()?.ancestors().nth(if status.identity.rank > Some(0) { 2 } else { 0 })
}

/// A job knows its figures best, and its supervisor what it was given and why.
fn merge(row: Status, answer: Option<Status>) -> Status {
    let Some(mut own) = answer.filter(|own| own.state != State::Silent) else { return row };
    own.name = row.name;
    own.account = row.account;
    own.identity.command = row.identity.command;
    own.gpus = row.gpus;
    own.allocation = row.allocation.or(own.allocation);
    own.decision = row.decision.into_iter().chain(own.decision).max_by_key(|note| note.time);
    own.message = row.message.or(own.message);
    own.stalled |= row.stalled;
    if row.state == State::Suspended {
        own.state = row.state;
    }
    own
}

/// The statuses, with jobs within their supervisor's again.
pub(super) fn nest(found: Vec<Found>) -> Vec<Status> {
    let mut all: Vec<Status> = Vec::new();
    for Found { status, supervisor, .. } in found {
        match all.last_mut().filter(|_| supervisor.is_some()) {
            Some(supervisor) => supervisor.jobs.push(status),
            None => all.push(status),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use rt_control::Server;

    use super::*;

    #[test]
    fn a_long_reply_is_heard_behind_a_job_that_is_silent() {
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [mute, mut talker] = dirs.each_ref().map(|dir| Server::bind(dir.path()).unwrap());
        let (addresses, closer) = ([mute.address(), talker.address()], talker.closer());
        let long = Status { name: "x".repeat(1 << 20), ..Status::default() };
        let reply = long.clone();
        std::thread::spawn(move || {
            // Each call does only so much work.
            for _ in 0..500 {
                talker.serve(Duration::from_millis(10), |_| Ok(reply.clone()));
            }
        });
        let heard = ask(&addresses, Duration::from_secs(4));
        drop(closer);
        assert_eq!(heard[0].1.state, State::Silent);
        assert!(heard[1].1.name == long.name, "{:?}", heard[1].1.message);
    }
}

//! The processes of a job, and which of them have been asked to end: [`Processes`].

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use procfs::process::Process;
use rt_control::Mailbox;
use rt_host::cgroup::Cgroup;

use super::launchers::{self, Launchers};
use crate::measure::{self, send};

/// Each method that lists them takes the job's cgroup, if it has one.
pub(super) struct Processes {
    /// It is not waited for until the end, so that its id and its counters stay its own.
    first: Child,
    start: Instant,
    /// When the first was seen to have ended.
    pub(super) end: Option<Duration>,
    /// In a Slurm job of ours, the path of its mailbox, which each of its processes has in its environment.
    mailbox: Option<OsString>,
    /// The launchers as they were just before each signal that asked it to end.
    pub(super) launchers: Launchers,
    /// The last signal that asked the job to end, and the processes that have it or are to be spared it.
    asked: Option<(Signal, BTreeSet<u32>)>,
    /// Whether any had a handler for it, and so may be saving.
    pub(super) is_heeded: bool,
    /// The processes that the job had then. Without a cgroup, nothing else knows an orphan.
    followers: Vec<Process>,
}

impl Processes {
    pub(super) fn new(first: Child, start: Instant, mailbox: Option<&Mailbox>) -> Self {
        Self {
            first,
            start,
            end: None,
            mailbox: mailbox.map(|mailbox| mailbox.path().into()),
            launchers: Launchers::default(),
            asked: None,
            is_heeded: false,
            followers: Vec::new(),
        }
    }

    /// The time since the start.
    pub(super) fn age(&self) -> Duration {
        self.start.elapsed()
    }

    pub(super) fn first(&self) -> u32 {
        self.first.id()
    }

    pub(super) fn first_if_alive(&self) -> Option<u32> {
        self.end.is_none().then(|| self.first())
    }

    /// The last signal by which they were asked to end.
    pub(super) fn stop_signal(&self) -> Option<Signal> {
        self.asked.as_ref().map(|(signal, _)| *signal)
    }

    pub(super) fn includes(&self, id: u32, cgroup: Option<&Cgroup>) -> bool {
        // Ranks are the children of Slurm's daemon, and not ours. Only their own user can read this.
        let is_rank = |mailbox: &OsString| {
            let variables = measure::open(id).and_then(|process| process.environ().ok());
            variables.is_some_and(|all| all.get(OsStr::new(Mailbox::VARIABLE)) == Some(mailbox))
        };
        measure::belongs(id, self.first(), cgroup) || self.mailbox.as_ref().is_some_and(is_rank)
    }

    pub(super) fn all(&self, cgroup: Option<&Cgroup>) -> BTreeSet<u32> {
        measure::processes(self.first(), cgroup)
    }

    /// All but the first.
    pub(super) fn others(&self, cgroup: Option<&Cgroup>) -> BTreeSet<u32> {
        let mut all = self.all(cgroup);
        let followers = self.followers.iter().filter(|it| measure::is_alive(it));
        all.extend(followers.map(|process| process.pid as u32));
        all.remove(&self.first());
        all
    }

    /// Sends `signal` to the first process and the `savers`, but for launchers and for those that
    /// `has_signal` holds of. The rest get it from [`Self::ask_the_rest`].
    pub(super) fn ask_to_end(
        &mut self,
        signal: Signal,
        savers: BTreeSet<u32>,
        has_signal: &dyn Fn(u32) -> bool,
        cgroup: Option<&Cgroup>,
    ) {
        // Before the signal, since a process that it ends disowns its children.
        let all = self.all(cgroup);
        if cgroup.is_none() {
            let known = &all | &self.others(cgroup);
            self.followers = known.into_iter().filter_map(measure::open).collect();
        }
        self.is_heeded |= (&all | &savers).into_iter().any(|id| measure::heeds(id, signal));
        // Once a script has ended, its launchers are no longer found beneath it.
        let found = launchers::survey(self.first(), &savers, self.mailbox.is_some());
        self.launchers.spared.extend(found.spared);
        self.launchers.has_steps |= found.has_steps;
        let mut addressed = &savers | &found.ranks;
        addressed.insert(self.first());
        let unspared = &addressed - &self.launchers.spared;
        send(signal, unspared.into_iter().filter(|&id| !has_signal(id)));
        addressed.extend(&self.launchers.spared);
        addressed.extend(all.into_iter().filter(|&id| has_signal(id)));
        self.asked = Some((signal, addressed));
    }

    /// A shell does not pass a signal on to what it has started.
    pub(super) fn ask_the_rest(&self, cgroup: Option<&Cgroup>) {
        if let Some((signal, addressed)) = &self.asked {
            send(*signal, &self.others(cgroup) - addressed);
        }
    }

    pub(super) fn has_first_ended(&self) -> bool {
        measure::peek_at_child(self.first()) != Ok(WaitStatus::StillAlive)
    }

    pub(super) fn has_first_succeeded(&self) -> bool {
        matches!(measure::peek_at_child(self.first()), Ok(WaitStatus::Exited(_, 0)))
    }

    pub(super) fn wait_for_first(&mut self) -> Option<ExitStatus> {
        self.first.wait().ok()
    }
}

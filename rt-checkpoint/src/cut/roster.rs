//! Who is running and who has stopped, and the phase that the checkpointer is in: [`Roster`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rt_core::operator::unaccounted;

use super::ends::{LastStep, SHORT_WAIT};
use super::lent::Lent;
use super::patience::Patience;
use crate::alarm::Look;
use crate::codec::Survey;
use crate::error::Failure;
use crate::part::{Collector, Label, Rehearsal};
use crate::schedule::Schedule;
use crate::snapshot::Pending;
use crate::stage::{Course, SaverId, Stages, Undecided};
use crate::{Config, Reason};

/// A live saver.
pub(super) struct LiveSaver {
    pub(super) label: Arc<Label>,
    pub(super) rehearsal: Rehearsal,
    pub(super) status: Status,
    /// The kernel's id of the thread that last stopped here.
    pub(super) thread: i32,
    /// Asks a parked thread to hand over its state. It is cleared when that is done.
    pub(super) job: Option<Arc<dyn Collector>>,
    /// Sends its next safe point down the slow path.
    pub(super) look: Look,
    pub(super) has_passed: bool,
    /// Whether its state had a lock in it at its first safe point.
    pub(super) has_locks: bool,
    /// When it began, or last gave its state to a cut.
    pub(super) saved: Instant,
    /// No copy of its state is kept before this time.
    pub(super) next_copy: Instant,
    /// If it had finished: whether it goes on, and until its first safe point, the count of the writes
    /// that had been held back at its start.
    pub(super) goes_on: Option<(Undecided, Option<u64>)>,
    /// The mutable values that its state shared with others at its first safe point, by address.
    shared: BTreeSet<usize>,
}

pub(super) enum Status {
    Running,
    /// Waiting at a safe point for the cut to end.
    Parked(Lent),
    /// Waiting for something else, with a state that any thread may read.
    Blocked(Lent, Option<Until>),
}

/// Ends a wait the moment that a counter moves on, even if the waiting thread has not woken yet.
pub(crate) struct Until {
    pub(crate) counter: Arc<AtomicU64>,
    pub(crate) leaves: u64,
}

impl LiveSaver {
    pub(super) fn new(label: Label, rehearsal: Rehearsal, look: Look) -> Self {
        Self {
            label: Arc::new(label),
            rehearsal,
            status: Status::Running,
            thread: 0,
            job: None,
            look,
            has_passed: false,
            has_locks: false,
            saved: Instant::now(),
            next_copy: Instant::now(),
            goes_on: None,
            shared: BTreeSet::new(),
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        match &self.status {
            Status::Running => false,
            Status::Parked(_) | Status::Blocked(_, None) => true,
            Status::Blocked(_, Some(until)) => {
                until.counter.load(Ordering::Acquire) == until.leaves
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    /// Threads park as they come to a safe point.
    Gathering(Gathering),
    /// All are stopped, and one thread leads the snapshot. No saver changes meanwhile.
    Capturing,
    /// The job is unwinding. The last generation was saved, or not for this cause.
    Stopped(Result<u64, String>),
    /// The checkpointer is gone, and safe points do nothing.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Gathering {
    pub(super) reason: Reason,
    pub(super) asked: Instant,
    /// `None` until a thread has parked.
    pub(super) patience: Option<Patience>,
    /// Whether the long wait has been reported.
    pub(super) told: bool,
}

/// A cut that all ranks make.
#[derive(Clone, Copy, Debug)]
pub(super) struct Agreed {
    pub(super) generation: u64,
    pub(super) stop: Option<Reason>,
}

pub(super) struct Roster {
    pub(super) config: Config,
    pub(super) schedule: Schedule,
    pub(super) savers: BTreeMap<SaverId, LiveSaver>,
    pub(super) next_saver: u64,
    pub(super) phase: Phase,
    /// The number of the latest cut that was asked for.
    pub(super) cut: u64,
    /// A checkpoint that waits for the last one to finish, or for a saver to exist.
    pub(super) wanted: Option<Reason>,
    pub(super) redo: bool,
    /// The first failure of the jobs that were handed to parked threads.
    pub(super) failure: Option<Failure>,
    /// A snapshot for the background thread to finish.
    pub(super) pending: Option<Pending>,
    /// The number and reason of the cut that is pending or being finished.
    pub(super) writing: Option<(u64, Reason)>,
    /// The latest cut whose fate is known.
    pub(super) settled: (u64, Result<u64, String>),
    pub(super) stages: Stages,
    course: Arc<Course>,
    /// Why no cut would be consistent.
    pub(super) obstacle: Option<String>,
    /// Why the job was stopped with no attempt to save it.
    pub(super) refusal: Option<String>,
    /// Since when there has been no saver, if the last one has finished.
    pub(super) rest: Option<Instant>,
    /// Whether a stage has ended since the last cut.
    pub(super) has_news: bool,
    /// The save under way has been cancelled, because the run is at its end.
    pub(super) is_save_needless: bool,
    pub(super) last_step: LastStep,
    /// When the request for a stop was first seen.
    pub(super) stop_seen: Option<Instant>,
    /// Whether the job has been stopped while no thread was at a safe point.
    pub(super) is_stopped_in_passing: bool,
    /// The types of the states that have been restored on trial at a first safe point.
    pub(super) tried: BTreeSet<&'static str>,
    /// The unsaved time of the stages whose savers were dropped, and whether that has been reported.
    pub(super) to_repeat: Duration,
    pub(super) told_to_finish: bool,
    has_ranks: bool,
    /// The latest cut of the ranks. That of a stop stays until all know how it went.
    pub(super) agreed: Option<Agreed>,
    /// Why the ranks meet no more.
    pub(super) apart: Option<String>,
    /// Since when a request has waited for them to meet, and whether that has been reported.
    pub(super) unmet: Option<(Instant, bool)>,
    /// Asks the background thread to remove what a complete generation has made needless.
    pub(super) must_sweep: bool,
    /// The rank that was asked to stop, if this one was not, and by what.
    pub(super) stopped_by: Option<(u32, Reason)>,
}

impl Roster {
    pub(super) fn new(
        config: Config,
        stages: Stages,
        course: Arc<Course>,
        has_ranks: bool,
    ) -> Self {
        Self {
            config,
            schedule: Schedule::default(),
            savers: BTreeMap::new(),
            next_saver: 0,
            phase: Phase::Idle,
            cut: 0,
            wanted: None,
            redo: false,
            failure: None,
            pending: None,
            writing: None,
            settled: (0, Ok(0)),
            stages,
            course,
            obstacle: None,
            refusal: None,
            rest: None,
            has_news: false,
            is_save_needless: false,
            last_step: LastStep::default(),
            stop_seen: None,
            is_stopped_in_passing: false,
            tried: BTreeSet::new(),
            to_repeat: Duration::ZERO,
            told_to_finish: false,
            has_ranks,
            agreed: None,
            apart: None,
            unmet: None,
            must_sweep: false,
            stopped_by: None,
        }
    }

    /// Whether cuts are made with other ranks, and only then.
    pub(super) fn is_in_step(&self) -> bool {
        self.has_ranks && self.apart.is_none()
    }

    /// Whether the ranks have agreed to stop, and do not know yet how that went.
    pub(super) fn is_stopping(&self) -> bool {
        self.agreed.is_some_and(|agreed| agreed.stop.is_some())
    }

    pub(super) fn saver(&mut self, id: SaverId) -> &mut LiveSaver {
        self.savers.get_mut(&id).expect("a saver is listed for as long as it lives")
    }

    pub(super) fn gathering(&self) -> Option<Gathering> {
        match self.phase {
            Phase::Gathering(gathering) => Some(gathering),
            _ => None,
        }
    }

    /// Whether there is a state to save: of a live saver, or of one that has finished.
    pub(super) fn can_cut(&self) -> bool {
        !self.savers.is_empty() || self.rest.is_some()
    }

    pub(super) fn has_waited_to_stop(&self) -> bool {
        self.stop_seen.is_some_and(|seen| seen.elapsed() >= SHORT_WAIT)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.awaited(None).next().is_none()
    }

    /// Whether a gathering would be complete once this saver has parked.
    pub(super) fn is_complete_with(&self, id: SaverId) -> bool {
        self.awaited(Some(id)).next().is_none()
    }

    /// The names of the states that a cut is waiting for.
    pub(super) fn missing(&self) -> Vec<String> {
        self.awaited(None).map(|(_, saver)| saver.label.name.clone()).collect()
    }

    /// How long the `parked` thread is to wait before it asks again, or `None` if the gathering is to be given up.
    pub(super) fn next_wait(&mut self, parked: i32) -> Option<Duration> {
        let mut gathering = self.gathering()?;
        let is_any_computing = || {
            let mut threads = self.awaited(None).map(|(id, _)| self.stages.thread(id));
            unaccounted(|| threads.any(|it| it != parked && rt_host::is_thread_running(it)))
        };
        let (now, usual) = (Instant::now(), self.config.wait_for_threads);
        let wait = gathering.patience.as_mut()?.next_wait(now, usual, is_any_computing);
        self.phase = Phase::Gathering(gathering);
        wait
    }

    /// The savers that give their states to the cut.
    pub(super) fn members(&self) -> Vec<SaverId> {
        let lending =
            self.savers.iter().filter(|(_, saver)| !matches!(saver.status, Status::Running));
        lending.map(|(&id, _)| id).collect()
    }

    fn awaited(&self, arriving: Option<SaverId>) -> impl Iterator<Item = (SaverId, &LiveSaver)> {
        let is_stopped = move |id| Some(id) == arriving || self.savers[&id].is_stopped();
        let is_blocked = |id| matches!(self.savers[&id].status, Status::Blocked(..));
        let is_dormant = move |id, saver: &LiveSaver| {
            matches!(saver.status, Status::Running)
                && self.stages.is_dormant(id, self.course.is_shared(), is_stopped, is_blocked)
        };
        let awaited = self
            .savers
            .iter()
            .filter(move |&(&id, saver)| !is_stopped(id) && !is_dormant(id, saver));
        awaited.map(|(&id, saver)| (id, saver))
    }

    pub(super) fn look_at_all(&self) {
        self.savers.values().for_each(|saver| saver.look.ask());
    }

    /// Asks for a look at the other savers of this one's thread.
    pub(super) fn look_beside(&self, id: SaverId) {
        for other in self.stages.beside(id) {
            self.savers[&other].look.ask();
        }
    }

    /// Fails if another state has one of the mutable values that this one shares.
    pub(super) fn note_survey(&mut self, id: SaverId, survey: Survey) -> Result<(), Failure> {
        let Survey { has_locks, shared, .. } = survey;
        self.saver(id).has_locks = has_locks;
        let Some(other) = self.savers.values().find(|other| !other.shared.is_disjoint(&shared))
        else {
            self.saver(id).shared = shared;
            return Ok(());
        };
        Err(Failure::Final(format!(
            "the states {:?} and {:?} share a value that can change, through an `Arc` or `Rc`, and a \
             restore would give each its own; give each state its own value, and merge them at the end",
            other.label.name, self.savers[&id].label.name
        )))
    }
}

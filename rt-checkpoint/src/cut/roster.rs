//! Who is running and who has stopped, and the phase that the checkpointer is in: [`Roster`].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::Collector;
use super::lent::Lent;
use crate::error::Failure;
use crate::part::{Label, Rehearsal};
use crate::schedule::Schedule;
use crate::snapshot::Pending;
use crate::{Config, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SeatId(pub(super) u64);

/// A live saver.
pub(super) struct Seat {
    pub(super) label: Arc<Label>,
    pub(super) rehearsal: Rehearsal,
    pub(super) status: Status,
    /// The kernel's id of the thread that last stopped here.
    pub(super) thread: i32,
    /// Asks a parked thread to hand over its state. It is cleared when that is done.
    pub(super) job: Option<Arc<dyn Collector>>,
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

impl Seat {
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
    /// All are stopped, and one thread leads the snapshot. No seat changes meanwhile.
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
    pub(super) first_parked: Option<Instant>,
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
    pub(super) seats: BTreeMap<SeatId, Seat>,
    pub(super) next_seat: u64,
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
    /// A saver that left with no final state, while others depended on it.
    pub(super) deserter: Option<String>,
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
    pub(super) fn new(config: Config, has_ranks: bool) -> Self {
        Self {
            config,
            schedule: Schedule::default(),
            seats: BTreeMap::new(),
            next_seat: 0,
            phase: Phase::Idle,
            cut: 0,
            wanted: None,
            redo: false,
            failure: None,
            pending: None,
            writing: None,
            settled: (0, Ok(0)),
            deserter: None,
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

    pub(super) fn seat(&mut self, id: SeatId) -> &mut Seat {
        self.seats.get_mut(&id).expect("a seat lasts as long as its saver")
    }

    pub(super) fn gathering(&self) -> Option<Gathering> {
        match self.phase {
            Phase::Gathering(gathering) => Some(gathering),
            _ => None,
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.seats.values().all(Seat::is_stopped)
    }

    /// The names of the states that a cut is waiting for.
    pub(super) fn missing(&self) -> Vec<String> {
        let running = self.seats.values().filter(|seat| !seat.is_stopped());
        running.map(|seat| seat.label.name.clone()).collect()
    }
}

//! Turns a cut into a committed generation: [`Snapshots`].
//!
//! [`take`](Snapshots::take) is the half for which the program pauses, and
//! [`finish`](Snapshots::finish) the half that runs beside it.

mod child;
mod choice;
mod divergence;
mod finish;
mod fork;
mod rehearse;
pub(crate) mod surroundings;
mod take;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_core::Bytes;
use rt_host::RewriteProbe;

use self::child::Child;
use self::choice::{Choice, Hazard, History};
pub(crate) use self::finish::Finished;
pub(crate) use self::fork::InChild;
use self::rehearse::Rehearsals;
pub(crate) use self::rehearse::try_out;
use self::surroundings::Surroundings;
pub(crate) use self::take::States;
use crate::copy::Buffers;
use crate::part::{Captured, Label, Rehearsal};
use crate::registry::Extras;
use crate::store::manifest::Manifest;
use crate::store::read::Packs;
use crate::store::write::{Draft, Overseer, Step, Written};
use crate::store::{Occasion, Store};
use crate::{Config, Fence, Host, Mode, Reason, Saved};

/// How old a survey may be when a fork relies on it. The child is watched in any case.
const SURVEY_LIFE: Duration = Duration::from_secs(2);

/// Smaller buffers are faulted in within a few milliseconds.
const WORTH_WARMING: Bytes = Bytes::mib(4);

/// What the next save is for.
pub(crate) struct Order {
    pub(crate) reason: Reason,
    pub(crate) stopping: bool,
    /// Whether the last save failed in a way that a serial one may not.
    pub(crate) redo: bool,
    /// The number that the ranks have agreed on, if there are several.
    pub(crate) generation: Option<u64>,
    pub(crate) config: Config,
}

/// A snapshot that no longer needs the program to stand still, and is not committed yet.
pub(crate) struct Pending {
    order: Order,
    draft: Draft,
    occasion: Occasion,
    why: String,
    work: Work,
    extras: Extras,
    rehearsals: Vec<(Label, Rehearsal)>,
    cut_at: Instant,
    /// The pause that the next snapshot of this kind can expect.
    usual_pause: Duration,
    /// The whole pause, with the wait for threads. Known once they go on.
    pub(crate) pause: Duration,
}

enum Work {
    Forked(Child),
    Copied(Vec<Captured>),
    Written(Written),
}

pub(crate) struct Snapshots {
    host: Arc<dyn Host>,
    store: Mutex<Store>,
    pub(crate) fence: Fence,
    /// The folder in which packs rest on their way to the store.
    pub(crate) scratch: Mutex<Option<PathBuf>>,
    history: Mutex<History>,
    survey: Mutex<Option<Surroundings>>,
    /// A measurement of the program's writes, and when to read it.
    probe: Mutex<Option<(RewriteProbe, Instant)>>,
    rehearsals: Mutex<Rehearsals>,
    /// The memory that a rehearsal may be holding.
    rehearsing: AtomicU64,
    buffers: Arc<Buffers>,
    /// Ends the background half of the present save.
    cancel: Arc<AtomicBool>,
    /// What stands against a fork for as long as the process lives.
    hazard: Mutex<Option<Hazard>>,
    /// This rank's part of a generation, and the time of its cut, until all ranks have theirs.
    unconfirmed: Mutex<Option<(Saved, Instant)>>,
    told_of_page_cache: AtomicBool,
    told_of_split_pages: AtomicBool,
}

impl Snapshots {
    pub(crate) fn new(store: Store, fence: Fence, host: Arc<dyn Host>) -> Self {
        let is_mpi = store.place.is_some() || surroundings::has_mpi();
        let foreign =
            || (!surroundings::allocator_survives_fork()).then_some(Hazard::ForeignAllocator);
        Self {
            host,
            store: Mutex::new(store),
            fence,
            scratch: Mutex::default(),
            history: Mutex::default(),
            survey: Mutex::default(),
            probe: Mutex::default(),
            rehearsals: Mutex::default(),
            rehearsing: AtomicU64::new(0),
            buffers: Arc::default(),
            cancel: Arc::default(),
            hazard: Mutex::new(is_mpi.then_some(Hazard::Mpi).or_else(foreign)),
            unconfirmed: Mutex::default(),
            told_of_page_cache: AtomicBool::new(false),
            told_of_split_pages: AtomicBool::new(false),
        }
    }

    /// Gives up the save that runs in the background, if one does.
    pub(crate) fn cancel(&self) {
        self.cancel.store(true, Ordering::Relaxed);
    }

    /// Rules out forks, since a part of a state lies in shared memory.
    pub(crate) fn mind_shared_memory(&self) {
        *self.hazard.lock() = Some(Hazard::SharedMemory);
    }

    /// The newest checkpoint of this run, or the one that it resumed from.
    pub(crate) fn newest(&self) -> io::Result<Option<(Arc<Manifest>, Packs)>> {
        self.store.lock().newest()
    }

    pub(crate) fn with_store<R>(&self, work: impl FnOnce(&mut Store) -> R) -> R {
        work(&mut self.store.lock())
    }

    pub(crate) fn release_buffers(&self) {
        self.buffers.release();
    }

    /// The most of this process's resident memory that is ours.
    pub(crate) fn overhead(&self) -> Bytes {
        self.buffers.held() + Bytes::new(self.rehearsing.load(Ordering::Relaxed))
    }

    /// Between saves: reads a measurement that is due, and keeps a survey ready if a fork may come.
    pub(crate) fn tend(&self, mode: Mode) {
        self.read_probe();
        let (survey, history) = (*self.survey.lock(), *self.history.lock());
        let may_fork = |survey: &Surroundings| {
            mode == Mode::Fork || self.choose(mode, &history, survey).mode == Mode::Fork
        };
        if survey.is_none_or(|survey| survey.age() > SURVEY_LIFE / 2 && may_fork(&survey)) {
            self.survey_now();
        }
    }

    /// Before a save that can wait: if it will be a copy, takes its page faults out of the pause.
    pub(crate) fn prepare(&self, mode: Mode, is_urgent: impl Fn() -> bool) {
        let history = *self.history.lock();
        if self.buffers.held() >= WORTH_WARMING
            && self.choose(mode, &history, &self.survey_now()).mode == Mode::Copy
        {
            self.buffers.warm(|| !is_urgent() && !self.cancel.load(Ordering::Relaxed));
        }
    }

    fn read_probe(&self) {
        let due = self.probe.lock().take_if(|(_, due)| *due <= Instant::now());
        if let Some((probe, _)) = due {
            let rewritten = probe.finish();
            self.history.lock().rewritten = rewritten;
        }
    }

    fn survey_now(&self) -> Surroundings {
        let survey = Surroundings::take(&*self.host);
        *self.survey.lock() = Some(survey);
        survey
    }

    fn choose(&self, mode: Mode, history: &History, survey: &Surroundings) -> Choice {
        let mut conditions = survey.conditions();
        conditions.resident = conditions.resident.saturating_sub(self.buffers.held());
        conditions.allocated =
            conditions.allocated.map(|all| all.saturating_sub(self.buffers.held()));
        conditions.hazard = self.hazard.lock().clone();
        choice::choose(mode, history, &conditions)
    }
}

/// Oversees a writer within this process, which ends if the flag is there and set.
struct InProcess(Option<Arc<AtomicBool>>);

impl Overseer for InProcess {
    fn step(&mut self, _: Step) -> io::Result<()> {
        match &self.0 {
            Some(cancel) if cancel.load(Ordering::Relaxed) => Err(cancelled()),
            _ => Ok(()),
        }
    }

    fn allows_threads(&self) -> bool {
        true
    }
}

/// A cancelled save is only ever reported when it was cancelled for want of memory.
fn cancelled() -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, "the program needed the memory that a snapshot held")
}

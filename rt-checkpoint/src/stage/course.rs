//! Where each thread is, compared with the checkpoint that the run resumed from: [`Course`].
//!
//! A resumed program starts from its top, and so runs again the code before and between the stages
//! that were over. Its files ask here what to do with a write, and where to read.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::note::Positions;

/// Something that is not known yet: whether a stage goes on, or a file is open at a safe point.
pub(crate) type Undecided = Arc<OnceLock<bool>>;

/// Where a thread is.
#[derive(Clone, Debug, Default)]
pub(crate) enum Place {
    /// It has begun no stage.
    #[default]
    Start,
    /// In a stage that the checkpoint is already beyond.
    Past,
    /// In a stage that had finished. It goes on if the program now asks for more steps.
    Finished(Undecided),
    /// Between the start of the stage with this number and its first safe point.
    Opening {
        stage: u64,
        is_restored: bool,
    },
    Live,
    /// It has ended the stage of this name, and has no other.
    After(Arc<str>),
}

/// Where a thread's inputs are to be read from.
#[derive(Clone, Debug)]
pub(crate) enum Bookmark {
    /// Where they were at the checkpoint.
    Checkpoint,
    /// Where they were when an earlier state was taken.
    Earlier(Arc<Positions>),
}

#[derive(Default)]
struct Trail {
    course: u64,
    place: Place,
    bookmark: Option<Bookmark>,
}

thread_local!(static TRAIL: RefCell<Trail> = RefCell::default());

pub(crate) struct Course {
    id: u64,
    starter: ThreadId,
    /// Whether no thread has come back to the moment of the checkpoint yet.
    is_catching_up: AtomicBool,
    /// Whether a stage that had finished may have made new steps.
    is_extended: AtomicBool,
    /// The number of the stage that finished last, while no saver is live; else 0.
    rest: AtomicU64,
    is_shared: AtomicBool,
    /// Counts the writes that were not passed on to their files.
    held_back: AtomicU64,
    awaiting_a_safepoint: Mutex<Vec<Weak<OnceLock<bool>>>>,
}

impl Course {
    pub(crate) fn new(is_resumed: bool) -> Self {
        static COURSES: AtomicU64 = AtomicU64::new(1);
        Self {
            id: COURSES.fetch_add(1, Relaxed),
            starter: thread::current().id(),
            is_catching_up: is_resumed.into(),
            is_extended: false.into(),
            rest: 0.into(),
            is_shared: false.into(),
            held_back: 0.into(),
            awaiting_a_safepoint: Mutex::default(),
        }
    }

    /// A thread that is ending has no trail any more, and counts as one that has begun no stage.
    fn trail<R: Default>(&self, action: impl FnOnce(&mut Trail) -> R) -> R {
        let act = |trail: &RefCell<Trail>| {
            let mut trail = trail.borrow_mut();
            if trail.course != self.id {
                *trail = Trail { course: self.id, ..Trail::default() };
            }
            action(&mut trail)
        };
        TRAIL.try_with(act).unwrap_or_default()
    }

    /// Where this thread is. One that has begun no stage, such as a rayon worker, is where the run is.
    pub(crate) fn place(&self) -> Place {
        match self.trail(|trail| trail.place.clone()) {
            Place::Start if self.is_catching_up() => Place::Past,
            place => place,
        }
    }

    pub(crate) fn move_to(&self, place: Place) {
        self.trail(|trail| trail.place = place);
    }

    pub(crate) fn bookmark(&self) -> Option<Bookmark> {
        let own = self.trail(|trail| trail.bookmark.clone());
        own.or_else(|| (!self.is_catching_up()).then_some(Bookmark::Checkpoint))
    }

    pub(crate) fn set_bookmark(&self, bookmark: Bookmark) {
        self.trail(|trail| trail.bookmark = Some(bookmark));
    }

    /// Whether this thread is doing again what the checkpoint already has.
    pub(crate) fn is_repeating(&self) -> bool {
        match self.place() {
            Place::Past | Place::Finished(_) => true,
            Place::After(_) => self.is_catching_up(),
            Place::Start | Place::Opening { .. } | Place::Live => false,
        }
    }

    pub(crate) fn is_catching_up(&self) -> bool {
        self.is_catching_up.load(Acquire)
    }

    /// Says whether this is the moment, and the checkpoint has all that the program has done so far.
    pub(crate) fn catch_up(&self) -> bool {
        self.is_catching_up.swap(false, AcqRel) && !self.is_extended.load(Acquire)
    }

    pub(crate) fn note_extension(&self) {
        self.is_extended.store(true, Release);
    }

    /// Tells one time without savers from the next. A cut in such a time is of its first moment.
    pub(crate) fn rest(&self) -> Option<u64> {
        Some(self.rest.load(Acquire)).filter(|&rest| rest != 0)
    }

    pub(crate) fn set_rest(&self, rest: Option<u64>) {
        self.rest.store(rest.unwrap_or(0), Release);
    }

    /// Notes that this thread uses a file.
    pub(crate) fn note_use(&self) {
        if !self.is_shared()
            && self.trail(|trail| matches!(trail.place, Place::Start))
            && thread::current().id() != self.starter
        {
            self.is_shared.store(true, Release);
        }
    }

    pub(crate) fn note_channel(&self) {
        self.is_shared.store(true, Release);
    }

    /// Whether there is a channel, or a thread that has begun no stage has used a file. Then a thread
    /// that was handed a saver can have acted before its first safe point.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared.load(Acquire)
    }

    pub(crate) fn count_held_back(&self) {
        self.held_back.fetch_add(1, AcqRel);
    }

    pub(crate) fn held_back(&self) -> u64 {
        self.held_back.load(Acquire)
    }

    /// An answer that [`Self::pass`] makes true.
    pub(crate) fn await_safepoint(&self) -> Undecided {
        let answer = Undecided::default();
        let mut awaiting = self.awaiting_a_safepoint.lock();
        awaiting.retain(|earlier| earlier.strong_count() > 0);
        awaiting.push(Arc::downgrade(&answer));
        answer
    }

    pub(crate) fn pass(&self) {
        for answer in self.awaiting_a_safepoint.lock().drain(..).filter_map(|it| it.upgrade()) {
            answer.get_or_init(|| true);
        }
    }
}

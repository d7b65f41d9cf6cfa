//! Notices each whole save of a running program, and has a copy of it kept: [`Copier`].
//!
//! The tests and the copying are done on a thread, since a save may take minutes to copy.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::recipe::checks::WholeTest;
use crate::recipe::files::{Globs, Listing};
use crate::recipe::generations::{Generation, Store};
use crate::{Error, measure};

/// Copying gets one part in so many of the time.
const SHARE: u32 = 200;
/// Looks thin out to this, as the job ages.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Without a test, a save of several files must stay as it is for so long. So must one whose writers may be
/// on other nodes, where their open files cannot be seen.
const SETTLING: Duration = Duration::from_millis(200);
const SETTLING_AFAR: Duration = Duration::from_secs(2);

/// A save that was seen whole.
pub(super) struct WholeSave {
    pub(super) listing: Listing,
    pub(super) kept: Result<Generation, Error>,
}

pub(super) struct Copier {
    pub(super) globs: Globs,
    test: Option<WholeTest>,
    store: Store,
    has_far_writers: bool,
    /// The save as it was when it was last seen whole, or at the start.
    known: Listing,
    next_look: Duration,
    work: Option<JoinHandle<(Option<WholeSave>, Duration)>>,
}

impl Copier {
    pub(super) fn new(
        globs: Globs,
        test: Option<WholeTest>,
        store: Store,
        has_far_writers: bool,
    ) -> Self {
        let known = globs.list().unwrap_or_default();
        Self { globs, test, store, has_far_writers, known, next_look: Duration::ZERO, work: None }
    }

    /// Gives a save that has been found whole since the last call. One that `is_awaited` is looked for at each.
    pub(super) fn tick(
        &mut self,
        now: Duration,
        is_awaited: bool,
        processes: &dyn Fn() -> BTreeSet<u32>,
    ) -> Option<WholeSave> {
        if let Some(work) = self.work.take_if(|work| work.is_finished()) {
            let (save, took) = work.join().ok()?;
            let save = save?;
            self.known.clone_from(&save.listing);
            self.next_look = self.next_look.max(now + took * SHARE);
            return Some(save);
        } else if self.work.is_none() && (is_awaited || now >= self.next_look) {
            self.next_look = now + (now / 20).min(LONGEST_PAUSE);
            let listing =
                self.globs.list().ok().filter(|it| !it.is_empty() && *it != self.known)?;
            self.begin(listing, processes());
        }
        None
    }

    /// Waits for a copy that is under way.
    pub(super) fn finish(&mut self) -> Option<WholeSave> {
        self.work.take()?.join().ok()?.0
    }

    fn begin(&mut self, listing: Listing, processes: BTreeSet<u32>) {
        let settling = match (&self.test, self.has_far_writers, listing.len()) {
            (Some(_), ..) | (None, false, 1) => Duration::ZERO,
            (None, false, _) => SETTLING,
            (None, true, _) => SETTLING_AFAR,
        };
        let (globs, test, store) = (self.globs.clone(), self.test.clone(), self.store.clone());
        let work = move || {
            thread::sleep(settling);
            let start = Instant::now();
            let is_unchanged = || globs.list().is_ok_and(|now| now == listing);
            if is_any_open(&listing, &processes) || !is_unchanged() {
                return (None, Duration::ZERO);
            }
            let kept = match test.as_ref().map_or(Ok(true), WholeTest::holds) {
                Ok(true) => store.keep(&listing, is_unchanged).transpose(),
                Ok(false) => None,
                Err(error) => Some(Err(Error::of("test the save")(error))),
            };
            (kept.map(|kept| WholeSave { listing, kept }), start.elapsed())
        };
        // With no thread to be had, the next look tries again.
        self.work = thread::Builder::new().name("qoe-copier".to_owned()).spawn(work).ok();
    }
}

fn is_any_open(listing: &Listing, processes: &BTreeSet<u32>) -> bool {
    let paths = BTreeSet::<PathBuf>::from_iter(listing.keys().flat_map(|it| it.canonicalize()));
    processes.iter().flat_map(|&id| measure::written_files(id)).any(|it| paths.contains(&it))
}

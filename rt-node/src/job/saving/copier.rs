//! Notices each whole save of a running program, and has a copy of it kept: [`Copier`].
//!
//! The tests and the copying are done on a thread, since a save may take minutes to copy.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::rest::Rest;
use crate::recipe::checks::WholeTest;
use crate::recipe::files::{Globs, Listing};
use crate::recipe::generations::{Generation, Store};
use crate::{Error, measure};

/// Copying gets one part in so many of the time.
const SHARE: u32 = 200;
/// Looks thin out to this, as the job ages.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Without a test, a save of several files must stay as it is for so long, after its [`Rest`]. So must one whose writers may be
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
    /// The save as it was at the last look.
    seen: Listing,
    rest: Rest,
    next_look: Duration,
    next_copy: Duration,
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
        Self {
            globs,
            test,
            store,
            has_far_writers,
            seen: known.clone(),
            known,
            rest: Rest::default(),
            next_look: Duration::ZERO,
            next_copy: Duration::ZERO,
            work: None,
        }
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
            self.next_copy = now + took * SHARE;
            return Some(save);
        } else if self.work.is_none() && (is_awaited || now >= self.next_look) {
            let listing = self.look(now).filter(|_| is_awaited || now >= self.next_copy)?;
            self.begin(listing, processes());
        }
        None
    }

    /// Gives the save, if it is a new one that may be whole.
    fn look(&mut self, now: Duration) -> Option<Listing> {
        self.next_look = now + (now / 20).min(LONGEST_PAUSE);
        let listing = self.globs.list().ok()?;
        let rest_left = self.rest.look(now, listing != self.seen);
        self.seen.clone_from(&listing);
        if listing.is_empty() || listing == self.known {
            return None;
        }
        if self.test.is_none() && !self.globs.name_only(&listing) && !rest_left.is_zero() {
            self.next_look = self.next_look.min(now + rest_left);
            return None;
        }
        Some(listing)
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

#[test]
fn the_first_of_several_files_is_no_save_until_it_has_rested() {
    let dir = tempfile::tempdir().unwrap();
    let copier = |pattern: &str| {
        let globs = Globs(vec![format!("{}/{pattern}", dir.path().display())]);
        Copier::new(globs, None, Store::of(dir.path()), false)
    };
    let mut copiers = [copier("part-*"), copier("part-1")];
    let mut look = |now| copiers.each_mut().map(|it| it.look(Duration::from_secs(now)).is_some());
    assert_eq!(look(100), [false, false]);
    std::fs::write(dir.path().join("part-1"), "").unwrap();
    assert_eq!([look(101), look(120), look(126)], [[false, true], [false, true], [true, true]]);
}

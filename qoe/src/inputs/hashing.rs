//! Reads large inputs beside the program, so that they do not hold its start up: [`Hasher`].

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rt_core::operator::unaccounted;

use super::compare::{Doubt, stamp};
use super::digest::digest;
use super::readings::{Contents, Kind, Reading};
use super::seen::SEEN;
use crate::observe::path_of;

#[derive(Default)]
pub(super) struct Hasher {
    work: Mutex<Work>,
    changed: Condvar,
    has_ended: AtomicBool,
}

#[derive(Default)]
struct Work {
    is_running: bool,
    /// The first stays here while it is read.
    doubts: VecDeque<Arc<Doubt>>,
    differences: Vec<String>,
}

impl Hasher {
    pub(super) fn check(self: &Arc<Self>, doubts: Vec<Doubt>) {
        self.work.lock().doubts.extend(doubts.into_iter().map(Arc::new));
        self.wake();
    }

    /// Starts the thread if there is something to read.
    pub(super) fn wake(self: &Arc<Self>) {
        let mut work = self.work.lock();
        if !work.is_running && (!work.doubts.is_empty() || !SEEN.lock().unhashed.is_empty()) {
            let hasher = Arc::clone(self);
            let thread = thread::Builder::new().name("qoe-inputs".to_owned());
            work.is_running = thread.spawn(move || unaccounted(|| hasher.run())).is_ok();
        }
    }

    /// Waits until every input has its digest, or for so long.
    pub(super) fn await_digests(self: &Arc<Self>, patience: Duration) {
        self.wake();
        self.changed.wait_while_for(&mut self.work.lock(), |work| work.is_running, patience);
    }

    /// The differences that have been found, after waiting so long for the doubtful files to be read.
    pub(super) fn differences(&self, patience: Duration) -> Vec<String> {
        let mut work = self.work.lock();
        let is_open = |work: &mut Work| {
            work.is_running && !work.doubts.is_empty() && work.differences.is_empty()
        };
        self.changed.wait_while_for(&mut work, is_open, patience);
        if !work.is_running {
            // No thread could be started.
            let doubts = std::mem::take(&mut work.doubts);
            work.differences.extend(doubts.iter().filter_map(|doubt| doubt.resolve(|| true)));
        }
        work.differences.clone()
    }

    pub(super) fn has_doubts(&self) -> bool {
        !self.work.lock().doubts.is_empty()
    }

    pub(super) fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }

    fn goes_on(&self) -> bool {
        !self.has_ended.load(Ordering::Relaxed)
    }

    fn run(&self) {
        while self.goes_on() {
            let doubt = self.work.lock().doubts.front().cloned();
            if let Some(doubt) = doubt {
                let difference = doubt.resolve(|| self.goes_on());
                let mut work = self.work.lock();
                work.doubts.pop_front();
                work.differences.extend(difference);
                self.changed.notify_all();
                continue;
            }
            let Some(name) = SEEN.lock().unhashed.pop_front() else { break };
            self.hash(&name);
        }
        self.work.lock().is_running = false;
        self.changed.notify_all();
    }

    fn hash(&self, name: &Path) -> Option<()> {
        let Reading { contents, kind } = SEEN.lock().files.get(name)?.clone();
        let was = contents?.stamp;
        let digest = digest(&File::open(path_of(name)).ok()?, was.len, || self.goes_on()).ok()?;
        // Otherwise the digest may be of something that the program has not read.
        let is_true = stamp(name)
            .is_some_and(|now| now == was || kind == Kind::Streamed && now.len > was.len);
        let mut seen = SEEN.lock();
        let contents =
            seen.files.get_mut(name)?.contents.as_mut().filter(|it| is_true && it.stamp == was)?;
        *contents = Contents { stamp: was, digest: Some(digest) };
        Some(())
    }
}

//! Makes the changes to a run's folder that only its owner may make: [`Fence`].
//!
//! To check and then act would not do, since a process can be frozen between the two. So each change
//! is a rename into or out of the owner's *gate*, a folder that a successor removes. From then on the
//! file system itself refuses.
//!
//! A purge removes gates too. A run that finds its gate gone, and no trace of a successor, makes another.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::lock::Lock;
use super::owner::Owner;
use super::{OWNERS, gates_in, mark, remove_gate};
use crate::durable;

pub(crate) const LOST: &str = "another run has taken the folder over";

/// Replaces and removes files in a run's folder, unless another run has taken that over.
#[derive(Clone, Debug)]
pub struct Fence(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    /// The run's folder and its owner, if there is a gate.
    run: Option<(PathBuf, Owner)>,
    gate: Mutex<Option<PathBuf>>,
    /// Only rank 0 has it, and only until the run is over.
    lock: Weak<Mutex<Lock>>,
    /// What [`Fence::write`] has written, for after a purge. It is locked before `gate`.
    written: Mutex<BTreeMap<PathBuf, Vec<u8>>>,
    /// Warnings that have not been reported yet.
    news: Mutex<Vec<String>>,
    lost: AtomicBool,
    /// The run is over, and its gate may go at any time.
    retired: AtomicBool,
}

impl Fence {
    /// Without a gate, every change is let through.
    pub(crate) fn new(gate: Option<PathBuf>) -> Self {
        Self::with_lock(gate, Weak::new())
    }

    pub(super) fn with_lock(gate: Option<PathBuf>, lock: Weak<Mutex<Lock>>) -> Self {
        let run = gate.as_deref().and_then(|gate| {
            Some((gate.ancestors().nth(2)?.to_owned(), Owner::parse(gate.file_name()?.to_str()?)?))
        });
        Self(Arc::new(Inner {
            run,
            gate: Mutex::new(gate),
            lock,
            written: Mutex::default(),
            news: Mutex::default(),
            lost: false.into(),
            retired: false.into(),
        }))
    }

    pub(crate) fn gate(&self) -> Option<PathBuf> {
        self.0.gate.lock().clone()
    }

    /// Whether another run has taken the folder over. It asks the file system, and makes the folder
    /// again if a purge has removed it.
    pub fn is_lost(&self) -> bool {
        // A gate that cannot be made is no reason to end a job. The next change reports the cause.
        let _ = self.mend_gate();
        self.was_lost()
    }

    /// Makes another gate if this one is gone, unless the run has a successor or is over.
    fn mend_gate(&self) -> io::Result<()> {
        let mut gate = self.0.gate.lock();
        let Some((dir, owner)) = &self.0.run else { return Ok(()) };
        if self.was_lost() || !gate.as_deref().is_some_and(is_gone) || self.is_retired() {
            return Ok(());
        }
        let owners = dir.join(OWNERS);
        let is_superseded = || {
            // In this order, since a successor leaves its mark while it has its gate.
            let is_superseded = gates_in(&owners)?.iter().any(|it| it.run() != owner.run())
                || mark::list(dir)?.iter().any(|it| *it != mark::of(dir, owner))
                || self.0.lock.upgrade().is_some_and(|lock| lock.lock().names_a_successor());
            self.0.lost.fetch_or(is_superseded, Ordering::AcqRel);
            io::Result::Ok(is_superseded)
        };
        // The first look only spares a successor the sight of our gate. Safety rests on the second.
        if is_superseded()? {
            return Ok(());
        }
        let new = owners.join(Owner { token: random(), ..*owner }.to_string());
        durable::create_folder(&new)?;
        match is_superseded() {
            Ok(false) => {
                *gate = Some(new);
                self.tell_of_purge();
                Ok(())
            }
            other => other.and(remove_gate(&new)),
        }
    }

    /// Makes again what a purge has removed of the run's own files. What fails is tried at the next call.
    pub(crate) fn mend(&self) {
        if self.is_lost() || self.is_retired() {
            return;
        }
        let mut has_mended = false;
        if let (Some(lock), Some((dir, owner))) = (self.0.lock.upgrade(), &self.0.run) {
            let mark = mark::of(dir, owner);
            has_mended |= lock.lock().mend();
            // Through the gate, or a successor could find the mark of a run that it has evicted.
            has_mended |= is_gone(&mark) && self.replace(&mark, &[]).is_ok();
            mark::freshen(&mark);
        }
        for (path, bytes) in self.0.written.lock().iter() {
            has_mended |= is_gone(path) && self.replace(path, bytes).is_ok();
        }
        if has_mended {
            self.tell_of_purge();
        }
    }

    /// Like [`Self::mend`], and makes the folder `dir` within the run's too.
    pub(crate) fn mend_with(&self, dir: &Path) {
        self.mend();
        if !self.was_lost() && is_gone(dir) && durable::create_folder(dir).is_ok() {
            self.tell_of_purge();
        }
    }

    fn tell_of_purge(&self) {
        if let Some((dir, _)) = &self.0.run {
            self.tell(format!(
                "all or part of {dir:?} was removed under this run, and is made again; if that was a \
                 purge, choose a folder that is spared"
            ));
        }
    }

    pub(super) fn tell(&self, warning: String) {
        let mut news = self.0.news.lock();
        if !news.contains(&warning) {
            news.push(warning);
        }
    }

    /// The warnings since the last call.
    pub(crate) fn take_news(&self) -> Vec<String> {
        std::mem::take(&mut self.0.news.lock())
    }

    /// Ends the run, for all its ranks. What stays is like what a killed run leaves.
    pub(super) fn leave(&self) {
        let Some((dir, owner)) = self.0.run.as_ref().filter(|_| !self.is_lost()) else { return };
        self.retire();
        mark::freshen(&mark::of(dir, owner));
        let _ = fs::rename(mark::of(dir, owner), mark::of_ended(dir, owner));
        let owners = dir.join(OWNERS);
        for gate in gates_in(&owners).iter().flatten().filter(|it| it.run() == owner.run()) {
            let _ = remove_gate(&owners.join(gate.to_string()));
        }
    }

    fn is_retired(&self) -> bool {
        self.0.retired.load(Ordering::Acquire)
    }

    /// What [`Self::is_lost`] has last found.
    pub(crate) fn was_lost(&self) -> bool {
        self.0.lost.load(Ordering::Acquire)
    }

    /// Says that the run is over, so that its folder can be removed and is not made again.
    pub fn retire(&self) {
        // A gate that is being made is finished first.
        let _gate = self.0.gate.lock();
        self.retire_if(true);
    }

    pub(crate) fn retire_if(&self, is_over: bool) {
        self.0.retired.fetch_or(is_over, Ordering::AcqRel);
    }

    /// Makes `bytes` the contents of `path`, atomically and durably. If a purge removes the file while
    /// the run lasts, it is written again.
    ///
    /// # Errors
    /// If the folder is lost, or the file system fails.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut written = self.0.written.lock();
        written.remove(path);
        self.replace(path, bytes)?;
        written.insert(path.to_owned(), bytes.to_owned());
        Ok(())
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let write = |temporary: &Path| {
            let mut file = File::create(temporary)?;
            file.write_all(bytes)?;
            file.sync_data()?;
            // BeeGFS moves no open file to another folder.
            drop(file);
            self.rename(temporary, path)
        };
        self.despite_a_purge(|| {
            let temporary = self.passage().unwrap_or_else(|| path.with_added_extension("new"));
            // Each try has a new name, so on a full disk they would pile up.
            write(&temporary).inspect_err(|_| _ = fs::remove_file(&temporary))
        })
        .and_then(|()| durable::sync_folder(path.parent().unwrap_or(path)))
        .map_err(|error| self.explain(error))
    }

    /// Removes a file.
    ///
    /// # Errors
    /// As for [`Self::write`]. On BeeGFS, a file that is open stays, and the kind is `ResourceBusy`.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.written.lock().remove(path);
        self.admit(path).and_then(fs::remove_file).map_err(|error| self.explain(error))
    }

    /// Renames a file that is closed, and that may be lost if this fails.
    pub(crate) fn publish(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.admit(from)
            .and_then(|from| self.rename(&from, to).inspect_err(|_| _ = fs::remove_file(&from)))
            .map_err(|error| self.explain(error))
    }

    /// Renames within the run's folder `dir`. What must not be lost cannot rest in the gate, so only
    /// the path leads through it.
    pub(crate) fn shift(&self, dir: &Path, from: &Path, to: &Path) -> io::Result<()> {
        self.despite_a_purge(|| {
            let dir = self.gate().map_or_else(|| dir.to_owned(), |gate| gate.join("../.."));
            self.rename(&dir.join(from), &dir.join(to))
        })
        .map_err(|error| self.explain(error))
    }

    /// Whether files in `dir` can pass the gate. They cannot if it is on another mount.
    pub(crate) fn reaches(&self, dir: &Path) -> bool {
        self.gate().is_some_and(|gate| durable::can_rename(&gate, dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        durable::rename(from, to, || !self.is_lost())
    }

    /// Moves a file into the gate, and says where it is now.
    fn admit(&self, path: &Path) -> io::Result<PathBuf> {
        let admit = || match self.passage() {
            Some(passage) => self.rename(path, &passage).map(|()| passage),
            None => Ok(path.to_owned()),
        };
        match self.despite_a_purge(admit) {
            // A removal is what frees space, so it must not need any.
            Err(error) if cannot_pass(&error) && !self.is_lost() => Ok(path.to_owned()),
            admitted => admitted,
        }
    }

    /// Tries `change` once more if it has failed because a purge took the gate.
    fn despite_a_purge<T>(&self, change: impl Fn() -> io::Result<T>) -> io::Result<T> {
        let gate = self.gate();
        change().or_else(|error| {
            self.mend_gate()?;
            if self.gate() == gate { Err(error) } else { change() }
        })
    }

    /// A new name in the gate, which all ranks of a run share.
    fn passage(&self) -> Option<PathBuf> {
        Some(self.gate()?.join(format!("{:016x}", random())))
    }

    fn explain(&self, error: io::Error) -> io::Error {
        if self.is_lost() { io::Error::other(LOST) } else { error }
    }
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// Unlike `stat`, opening goes past the caches of NFS.
fn is_gone(path: &Path) -> bool {
    File::open(path).is_err_and(|error| {
        matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
    })
}

fn cannot_pass(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, QuotaExceeded, StorageFull};
    matches!(error.kind(), CrossesDevices | QuotaExceeded | StorageFull)
}

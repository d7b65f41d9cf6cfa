//! Keeps a supervisor's [`State`] in its folder, which it holds the lock of: [`Store`].
//!
//! Each change is added to a [log](changes). The whole state is written only once that log has outgrown it,
//! so what is written grows in line with the number of jobs.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rt_policy::share::{Array, JobState};

use super::changes;
use super::folder::Folder;
use super::journal::Journal;
use super::state::{State, StoredJob};
use crate::stored::{self, Durability};
use crate::{Error, run_folder};

/// Version 1 had no log of changes.
pub(super) const VERSION: u32 = 2;

/// The log may grow to so many times the size of the state, and in any case to so many bytes.
const TIMES: u64 = 4;
const LEAST_LOG: u64 = 1 << 20;
/// A child of a killed supervisor holds its lock until it has become a keeper.
const HANDOVER: Duration = Duration::from_secs(1);
/// How often what has been learnt is stored, if nothing else has to be.
const STORING: Duration = Duration::from_secs(60);

pub(super) struct Store {
    pub(super) folder: Folder,
    /// Whether the state has changed in a way that must not be lost.
    pub(super) is_dirty: bool,
    /// The jobs that have changed since it was stored.
    touched: HashSet<String>,
    /// The length of the log, and that at which it is full. `None` if the whole state must be written.
    log: Option<(u64, u64)>,
    stored: Instant,
    /// The warning that stands while the state cannot be stored.
    pub(super) warning: Option<String>,
    lock: File,
}

impl Store {
    pub(super) fn open(dir: &Path) -> Result<Self, Error> {
        let lock = lock(dir)?;
        let folder = dir.canonicalize().map(Folder).and_then(|it| it.prepare().map(|()| it));
        let folder = folder.map_err(Error::of(format!("use the folder {dir:?}")))?;
        if folder.0.to_str().is_none() {
            return Err(Error::Invalid(format!(
                "the path {:?} is not UTF-8\n  help: name another with --dir",
                folder.0
            )));
        }
        Ok(Self {
            folder,
            is_dirty: false,
            touched: HashSet::new(),
            log: None,
            stored: Instant::now(),
            warning: None,
            lock,
        })
    }

    /// Whether the folder has been removed.
    pub(super) fn is_gone(&self) -> bool {
        self.lock.metadata().is_ok_and(|facts| facts.nlink() == 0)
    }

    /// The stored state and, if it is that of the spare copy, why.
    pub(super) fn read(&self) -> (Result<Option<State>, Error>, Option<Error>) {
        read(&self.folder)
    }

    /// Notes that a job has changed in a way that must not be lost.
    pub(super) fn touch(&mut self, name: &str) {
        self.touched.insert(name.to_owned());
        self.is_dirty = true;
    }

    /// Writes what has changed, or what has been learnt if that was long ago, and warns if that fails.
    pub(super) fn write_if_due(&mut self, state: &mut State, journal: &mut Journal) {
        if self.stored.elapsed() >= STORING {
            self.touched.extend(state.attempts().map(|(name, _)| name.clone()));
        }
        if (self.is_dirty || !self.touched.is_empty())
            && let Err(error) = self.write(state, journal)
        {
            let warning =
                format!("{error}; no job starts until that works, and no stop is recorded");
            journal.warn(self.warning.insert(warning));
        }
    }

    /// Writes what has changed.
    pub(super) fn write(&mut self, state: &mut State, journal: &mut Journal) -> Result<(), Error> {
        if let Some((length, full)) = self.log.filter(|(length, full)| length < full) {
            let mut change = state.excerpt(self.touched.clone());
            change.state.serial += 1;
            if let Ok(length) = changes::append(&self.folder.changes(), length, &change) {
                (state.serial, self.log) = (change.state.serial, Some((length, full)));
                self.conclude(state, journal);
                return Ok(());
            }
        }
        self.write_whole(state, journal)
    }

    pub(super) fn write_whole(
        &mut self,
        state: &mut State,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let path = self.folder.state();
        // No line of the log may count on top of it, not even one that has failed to be synced.
        state.serial += 1;
        self.log = None;
        let bytes =
            stored::encode_as(VERSION, state).map_err(Error::of(format!("write {path:?}")))?;
        stored::write_bytes(&path, &bytes, Durability::Synced)?;
        // Nothing has acted on the new state yet, so a kill between the two leaves a spare that is true.
        let spare = self.folder.spare_state();
        if let Err(error) = stored::write_bytes(&spare, &bytes, Durability::Cached)
            // An old one would not know of the jobs that start now.
            && fs::remove_file(&spare).is_ok()
        {
            journal.warn(format!("the state has no spare copy: {error}"));
        }
        // Without a log, each change is stored as this one was.
        let emptied = stored::write_bytes(&self.folder.changes(), &[], Durability::Synced);
        self.log = emptied.ok().map(|()| (0, LEAST_LOG.max(TIMES * bytes.len() as u64)));
        self.conclude(state, journal);
        Ok(())
    }

    /// Removes the log of a state that is not gone on from.
    pub(super) fn discard_changes(&self) {
        _ = fs::remove_file(self.folder.changes());
    }

    /// Now that no stored state needs them, removes the files of jobs that have ended. A description holds
    /// an environment, and stays only for a job that may run again.
    fn conclude(&mut self, state: &State, journal: &mut Journal) {
        let may_run = |job: &StoredJob| {
            job.entry.is_some() || job.end != Some(JobState::Finished) || job.untold.is_some()
        };
        let mut spent = std::mem::take(&mut self.touched);
        spent.retain(|name| state.jobs.get(name).is_none_or(|job| job.end.is_some()));
        for name in &spent {
            _ = fs::remove_file(self.folder.record(name));
            _ = fs::remove_file(self.folder.policy(name));
        }
        for name in HashSet::<&str>::from_iter(spent.iter().map(|name| Array::split(name).0)) {
            if !state.named(name).any(|(_, job)| may_run(job)) {
                _ = fs::remove_file(self.folder.spec(name));
            }
        }
        if let Some(outdated) = self.warning.take() {
            journal.warning.take_if(|warning| warning.text == outdated);
        }
        self.stored = Instant::now();
        self.is_dirty = false;
    }
}

/// As [`Store::read`].
pub(super) fn read(folder: &Folder) -> (Result<Option<State>, Error>, Option<Error>) {
    let (state, damage) = match stored::read_up_to(VERSION, &folder.state()) {
        Err(error) if !stored::is_of_another_version(&error) => {
            match stored::read_up_to(VERSION, &folder.spare_state()) {
                Ok(Some(spare)) => (Ok(Some(spare)), Some(error)),
                _ => (Err(error), None),
            }
        }
        read => (read, None),
    };
    let complete = |mut state: State| {
        let path = folder.changes();
        changes::replay(&path, &mut state).map_err(Error::of(format!("read {path:?}")))?;
        Ok(state)
    };
    (state.and_then(|state| state.map(complete).transpose()), damage)
}

fn lock(dir: &Path) -> Result<File, Error> {
    let start = Instant::now();
    loop {
        match run_folder::lock(dir) {
            Err(Error::Busy(_)) if start.elapsed() < HANDOVER => std::thread::sleep(HANDOVER / 50),
            Err(Error::Busy(_)) => {
                let help = "`qoe add` gives it a job, and `qoe stop` ends it";
                return Err(Error::Share(format!(
                    "a supervisor runs in {dir:?} already\n  help: {help}"
                )));
            }
            locked => return locked,
        }
    }
}

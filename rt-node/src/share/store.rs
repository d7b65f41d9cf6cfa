//! Keeps a supervisor's [`State`] in its folder, which it holds the lock of: [`Store`].

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::journal::Journal;
use super::state::State;
use crate::stored::{self, Durability};
use crate::{Error, run_folder};

/// A child of a killed supervisor holds its lock until it has become a keeper.
const HANDOVER: Duration = Duration::from_secs(1);
/// How often what has been learnt is stored, if nothing else has to be.
const STORING: Duration = Duration::from_secs(60);

pub(super) struct Store {
    pub(super) folder: Folder,
    /// Whether the state has changed in a way that must not be lost.
    pub(super) is_dirty: bool,
    /// Jobs that have left the state since it was stored. The stored one still needs their files.
    pub(super) departed: Vec<String>,
    stored: Instant,
    /// The warning that stands while the state cannot be stored.
    warning: Option<String>,
    _lock: File,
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
            departed: Vec::new(),
            stored: Instant::now(),
            warning: None,
            _lock: lock,
        })
    }

    /// The stored state and, if it is that of the spare copy, why.
    pub(super) fn read(&self) -> (Result<Option<State>, Error>, Option<Error>) {
        match stored::read(&self.folder.state()) {
            Err(error) if !stored::is_of_another_version(&error) => {
                match stored::read(&self.folder.spare_state()) {
                    Ok(Some(spare)) => (Ok(Some(spare)), Some(error)),
                    _ => (Err(error), None),
                }
            }
            read => (read, None),
        }
    }

    /// Writes the state if it is dirty or was written long ago, and warns if that fails.
    pub(super) fn write_if_due(&mut self, state: &State, journal: &mut Journal) {
        if (self.is_dirty || self.stored.elapsed() >= STORING)
            && let Err(error) = self.write(state, journal)
        {
            let warning =
                format!("{error}; no job starts until that works, and no stop is recorded");
            journal.warn(self.warning.insert(warning));
        }
    }

    pub(super) fn write(&mut self, state: &State, journal: &mut Journal) -> Result<(), Error> {
        stored::write(&self.folder.state(), state, Durability::Synced)?;
        // Nothing has acted on the new state yet, so a kill between the two leaves a spare that is true.
        let spare = self.folder.spare_state();
        if let Err(error) = stored::write(&spare, state, Durability::Cached)
            // An old one would not know of the jobs that start now.
            && std::fs::remove_file(&spare).is_ok()
        {
            journal.warn(format!("the state has no spare copy: {error}"));
        }
        if let Some(outdated) = self.warning.take() {
            journal.warning.take_if(|warning| warning.text == outdated);
        }
        for name in self.departed.drain(..).filter(|name| !state.jobs.contains_key(name)) {
            self.folder.forget(&name);
        }
        self.stored = Instant::now();
        self.is_dirty = false;
        Ok(())
    }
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

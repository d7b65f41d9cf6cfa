//! Decides, for one run, what happens to a file that is about to be emptied: [`Keeper`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::appended::{self, Appended, Origin};
use super::claims::{self, Shelf};
use super::continued::Continued;
use super::created::Creation;
use super::ledger::Ledger;
use super::{MOST_CLAIMED, MOST_RESULTS};
use crate::environment::Resume;
use crate::journal::Journal;
use crate::observe::{Opener, name_of, path_of};
use crate::refusal::Refusal;
use crate::{foreign, inputs};

/// How a file that the program has created, and has kept open over a safe point, was at a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kept {
    Open,
    Closed,
}

pub(super) struct Keeper {
    /// The run's folder. Its ranks claim files in its name.
    pub(super) run: PathBuf,
    pub(super) ledger: Ledger,
    pub(super) resume: Resume,
    pub(super) journal: Arc<Journal>,
    pub(super) refusal: Arc<Refusal>,
    pub(super) repetition: Box<dyn Fn() -> bool + Send>,
    /// The generation that the run has resumed from, and its files that have not been created again yet.
    pub(super) generation: u64,
    pub(super) saved: BTreeMap<PathBuf, Kept>,
    /// The time of that checkpoint, if it has format 1, which does not name such files.
    pub(super) unlisted_since: Option<SystemTime>,
    /// Those that this run has kept open over a safe point.
    pub(super) kept: BTreeSet<PathBuf>,
    pub(super) results: BTreeSet<PathBuf>,
    /// Those of them that it has created more than once.
    pub(super) recreated: BTreeSet<PathBuf>,
    /// Those of them that the next checkpoint claims.
    pub(super) unclaimed: Vec<PathBuf>,
    /// Results from before the checkpoint that someone else has removed.
    pub(super) gone: BTreeSet<PathBuf>,
    /// The folders that the user has been told of.
    pub(super) shelves: BTreeSet<PathBuf>,
    pub(super) appended: Appended,
    pub(super) at_end_of_stage: Option<appended::Note>,
    /// Those from `Runtime::output`.
    pub(super) outputs: BTreeSet<PathBuf>,
}

impl Keeper {
    pub(super) fn is_repeating(&self) -> bool {
        (self.repetition)()
    }

    pub(super) fn before_creating(
        &mut self,
        name: &Path,
        is_seen: bool,
    ) -> (Creation, Option<Continued>) {
        let path = path_of(name);
        if let Some(continued) = self.unlisted(name, is_seen) {
            return (Creation::Continued, Some(continued));
        }
        match self.saved.get(name) {
            Some(Kept::Closed) if self.is_repeating() && path.exists() => (elsewhere(&path), None),
            Some(Kept::Open) => {
                let len = path.metadata().map_or(0, |facts| facts.len());
                let continued = match Continued::open(
                    &path,
                    self.ledger.is_whole(name, self.generation, len),
                    is_seen,
                ) {
                    Ok(continued) => continued,
                    // Fortran would cut it off after the first new row.
                    Err(_) if self.resume == Resume::Force && foreign::is_in_use() => {
                        self.saved.remove(name);
                        return (self.create(name, Some(Shelf::Unfinished)), None);
                    }
                    Err(obstacle) if self.resume == Resume::Force => {
                        self.journal
                            .warn_anew(format_args!("adding to {name:?}, although {obstacle}"));
                        None
                    }
                    Err(obstacle) => {
                        self.refuse_to_continue(name, &obstacle);
                        return (refused(&path), None);
                    }
                };
                self.saved.remove(name);
                self.kept.insert(name.to_owned());
                let is_forced = self.resume == Resume::Force;
                (Creation::Continued, continued.map(|it| if is_forced { it.forced() } else { it }))
            }
            _ if self.appended.is_created_as_before(name)
                && (inputs::is_setting_up() || self.is_repeating())
                && path.exists() =>
            {
                (elsewhere(&path), None)
            }
            _ => (self.create(name, None), None),
        }
    }

    fn create(&mut self, name: &Path, shelf: Option<Shelf>) -> Creation {
        if self.make_way(name, shelf).is_err() {
            return refused(&path_of(name));
        }
        self.note_created(name);
        Creation::AsAsked
    }

    /// After a checkpoint of format 1, a table that was written to when that was saved is taken to have been open.
    fn unlisted(&self, name: &Path, is_seen: bool) -> Option<Continued> {
        let (since, path) = (self.unlisted_since?, path_of(name));
        let was_open =
            path.metadata().ok()?.modified().ok()? >= since && !self.results.contains(name);
        Continued::open(&path, false, is_seen && was_open).ok()?
    }

    pub(super) fn note_created(&mut self, name: &Path) {
        if self.saved.get(name) == Some(&Kept::Open) {
            // It was created before the run, and no claim has kept it from being emptied.
            let is_whole = self.ledger.is_whole(name, self.generation, 0);
            if !is_whole && self.resume != Resume::Force {
                self.refuse_to_continue(name, "it has been emptied before the run started");
            }
        }
        self.saved.remove(name);
        self.gone.remove(name);
        if self.appended.forget(name) || self.results.contains(name) {
            self.recreated.insert(name.to_owned());
        }
        let is_new = self.results.len() < MOST_RESULTS && self.results.insert(name.to_owned());
        if is_new && self.unclaimed.len() + self.ledger.made.len() < MOST_CLAIMED {
            self.unclaimed.push(name.to_owned());
        }
    }

    /// `opening` is who opens the file to append, and the length that it has.
    pub(super) fn before_appending(&mut self, name: &Path, opening: (Opener, u64)) {
        if self.outputs.contains(name) || self.appended.is_full(name) {
            return;
        }
        let origin = match (self.results.contains(name), self.recreated.contains(name)) {
            (_, true) => Origin::CreatedAgain,
            (true, false) => Origin::CreatedOnce,
            (false, false) => Origin::Found,
        };
        let is_new = self.unclaimed.iter().any(|it| it == name);
        match self.appended.note_opening(name, opening, (origin, is_new)) {
            Ok(false) => {}
            Ok(true) => self.note_written(name),
            Err(error) => self.journal.warn(format_args!(
                "{name:?} will not go back with the checkpoint, so a kill can double its rows: {error}"
            )),
        }
    }

    /// For a file that is about to be appended to: how its new rows join the old, if the checkpoint has no length for it.
    pub(super) fn join(&mut self, name: &Path, (opener, len): (Opener, u64)) -> Option<Continued> {
        // The writes of a C stream are not seen.
        self.appended.unmeasured.take(name).filter(|_| opener != Opener::Stream)?;
        let closed = self.ledger.closed_at(name, self.generation);
        if closed == Some(len) {
            return None;
        }
        let continued = Continued::appended(&path_of(name), closed.is_some_and(|it| it < len));
        if continued.is_none() {
            self.journal.warn(format_args!(
                "{name:?} was open to append when the last run ended, and may lack lines or get some twice"
            ));
        }
        continued.map(|it| if self.resume == Resume::Force { it.forced() } else { it })
    }

    /// Refuses to go on if a file that is appended to could not be moved or cut.
    pub(super) fn refuse_unless(&self, moved: std::io::Result<()>) {
        if let Err(error) = moved {
            self.refusal.because(format!(
                "a file that the program appends to cannot be taken back to the checkpoint: {error}"
            ));
        }
    }

    pub(super) fn note_appended(&mut self) -> appended::Note {
        self.put_back_held();
        self.appended.note(&self.journal)
    }

    pub(super) fn put_back_held(&mut self) {
        let moved = self.appended.put_back();
        self.refuse_unless(moved);
    }

    /// At a checkpoint: a resumed run will not write these again.
    pub(super) fn claim_results(&mut self) {
        for name in std::mem::take(&mut self.unclaimed) {
            if !self.kept.contains(&name) && path_of(&name).is_file() {
                self.claim(&name);
                let recorded = self.ledger.note_made(&name);
                warn_unless(recorded, &self.journal);
            }
        }
    }

    pub(super) fn note_removed(&mut self, name: &Path) {
        let recorded = self.ledger.note_removed(name);
        warn_unless(recorded, &self.journal);
    }

    /// Finished results may be moved to an archive, unless the program comes back to them.
    pub(super) fn refuse_if_gone(&self, is_wanted: impl Fn(&Path) -> bool) {
        let is_missed = |name: &&PathBuf| is_wanted(name) && !path_of(name).exists();
        if let Some(name) = self.gone.iter().find(is_missed) {
            self.refusal.of_the_checkpoint(format!(
                "the program looks for {name:?}, which it wrote before the checkpoint, and that is gone"
            ));
        }
    }

    pub(super) fn refuse_to_continue(&self, name: &Path, obstacle: &str) {
        self.refusal.of_the_checkpoint(format!(
            "the program creates {name:?} anew in each run, and {obstacle}; the file is left as it was\n  \
             help: a file from `{}` always goes on where it was, and a log can be opened to append",
            output_call()
        ));
    }

    pub(super) fn refuse_to_join(&self, name: &Path, continued: &Continued, obstacle: &str) {
        if !continued.is_appended {
            return self.refuse_to_continue(name, obstacle);
        }
        self.refusal.of_the_checkpoint(format!(
            "the program keeps {name:?} open to append, and {obstacle}; the file is left as it was\n  \
             help: a file from `{}` always goes on where it was",
            output_call()
        ));
    }

    /// Sets a file aside that must not be emptied, or that is to go on a `shelf`, or refuses to go on.
    pub(super) fn make_way(&mut self, name: &Path, shelf: Option<Shelf>) -> Result<(), String> {
        let Ok(file) = path_of(name).canonicalize() else { return Ok(()) };
        if !file.is_file() {
            return Ok(());
        }
        let shelf = match claims::needed_by(&file, Some(&self.run)) {
            Some(_) if self.resume == Resume::Never => Some(Shelf::Unfinished),
            Some(run) => return Err(self.refusal.of_emptying(name, &name_of(&run))),
            None => shelf.or_else(|| self.ledger.shelf(name)),
        };
        let Some(shelf) = shelf else { return Ok(()) };
        let place = shelf.put(&file).map_err(|error| {
            self.refusal
                .because(format!("{name:?} cannot be set aside: {error}; move or remove it"))
        })?;
        let folder = name_of(place.parent().unwrap_or(&place));
        if self.shelves.insert(folder.clone()) {
            let whose = if shelf == Shelf::Previous {
                "last results"
            } else {
                "files of the unfinished run"
            };
            self.journal
                .say(format_args!("the {whose}, such as {name:?}, are set aside in {folder:?}"));
        }
        Ok(())
    }

    pub(super) fn note_written(&mut self, name: &Path) {
        let recorded = self.ledger.note_written(name);
        warn_unless(recorded, &self.journal);
    }

    /// Marks a file as one that a resumed run needs.
    pub(super) fn claim(&mut self, name: &Path) {
        self.note_written(name);
        if let Err(error) =
            path_of(name).canonicalize().and_then(|file| claims::claim(&file, &self.run))
        {
            self.journal.warn(format_args!(
                "other runs cannot be told to leave this one's files alone: {error}"
            ));
        }
    }
}

pub(super) fn elsewhere(path: &Path) -> Creation {
    let name = format!(".qoe-{}-{}", std::process::id(), nix::unistd::gettid());
    Creation::Elsewhere(path.with_file_name(name))
}

/// A program in C may well write to a stream that has not opened, and would crash before the refusal is told.
fn refused(path: &Path) -> Creation {
    if foreign::is_in_use() { elsewhere(path) } else { Creation::Refused }
}

/// What gives the program a file that goes back with its state.
pub(super) fn output_call() -> &'static str {
    if foreign::is_in_use() { "qoe_output" } else { "rt.output" }
}

pub(super) fn warn_unless(recorded: std::io::Result<()>, journal: &Journal) {
    if let Err(error) = recorded {
        journal.warn(format_args!("the files that the job writes cannot be recorded: {error}"));
    }
}

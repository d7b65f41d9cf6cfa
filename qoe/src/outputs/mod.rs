//! Sees to it that no run empties a file that is still needed: [`Outputs`].
//!
//! A file from `Runtime::output` goes back with the checkpoint by itself. This module has the rest: the
//! files that the program [creates](created) or [appends to](appended) by its own means, those that another run [claims], and the
//! results of the last run.

mod appended;
mod claims;
mod continued;
mod created;
mod keeper;
mod ledger;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rt_checkpoint::inspect::Summary;

use self::appended::Appended;
use self::created::CREATED;
pub(crate) use self::created::{
    Creation, after_creating, around_write, before_appending, before_creating, before_overwriting,
    before_using, files_to_flush, hold_during_creation, may_be_continued, note_removed,
    note_wanted, note_written,
};
use self::keeper::Keeper;
pub(crate) use self::keeper::Kept;
use self::ledger::Ledger;
use crate::environment::Resume;
use crate::inputs::Name;
use crate::journal::Journal;
use crate::observe::{name_of, path_of};
use crate::refusal::Refusal;

/// Of the files that the program creates and closes within a step, so many are set aside by the next run.
const MOST_RESULTS: usize = 100_000;

/// So many of them are claimed, which takes a file each. Another run of the program meets the first.
const MOST_CLAIMED: usize = 1000;

/// What a checkpoint stores.
pub(crate) type Note = Vec<(Name, Kept)>;

/// The run's hold on the process's files.
pub(crate) struct Outputs;

/// What a start has found out, before the program runs.
pub(crate) struct Prepared {
    run: PathBuf,
    dir: PathBuf,
    ledger: Ledger,
    saved: Option<(u64, Note, appended::Note)>,
    unlisted_since: Option<SystemTime>,
}

impl Prepared {
    /// `dir` is this rank's folder within `run`.
    pub(crate) fn new(run: &Path, dir: &Path) -> Self {
        Self {
            run: run.to_owned(),
            dir: dir.to_owned(),
            ledger: Ledger::read(dir),
            saved: None,
            unlisted_since: None,
        }
    }

    pub(crate) fn resume(
        &mut self,
        checkpoint: &Summary,
        note: Option<Note>,
        appended: appended::Note,
    ) {
        // The clock that stamps files is a little behind.
        self.unlisted_since = note.is_none().then(|| checkpoint.created - Duration::from_secs(2));
        self.saved = Some((checkpoint.generation, note.unwrap_or_default(), appended));
    }

    pub(crate) fn written(&self) -> &BTreeSet<PathBuf> {
        &self.ledger.written
    }

    /// `repetition` says whether the calling thread does again what the checkpoint has.
    pub(crate) fn start(
        self,
        resume: Resume,
        journal: Arc<Journal>,
        refusal: Arc<Refusal>,
        repetition: impl Fn() -> bool + Send + 'static,
    ) {
        let Self { run, dir, mut ledger, saved, unlisted_since } = self;
        let mut created = CREATED.lock();
        let early = created.put_back();
        let (is_fresh, mut appended) = (saved.is_none(), Appended::new(dir));
        let (generation, saved, lengths) = saved.unwrap_or_default();
        let appended_early = std::mem::take(&mut created.appended_early);
        if is_fresh && resume == Resume::Never {
            appended.release(ledger.written.iter());
        }
        let taken_back =
            appended.go_back(lengths, ledger.written.iter(), &appended_early, &journal);
        if is_fresh {
            appended.release(ledger.written.iter());
            release(&ledger, &run);
            keeper::warn_unless(ledger.restart(resume == Resume::Never), &journal);
        }
        let mut gone = ledger.made.clone();
        gone.retain(|name| !path_of(name).exists());
        if let Some(name) = gone.first() {
            journal.warn(format_args!(
                "results from before the checkpoint are gone, such as {name:?}, and are not written again"
            ));
        }
        if resume == Resume::Force {
            gone.clear();
        }
        created.keeper = Some(Keeper {
            run,
            ledger,
            resume,
            journal,
            refusal: Arc::clone(&refusal),
            repetition: Box::new(repetition),
            generation,
            unlisted_since,
            saved: saved.into_iter().map(|(name, kept)| (name.path(), kept)).collect(),
            kept: BTreeSet::new(),
            results: BTreeSet::new(),
            recreated: BTreeSet::new(),
            unclaimed: Vec::new(),
            gone,
            shelves: BTreeSet::new(),
            appended,
            at_end_of_stage: None,
            outputs: BTreeSet::new(),
        });
        let catch_up = |(name, new): (PathBuf, _)| created.catch_up(&name, new);
        if let Err(error) = early.and_then(|early| early.into_iter().try_for_each(catch_up)) {
            refusal.because(format!(
                "a file that the program has created cannot be put back from `.qoe/held`: {error}"
            ));
        }
        if let Some(keeper) = &created.keeper {
            keeper.refuse_unless(taken_back);
        }
        for (name, opening) in appended_early {
            created.before_appending(&name, opening);
        }
    }
}

fn release(ledger: &Ledger, run: &Path) {
    let files = ledger.written.iter().filter_map(|name| path_of(name).canonicalize().ok());
    files.for_each(|file| claims::release(&file, run));
}

/// For a process whose run has not started: puts back the files that it was about to empty.
pub(crate) fn put_back() {
    let mut created = CREATED.lock();
    created.is_barred = crate::foreign::is_in_use();
    // A file that stays held is found by the next start.
    _ = created.put_back();
}

#[cfg(not(target_feature = "crt-static"))]
pub(crate) fn has_run() -> bool {
    keeper(|_| ()).is_some()
}

impl Outputs {
    /// Opens a file of `Runtime::output` through `open`.
    pub(crate) fn open<T>(
        &self,
        path: &Path,
        empties: bool,
        open: impl FnOnce() -> Result<T, rt_checkpoint::Error>,
    ) -> Result<T, rt_checkpoint::Error> {
        let name = name_of(path);
        let made = keeper(|keeper| if empties { keeper.make_way(&name, None) } else { Ok(()) });
        made.transpose().map_err(|cause| rt_checkpoint::Error::Refused { cause })?;
        crate::inputs::note_changed(&name);
        keeper(|keeper| keeper.outputs.insert(name.clone()));
        open().inspect(|_| _ = keeper(|keeper| keeper.claim(&name)))
    }

    /// At a safe point: takes the files that the program has open to be needed by a resumed run.
    pub(crate) fn keep_open_files(&self) {
        let created = &mut *CREATED.lock();
        let open = created.open_names();
        let Some(keeper) = &mut created.keeper else { return };
        keeper.unlisted_since = None;
        for name in &open {
            if keeper.kept.insert(name.clone()) {
                keeper.claim(name);
                if keeper.kept.len() == 1 && keeper.generation == 0 {
                    keeper.journal.warn(format_args!(
                        "the program has created {name:?} itself and keeps it open, so a resume may have \
                         to be refused; open it with `{}` or after the loop, or to append if it is a log",
                        keeper::output_call()
                    ));
                }
            }
        }
    }

    pub(crate) fn note(&self) -> Note {
        let created = &mut *CREATED.lock();
        let open = created.open_names();
        let Some(keeper) = &mut created.keeper else { return Note::new() };
        keeper.claim_results();
        let mut note: BTreeMap<_, _> =
            keeper.saved.iter().map(|(name, &kept)| (name, kept)).collect();
        let kept = |name| if open.contains(name) { Kept::Open } else { Kept::Closed };
        note.extend(keeper.kept.iter().map(|name| (name, kept(name))));
        note.into_iter().map(|(name, kept)| (Name::of(name), kept)).collect()
    }

    /// At a first safe point: does for the files that are appended to what a checkpoint would, but for the note.
    pub(crate) fn check_appended(&self) {
        keeper(|keeper| {
            keeper.put_back_held();
            keeper.appended.check_buffers(&keeper.journal);
        });
    }

    pub(crate) fn note_appended(&self, is_between_stages: bool) -> appended::Note {
        let note = keeper(|keeper| match &keeper.at_end_of_stage {
            Some(note) if is_between_stages => note.clone(),
            _ => keeper.note_appended(),
        });
        note.unwrap_or_default()
    }

    /// A checkpoint between two stages is of this moment, whenever it is saved.
    pub(crate) fn note_end_of_stage(&self) {
        keeper(|keeper| keeper.at_end_of_stage = Some(keeper.note_appended()));
    }

    /// The program is back at its checkpoint, which has all that it has appended on the way.
    pub(crate) fn drop_repeated_rows(&self) {
        keeper(|keeper| {
            keeper.put_back_held();
            let dropped = keeper.appended.drop_repeated_rows();
            keeper.refuse_unless(dropped);
        });
    }

    /// After a stop that saved `generation`: records the files that the program has closed since, and so
    /// has written all of.
    pub(crate) fn note_closed(&self, generation: u64) {
        let created = &mut *CREATED.lock();
        let open = created.all_open_names();
        let Some(keeper) = &mut created.keeper else { return };
        let is_whole = |name: &Path| created.continued.get(name).is_none_or(|it| it.is_whole);
        let kept = keeper.kept.extract_if(.., |name| !open.contains(name));
        let appended = keeper.appended.last_buffered.extract_if(.., |name| !open.contains(name));
        for name in kept.chain(appended).filter(|name| is_whole(name)) {
            let Ok(facts) = path_of(&name).metadata() else { continue };
            if let Err(error) = keeper.ledger.note_closed(&name, generation, facts.len()) {
                keeper
                    .journal
                    .warn(format_args!("that {name:?} is whole cannot be recorded: {error}"));
            }
        }
    }

    /// Refuses the run if a file that the program has closed, or any at the `very_end`, may lack rows.
    pub(crate) fn check(&self, very_end: bool) {
        let created = &mut *CREATED.lock();
        let open = created.all_open_names();
        created.keeper.iter_mut().for_each(Keeper::put_back_held);
        for (name, continued) in
            created.continued.iter_mut().filter(|(name, _)| very_end || !open.contains(*name))
        {
            if let (Err(obstacle), Some(keeper)) = (continued.conclude(), &created.keeper) {
                keeper.refuse_to_join(name, continued, &obstacle);
            }
        }
    }

    /// The job has finished, so its files are results that no run needs.
    pub(crate) fn finish(&self) {
        keeper(|keeper| {
            keeper.appended.release(keeper.ledger.written.iter());
            release(&keeper.ledger, &keeper.run);
            if let Err(error) =
                keeper.ledger.note_results(keeper.results.union(&keeper.ledger.written))
            {
                keeper
                    .journal
                    .warn(format_args!("the next run will not set these results aside: {error}"));
            }
        });
    }
}

fn keeper<R>(action: impl FnOnce(&mut Keeper) -> R) -> Option<R> {
    CREATED.lock().keeper.as_mut().map(action)
}

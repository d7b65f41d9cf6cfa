//! All that a verification knows of how a job saves: how it is made to save often, how it is stopped,
//! and how it is seen to have saved, resumed or refused. A program that links qoe logs all that, and so does
//! `qoe run` for one with a recipe.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use nix::sys::signal::Signal;
use rt_control::{Event, State, logs::Follower};
use rt_policy::{CheckpointMode, Every, Policy};

use crate::measure;

/// What asks a job to save and stop.
pub(super) const STOP: Signal = Signal::SIGTERM;

/// What one run has logged.
#[derive(Debug, Default)]
pub(super) struct Seen {
    /// Whether a program has started that links qoe or has a recipe.
    pub(super) is_linked: bool,
    pub(super) has_own_policy: bool,
    pub(super) has_resumed: bool,
    /// Whether a program has begun anew beside a checkpoint, as one does that was hit on its way out.
    pub(super) is_afresh: bool,
    pub(super) checkpoints: usize,
    pub(super) modes: BTreeSet<String>,
    /// Whether it has saved at a stop.
    pub(super) has_stopped: bool,
    /// Whether a program has finished, and no other has started since.
    pub(super) has_finished: bool,
    pub(super) refusal: Option<String>,
    pub(super) warning: Option<String>,
}

/// The folder of one linked program.
struct Folder {
    events: Follower,
    /// Whether it has a checkpoint of unfinished work.
    has_saved: bool,
    /// Whether its program has started beside such a checkpoint, and has not resumed yet.
    awaits_resume: bool,
    is_of_further_rank: bool,
}

pub(super) struct SaveWatch {
    base: Policy,
    policy_file: PathBuf,
    folders: BTreeMap<PathBuf, Folder>,
    /// The folder of the `qoe run` that runs a program with a recipe.
    pub(super) folder_of_recipe: Option<PathBuf>,
    pub(super) seen: Seen,
}

impl SaveWatch {
    pub(super) fn new(base: Policy, policy_file: PathBuf, command: &mut Command) -> Self {
        command.env("QOE_POLICY", &policy_file);
        Self {
            base,
            policy_file,
            folders: BTreeMap::new(),
            folder_of_recipe: None,
            seen: Seen::default(),
        }
    }

    /// Forgets the folders of the last job.
    pub(super) fn begin_job(&mut self) {
        self.folders.clear();
    }

    /// Has the next run save at this interval and in this mode, or else as the user's policy says.
    pub(super) fn begin_run(
        &mut self,
        often: Option<(Duration, CheckpointMode)>,
    ) -> io::Result<()> {
        self.seen = Seen::default();
        let mut policy = self.base.clone();
        if let Some((every, mode)) = often {
            policy.checkpoint.every = Every::Time(every);
            policy.checkpoint.mode = mode;
        }
        fs::write(&self.policy_file, policy.to_string())
    }

    /// Takes note of a linked program, while it waits at its start.
    pub(super) fn meet(&mut self, process: u32) {
        self.seen.is_linked = true;
        if let Some(variables) = measure::open(process).and_then(|it| it.environ().ok()) {
            let policy = variables.get(OsStr::new("QOE_POLICY")).map(Path::new);
            self.seen.has_own_policy |= policy != Some(&self.policy_file);
        }
    }

    /// Reads the events that are new, also in the folders that programs have just `stated`.
    pub(super) fn look(&mut self, stated: Vec<PathBuf>) {
        for dir in stated.into_iter().chain(self.folder_of_recipe.clone()) {
            self.folders.entry(dir).or_insert_with_key(|dir| Folder::new(dir));
        }
        let mut entries = Vec::new();
        for folder in self.folders.values_mut() {
            let mut new = Vec::new();
            // A log that is not there yet has no events.
            _ = folder.events.read(|entry| new.push(entry));
            for entry in new {
                let is_afresh = folder.absorb(&entry.event);
                // Rank 0 speaks for all.
                if !folder.is_of_further_rank {
                    self.seen.is_afresh |= is_afresh;
                    entries.push(entry);
                }
            }
        }
        entries.sort_by_key(|entry| entry.time);
        for entry in entries {
            self.seen.absorb(entry.event);
        }
    }

    /// The files of the checkpoints. A new one shows that a save has begun.
    pub(super) fn files(&self) -> BTreeSet<PathBuf> {
        let listed = self.folders.keys().flat_map(|it| fs::read_dir(it.join("checkpoints")));
        listed.flatten().flatten().map(|entry| entry.path()).collect()
    }
}

impl Folder {
    fn new(dir: &Path) -> Self {
        Self {
            events: Follower::new(dir),
            has_saved: false,
            awaits_resume: false,
            is_of_further_rank: false,
        }
    }

    /// Says whether the event shows that the program has begun anew beside a checkpoint.
    fn absorb(&mut self, event: &Event) -> bool {
        match event {
            Event::Started(started) => {
                self.awaits_resume = self.has_saved;
                self.is_of_further_rank = started.rank > Some(0);
            }
            Event::Resumed { .. } => self.awaits_resume = false,
            Event::Checkpoint(_) => {
                self.has_saved = true;
                return self.awaits_resume;
            }
            Event::Ended(ended) if ended.outcome.state() == State::Finished => {
                self.has_saved = false;
                return self.awaits_resume;
            }
            _ => {}
        }
        false
    }
}

impl Seen {
    fn absorb(&mut self, event: Event) {
        match event {
            Event::Started(_) => (self.is_linked, self.has_finished) = (true, false),
            Event::Resumed { .. } => self.has_resumed = true,
            Event::Checkpoint(saved) => {
                self.checkpoints += 1;
                self.modes.insert(saved.mode);
            }
            Event::Refused { message } => self.refusal = Some(message.unwrap_or_default()),
            Event::Warning { message, .. } => self.warning = Some(message),
            Event::Ended(ended) => {
                self.has_stopped |= ended.outcome.state() == State::Stopped;
                self.has_finished = ended.outcome.state() == State::Finished;
            }
            _ => {}
        }
    }
}

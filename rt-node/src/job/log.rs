//! The events and samples of a job that keeps no logs itself: [`JobLog`].

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use rt_control::{
    Entry, Event, Kind, Sample, Status,
    event::Started,
    logs::{LogFile, WriteError},
};

use crate::Error;
use crate::run_folder::{self, lock};

struct Files {
    events: LogFile<Entry>,
    samples: LogFile<Sample>,
}

/// Nothing is written until it is clear that the program is not linked, and has no logs of its own.
enum Stage {
    /// These wait for that.
    Undecided(Vec<Entry>),
    Open(Files),
    /// The logs are a linked program's, or cannot be had.
    Unwritten,
}

pub(super) struct JobLog {
    dir: PathBuf,
    lock: Option<File>,
    stage: Stage,
    /// Only the first failure to write gets a warning.
    has_failed: bool,
    /// What the events so far add up to.
    status: Status,
    /// The events that the job's parent has not been given yet.
    unshown: Vec<Event>,
}

impl JobLog {
    /// A folder that the user has named is taken at once, so that nothing runs if it cannot be had.
    pub(super) fn new(named: Option<&Path>, command: &Command) -> Result<Self, Error> {
        let default = || Path::new(".qoe").join(run_folder::name(command));
        let dir = named.map_or_else(default, Path::to_owned);
        Ok(Self {
            lock: named.map(lock).transpose()?,
            status: Status::here(Kind::Unlinked, &dir),
            dir,
            stage: Stage::Undecided(Vec::new()),
            has_failed: false,
            unshown: Vec::new(),
        })
    }

    /// Begins to write, with what has waited. Runs of one command at one time get numbered folders.
    pub(super) fn open(&mut self) {
        let before = std::mem::replace(&mut self.stage, Stage::Unwritten);
        let (first, mut number) = (self.dir.clone(), 1);
        while self.lock.is_none() {
            number += 1;
            match lock(&self.dir) {
                Ok(lock) => self.lock = Some(lock),
                Err(Error::Busy(_)) => self.dir = first.with_added_extension(number.to_string()),
                Err(error) => return self.warn([format!("this run has no logs: {error}")]),
            }
        }
        self.status.place(&self.dir);
        let (events, samples) = (LogFile::events(&self.dir), LogFile::samples(&self.dir));
        self.stage = Stage::Open(Files { events, samples });
        if let Stage::Undecided(waiting) = before {
            for entry in waiting {
                self.write(|files| files.events.append(&entry));
            }
        }
    }

    /// Leaves the logs to a linked program, unless they have been begun.
    pub(super) fn yield_to_program(&mut self) {
        if let Stage::Undecided(_) = self.stage {
            self.stage = Stage::Unwritten;
        }
    }

    /// The folder that it has, or will try first.
    pub(super) fn path(&self) -> &Path {
        &self.dir
    }

    /// Takes that very folder, as one that holds saves.
    pub(super) fn take_folder(&mut self) -> Result<(), Error> {
        if self.lock.is_none() {
            self.lock = Some(lock(&self.dir)?);
        }
        Ok(())
    }

    /// The folder, once it is this job's.
    pub(super) fn dir(&self) -> Option<&Path> {
        self.lock.as_ref().map(|_| self.dir.as_path())
    }

    pub(super) fn status(&self) -> &Status {
        &self.status
    }

    pub(super) fn take_unshown(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.unshown)
    }

    /// Records the start, before the warnings that have come while it was prepared.
    pub(super) fn begin(&mut self, started: Started) {
        let warnings = self.take_unshown();
        self.stage = Stage::Undecided(Vec::new());
        self.extend([Event::Started(started)].into_iter().chain(warnings));
    }

    pub(super) fn record(&mut self, event: Event) {
        self.unshown.push(event.clone());
        let entry = Entry::now(event);
        self.status.absorb(&entry);
        match &mut self.stage {
            Stage::Undecided(waiting) => waiting.push(entry),
            _ => self.write(|files| files.events.append(&entry)),
        }
    }

    pub(super) fn warn(&mut self, messages: impl IntoIterator<Item = impl Display>) {
        self.extend(messages.into_iter().map(Event::warning));
    }

    pub(super) fn sample(&mut self, sample: &Sample) {
        self.write(|files| files.samples.append(sample));
    }

    /// Its own warnings are only shown, since to log them could fail again.
    fn write(&mut self, append: impl Fn(&mut Files) -> Result<(), WriteError>) {
        let Stage::Open(files) = &mut self.stage else { return };
        let Err(mut error) = append(files) else { return };
        if error.is_folder_gone()
            && let Ok(lock) = lock(&self.dir)
        {
            self.lock = Some(lock);
            let Err(again) = append(files) else {
                let warning = format!("{:?} was removed, and is made again", self.dir);
                return self.unshown.push(Event::warning(warning));
            };
            error = again;
        }
        if !self.has_failed {
            self.has_failed = true;
            self.unshown.push(Event::warning(error));
        }
    }
}

impl Extend<Event> for JobLog {
    fn extend<I: IntoIterator<Item = Event>>(&mut self, events: I) {
        for event in events {
            self.record(event);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_logs_come_back_after_a_purge() {
        let dir = tempfile::tempdir().unwrap();
        let run = dir.path().join("run");
        let mut log = JobLog::new(Some(&run), &Command::new("solver")).unwrap();
        log.open();
        log.warn(["before"]);
        assert_eq!(log.take_unshown(), [Event::warning("before")]);
        fs::remove_dir_all(&run).unwrap();
        log.warn(["after"]);
        assert_eq!(log.take_unshown().len(), 2, "it warns of the purge too");
        assert!(fs::read_to_string(run.join("events.jsonl")).unwrap().contains("after"));
    }
}

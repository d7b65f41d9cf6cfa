//! The way of programs that link qoe, which save and answer for themselves: [`Linked`].
//!
//! Such a program may hang, or send anything. That holds up only its own job's parent, and only briefly.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::Signal;
use rt_control::{Client, Error, Request, Status, Time};

use super::{Saves, Saving, logged};
use crate::linked::LinkedPrograms;
use crate::measure;

/// So many of the folders that were stated last are remembered.
const OTHER_DIRS: usize = 1024;
/// In so many of those a program is looked for.
const SEARCHED_DIRS: usize = 4;

pub(crate) struct Linked {
    pub(crate) programs: LinkedPrograms,
    /// The job's own folder, if it was named, and when the job began.
    dir: Option<PathBuf>,
    since: Time,
    /// A script may give its programs folders of their own, as for a farm of tasks.
    other_dirs: Vec<PathBuf>,
    /// Whether programs may run on other nodes, and so be known only by their logs.
    pub(crate) spans_nodes: bool,
    client: Option<Client>,
    /// How long an answer is waited for.
    patience: Duration,
    /// The last [`Request::Allot`], which each new connection is sent again.
    allotment: Option<Request>,
}

impl Linked {
    pub(crate) fn new(programs: LinkedPrograms, dir: Option<&Path>, patience: Duration) -> Self {
        Self {
            programs,
            dir: dir.map(|dir| dir.canonicalize().unwrap_or_else(|_| dir.to_owned())),
            since: Time::now(),
            other_dirs: Vec::new(),
            spans_nodes: false,
            client: None,
            patience,
            allotment: None,
        }
    }

    /// Whether one ran at the last tick. It then follows the policy and keeps the logs itself.
    pub(crate) fn is_running(&self) -> bool {
        self.programs.first().is_some()
    }

    /// Takes in the folders that programs have stated.
    pub(crate) fn note_folders(&mut self) {
        for dir in self.programs.take_folders() {
            let is_own = |own: &PathBuf| dir == *own || dir.starts_with(own.join("ranks"));
            if !self.dir.as_ref().is_some_and(is_own) && !self.other_dirs.contains(&dir) {
                self.other_dirs.push(dir);
            }
        }
        self.other_dirs.drain(..self.other_dirs.len().saturating_sub(OTHER_DIRS));
    }

    pub(crate) fn other_dirs(&self) -> &[PathBuf] {
        &self.other_dirs
    }

    /// The answer of the program that runs. `None` if none runs on this node.
    pub(crate) fn ask(&mut self, request: &Request) -> Option<Result<Status, Error>> {
        let patience = self.patience;
        let reply = self.connect()?.and_then(|client| client.ask(request, patience));
        if !matches!(reply, Ok(_) | Err(Error::Refused(_))) {
            self.client = None;
        }
        Some(reply)
    }

    /// Sends the program `decision`, an allotment with its reason, and does not wait for the answer. A
    /// program that is reached later hears only of the `standing` one.
    pub(crate) fn allot(&mut self, decision: &Request, standing: Request) {
        self.allotment = Some(standing);
        if let Some(Ok(client)) = self.connect()
            && client.send(decision).is_err()
        {
            self.client = None;
        }
    }

    fn connect(&mut self) -> Option<Result<&mut Client, Error>> {
        // The connection may be to an earlier program of a script.
        self.client.take_if(|client| client.process().is_some_and(|id| !self.programs.has(id)));
        if !self.is_running() {
            return None;
        }
        let client = self.client.take().map_or_else(|| self.open_connection(), Ok);
        Some(client.map(|client| self.client.insert(client)))
    }

    fn open_connection(&self) -> Result<Client, Error> {
        let mut dirs = self.dir.iter().chain(self.other_dirs.iter().rev().take(SEARCHED_DIRS));
        let found = dirs.find_map(|dir| Client::of_folder(dir).transpose());
        let mut client = found.unwrap_or(Err(Error::Silent))?;
        if let Some(allotment) = &self.allotment {
            client.send(allotment)?;
        }
        Ok(client)
    }
}

impl Saving for Linked {
    fn can_save(&self) -> bool {
        self.is_running()
    }

    fn may_resume(&self) -> bool {
        self.programs.was_seen()
    }

    fn savers(&self) -> BTreeSet<u32> {
        self.programs.ids().collect()
    }

    fn request_checkpoint(&mut self, has_signal: &dyn Fn(u32) -> bool) -> Result<(), String> {
        // One that has called may have become another program since.
        let mut listening = self.savers();
        listening.retain(|&id| measure::catches(id, Signal::SIGUSR1));
        if listening.is_empty() {
            return Err("the program does not listen for SIGUSR1".to_owned());
        }
        measure::send(Signal::SIGUSR1, listening.into_iter().filter(|&id| !has_signal(id)));
        Ok(())
    }

    /// The signal alone would stop it, but not tell it why.
    fn request_stop(&mut self, why: &str) {
        self.ask(&Request::Stop { job: None, why: Some(why.to_owned()) });
    }

    fn saves(&self) -> Option<Saves> {
        if !self.programs.was_seen() && !self.spans_nodes {
            return None;
        }
        let logged = logged::saves(self.other_dirs.iter().chain(&self.dir), self.since);
        // On a full disk, a program that has run may have left no logs.
        logged.or_else(|| self.programs.was_seen().then(Saves::default))
    }
}

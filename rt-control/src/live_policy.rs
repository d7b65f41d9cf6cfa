//! The policy of a job that runs, with all that may change it meanwhile: [`LivePolicy`].

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rt_host::WatchedFile;
use rt_policy::{Layers, Policy};

use crate::{Allocation, Request};

/// How often the file is looked at. An edit takes effect at the second look after it.
const POLL: Duration = Duration::from_millis(500);

/// A policy's file, which is read again after each edit.
pub struct PolicyFile {
    /// As the user gave it.
    name: String,
    file: WatchedFile,
    polled: Instant,
}

impl PolicyFile {
    /// Reads it for the first time. The error is a message for the user.
    pub fn open(path: &Path) -> Result<(Self, Policy), String> {
        let (name, file) = (path.to_string_lossy().into_owned(), WatchedFile::new(path));
        let policy = read(&name, file.open())?;
        Ok((Self { name, file, polled: Instant::now() }, policy))
    }

    /// Its path, as the user gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives the policy once after each edit.
    pub(crate) fn poll(&mut self) -> Option<Result<Policy, String>> {
        if self.polled.elapsed() < POLL {
            return None;
        }
        self.polled = Instant::now();
        self.file.poll(|file| read(&self.name, file))
    }
}

fn read(name: &str, file: io::Result<File>) -> Result<Policy, String> {
    let file = file.map_err(|error| {
        format!("cannot use the policy {name:?}: {error}\n  help: name a readable YAML file")
    })?;
    Policy::read(name, file).map_err(|error| error.to_string())
}

/// What the file, the user and a supervisor ask of a [`Controlled`](crate::Controlled) job.
pub struct LivePolicy {
    /// What each of them asks, and what that comes to.
    pub layers: Layers,
    pub(crate) file: Option<PolicyFile>,
    /// What a supervisor has last given the job, and that supervisor's folder.
    pub(crate) allocation: Option<Allocation>,
    pub(crate) supervisor: Option<String>,
    /// What had no effect after the last change of the allocation.
    pub(crate) unenforced: Vec<String>,
}

impl LivePolicy {
    /// `policy`, which follows the edits of its `file` if it has one.
    pub fn new(policy: Policy, file: Option<PolicyFile>) -> Self {
        let layers = Layers::new(policy);
        Self { layers, file, allocation: None, supervisor: None, unenforced: Vec::new() }
    }

    /// The request that gives a linked program the same allocation, if there is one.
    pub fn allotment(&self, why: Option<String>) -> Option<Request> {
        let supervisor = self.supervisor.clone();
        Some(Request::Allot { allocation: self.allocation?, supervisor, why })
    }
}

//! Has the edits of a jobs file take effect while its supervisor runs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rt_host::WatchedFile;
use rt_policy::share::JobsFile;

use super::Supervisor;
use crate::jobs_file;

/// How often the file is looked at. An edit takes effect at the second look after it.
const POLL: Duration = Duration::from_millis(500);

const REFUSED: &str = "the edit of the jobs file has no effect";

/// A jobs file whose edits count from the moment at which this was made.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    watched: WatchedFile,
    polled: Instant,
}

impl Source {
    /// Make it before the file is read for the first time.
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), watched: WatchedFile::new(path), polled: Instant::now() }
    }

    fn poll(&mut self) -> Option<Result<JobsFile, String>> {
        if self.polled.elapsed() < POLL {
            return None;
        }
        self.polled = Instant::now();
        self.watched.poll(|file| {
            let file = file.map_err(|error| format!("cannot read {:?}: {error}", self.path))?;
            jobs_file::read(&self.path, file).map_err(|error| {
                let line = error.line().map_or(String::new(), |line| format!("line {line}: "));
                format!("{line}{}; {}", error.cause(), error.remedy())
            })
        })
    }
}

impl Supervisor {
    pub(super) fn follow_edits(&mut self) {
        let Some(edit) = self.source.as_mut().and_then(Source::poll) else { return };
        match edit.and_then(|file| self.take_in_again(file)) {
            Ok(()) => {
                self.journal.warning.take_if(|warning| warning.text.starts_with(REFUSED));
                self.journal.decide(None, "the edit of the jobs file is in force", true);
            }
            Err(why) => self.journal.warn(format!("{REFUSED}: {why}")),
        }
    }

    /// Takes in all of `file`, or nothing.
    pub(super) fn take_in_again(&mut self, file: JobsFile) -> Result<(), String> {
        let mut names = HashSet::from_iter(self.state.jobs.keys().cloned());
        names.extend(self.state.arbiter.states().map(|(name, _)| name.to_owned()));
        names.extend(file.jobs.iter().flat_map(|job| job.names()));
        let (before, outdated) = (self.state.excerpt(names), self.outdated.clone());
        self.is_urgent = true;
        self.take_in(file, &HashSet::new()).map(drop).map_err(|error| {
            self.state.absorb([before]);
            self.outdated = outdated;
            self.rows.set_budget(&self.file.budget, self.state.machine);
            error.to_string().replace("\n  help:", ";")
        })
    }
}

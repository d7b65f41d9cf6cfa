//! The files of a supervisor: [`Folder`].

use std::path::PathBuf;
use std::{fs, io};

/// What is the supervisor's stays out of the jobs' own folders, which they may empty.
#[derive(Clone)]
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    pub(super) fn state(&self) -> PathBuf {
        self.0.join("state.json")
    }

    /// A copy of the state, for when that is damaged.
    pub(super) fn spare_state(&self) -> PathBuf {
        self.0.join("state.spare.json")
    }

    pub(super) fn job(&self, name: &str) -> PathBuf {
        self.0.join("jobs").join(name)
    }

    /// The job's standard output and error.
    pub(super) fn output(&self, name: &str) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|file| self.job(name).join(file))
    }

    pub(super) fn spec(&self, name: &str) -> PathBuf {
        self.0.join(format!("specs/{name}.json"))
    }

    /// For a policy that stands in the jobs file.
    pub(super) fn policy(&self, name: &str) -> PathBuf {
        self.0.join(format!("specs/{name}.yaml"))
    }

    pub(super) fn record(&self, name: &str) -> PathBuf {
        self.0.join(format!("attempts/{name}.json"))
    }

    pub(super) fn profile(&self, command: &str) -> PathBuf {
        self.0.join(format!("profiles/{command}.json"))
    }

    /// Removes what only a supervisor needs of a job. Its description holds an environment.
    pub(super) fn forget(&self, name: &str) {
        for path in [self.spec(name), self.policy(name), self.record(name)] {
            _ = fs::remove_file(path);
        }
    }

    pub(super) fn prepare(&self) -> io::Result<()> {
        let parts = ["jobs", "specs", "attempts", "profiles"];
        parts.iter().try_for_each(|part| fs::create_dir_all(self.0.join(part)))
    }
}

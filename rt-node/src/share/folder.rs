//! The files of a supervisor: [`Folder`].

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rt_policy::share::Array;

use crate::Error;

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

    /// What has changed since the state was written.
    pub(super) fn changes(&self) -> PathBuf {
        self.0.join("changes.jsonl")
    }

    /// That of a task is within its array's, as on Slurm.
    pub(super) fn job(&self, name: &str) -> PathBuf {
        let (name, index) = Array::split(name);
        PathBuf::from_iter(
            [&*self.0, "jobs".as_ref(), name.as_ref()].into_iter().chain(index.map(AsRef::as_ref)),
        )
    }

    /// The job's standard output and error.
    pub(super) fn output(&self, name: &str) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|file| self.job(name).join(file))
    }

    /// The same, open to be added to.
    pub(super) fn open_output(&self, name: &str) -> Result<[File; 2], Error> {
        let (dir, [stdout, stderr]) = (self.job(name), self.output(name));
        let open = |path| File::options().append(true).create(true).open(path);
        let files = fs::create_dir_all(&dir).and_then(|()| Ok([open(stdout)?, open(stderr)?]));
        files.map_err(Error::of(format!("write to {dir:?}")))
    }

    /// The tasks of an array have one together.
    pub(super) fn spec(&self, name: &str) -> PathBuf {
        self.0.join(format!("specs/{}.json", Array::split(name).0))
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

    pub(super) fn prepare(&self) -> io::Result<()> {
        let parts = ["jobs", "specs", "attempts", "profiles"];
        parts.iter().try_for_each(|part| fs::create_dir_all(self.0.join(part)))
    }
}

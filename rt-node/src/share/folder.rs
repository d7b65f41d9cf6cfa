//! The files of a supervisor: [`Folder`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    content: T,
}

/// Whether a file must survive a power cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    Cached,
}

/// What is the supervisor's stays out of the jobs' own folders, which they may empty.
#[derive(Clone)]
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    pub(super) fn state(&self) -> PathBuf {
        self.0.join("state.json")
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

    pub(super) fn prepare(&self) -> io::Result<()> {
        let parts = ["jobs", "specs", "attempts", "profiles"];
        parts.iter().try_for_each(|part| fs::create_dir_all(self.0.join(part)))
    }
}

pub(super) fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored { version: VERSION, content })?)
}

/// `None` if there is no such file.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let parse = |bytes: Vec<u8>| -> io::Result<T> {
        match serde_json::from_slice::<Stored<serde::de::IgnoredAny>>(&bytes)?.version {
            VERSION => Ok(serde_json::from_slice::<Stored<T>>(&bytes)?.content),
            other => Err(io::Error::other(format!("it has format version {other}; upgrade qoe"))),
        }
    };
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.and_then(parse).map(Some).map_err(Error::of(format!("read {path:?}"))),
    }
}

/// Replaces the file atomically. Only its owner may read it, since an environment holds secrets.
pub(crate) fn write(path: &Path, content: &impl Serialize, need: Durability) -> Result<(), Error> {
    let replace = || -> io::Result<()> {
        let temporary = path.with_added_extension("new");
        let mut options = File::options();
        let mut file =
            options.write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
        file.write_all(&encode(content)?)?;
        if need == Durability::Cached {
            return fs::rename(temporary, path);
        }
        file.sync_data()?;
        fs::rename(temporary, path)?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    };
    replace().map_err(Error::of(format!("write {path:?}")))
}

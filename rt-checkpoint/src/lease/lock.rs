//! The file `lock`, which names a folder's owner and shows at once whether it lives: [`Lock`].
//!
//! This is a POSIX record lock. The kernel releases it when the process ends, however that happens,
//! and no forked child inherits it. It may not cross nodes, so no safety rests on it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rt_host::lock::{Attempt, try_lock};

use crate::Error;

const FILE: &str = "lock";

/// Record locks do not exclude within a process, and closing any descriptor of the file releases
/// them. So the process checks here first, and never opens a lock file that it holds.
static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

struct Entry(PathBuf);

impl Drop for Entry {
    fn drop(&mut self) {
        HELD.lock().remove(&self.0);
    }
}

pub(super) struct Lock {
    // The file is closed before the entry goes.
    file: File,
    dir: Entry,
    /// If another process has it: that one's id, unless it is on another machine or out of our sight.
    pub(super) holder: Option<Option<u32>>,
    /// Whether read locks are in the way. Whoever may read the file can take one, and no run does.
    pub(super) is_obstructed: bool,
    signature: Option<String>,
}

impl Lock {
    /// Tries to lock `dir`, which is canonical.
    pub(super) fn try_in(dir: &Path) -> Result<Self, Error> {
        if !HELD.lock().insert(dir.to_owned()) {
            let (owner, process) = ("this same process".to_owned(), Some(std::process::id()));
            return Err(Error::Busy { dir: dir.to_owned(), owner, process });
        }
        let dir = Entry(dir.to_owned());
        let (file, attempt) = open_and_lock(&dir.0.join(FILE))?;
        let is_obstructed = attempt == Attempt::Obstructed;
        Ok(Self { file, dir, holder: holder(attempt), is_obstructed, signature: None })
    }

    /// Locks and signs the file anew if a purge has removed it, and says whether it has done so.
    pub(super) fn mend(&mut self) -> bool {
        let path = self.dir.0.join(FILE);
        let is_gone = match (path.metadata(), self.file.metadata()) {
            (Ok(named), Ok(own)) => named.ino() != own.ino(),
            (Ok(_), Err(error)) => error.kind() == ErrorKind::StaleNetworkFileHandle,
            (Err(error), _) => error.kind() == ErrorKind::NotFound,
        };
        // A newcomer may hold it for a moment, and then the next call tries again.
        match is_gone.then(|| open_and_lock(&path)) {
            Some(Ok((file, Attempt::Taken | Attempt::Unsupported))) => {
                (self.file, self.holder, self.is_obstructed) = (file, None, false);
                self.sign().is_ok()
            }
            _ => false,
        }
    }

    /// Whether the file names a run that has owned the folder since this one.
    pub(super) fn names_a_successor(&self) -> bool {
        let path = self.dir.0.join(FILE);
        let (Some(own), Ok(named)) = (&self.signature, path.metadata()) else { return false };
        if self.file.metadata().is_ok_and(|held| held.ino() == named.ino()) {
            // To open the file again would release the lock.
            let mut line = [0; 1024];
            let len = self.file.read_at(&mut line, 0).unwrap_or(0);
            !own.as_bytes().starts_with(&line[..len])
        } else {
            fs::read(&path).is_ok_and(|line| !own.as_bytes().starts_with(&line))
        }
    }

    /// The refusal that names the owner. `process` is its id, if that is known by other means.
    pub(super) fn busy(&self, process: Option<u32>) -> Error {
        let (process, mut owner) = (self.holder.flatten().or(process), String::new());
        // The owner describes itself just after it has locked, and cannot on a full disk.
        if (&self.file).take(1024).read_to_string(&mut owner).unwrap_or(0) == 0 {
            owner = process.map_or("another process".to_owned(), |id| format!("process {id}"));
        }
        let owner = rt_core::text::printable(owner.trim());
        Error::Busy { dir: self.dir.0.clone(), owner, process }
    }

    /// Signs the file. A reader, or a holder that has been fenced off, keeps its lock, on a file with no name.
    pub(super) fn sign(&mut self) -> Result<(), Error> {
        if self.holder.is_some() || self.is_obstructed {
            let path = self.dir.0.join(FILE);
            fs::remove_file(&path).map_err(Error::io("replace", &path))?;
            let (file, attempt) = open_and_lock(&path)?;
            (self.file, self.holder) = (file, holder(attempt));
        }
        let owner = describe_this_run();
        let _ = (self.file.set_len(0))
            .and_then(|()| self.file.rewind())
            .and_then(|()| rt_host::check_file_size(owner.len().into()))
            .and_then(|()| self.file.write_all(owner.as_bytes()))
            // NFS would keep the line on this node until the file is closed.
            .and_then(|()| self.file.sync_data());
        self.signature = Some(owner);
        Ok(())
    }
}

fn open_and_lock(path: &Path) -> Result<(File, Attempt), Error> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(Error::io("open", path))?;
    let attempt = try_lock(&file).map_err(Error::io("lock", path))?;
    Ok((file, attempt))
}

fn holder(attempt: Attempt) -> Option<Option<u32>> {
    match attempt {
        Attempt::Held(process) => Some(process),
        Attempt::Taken | Attempt::Obstructed | Attempt::Unsupported => None,
    }
}

fn describe_this_run() -> String {
    format!(
        "process {} ({}) on {}, since {}\n",
        std::process::id(),
        std::env::args_os().next().unwrap_or_default().display(),
        nix::unistd::gethostname().unwrap_or_default().display(),
        humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)),
    )
}

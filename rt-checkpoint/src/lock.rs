//! Lets one run at a time own a folder: [`Lock`].
//!
//! This is a POSIX record lock. The kernel releases it when the process ends, however that happens,
//! no forked child inherits it, and NFS honours it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use parking_lot::Mutex;

use crate::Error;

/// Record locks do not exclude within a process, and closing any descriptor of the file releases
/// them. So the process checks here first, and never opens a lock file that it holds.
static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(crate) struct Lock {
    dir: PathBuf,
    file: Option<File>,
    /// Why the file system cannot lock, if it cannot.
    pub(crate) unsupported: Option<Errno>,
}

impl Lock {
    /// Locks `dir`, which is canonical.
    pub(crate) fn take(dir: &Path) -> Result<Self, Error> {
        let busy = |owner: String, process| Error::Busy { dir: dir.to_owned(), owner, process };
        if !HELD.lock().insert(dir.to_owned()) {
            return Err(busy("this same process".to_owned(), Some(std::process::id())));
        }
        let mut lock = Self { dir: dir.to_owned(), file: None, unsupported: None };
        let path = dir.join("lock");
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(Error::io("open", &path))?;
        let mut whole = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: 0,
            l_len: 0,
            l_pid: 0,
        };
        match fcntl(&file, FcntlArg::F_SETLK(&whole)) {
            Ok(_) => {}
            Err(Errno::EACCES | Errno::EAGAIN) => {
                // The id is not positive if the owner is on another machine, or out of our sight.
                let _ = fcntl(&file, FcntlArg::F_GETLK(&mut whole));
                let process = u32::try_from(whole.l_pid).ok().filter(|&id| id > 0);
                let mut owner = String::new();
                // The owner describes itself just after it has locked, and cannot on a full disk.
                if (&file).take(1024).read_to_string(&mut owner).unwrap_or(0) == 0 {
                    owner =
                        process.map_or("another process".to_owned(), |id| format!("process {id}"));
                }
                return Err(busy(owner.trim().replace(char::is_control, " "), process));
            }
            // Lustre without its `flock` option, or NFS without a lock daemon.
            Err(errno @ (Errno::ENOLCK | Errno::ENOSYS | Errno::EOPNOTSUPP)) => {
                lock.unsupported = Some(errno);
            }
            Err(errno) => return Err(Error::io("lock", &path)(errno.into())),
        }
        let owner = describe_this_run();
        let _ = (file.set_len(0))
            .and_then(|()| rt_host::check_file_size(owner.len().into()))
            .and_then(|()| file.write_all(owner.as_bytes()));
        lock.file = Some(file);
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.file = None;
        HELD.lock().remove(&self.dir);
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

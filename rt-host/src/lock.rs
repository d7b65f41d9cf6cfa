//! A POSIX record lock on a whole file.
//!
//! The kernel releases it when the process ends, however that happens, and NFS shows it to other
//! hosts. Unlike a lock from `flock`, no forked child inherits it. It does not exclude within a
//! process, and closing any descriptor of the file releases it. Only a process that may write to the file
//! can have it.
//!
//! ```
//! use rt_host::lock::{self, Attempt};
//!
//! let file = tempfile::tempfile()?;
//! assert_eq!(lock::try_lock(&file)?, Attempt::Taken);
//! assert!(!lock::is_held(&file)?, "a process is not in its own way");
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::File;
use std::io;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

/// What [`try_lock`] has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// This process has the lock.
    Taken,
    /// Another has it: this one, unless that is on another host or in another PID namespace.
    Held(Option<u32>),
    /// Only read locks are in the way. Anyone who may read the file can take one, so they tell of no owner.
    Obstructed,
    /// The file system cannot lock, as Lustre without its option `flock`, or NFS without a lock daemon.
    Unsupported,
}

/// Locks `file`, which is open for writing, without waiting.
///
/// # Errors
/// If the kernel refuses for any other reason.
pub fn try_lock(file: &File) -> io::Result<Attempt> {
    outcome(file, fcntl(file, FcntlArg::F_SETLK(&whole(libc::F_WRLCK))))
}

/// Like [`try_lock`], but the lock belongs to this open file, as one from `flock` does. So it excludes
/// within a process too, and a forked child shares it.
///
/// # Errors
/// As for [`try_lock`].
pub fn try_lock_open_file(file: &File) -> io::Result<Attempt> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&whole(libc::F_WRLCK))) {
        // Linux has such locks since 3.15.
        Err(Errno::EINVAL) => Ok(Attempt::Unsupported),
        result => outcome(file, result),
    }
}

fn outcome(file: &File, result: nix::Result<libc::c_int>) -> io::Result<Attempt> {
    match result {
        Ok(_) => Ok(Attempt::Taken),
        Err(Errno::ENOLCK | Errno::ENOSYS | Errno::EOPNOTSUPP) => Ok(Attempt::Unsupported),
        Err(Errno::EACCES | Errno::EAGAIN) => Ok(match rival(file) {
            Ok(None) => Attempt::Obstructed,
            Ok(Some(id)) => Attempt::Held(u32::try_from(id).ok().filter(|&id| id > 0)),
            Err(_) => Attempt::Held(None),
        }),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether another process has locked `file` for writing.
///
/// # Errors
/// If the file system cannot tell.
pub fn is_held(file: &File) -> io::Result<bool> {
    Ok(rival(file)?.is_some())
}

fn rival(file: &File) -> nix::Result<Option<libc::pid_t>> {
    // Only a write lock is in the way of a read lock.
    let mut found = whole(libc::F_RDLCK);
    fcntl(file, FcntlArg::F_GETLK(&mut found))?;
    Ok((i32::from(found.l_type) != libc::F_UNLCK).then_some(found.l_pid))
}

fn whole(kind: libc::c_int) -> libc::flock {
    let (l_type, l_whence) = (kind as _, libc::SEEK_SET as _);
    libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 }
}

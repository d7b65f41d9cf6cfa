//! The few file operations that the store needs, behind [`Disk`] so that tests can fail each one.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rt_core::Bytes;

use crate::Fence;

/// What direct I/O asks of addresses, offsets and lengths, on disks with sectors of up to 4 KiB.
pub(crate) const ALIGNMENT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Buffered,
    /// Past the page cache where the file system allows it. Transfers keep to [`ALIGNMENT`].
    Direct,
}

/// One flat folder. Nothing is durable until it is synced: a file's bytes by [`DiskFile::sync`],
/// and its creation, renaming or removal by [`Disk::sync_names`].
pub(crate) trait Disk: Send + Sync {
    /// Makes the folder again if a purge has removed it. If that fails, so does the next write.
    fn mend(&self) {}
    fn list(&self) -> io::Result<Vec<String>>;
    /// Fails if the name exists.
    fn create(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// Opens a file that is not committed yet, to write more of it.
    fn amend(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// The file must be closed.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// It may refuse a file that is open, with `ResourceBusy`.
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_names(&self) -> io::Result<()>;
}

pub(crate) trait DiskFile: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    /// Fills the whole buffer.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all the bytes.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn access(&self) -> Access;
}

/// A folder of the real file system.
///
/// Only renaming and removing pass the fence: a new file has a name that no other run uses.
pub(crate) struct RealDisk {
    pub(crate) dir: PathBuf,
    pub(crate) fence: Fence,
}

impl RealDisk {
    pub(crate) fn for_reading(dir: PathBuf) -> Self {
        Self { dir, fence: Fence::new(None) }
    }

    fn file(
        &self,
        name: &str,
        access: Access,
        mut options: OpenOptions,
    ) -> io::Result<Box<dyn DiskFile>> {
        // Opening does not wait, even if someone left a FIFO here.
        let path = self.dir.join(name);
        let file = match options.custom_flags(libc::O_NONBLOCK).open(&path) {
            // This machine serves the file by NFS or SMB, and a client has to give its lease back.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                options.custom_flags(0).open(&path)
            }
            opened => opened,
        };
        Ok(Box::new(RealFile { path: Some(path), ..RealFile::new(file?, access) }))
    }
}

impl Disk for RealDisk {
    fn mend(&self) {
        self.fence.mend_with(&self.dir);
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.dir)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        self.file(name, access, File::options().write(true).create_new(true).clone())
            .map_err(failed("create", &self.dir.join(name)))
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        self.file(name, access, File::options().read(true).clone())
    }

    fn amend(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        self.file(name, access, File::options().write(true).clone())
            .map_err(failed("open", &self.dir.join(name)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let to = self.dir.join(to);
        self.fence.publish(&self.dir.join(from), &to).map_err(failed("commit", &to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.dir.join(name);
        self.fence.remove(&path).map_err(failed("remove", &path))
    }

    fn sync_names(&self) -> io::Result<()> {
        crate::durable::sync_folder(&self.dir).map_err(failed("sync", &self.dir))
    }
}

/// For `map_err`: adds what was attempted, and on which path. The kind stays.
fn failed(action: &str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {path:?}: {error}"))
}

pub(super) struct RealFile {
    file: File,
    /// For messages. A file in scratch has none.
    path: Option<PathBuf>,
    direct: AtomicBool,
}

impl RealFile {
    pub(super) fn new(file: File, access: Access) -> Self {
        // The flag is set afterwards because a refused `open(O_CREAT | O_DIRECT)` leaves the file behind.
        let direct = access == Access::Direct && set_flags(&file, OFlag::O_DIRECT).is_ok();
        Self { file, path: None, direct: AtomicBool::new(direct) }
    }

    fn explain(&self, action: &str, error: io::Error) -> io::Error {
        match &self.path {
            Some(path) => failed(action, path)(error),
            None => error,
        }
    }

    /// Some file systems accept the flag, and then refuse a transfer for its alignment.
    fn transfer(&self, mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        let direct = self.access() == Access::Direct;
        match attempt() {
            Err(error) if direct && error.raw_os_error() == Some(libc::EINVAL) => {
                set_flags(&self.file, OFlag::empty())?;
                self.direct.store(false, Ordering::Relaxed);
                attempt()
            }
            result => result,
        }
    }
}

impl DiskFile for RealFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.transfer(|| self.file.read_exact_at(buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        rt_host::check_file_size(Bytes::new(offset + bytes.len() as u64))
            .and_then(|()| self.transfer(|| self.file.write_all_at(bytes, offset)))
            .map_err(|error| self.explain("write", error))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(|error| self.explain("sync", error))
    }

    fn access(&self) -> Access {
        if self.direct.load(Ordering::Relaxed) { Access::Direct } else { Access::Buffered }
    }
}

fn set_flags(file: &File, flags: OFlag) -> io::Result<()> {
    fcntl(file, FcntlArg::F_SETFL(flags))?;
    Ok(())
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::thread;

    use super::*;

    /// From `<fcntl.h>`; the libc crate lacks it.
    const F_SETSIG: libc::c_int = 10;

    #[test]
    fn opening_waits_for_a_lease_to_be_given_back() {
        let dir = tempfile::tempdir().unwrap();
        let leased = File::create(dir.path().join("pack")).unwrap();
        // SAFETY: the descriptor is open, and these commands take an integer.
        let control = |command, value: libc::c_int| unsafe {
            libc::fcntl(leased.as_raw_fd(), command, value)
        };
        // The holder is told by a signal, and this one is ignored.
        assert_eq!(control(F_SETSIG, libc::SIGWINCH), 0);
        if control(libc::F_SETLEASE, libc::F_WRLCK) != 0 {
            assert!(std::env::var_os("CI").is_none(), "CI needs a file system with leases");
            return eprintln!("skipped: this file system has no leases");
        }
        let disk = RealDisk::for_reading(dir.path().to_owned());
        thread::scope(|scope| {
            let reader = scope.spawn(|| disk.open("pack", Access::Buffered).map(drop));
            while control(libc::F_GETLEASE, 0) == libc::F_WRLCK && !reader.is_finished() {
                thread::yield_now();
            }
            assert_eq!(control(libc::F_SETLEASE, libc::F_UNLCK), 0);
            reader.join().unwrap().unwrap();
        });
    }
}

//! Names and locks the folder of a run that has a parent or a supervisor.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use procfs::process::{FDPermissions, FDTarget};
use rt_host::lock::{Attempt, try_lock_open_file};
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;

/// A lock file that has to be replaced more often than this counts as held.
const LOCK_TRIES: usize = 4;

/// The file name of the program.
pub(crate) fn program(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name().unwrap_or("program".as_ref());
    name.to_string_lossy().into_owned()
}

/// `<program>-<hash of its arguments>`.
pub(crate) fn name(command: &Command) -> String {
    let arguments = Vec::from_iter(command.get_args().map(OsStr::as_encoded_bytes));
    format!("{}-{:016x}", program(command), xxh3_64(&arguments.join(&0)))
}

/// The way from the folder `base` to `path`, which stays the same when both are moved. An empty `base` is the
/// working folder.
pub(crate) fn relative(path: &Path, base: &Path) -> PathBuf {
    let resolved = |path: &Path| {
        let path = std::env::current_dir().unwrap_or_default().join(path);
        let real =
            |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
        PathBuf::from_iter(path.ancestors().find_map(real).unwrap_or_default().components())
    };
    let (path, base) = (resolved(path), resolved(base));
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| std::path::Component::ParentDir);
    let way = PathBuf::from_iter(up.chain(path.components().skip(shared)));
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// It is not the file `lock`, which is a linked program's to take.
///
/// Anyone who may read a file can `flock` it, or take a read lock. So only a write lock counts, and a file
/// on which a read lock is in the way is replaced.
pub(crate) fn lock(dir: &Path) -> Result<File, Error> {
    let path = dir.join("supervisor.lock");
    let is_named = |file: &File| {
        path.metadata().is_ok_and(|named| file.metadata().is_ok_and(|it| it.ino() == named.ino()))
    };
    let take = || -> io::Result<Option<File>> {
        fs::create_dir_all(dir)?;
        for _ in 0..LOCK_TRIES {
            // Other users cannot read a new file.
            let file = File::options().append(true).create(true).mode(0o622).open(&path)?;
            if is_held_by_release_0_1(&file, &path) {
                return Ok(None);
            }
            match try_lock_open_file(&file) {
                Ok(Attempt::Held(_)) => return Ok(None),
                // Another has just replaced it.
                _ if !is_named(&file) => {}
                Ok(Attempt::Obstructed) => fs::remove_file(&path)?,
                Ok(Attempt::Taken) => return Ok(Some(file)),
                // Some network file systems cannot lock. The worst outcome is two runs in one log.
                Ok(Attempt::Unsupported) | Err(_) => {
                    let is_held = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
                    return Ok((!is_held).then_some(file));
                }
            }
        }
        Ok(None)
    };
    let file = take().map_err(Error::of(format!("use the folder {dir:?}")))?;
    file.ok_or_else(|| Error::Busy(dir.to_owned()))
}

/// That release uses `flock`. Unlike a stranger, it has the file open for writing.
fn is_held_by_release_0_1(file: &File, path: &Path) -> bool {
    if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        _ = file.unlock();
        return false;
    }
    let Ok(target) = path.canonicalize().map(FDTarget::Path) else { return false };
    let others = procfs::process::all_processes().into_iter().flatten().flatten();
    others
        .filter(|process| process.pid as u32 != std::process::id())
        .flat_map(|process| process.fd().into_iter().flatten().flatten())
        .any(|open| open.target == target && open.mode().contains(FDPermissions::WRITE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_readers_locks_keep_no_supervisor_out_and_a_supervisors_does() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("supervisor.lock");
        fs::write(&path, "").unwrap();
        let reader = File::open(&path).unwrap();
        reader.try_lock().unwrap();
        let l_type = libc::F_RDLCK as _;
        let whole = libc::flock { l_type, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        nix::fcntl::fcntl(&reader, nix::fcntl::FcntlArg::F_OFD_SETLK(&whole)).unwrap();

        let _held = lock(dir.path()).unwrap();
        assert!(matches!(lock(dir.path()), Err(Error::Busy(_))));
        assert_eq!(path.metadata().unwrap().mode() & 0o044, 0);
    }

    #[test]
    fn a_supervisor_of_release_0_1_keeps_its_folder() {
        let dir = tempfile::tempdir().unwrap();
        let file = File::create(dir.path().join("supervisor.lock")).unwrap();
        file.try_lock().unwrap();
        let mut old = Command::new("sleep").arg("60").stdout(file).spawn().unwrap();
        let refused = lock(dir.path());
        old.kill().and_then(|()| old.wait()).unwrap();
        assert!(matches!(refused, Err(Error::Busy(_))));
    }

    /// It also names the command's kept profiles, and its folder on Slurm.
    #[test]
    fn the_folder_of_a_stored_run_keeps_its_name() {
        let name = name(Command::new("bin/solver").args(["--size", "8"]));
        assert_eq!(name, format!("solver-{:016x}", xxh3_64(b"--size\x008")));
    }
}

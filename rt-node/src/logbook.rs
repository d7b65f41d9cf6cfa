//! The folder and the logs of a job that keeps none itself: [`Logbook`].

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use procfs::process::{FDPermissions, FDTarget};
use rt_control::logs::{LogFile, WriteError};
use rt_control::{Entry, Sample};
use rt_host::lock::{Attempt, try_lock_open_file};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Event};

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

type Logs = (LogFile<Entry>, LogFile<Sample>);

/// Nothing is written until it is clear that the program is not linked, and has no logs of its own.
pub(crate) struct Logbook {
    dir: PathBuf,
    lock: Option<File>,
    waiting: Vec<Entry>,
    logs: Option<Logs>,
    has_failed: bool,
}

impl Logbook {
    /// A folder that the user has named is taken at once, so that nothing runs if it cannot be had.
    pub(crate) fn new(dir: Option<&Path>, command: &Command) -> Result<Self, Error> {
        Ok(Self {
            lock: dir.map(lock).transpose()?,
            dir: dir.map_or_else(|| Path::new(".qoe").join(name(command)), Path::to_owned),
            waiting: Vec::new(),
            logs: None,
            has_failed: false,
        })
    }

    /// Begins to write, with what has waited. Runs of one command at one time get numbered folders.
    pub(crate) fn open(&mut self) -> Option<Event> {
        let first = self.dir.clone();
        for number in 2.. {
            if self.lock.is_some() {
                break;
            }
            match lock(&self.dir) {
                Ok(lock) => self.lock = Some(lock),
                Err(Error::Busy(_)) => self.dir = first.with_added_extension(number.to_string()),
                Err(error) => {
                    self.has_failed = true;
                    return Some(Event::warning(format_args!("this run has no logs: {error}")));
                }
            }
        }
        self.logs = Some((LogFile::events(&self.dir), LogFile::samples(&self.dir)));
        let waiting = std::mem::take(&mut self.waiting);
        waiting.iter().fold(None, |failure, entry| self.record(entry).or(failure))
    }

    /// The folder, once it is this job's.
    pub(crate) fn dir(&self) -> Option<&Path> {
        self.lock.as_ref().map(|_| self.dir.as_path())
    }

    /// Leaves the logs to a linked program, unless they have been begun.
    pub(crate) fn yield_to_program(&mut self) {
        self.has_failed |= self.logs.is_none();
    }

    /// Gives a warning at the first failure.
    pub(crate) fn record(&mut self, entry: &Entry) -> Option<Event> {
        if self.logs.is_none() && !self.has_failed {
            self.waiting.push(entry.clone());
        }
        self.append(|(events, _)| events.append(entry))
    }

    pub(crate) fn sample(&mut self, sample: &Sample) -> Option<Event> {
        self.append(|(_, samples)| samples.append(sample))
    }

    fn append(&mut self, write: impl Fn(&mut Logs) -> Result<(), WriteError>) -> Option<Event> {
        let logs = self.logs.as_mut()?;
        let mut error = write(logs).err()?;
        if error.is_folder_gone()
            && let Ok(lock) = lock(&self.dir)
        {
            self.lock = Some(lock);
            let Err(again) = write(logs) else {
                let dir = &self.dir;
                return Some(Event::warning(format_args!(
                    "{dir:?} was removed, and is made again"
                )));
            };
            error = again;
        }
        let is_first = !std::mem::replace(&mut self.has_failed, true);
        is_first.then(|| Event::warning(error))
    }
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

    #[test]
    fn the_logs_come_back_after_a_purge() {
        let dir = tempfile::tempdir().unwrap();
        let run = dir.path().join("run");
        let mut logbook = Logbook::new(Some(&run), &Command::new("solver")).unwrap();
        assert!(logbook.open().or(logbook.record(&Entry::now(Event::warning("before")))).is_none());
        fs::remove_dir_all(&run).unwrap();
        assert!(logbook.record(&Entry::now(Event::warning("after"))).is_some());
        assert!(fs::read_to_string(run.join("events.jsonl")).unwrap().contains("after"));
    }

    /// It also names the command's kept profiles, and its folder on Slurm.
    #[test]
    fn the_folder_of_a_stored_run_keeps_its_name() {
        let name = name(Command::new("bin/solver").args(["--size", "8"]));
        assert_eq!(name, format!("solver-{:016x}", xxh3_64(b"--size\x008")));
    }
}

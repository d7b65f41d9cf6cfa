//! Reads and writes control files, with errors that name the path and the value.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::Error;

pub(super) const PROCS: &str = "cgroup.procs";

pub(super) fn failure(attempt: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { attempt: attempt.to_owned(), path: path.to_owned(), source }
}

/// The file's text, trimmed.
pub(super) fn read(dir: &Path, name: &str) -> Result<String, Error> {
    let path = dir.join(name);
    fs::read_to_string(&path).map(|text| text.trim().to_owned()).map_err(failure("read", &path))
}

pub(super) fn number(dir: &Path, name: &str) -> Option<u64> {
    read(dir, name).ok()?.parse().ok()
}

/// The number after `key`, in a text of such lines.
pub(super) fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    File::options().write(true).truncate(true).open(path)
}

/// Writes `value` in one call, as the kernel needs, to a file that must exist.
pub(super) fn write(dir: &Path, name: &str, value: &str) -> Result<(), Error> {
    let path = dir.join(name);
    open(&path)
        .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()))
        .map_err(failure(&format!("write {value:?} to"), &path))
}

pub(super) fn write_if_changed(dir: &Path, name: &str, value: &str) -> Result<(), Error> {
    if read(dir, name)? == value { Ok(()) } else { write(dir, name, value) }
}

/// The processes in `dir` itself. Those of another PID namespace show as 0.
pub(super) fn processes(dir: &Path) -> Result<Vec<u32>, Error> {
    Ok(read(dir, PROCS)?.lines().filter_map(|line| line.parse().ok()).collect())
}

/// The cgroups directly beneath `dir`.
pub(super) fn children(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    dirs.map(|entry| entry.path()).collect()
}

/// `dir` and the cgroups beneath it, each after its children.
pub(super) fn subtree(dir: &Path) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> = children(dir).iter().flat_map(|child| subtree(child)).collect();
    all.push(dir.to_owned());
    all
}

/// Moves what still runs in `dir`, or beneath it, to `refuge`, and removes the directories.
pub(super) fn dissolve(dir: &Path, refuge: &Path) -> Result<(), Error> {
    subtree(dir).iter().try_for_each(|dir| {
        // A process may fork while it is moved, and one that is exiting cannot be moved.
        let mut tries = 0..200;
        loop {
            let busy = match fs::remove_dir(dir) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => error,
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                removed => return removed.map_err(failure("remove", dir)),
            };
            match tries.next() {
                None => return Err(failure("remove", dir)(busy)),
                Some(0) => {}
                Some(_) => std::thread::sleep(std::time::Duration::from_millis(10)),
            }
            for process in processes(dir)?.into_iter().filter(|process| *process != 0) {
                match write(refuge, PROCS, &process.to_string()) {
                    Err(error) if is(&error, Errno::ESRCH) => {}
                    moved => moved?,
                }
            }
        }
    })
}

pub(super) fn is(error: &Error, errno: Errno) -> bool {
    matches!(error, Error::File { source, .. } if source.raw_os_error() == Some(errno as i32))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    #[test]
    fn a_control_file_is_never_created_and_the_error_names_it_with_the_value() {
        let dir = tree(&[]);
        let message = write(dir.path(), "cpu.max", "max").unwrap_err().to_string();
        assert!(message.contains("write \"max\" to") && message.contains("cpu.max"), "{message}");
        assert!(!dir.path().join("cpu.max").exists());
    }

    #[test]
    fn a_field_is_found_by_its_whole_key() {
        assert_eq!(field("oom_kill_disable 0\noom_kill 3", "oom_kill"), Some(3));
        assert_eq!(field("anon_thp 7", "anon"), None);
    }
}

//! A bounded file of JSON lines: [`LogFile`].

use std::fs::{self, File};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit};
use serde::Serialize;

use crate::logs::VERSION;
use crate::{Entry, Sample};

/// A full file takes the place of the one before it, so a log is at most twice this.
const LARGEST: u64 = 16 << 20;

#[derive(Serialize)]
struct Line<'a, T> {
    version: u32,
    #[serde(flatten)]
    entry: &'a T,
}

/// Why a line is not in its log.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to {path:?}: {source}")]
pub struct WriteError {
    path: PathBuf,
    source: io::Error,
}

impl WriteError {
    /// Whether the log's folder is gone, as after a purge.
    pub fn is_folder_gone(&self) -> bool {
        self.source.kind() == io::ErrorKind::NotFound
    }
}

/// The writer's end of a log, which is opened at the first line. It holds at most 32 MiB, in two files.
#[derive(Debug)]
pub struct LogFile<T> {
    path: PathBuf,
    file: Option<File>,
    lines: PhantomData<fn(T)>,
}

impl LogFile<Entry> {
    /// The events of the run in `dir`.
    pub fn events(dir: &Path) -> Self {
        Self::new(dir, "events")
    }
}

impl LogFile<Sample> {
    /// The samples of the run in `dir`.
    pub fn samples(dir: &Path) -> Self {
        Self::new(dir, "samples")
    }
}

impl<T: Serialize> LogFile<T> {
    fn new(dir: &Path, name: &str) -> Self {
        Self { path: dir.join(name).with_extension("jsonl"), file: None, lines: PhantomData }
    }

    /// The file that takes new lines.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds a line with the fields of `entry`, after the version. After a failure, the next call starts
    /// by opening the file again.
    pub fn append(&mut self, entry: &T) -> Result<(), WriteError> {
        self.write(entry).map_err(|source| WriteError { path: self.path.clone(), source })
    }

    fn write(&mut self, entry: &T) -> io::Result<()> {
        let mut line = serde_json::to_vec(&Line { version: VERSION, entry })?;
        line.push(b'\n');
        // A write past `ulimit -f` would end the program with SIGXFSZ. One byte is for `open`.
        let largest = LARGEST.min(getrlimit(Resource::RLIMIT_FSIZE)?.0.saturating_sub(1));
        let room = largest.checked_sub(line.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        let mut open = self.file.take();
        match self.path.metadata() {
            Ok(metadata) if metadata.len() > room => {
                open = None;
                fs::rename(&self.path, self.path.with_extension("old.jsonl"))?;
            }
            // A purge has removed it, and lines to the open file would be lost.
            Err(error) if error.kind() == io::ErrorKind::NotFound => open = None,
            _ => {}
        }
        let mut file = open.map_or_else(|| self.open(), Ok)?;
        file.write_all(&line)?;
        self.file = Some(file);
        Ok(())
    }

    /// A kill or a full disk may have torn the last line, which must not spoil the next.
    fn open(&self) -> io::Result<File> {
        let mut file = File::options().read(true).append(true).create(true).open(&self.path)?;
        let mut last = [b'\n'];
        if let Some(offset) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, offset)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_torn_line_spoils_no_other_and_a_full_file_moves_aside() {
        let dir = tempfile::tempdir().unwrap();
        let mut log = LogFile::new(dir.path(), "events");
        fs::write(log.path(), r#"{"torn"#).unwrap();
        log.append(&json!({"n": 1})).unwrap();
        let text = fs::read_to_string(log.path()).unwrap();
        let second: Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
        assert_eq!((&second["version"], &second["n"]), (&json!(1), &json!(1)));

        File::options().write(true).open(log.path()).unwrap().set_len(LARGEST).unwrap();
        log.append(&json!({"n": 2})).unwrap();
        assert_eq!(fs::read_to_string(log.path()).unwrap().lines().count(), 1);
        assert_eq!(dir.path().join("events.old.jsonl").metadata().unwrap().len(), LARGEST);
    }
}

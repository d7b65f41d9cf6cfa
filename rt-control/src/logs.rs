//! The logs of a run's folder: [`LogFile`] writes them, and [`events`] and [`samples`] read them a line
//! at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

pub use crate::log_file::{LogFile, WriteError};
use crate::{Entry, Error, Event, Sample, Time, older_logs};

/// Within a version, events and fields are only added.
pub(crate) const VERSION: u32 = 1;

/// No log holds a longer line. A crash can leave a stretch of zeros that looks like one.
const LONGEST_LINE: u64 = 16 << 20;

impl Entry {
    /// Reads a line of a log. `None` if it is no event, as when a kill or a full disk has cut it short.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut entry: Self = serde_json::from_slice(line).ok()?;
        older_logs::complete(&mut entry.event);
        Some(entry)
    }
}

/// Gives each event of the folder `dir` to `each`, the oldest first.
///
/// # Errors
/// [`Error::NoRun`] if there is none, and [`Error::Log`] if a file cannot be read or is of a later
/// version.
pub fn events(dir: &Path, mut each: impl FnMut(Entry)) -> Result<(), Error> {
    let mut has_any = false;
    read(dir, "events", u64::MAX, &mut |line| {
        if let Some(entry) = Entry::parse(line).filter(|entry| entry.time != Time::default()) {
            has_any = true;
            each(entry);
        }
    })?;
    if has_any { Ok(()) } else { Err(Error::NoRun(dir.to_owned())) }
}

/// Gives each sample to `each`, the oldest first. Only the last `bytes` of each file are read.
///
/// # Errors
/// [`Error::Log`], as for [`events`].
pub fn samples(dir: &Path, bytes: u64, mut each: impl FnMut(Sample)) -> Result<(), Error> {
    read(dir, "samples", bytes, &mut |line| {
        if let Ok(sample) = serde_json::from_slice(line) {
            each(sample);
        }
    })
}

/// Adds `event` to the log of a job that has run, and has no process to do so. Whoever calls this tells
/// of the event elsewhere too, so a failure is passed over.
pub fn add_afterwards(dir: &Path, event: Event) {
    let mut log = LogFile::events(dir);
    if log.path().is_file() {
        _ = log.append(&Entry::now(event));
    }
}

/// Reads a folder's events as they are written.
pub struct Follower {
    path: PathBuf,
    /// How much of the file has been read.
    offset: u64,
}

impl Follower {
    /// Begins with the first event that the present file of `dir` has.
    pub fn new(dir: &Path) -> Self {
        Self { path: LogFile::events(dir).path().to_owned(), offset: 0 }
    }

    /// Gives `each` the events whose lines have become whole since the last call.
    pub fn read(&mut self, mut each: impl FnMut(Entry)) -> io::Result<()> {
        let length = self.path.metadata()?.len();
        if length == self.offset {
            return Ok(());
        } else if length < self.offset {
            // A full log has been set aside.
            self.offset = 0;
        }
        let (mut file, mut line) = (BufReader::new(File::open(&self.path)?), Vec::new());
        file.seek(SeekFrom::Start(self.offset))?;
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            if let Some(entry) = Entry::parse(&line) {
                each(entry);
            }
            line.clear();
        }
        Ok(())
    }
}

/// Thins out events of one kind, so that a flood of them does not push all else out of a log.
#[derive(Default)]
pub struct FloodGuard {
    /// When the events that were admitted would have come, at the even spacing.
    booked_until: Duration,
}

impl FloodGuard {
    /// Whether an event at `now` may be logged. A `burst` may, as it comes, and then one in each `spacing`.
    pub fn admits(&mut self, now: Duration, burst: u32, spacing: Duration) -> bool {
        let has_room = self.booked_until < now + spacing * burst;
        if has_room {
            self.booked_until = self.booked_until.max(now) + spacing;
        }
        has_room
    }
}

fn read(dir: &Path, log: &str, last: u64, each: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
    for path in ["old.jsonl", "jsonl"].map(|extension| dir.join(log).with_extension(extension)) {
        match read_file(&path, last, each) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            outcome => outcome.map_err(|source| Error::Log { path, source })?,
        }
    }
    Ok(())
}

/// Gives `each` the lines in the `last` bytes of the file.
fn read_file(path: &Path, last: u64, each: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }

    // To open a pipe would wait for its writer.
    let facts = path.metadata()?;
    if !facts.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(facts.len().saturating_sub(last)))?;
    let (mut file, mut line) = (BufReader::new(file), Vec::new());
    let usual = format!("{{\"version\":{VERSION},");
    while (&mut file).take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        if !line.starts_with(usual.as_bytes())
            && let Ok(Version { version }) = serde_json::from_slice(&line)
            && version > VERSION
        {
            return Err(io::Error::other(format!("it is of version {version}; upgrade qoe")));
        }
        each(&line);
        line.clear();
    }
    Ok(())
}

//! The logs of a run's folder: [`LogFile`] writes them, and [`events`] and [`samples`] read them a line
//! at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use rt_core::{Bytes, Cores};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::log_file::LogFile;
use crate::{Checkpoint, Error, Kind, Note, SlurmJob, State, Status, Time};

/// Within a version, events and fields are only added.
pub(crate) const VERSION: u32 = 1;

/// No log holds a longer line. A crash can leave a stretch of zeros that looks like one.
const LONGEST_LINE: u64 = 16 << 20;

/// How a warning begins that tells of a lost checkpoint.
const NOT_SAVED: &str = "a checkpoint was not saved";

/// A line of `events.jsonl`.
#[derive(Clone, Debug)]
pub struct Event {
    /// When it happened.
    pub time: Time,
    /// The whole line.
    pub fields: Value,
}

impl Event {
    /// What a writer of the log is about to record.
    pub fn now(event: &impl Serialize) -> Self {
        Self { time: Time::now(), fields: serde_json::to_value(event).unwrap_or_default() }
    }

    /// The field `event`.
    pub fn kind(&self) -> &str {
        self.text("event").unwrap_or_default()
    }

    /// The field `name`, if it is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields[name].as_str()
    }

    /// The field `name`, if it is a number.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.fields[name].as_f64()
    }

    /// What was decided and why, in plain words, if the event is a decision.
    pub fn decision(&self) -> Option<String> {
        let (reason, action) = (self.text("reason"), self.text("action"));
        Some(match self.kind() {
            "checkpoint" => return None,
            "policy_reloaded" => "the changed policy is in force".to_owned(),
            "set" => {
                let settings = self.fields["settings"].as_array()?.iter().filter_map(Value::as_str);
                format!("the user set {}", Vec::from_iter(settings).join(" "))
            }
            "rule" if action == Some("log") => reason?.to_owned(),
            "rule" => format!("{}, so: {}", reason?, action?),
            "balloon" => match self.number("limit_cores").and_then(Cores::new) {
                Some(limit) => format!("CPU limit {limit}: {}", reason?),
                None => format!("no CPU limit: {}", reason?),
            },
            "heap" => {
                let size = |name| self.fields[name].as_u64().map(Bytes::new);
                let (name, from, to) = (self.text("name")?, size("from_bytes")?, size("to_bytes")?);
                format!("heap {name} from {from} to {to}: {}", reason?)
            }
            _ => Vec::from_iter([self.text("job"), action, Some(reason?)].into_iter().flatten())
                .join(": "),
        })
    }
}

impl Status {
    /// Brings the status up to date with `event`. A job and a reader of its log both do this, so
    /// they agree.
    pub fn absorb(&mut self, event: &Event) {
        let owned = |name| event.text(name).map(str::to_owned);
        let note = |text| Note { time: event.time, text };
        let whole = |name: &str| event.fields[name].as_u64();
        match event.kind() {
            "started" => {
                *self = Self {
                    name: std::mem::take(&mut self.name),
                    dir: self.dir.take(),
                    user: self.user,
                    allocation: self.allocation,
                    supervisor: self.supervisor.take(),
                    kind: Kind::deserialize(&event.fields["kind"]).unwrap_or_default(),
                    program: owned("program"),
                    host: owned("host"),
                    slurm: owned("slurm_job").map(SlurmJob::new),
                    process: whole("process").and_then(|id| id.try_into().ok()),
                    // Those of a finished run are removed.
                    checkpoint: self.checkpoint.filter(|_| self.state != State::Finished),
                    ..Self::default()
                };
                let small = |name| whole(name).and_then(|number| u32::try_from(number).ok());
                self.ranks = small("ranks").filter(|&ranks| ranks > 1);
                self.rank = self.ranks.and(small("rank"));
                if let Some(dir) = self.dir.clone().filter(|_| self.rank > Some(0)) {
                    self.place(dir.as_ref());
                }
            }
            "set_aside" => self.checkpoint = None,
            "resumed" => {
                self.done = event.number("done");
                let generation = whole("generation").unwrap_or_default();
                let saved = event.text("saved").and_then(|time| Time::parse(time).ok());
                let known = self.checkpoint.filter(|known| known.generation == generation);
                let bare = |time| Checkpoint { generation, time, ..Checkpoint::default() };
                self.checkpoint = known.or(saved.map(bare));
            }
            "checkpoint" => {
                self.checkpoint = Checkpoint::deserialize(&event.fields).ok();
                self.checkpoint.iter_mut().for_each(|newest| newest.time = event.time);
                self.checkpoint_failure = None;
            }
            "progress_source" => self.unit = owned("source"),
            "phase_change" => self.phase_changes += 1,
            "stall" => self.stalled = true,
            "recovery" => self.stalled = false,
            "warning" => {
                self.warning = owned("message").map(note);
                if self.warning.as_ref().is_some_and(|it| it.text.starts_with(NOT_SAVED)) {
                    self.checkpoint_failure = self.warning.clone();
                }
            }
            "ended" => {
                self.exit_status = whole("status").and_then(|status| status.try_into().ok());
                self.state = match self.exit_status {
                    _ if event.fields["stopped"] == true => State::Stopped,
                    Some(0) => State::Finished,
                    Some(75) => State::Stopped,
                    _ => State::Failed,
                };
                (self.message, self.stalled) = (owned("message"), false);
            }
            _ => self.decision = event.decision().map(note).or(self.decision.take()),
        }
    }
}

/// Gives each event of the folder `dir` to `each`, the oldest first.
///
/// # Errors
/// [`Error::NoRun`] if there is none, and [`Error::Log`] if a file cannot be read or is of a later
/// version.
pub fn events(dir: &Path, mut each: impl FnMut(Event)) -> Result<(), Error> {
    let mut has_any = false;
    read(dir, "events", u64::MAX, |fields: Value| {
        if let Some(Ok(time)) = fields["time"].as_str().map(Time::parse) {
            has_any = true;
            each(Event { time, fields });
        }
    })?;
    if has_any { Ok(()) } else { Err(Error::NoRun(dir.to_owned())) }
}

/// Gives each sample to `each`, the oldest first, as the fields of a status that it has. Only the
/// last `bytes` of each file are read.
///
/// # Errors
/// [`Error::Log`], as for [`events`].
pub fn samples(dir: &Path, bytes: u64, mut each: impl FnMut(Time, Status)) -> Result<(), Error> {
    read(dir, "samples", bytes, |sample: Status| {
        if let Some(time) = sample.time {
            each(time, sample);
        }
    })
}

fn read<T: DeserializeOwned>(
    dir: &Path,
    log: &str,
    last: u64,
    mut each: impl FnMut(T),
) -> Result<(), Error> {
    for path in ["old.jsonl", "jsonl"].map(|extension| dir.join(log).with_extension(extension)) {
        match read_file(&path, last, &mut each) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            outcome => outcome.map_err(|source| Error::Log { path, source })?,
        }
    }
    Ok(())
}

/// A line that does not parse is skipped: a kill or a full disk can cut one short.
fn read_file<T: DeserializeOwned>(
    path: &Path,
    last: u64,
    each: &mut impl FnMut(T),
) -> io::Result<()> {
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
        if let Ok(entry) = serde_json::from_slice(&line) {
            each(entry);
        }
        line.clear();
    }
    Ok(())
}

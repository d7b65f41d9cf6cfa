//! The output of `sacct --json`, read one job at a time.
//!
//! Slurm 21.08 and 22.05 write plain numbers, with `null` for none. Later ones write some as objects
//! with `set`, `infinite` and `number`, and a state as a list.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Cursor, Read};

use rt_core::Bytes;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::input::{Error, Pieces, quoted};
use crate::log::slurm::{self, COMMAND, Field, Seen, Texts};
use crate::log::tally::{Row, Tally};

/// One job with all of its steps.
const LONGEST_JOB: Bytes = Bytes::mib(128);
/// Slurm's own marks for no value and for no limit are this and the next.
const NO_VALUE: u64 = 0xffff_fffe;
/// What Slurm shows in the place of a job's basic state.
const FLAGS: [&str; 3] = ["REQUEUED", "RESIZING", "REVOKED"];

#[derive(Deserialize)]
struct Job {
    job_id: Value,
    time: Times,
    #[serde(default)]
    state: State,
    #[serde(default)]
    tres: Lists,
    #[serde(default)]
    required: Required,
    #[serde(default)]
    allocation_nodes: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    submission: Value,
    eligible: Value,
    start: Value,
    end: Value,
    elapsed: Value,
    /// Minutes.
    limit: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    current: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Required {
    #[serde(rename = "CPUs")]
    cpus: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    allocated: Option<Vec<Amount>>,
    requested: Option<Vec<Amount>>,
}

/// Memory is in MiB.
#[derive(Deserialize)]
struct Amount {
    #[serde(rename = "type")]
    resource: String,
    count: Value,
}

impl Job {
    fn row(&self, seen: &mut Seen) -> Result<Row, Error> {
        let [given, asked] = [&self.tres.allocated, &self.tres.requested].map(|amounts| {
            let pairs =
                amounts.iter().flatten().map(|it| format!("{}={},", it.resource, it.count.0));
            String::from_iter(pairs)
        });
        let (id, time) = (&self.job_id.0, &self.time);
        let mut texts = Texts::default();
        for (field, text) in [
            (Field::Id, id.as_str()),
            (Field::State, &self.state.current.0),
            (Field::Submit, time.submission.instant()),
            (Field::Eligible, time.eligible.instant()),
            (Field::Start, time.start.instant()),
            (Field::End, time.end.instant()),
            (Field::Elapsed, &time.elapsed.0),
            (Field::Limit, &time.limit.0),
            (Field::Given, &given),
            (Field::Asked, &asked),
            (Field::Cpus, &self.required.cpus.0),
            (Field::Nodes, &self.allocation_nodes.0),
        ] {
            texts[field as usize] = text;
        }
        slurm::row(texts, seen).map_err(|it| {
            Error::new(format!("in job {}, {}", quoted(id), it.cause()), "mend or remove the job")
        })
    }
}

/// A number or a state as `sacct --parsable2` would write it: empty if it is missing.
#[derive(Default)]
struct Value(String);

impl Value {
    fn unknown() -> Self {
        Self("Unknown".to_owned())
    }

    fn instant(&self) -> &str {
        if self.0 == "0" { "Unknown" } else { &self.0 }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Value {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a whole number or a state")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::unknown())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self, E> {
        Ok(Self(value.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        let is_none = (NO_VALUE..=NO_VALUE + 1).contains(&number);
        Ok(if is_none { Self::unknown() } else { Self(number.to_string()) })
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(Self::unknown())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Ok(Self(number.to_string()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut states: A) -> Result<Self, A::Error> {
        while let Some(state) = states.next_element::<String>()? {
            if self.0.is_empty() || FLAGS.contains(&state.as_str()) {
                self.0 = state;
            }
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let mut is_known = true;
        while let Some((key, value)) = entries.next_entry::<String, Self>()? {
            match (key.as_str(), value.0.as_str()) {
                ("set", "false") | ("infinite", "true") => is_known = false,
                ("number", _) => self = value,
                _ => {}
            }
        }
        Ok(if is_known { self } else { Self::unknown() })
    }
}

/// What the source of the text and the reader of the jobs tell each other, past the parser.
#[derive(Default)]
struct Progress {
    bytes_since_job: Cell<u64>,
    failure: Cell<Option<Error>>,
}

struct Source<'a> {
    pieces: Pieces<'a>,
    piece: Cursor<String>,
    progress: &'a Progress,
}

impl Source<'_> {
    fn next_piece(&mut self) -> Result<String, Error> {
        let piece = self.pieces.next_unaligned()?;
        self.progress.bytes_since_job.update(|bytes| bytes + piece.len() as u64);
        if self.progress.bytes_since_job.get() > LONGEST_JOB.get() {
            return Err(Error::new(format!("no job ends within {LONGEST_JOB} of JSON"), COMMAND));
        }
        Ok(piece)
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = Cursor::new(self.next_piece().map_err(|error| {
                self.progress.failure.set(Some(error));
                io::ErrorKind::Other
            })?);
        }
        self.piece.read(buffer)
    }
}

/// Reads the whole output, or only its list of jobs.
struct Jobs<'a> {
    tally: &'a mut Tally,
    seen: &'a mut Seen,
    progress: &'a Progress,
}

impl<'de> DeserializeSeed<'de> for &mut Jobs<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Jobs<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of jobs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut has_jobs = false;
        while let Some(key) = entries.next_key::<String>()? {
            if key == "jobs" {
                has_jobs = true;
                entries.next_value_seed(&mut *self)?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        if has_jobs { Ok(()) } else { Err(de::Error::missing_field("jobs")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<(), A::Error> {
        while let Some(job) = jobs.next_element::<Job>()? {
            self.progress.bytes_since_job.set(0);
            self.tally.add(None, job.row(self.seen)).map_err(|error| {
                self.progress.failure.set(Some(error));
                de::Error::custom("the job is refused")
            })?;
        }
        Ok(())
    }
}

pub(in crate::log) fn read(pieces: Pieces, mut seen: Seen, tally: &mut Tally) -> Result<(), Error> {
    let progress = &Progress::default();
    let source = Source { pieces, piece: Cursor::default(), progress };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(source));
    let mut jobs = Jobs { tally, seen: &mut seen, progress };
    // The outputs of several commands may follow each other.
    loop {
        let parsed = (&mut jobs).deserialize(&mut parser).map(|()| parser.end().is_ok());
        if progress.failure.take().map_or_else(|| parsed.map_err(refusal), Err)? {
            return Ok(());
        }
    }
}

fn refusal(error: serde_json::Error) -> Error {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |it| it.0);
    let refusal = if error.is_data() {
        let cause = format!("this JSON is not that of `sacct --json`: {}", quoted(message));
        Error::new(cause, COMMAND)
    } else {
        let cause = format!("the JSON is damaged or cut short: {message}");
        Error::new(cause, "save the output of `sacct --json` again")
    };
    refusal.at_line(error.line())
}

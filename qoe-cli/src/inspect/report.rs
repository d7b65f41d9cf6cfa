//! What `qoe inspect` found, in the form that `--json` prints: [`Report`].

use rt_checkpoint::inspect::{Generation, Kind, Summary};
use rt_control::Time;
use rt_progress::Totals;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Scripts read the names of these fields, so add to them but do not change them.
#[derive(Serialize)]
pub(super) struct Report {
    /// The newest comes last.
    pub(super) checkpoints: Vec<Checkpoint>,
    pub(super) export: Option<Export>,
}

#[derive(Serialize)]
pub(super) struct Checkpoint {
    pub(super) generation: u64,
    pub(super) whole: bool,
    pub(super) damage: Option<String>,
    pub(super) lacking_ranks: Vec<u32>,
    /// Absent if the manifest is what is damaged.
    #[serde(flatten)]
    pub(super) details: Option<Details>,
}

#[derive(Serialize)]
pub(super) struct Details {
    pub(super) time: Time,
    pub(super) mode: String,
    pub(super) reason: String,
    /// These three are absent from the checkpoints of a program that does not use the runtime.
    pub(super) problem: Option<Value>,
    pub(super) done: Option<f64>,
    pub(super) total: Option<u64>,
    pub(super) bytes: u64,
    pub(super) written_bytes: u64,
    pub(super) ranks: u32,
    pub(super) parts: Vec<Part>,
}

#[derive(Serialize)]
pub(super) struct Part {
    pub(super) kind: &'static str,
    pub(super) name: String,
    pub(super) rank: u32,
    pub(super) bytes: u64,
}

#[derive(Serialize)]
pub(super) struct Export {
    pub(super) generation: u64,
    pub(super) dir: String,
    pub(super) files: Vec<Exported>,
}

#[derive(Serialize)]
pub(super) struct Exported {
    pub(super) file: String,
    /// The name of the state or channel that it comes from.
    pub(super) part: String,
}

impl Report {
    pub(super) fn newest_whole(&self) -> Option<&Checkpoint> {
        self.checkpoints.iter().rfind(|checkpoint| checkpoint.whole)
    }
}

impl Checkpoint {
    pub(super) fn of(generation: &Generation) -> Self {
        Self {
            generation: generation.number,
            whole: generation.damage.is_none() && generation.lacking.is_empty(),
            lacking_ranks: generation.lacking.clone(),
            damage: generation.damage.clone(),
            details: generation.summary.as_ref().map(Details::of),
        }
    }
}

impl Details {
    fn of(summary: &Summary) -> Self {
        let parts = summary.parts.iter().map(|part| Part {
            kind: match part.kind {
                Kind::State => "state",
                Kind::Channel => "channel",
                Kind::File => "file",
            },
            name: part.name.clone(),
            rank: part.rank,
            bytes: part.size.get(),
        });
        let progress: Option<Totals> = note(summary, "progress");
        Self {
            time: summary.created.into(),
            mode: summary.mode.clone(),
            reason: summary.reason.clone(),
            problem: note(summary, "problem"),
            done: progress
                .filter(|totals| totals.counts().next().is_some())
                .map(|totals| totals.work()),
            total: note(summary, "total"),
            bytes: summary.size.get(),
            written_bytes: summary.written.get(),
            ranks: summary.ranks,
            parts: parts.collect(),
        }
    }
}

/// Another host than the runtime may store anything under the same keys, which is no damage.
fn note<T: DeserializeOwned>(summary: &Summary, key: &str) -> Option<T> {
    serde_json::from_str(summary.notes.get(key)?).ok()
}

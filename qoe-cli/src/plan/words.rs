//! What the questions say alike.

use std::io::{self, Write};

pub(super) use rt_core::text::counted;
use rt_core::text::quoted;
use serde::Serialize;

use crate::output::{columns, printable};

/// The most names that one row of a table lists.
const MOST_NAMES: usize = 6;

/// The first of `names`, with equal neighbours counted.
pub(super) fn listed(names: impl Iterator<Item = String>) -> String {
    let names = Vec::from_iter(names);
    let runs = Vec::from_iter(names.chunk_by(|a, b| a == b));
    let (shown, rest) = runs.split_at(runs.len().min(MOST_NAMES));
    let show = |run: &&[String]| match run {
        [name] => name.clone(),
        _ => format!("{} x {}", run.len(), run[0]),
    };
    let more = (!rest.is_empty()).then(|| format!("and {} more", rest.concat().len()));
    Vec::from_iter(shown.iter().map(show).chain(more)).join(", ")
}

/// What a method is called in JSON and in a flag.
pub(super) fn name_of(method: &impl Serialize) -> String {
    serde_json::to_string(method).unwrap_or_default().replace('"', "")
}

/// `rows` under their `heading`, with the `numeric` columns to the right.
pub(super) fn table(
    heading: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
    numeric: impl IntoIterator<Item = usize>,
) -> String {
    let heading = heading.iter().map(|&title| title.to_owned()).collect();
    columns([heading].into_iter().chain(rows), &Vec::from_iter(numeric))
}

/// Each of `notes` on a line.
pub(super) fn lines(notes: &[String]) -> String {
    String::from_iter(notes.iter().map(|note| printable(note) + "\n"))
}

/// Writes `notes` to standard error, beside results that a program will read.
pub(super) fn remark(notes: &[String]) {
    _ = io::stderr().write_all(lines(notes).as_bytes());
}

/// The note that some `columns` of a table have no effect, if there are any.
pub(super) fn not_used(columns: &[String]) -> Option<String> {
    let names = Vec::from_iter(columns.iter().map(|name| quoted(name)));
    (!names.is_empty()).then(|| format!("Columns that are not used: {}.", names.join(", ")))
}

/// The note that the runs of these `names` were left out, if there are any.
pub(super) fn too_short(names: &[String]) -> Option<String> {
    let note =
        || format!("Left out, as too short to show their use: {}.", listed(names.iter().cloned()));
    (!names.is_empty()).then(note)
}

//! Reports on standard output, and messages on standard error.

use std::io::{self, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
pub(crate) use rt_core::text::printable;
use serde::Serialize;

use crate::failure::Failure;

/// Prints `text`, ending in one newline. A reader that leaves early, as `head` does, is no failure.
pub(crate) fn text(text: &str) -> Result<(), Failure> {
    offer(text).map(drop)
}

/// As [`text`], and gives whether the reader is still there.
pub(crate) fn offer(text: &str) -> Result<bool, Failure> {
    match writeln!(io::stdout(), "{}", text.trim_end_matches('\n')) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::other(format!("cannot write to standard output: {error}"))),
    }
}

/// Writes a line of ours to standard error. If that is closed, there is nobody to tell.
pub(crate) fn tell(line: &str) {
    _ = writeln!(io::stderr(), "qoe: {}", printable(line));
}

/// The same for a message that may have several lines.
pub(crate) fn tell_lines(message: &str) {
    let lines = Vec::from_iter(message.lines().map(printable));
    _ = writeln!(io::stderr(), "qoe: {}", lines.join("\n"));
}

/// Prints `report` as JSON.
pub(crate) fn json(report: &impl Serialize) -> Result<(), Failure> {
    text(&escaped(&serde_json::to_string_pretty(report).map_err(Failure::other)?))
}

/// The same `json`, with escapes for what JSON allows in a string but a terminal obeys or YAML refuses.
pub(crate) fn escaped(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Aligns `rows`, with the `numeric` columns to the right.
pub(crate) fn columns(rows: impl Iterator<Item = Vec<String>>, numeric: &[usize]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

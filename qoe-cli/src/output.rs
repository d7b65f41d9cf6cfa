//! Reports on standard output.

use std::io::{self, ErrorKind, Write};

use serde::Serialize;

use crate::failure::Failure;

/// Prints `text`, ending in one newline. A reader that leaves early, as `head` does, is no failure.
pub(crate) fn text(text: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::other(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints `report` as JSON.
pub(crate) fn json(report: &impl Serialize) -> Result<(), Failure> {
    text(&serde_json::to_string_pretty(report).map_err(Failure::other)?)
}

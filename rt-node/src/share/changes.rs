//! The log of what has changed since a supervisor's state was written, with a line for each [`Change`].
//!
//! A line is durable before anything is done because of it. So a last line that is not whole never counted,
//! and any other that cannot be read is damage.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::state::{Change, State};
use super::store::VERSION;
use crate::stored;

/// Brings `state` up to date.
pub(super) fn replay(path: &Path, state: &mut State) -> io::Result<()> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        bytes => bytes?,
    };
    let (mut changes, mut serial) = (Vec::new(), state.serial);
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        let damage =
            |what: &str| io::Error::new(ErrorKind::InvalidData, format!("line {number} {what}"));
        match stored::decode_up_to::<Change>(VERSION, line) {
            // The state was written since, and the log was not emptied yet.
            Ok(change) if change.state.serial <= serial => {}
            Ok(change) if change.state.serial == serial + 1 => {
                serial += 1;
                changes.push(change);
            }
            Ok(_) => return Err(damage("does not follow from the state")),
            Err(_) if lines.peek().is_none() => {}
            Err(_) => return Err(damage("is damaged")),
        }
    }
    state.absorb(changes);
    Ok(())
}

/// Adds `change` durably to a log of this `length`, and gives the new one.
pub(super) fn append(path: &Path, length: u64, change: &Change) -> io::Result<u64> {
    let mut line = stored::encode_as(VERSION, change)?;
    line.push(b'\n');
    let file = File::options().write(true).open(path)?;
    if file.metadata()?.len() != length {
        return Err(io::Error::other("something else has changed it"));
    }
    let written = file.write_all_at(&line, length).and_then(|()| file.sync_data());
    written.inspect_err(|_| _ = file.set_len(length))?;
    Ok(length + line.len() as u64)
}

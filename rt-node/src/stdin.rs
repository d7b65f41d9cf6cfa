//! What this process's standard input can be for a job that reads it later, and at each try.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use rt_control::{Interest, wait};

use crate::Error;

/// A pipe that gives nothing for so long is taken for one that `ssh` or a script has merely left open.
const SILENCE: Duration = Duration::from_millis(500);

/// The standard input of a job that is queued.
#[derive(Debug, PartialEq, Eq)]
pub enum Queued {
    /// There is none.
    Nothing,
    /// This file.
    File(PathBuf),
    /// It is a pipe that has given nothing so far, so the job gets none.
    Silent,
}

fn open() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// The path of the regular file that it is, if none of that has been read.
pub(crate) fn unread_file() -> Option<PathBuf> {
    let (mut file, path) = (open().ok()?, fs::read_link("/proc/self/fd/0").ok()?);
    let (own, named) = (file.metadata().ok()?, path.metadata().ok()?);
    let is_named = own.is_file() && (own.dev(), own.ino()) == (named.dev(), named.ino());
    (is_named && file.stream_position().ok()? == 0).then_some(path)
}

/// What a job that is queued now is to read.
///
/// # Errors
/// [`Error::Invalid`], if there is something to read that a later try could not.
pub fn for_queued_job() -> Result<Queued, Error> {
    if let Some(path) = unread_file() {
        return Ok(Queued::File(path));
    }
    let Ok((facts, mut source)) = open().and_then(|file| Ok((file.metadata()?, file))) else {
        return Ok(Queued::Nothing);
    };
    let kind = facts.file_type();
    let what = if kind.is_file() && source.stream_position().is_ok_and(|at| at < facts.len()) {
        "a file that has no name, or that has been read in part"
    } else if !kind.is_fifo() && !kind.is_socket() {
        return Ok(Queued::Nothing);
    } else if wait([Interest::Read(source.as_fd())], SILENCE) {
        return Ok(Queued::Silent);
    } else if source.read(&mut [0]).is_ok_and(|count| count > 0) {
        "a pipe"
    } else {
        return Ok(Queued::Nothing);
    };
    Err(Error::Invalid(format!(
        "standard input is {what}, which the job could not read at each try\n  help: put it in a file \
         and give `< FILE`; if it is not for the job, give `< /dev/null`"
    )))
}

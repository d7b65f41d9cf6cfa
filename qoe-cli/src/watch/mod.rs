//! The commands that look at jobs and act on them.

pub(crate) mod act;
mod fold;
mod metrics;
pub(crate) mod migrate;
pub(crate) mod report;
pub(crate) mod status;
mod survey;
mod target;
pub(crate) mod top;
pub(crate) mod words;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rt_control::Status;

use crate::failure::Failure;
use crate::output::printable;

/// How long a job has to answer. One under a small CPU quota may stand still for a second.
const PATIENCE: Duration = Duration::from_secs(5);

impl From<rt_control::Error> for Failure {
    fn from(error: rt_control::Error) -> Self {
        Self::other(printable_lines(&error.to_string()))
    }
}

/// The folder of the run that a user names.
pub(crate) fn folder_of(run: &Path) -> Result<PathBuf, Failure> {
    let dir = target::Target::find(run)?.dir();
    Ok(dir.ok_or_else(|| rt_control::Error::NoRun(run.to_owned()))?)
}

/// The status of the run that a user names.
pub(crate) fn status_of(run: &Path) -> Result<Status, Failure> {
    Ok(target::Target::find(run)?.status)
}

/// What a job has said, which may have a line of help.
fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(printable)).join("\n")
}

//! The commands that look at jobs and act on them.

pub(crate) mod act;
mod metrics;
pub(crate) mod migrate;
pub(crate) mod report;
pub(crate) mod status;
mod survey;
mod target;
pub(crate) mod top;
pub(crate) mod words;

use std::time::Duration;

pub(crate) use self::survey::supervisors;
use crate::failure::Failure;
use crate::output::printable;

/// How long a job has to answer. One under a small CPU quota may stand still for a second.
const PATIENCE: Duration = Duration::from_secs(5);

impl From<rt_control::Error> for Failure {
    fn from(error: rt_control::Error) -> Self {
        Self::other(printable_lines(&error.to_string()))
    }
}

pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.to_lowercase()).map_err(|error| error.to_string())
}

/// What a job has said, which may have a line of help.
fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(printable)).join("\n")
}

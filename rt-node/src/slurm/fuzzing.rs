//! What the crate `fuzz` may ask of the private readers here. None of it runs a command of Slurm's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::queue::{self, Row};
use super::user_script::UserScript;
use crate::Error;

/// The index and the folder in a row of `squeue`.
pub fn row(line: &str) -> Option<(Option<u32>, Option<PathBuf>)> {
    Row::parse(line).map(|row| (row.index(), row.dir()))
}

/// How a job's comment names `dir`.
pub fn tag(dir: &Path) -> String {
    queue::tag(dir)
}

/// The interpreter and the options of a batch script, and what the user is told of it.
pub fn script(path: &Path) -> Result<(Vec<OsString>, Vec<String>), Error> {
    let script = UserScript::open(path)?;
    let (options, mut messages) = script.options()?;
    messages.extend(options.refusal());
    Ok((script.interpreter().into_iter().chain(options.words()).collect(), messages))
}

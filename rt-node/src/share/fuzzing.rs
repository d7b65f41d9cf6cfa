//! What the crate `fuzz` may ask of the private readers here.

use std::path::Path;
use std::process::Command;

use rt_policy::share::Arbiter;

use super::description::Description;
use super::folder::Folder;
use super::store;
use crate::Error;

/// The arbiter that the next supervisor of `dir` would go on with.
pub fn arbiter(dir: &Path) -> Result<Option<Arbiter>, Error> {
    Ok(store::read(&Folder(dir.to_owned())).0?.map(|state| state.arbiter))
}

/// The command of the queued job `name`, which is not started.
pub fn command(dir: &Path, name: &str) -> Result<Command, Error> {
    let description = Description::read(&Folder(dir.to_owned()), name)?;
    Ok(description.command(name, &description.spec.command))
}

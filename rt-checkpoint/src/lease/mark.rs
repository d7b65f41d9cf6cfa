//! An empty file in a run's folder, named after the last run that has owned it.
//!
//! A gate goes with its run, and the mark stays. So a run whose gate has gone can tell a purge from a
//! successor that has come and ended. All is in the name, so that passing it on needs no space.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::owner::Owner;
use super::{is_lack_of_space, names_in};

const PREFIX: &str = "owner-";

pub(super) fn of(dir: &Path, owner: &Owner) -> PathBuf {
    dir.join(format!("{PREFIX}{}", owner.run()))
}

/// The name that the mark of a run gets when that ends, which tells its other ranks so.
pub(super) fn of_ended(dir: &Path, owner: &Owner) -> PathBuf {
    of(dir, owner).with_added_extension("ended")
}

pub(super) fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let is_mark = |name: &String| {
        let owner = name.strip_prefix(PREFIX).map(|rest| rest.trim_end_matches(".ended"));
        owner.and_then(Owner::parse).is_some()
    };
    Ok(names_in(dir)?.into_iter().filter(is_mark).map(|name| dir.join(name)).collect())
}

/// A purge goes by age, so it then takes the mark no sooner than the run's checkpoints.
pub(super) fn freshen(mark: &Path) {
    // One that is gone is made again by its owner.
    _ = super::pulse::touch(mark);
}

/// Puts `own` in the place of the `earlier` marks.
pub(super) fn replace(earlier: &[PathBuf], own: &Path) -> io::Result<()> {
    // One that is gone has been taken by a rival, or by a purge.
    let renamed = earlier.iter().filter(|mark| fs::rename(mark, own).is_ok()).count();
    if renamed > 0 {
        return Ok(());
    }
    File::create(own).map(drop).or_else(|e| if is_lack_of_space(&e) { Ok(()) } else { Err(e) })
}

//! Finds the folders of qoe's own runs.

use std::fs;
use std::path::{Path, PathBuf};

use super::Error;

/// How far below the given folder runs are looked for, and in how many folders.
const DEEPEST: usize = 4;
const MOST_FOLDERS: usize = 1_000_000;

/// The folders of runs at or below `path`, by name, and each before those in it. A folder that cannot
/// be read has an error in its place.
pub(crate) fn find_runs(path: &Path) -> Result<Vec<Result<PathBuf, Error>>, Error> {
    let (mut pending, mut visited, mut runs) = (vec![(path.to_owned(), 0)], 0, Vec::new());
    while let Some((dir, depth)) = pending.pop() {
        visited += 1;
        if visited > MOST_FOLDERS {
            let cause = format!("it holds more than {MOST_FOLDERS} folders");
            return Err(
                Error::new(cause, "name the one that holds the runs").in_file(path.display())
            );
        }
        if ["events.jsonl", "samples.jsonl"].iter().any(|log| dir.join(log).is_file()) {
            runs.push(Ok(dir.clone()));
        }
        match below(&dir) {
            Ok(_) if depth == DEEPEST => {}
            Ok(folders) => pending.extend(folders.into_iter().rev().map(|it| (it, depth + 1))),
            Err(error) => runs.push(Err(super::file::unreadable(error).in_file(dir.display()))),
        }
    }
    Ok(runs)
}

/// The folders in `dir`, by name. Links are not followed.
fn below(dir: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.push(entry.path());
        }
    }
    folders.sort();
    Ok(folders)
}

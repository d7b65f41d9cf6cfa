//! The files of a save, as they are at one moment: [`Listing`].

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use rt_policy::recipe::Fitted;
use serde::{Deserialize, Serialize};

/// A save has at most so many files.
const MOST_FILES: usize = 100_000;

/// What changes when a file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    /// Seconds and nanoseconds.
    pub(crate) modified: (i64, i64),
}

impl Stamp {
    pub(crate) fn new(facts: &Metadata) -> Self {
        Self { len: facts.len(), modified: (facts.mtime(), facts.mtime_nsec()) }
    }

    pub(crate) fn of(path: impl AsRef<Path>) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::new)
    }
}

pub(crate) type Listing = BTreeMap<PathBuf, Stamp>;

/// Patterns of file names, with their values filled in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Globs(pub(crate) Vec<String>);

impl Globs {
    pub(crate) fn new<'a>(
        fitted: &Fitted,
        templates: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let filled = templates.into_iter().filter_map(|it| fitted.glob(it, Pattern::escape));
        // What is no pattern, as with one `[`, can only be a name.
        Self(
            filled
                .map(|it| if Pattern::new(&it).is_ok() { it } else { Pattern::escape(&it) })
                .collect(),
        )
    }

    /// Whether nothing but the one file of `listing` could match.
    pub(crate) fn name_only(&self, listing: &Listing) -> bool {
        let names = listing.keys().map(|path| Pattern::escape(&path.to_string_lossy()));
        self.0.len() == 1 && names.eq(self.0.iter().cloned())
    }

    /// The regular files that match, and those in folders that match.
    pub(crate) fn list(&self) -> io::Result<Listing> {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let matches = self.0.iter().flat_map(|pattern| glob::glob_with(pattern, options));
        let (mut unvisited, mut listing) =
            (Vec::from_iter(matches.flatten().flatten()), Listing::new());
        while let Some(path) = unvisited.pop() {
            // It may have been renamed meanwhile.
            let Ok(facts) = path.metadata() else { continue };
            if facts.is_file() {
                listing.insert(path, Stamp::new(&facts));
            } else if facts.is_dir() {
                let inner = fs::read_dir(path)?.flatten().map(|entry| entry.path());
                unvisited.extend(inner.filter(|it| !(it.is_symlink() && it.is_dir())));
            }
            if listing.len() > MOST_FILES {
                return Err(io::Error::other("`saves` matches over 100,000 files"));
            }
        }
        Ok(listing)
    }
}

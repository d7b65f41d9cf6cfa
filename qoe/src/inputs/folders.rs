//! Which files the folders hold that the program has listed.
//!
//! A folder often holds notes, logs and results beside the inputs. So only those of its entries count that
//! have the extension of an input in it, and not that of a result.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Name;
use crate::observe::path_of;

/// For each extension, the sum of the hashes of the names that have it.
pub(super) type Listing = BTreeMap<String, u64>;

/// The entries of one extension in one folder. The names of the fields are part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entries {
    pub(super) folder: Name,
    pub(super) extension: String,
    pub(super) digest: u64,
}

fn extension(name: &Path) -> String {
    name.extension().unwrap_or_default().to_string_lossy().into_owned()
}

/// Hidden entries are left out.
pub(super) fn list(folder: &Path) -> Option<Listing> {
    let mut listing = Listing::new();
    let names = path_of(folder).read_dir().ok()?.flatten().map(|entry| entry.file_name());
    for name in names.filter(|name| !name.as_bytes().starts_with(b".")) {
        let sum = listing.entry(extension(name.as_ref())).or_default();
        *sum = sum.wrapping_add(xxh3_64(name.as_bytes()));
    }
    Some(listing)
}

/// Those that count, given the files that the program has `read` and `written`.
pub(super) fn entries<'a>(
    listings: &BTreeMap<PathBuf, Listing>,
    read: impl Iterator<Item = &'a PathBuf>,
    written: &'a BTreeSet<PathBuf>,
) -> Vec<Entries> {
    if listings.is_empty() {
        return Vec::new();
    }
    let group = |entry: &'a Path| Some((entry.parent()?, extension(entry)));
    let groups = |name: &'a PathBuf| name.ancestors().filter_map(group);
    let of_results: BTreeSet<_> = written.iter().flat_map(groups).collect();
    let of_inputs: BTreeSet<_> = read.flat_map(groups).collect();
    let entries = |(folder, extension): &(&Path, String)| {
        let digest = *listings.get(*folder)?.get(extension)?;
        Some(Entries { folder: Name::of(folder), extension: extension.clone(), digest })
    };
    of_inputs.difference(&of_results).filter_map(entries).collect()
}

impl Entries {
    /// A folder that has gone shows in its files.
    pub(super) fn difference(&self) -> Option<String> {
        let folder = self.folder.path();
        let is_same = list(&folder)?.get(&self.extension) == Some(&self.digest);
        let folder = if folder.as_os_str().is_empty() { ".".into() } else { folder };
        (!is_same).then(|| format!("an input has been added to the folder {folder:?}, or removed"))
    }
}

//! What a job has read, as a checkpoint stores it: [`Readings`]. The names of all fields are part of the
//! format. No value and no contents are among them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::digest::Stamp;
use super::folders::Entries;
use super::stream::Heard;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Readings {
    /// A digest of the value that each had when the program started, or `None` if it was not set.
    pub(super) variables: BTreeMap<String, Option<String>>,
    /// Shortened digests of all that were set, since the program may have [listed](super::listed) them.
    pub(super) environment: Option<BTreeMap<String, String>>,
    pub(super) files: Vec<(Name, Reading)>,
    #[serde(default)]
    pub(super) folders: Vec<Entries>,
    pub(super) streams: Vec<(Name, Heard)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Reading {
    /// `None` if the program has looked for the file, and there was none.
    pub(super) contents: Option<Contents>,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) stamp: Stamp,
    /// `None` until it has been worked out, and for good if the file changed before that.
    pub(super) digest: Option<String>,
}

/// Why a file counts. Of two reasons, the later holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// An argument names it, or the program has asked for it in vain, or has opened it for both reading and
    /// writing. It may be read where we cannot see, or be an output.
    Named,
    Read,
    /// It is read through `Runtime::input`, so more may be added to it.
    Streamed,
    /// By `Job::input`.
    Declared,
}

/// A file's name: as text, or as bytes if it is not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

impl Name {
    pub(crate) fn of(path: &Path) -> Self {
        path.to_str().map_or_else(
            || Self::Bytes(path.as_os_str().as_bytes().into()),
            |text| Self::Text(text.into()),
        )
    }

    pub(crate) fn path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes.clone()).into(),
        }
    }
}

impl Readings {
    /// Whether a file of this name was there, and counts.
    pub(crate) fn has_file(&self, name: &Path) -> bool {
        let name = Name::of(name);
        self.files.iter().any(|(known, reading)| *known == name && reading.contents.is_some())
    }

    /// Takes what was read from each of these files to have been read from another, which must then be the same.
    pub(crate) fn rename(&mut self, moves: &BTreeMap<PathBuf, PathBuf>) {
        for (name, reading) in &mut self.files {
            if let Some(to) = moves.get(&name.path()) {
                (*name, reading.kind) = (Name::of(to), reading.kind.max(Kind::Read));
            }
        }
    }

    /// Adds the variables and files of a rank that is gone, whose part of the state this one may take over.
    pub(crate) fn adopt(&mut self, mut other: Self) {
        other.variables.append(&mut self.variables);
        self.variables = other.variables;
        let known = BTreeSet::from_iter(self.files.iter().map(|(name, _)| name.path()));
        self.files
            .extend(other.files.into_iter().filter(|(name, _)| !known.contains(&name.path())));
    }

    /// Whether all can be compared before the program runs.
    pub(crate) fn can_be_checked(&self) -> bool {
        self.streams.is_empty()
    }
}

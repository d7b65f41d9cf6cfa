//! What a run's folder remembers of the files that the job writes: [`Ledger`], in `files.jsonl`.
//!
//! It is added to as things happen, since a checkpoint cannot know what came after it. A line that is
//! lost only makes the next run more careful, or sets a result not aside.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rt_host::shielded;
use serde::{Deserialize, Serialize};

use super::claims::Shelf;
use crate::inputs::Name;
use crate::observe::path_of;

const FILE: &str = "files.jsonl";
const VERSION: u32 = 1;

/// The names of the fields and variants are part of the format.
#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    file: Name,
    #[serde(flatten)]
    fact: Fact,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
enum Fact {
    /// The job has written to it.
    Written,
    /// The program has written and closed it before a checkpoint.
    Made,
    /// The program has moved or removed such a file.
    Removed,
    /// The program has closed it at this length, after the stop that saved this generation.
    Closed { generation: u64, len: u64 },
    /// A run has left it so, and is not resumed any more.
    Left(Left),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Left {
    len: u64,
    modified: (i64, i64),
    finished: bool,
}

impl Left {
    fn now(name: &Path, finished: bool) -> Option<Self> {
        let facts =
            path_of(name).metadata().ok().filter(|facts| facts.is_file() && facts.len() > 0)?;
        Some(Self { len: facts.len(), modified: (facts.mtime(), facts.mtime_nsec()), finished })
    }

    fn is_still(self, name: &Path) -> bool {
        Self::now(name, self.finished) == Some(self)
    }
}

pub(super) struct Ledger {
    path: PathBuf,
    pub(super) written: BTreeSet<PathBuf>,
    pub(super) made: BTreeSet<PathBuf>,
    closed: BTreeMap<PathBuf, (u64, u64)>,
    left: BTreeMap<PathBuf, Left>,
}

impl Ledger {
    pub(super) fn read(dir: &Path) -> Self {
        let path = dir.join(FILE);
        let text = fs::read(&path).unwrap_or_default();
        let mut ledger = Self {
            path,
            written: BTreeSet::new(),
            made: BTreeSet::new(),
            closed: BTreeMap::new(),
            left: BTreeMap::new(),
        };
        let lines =
            text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        for Line { file, fact, .. } in lines.filter(|line: &Line| line.version == VERSION) {
            match fact {
                Fact::Written => _ = ledger.written.insert(file.path()),
                Fact::Made => _ = ledger.made.insert(file.path()),
                Fact::Removed => _ = ledger.made.remove(&file.path()),
                Fact::Closed { generation, len } => {
                    _ = ledger.closed.insert(file.path(), (generation, len))
                }
                Fact::Left(left) => _ = ledger.left.insert(file.path(), left),
            }
        }
        ledger
    }

    /// The job starts afresh. If the last one `was_given_up`, its files are to be set aside.
    pub(super) fn restart(&mut self, was_given_up: bool) -> io::Result<()> {
        let written = std::mem::take(&mut self.written).into_iter().filter(|_| was_given_up);
        self.left
            .extend(written.filter_map(|name| Left::now(&name, false).map(|left| (name, left))));
        self.left.retain(|name, left| left.is_still(name));
        self.closed.clear();
        self.made.clear();
        if self.path.exists() {
            fs::remove_file(&self.path)?;
        }
        self.append(self.left.iter().map(|(name, left)| (name.as_path(), Fact::Left(*left))))
    }

    pub(super) fn note_written(&mut self, name: &Path) -> io::Result<()> {
        let is_new = self.written.insert(name.to_owned());
        self.append(is_new.then_some((name, Fact::Written)))
    }

    pub(super) fn note_made(&mut self, name: &Path) -> io::Result<()> {
        let is_new = self.made.insert(name.to_owned());
        self.append(is_new.then_some((name, Fact::Made)))
    }

    pub(super) fn note_removed(&mut self, name: &Path) -> io::Result<()> {
        let was_made = self.made.remove(name);
        self.append(was_made.then_some((name, Fact::Removed)))
    }

    pub(super) fn note_closed(&self, name: &Path, generation: u64, len: u64) -> io::Result<()> {
        self.append([(name, Fact::Closed { generation, len })])
    }

    pub(super) fn note_results<'a>(
        &self,
        names: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        self.append(
            names.filter_map(|name| Some((name.as_path(), Fact::Left(Left::now(name, true)?)))),
        )
    }

    /// Whether the file has all that the program wrote to it before this generation.
    pub(super) fn is_whole(&self, name: &Path, generation: u64, len: u64) -> bool {
        self.closed_at(name, generation).is_some_and(|closed| closed <= len)
    }

    /// Its length when the program closed it, after the stop that saved this generation.
    pub(super) fn closed_at(&self, name: &Path, generation: u64) -> Option<u64> {
        self.closed.get(name).filter(|closed| closed.0 == generation).map(|closed| closed.1)
    }

    /// Where the file goes before it is emptied, if it is as an earlier run has left it.
    pub(super) fn shelf(&mut self, name: &Path) -> Option<Shelf> {
        let left = self.left.remove(name).filter(|left| left.is_still(name))?;
        Some(if left.finished { Shelf::Previous } else { Shelf::Unfinished })
    }

    fn append<'a>(&self, facts: impl IntoIterator<Item = (&'a Path, Fact)>) -> io::Result<()> {
        let mut text = Vec::new();
        for (name, fact) in facts {
            // The line before may have been cut short.
            text.push(b'\n');
            serde_json::to_writer(
                &mut text,
                &Line { version: VERSION, file: Name::of(name), fact },
            )?;
        }
        if text.is_empty() {
            return Ok(());
        }
        shielded(|| File::options().create(true).append(true).open(&self.path)?.write_all(&text))
    }
}

#[test]
fn version_1_is_read() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(FILE), include_str!("../../tests/samples/files-v1.jsonl")).unwrap();
    let ledger = Ledger::read(dir.path());
    assert!(
        ledger.written.contains(Path::new("rows.csv"))
            && ledger.is_whole("rows.csv".as_ref(), 3, 120)
    );
    assert!(ledger.left[Path::new("result.txt")].finished);
}

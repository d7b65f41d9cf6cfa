//! What a keeper leaves of an attempt, for whichever supervisor looks next: [`Record`].

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::link::UniqueId;
use crate::job::TryEnd;
use crate::stored;

/// The file has this size from the start and is written in place, so a full disk cannot lose the end.
const SIZE: usize = 2048;

/// It is written before the job starts, and again when all its processes have ended.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(rename = "ticket")]
    pub(super) id: UniqueId,
    pub(super) outcome: Option<TryEnd>,
    /// Why its keeper has stopped it for good.
    pub(super) verdict: Option<String>,
    /// The most memory that one of its processes has held.
    pub(super) peak_bytes: Option<u64>,
}

impl Record {
    pub(super) fn begun(id: UniqueId) -> Self {
        Self { id, outcome: None, verdict: None, peak_bytes: None }
    }

    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        let mut bytes = stored::encode(self)?;
        bytes.resize(SIZE.max(bytes.len()), b' ');
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.write_all_at(&bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        if self.outcome.is_some() { file.sync_all() } else { Ok(()) }
    }

    /// `None` if the attempt has not begun.
    pub(super) fn read(path: &Path, id: UniqueId) -> Option<Self> {
        stored::read::<Self>(path).ok().flatten().filter(|record| record.id == id)
    }
}

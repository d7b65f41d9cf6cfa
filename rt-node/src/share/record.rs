//! What a keeper leaves of an attempt, for whichever supervisor looks next: [`Record`].

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rt_policy::share::{Ending, Saved};
use serde::{Deserialize, Serialize};

use super::link::UniqueId;
use crate::stored;

/// The file has this size from the start and is written in place, so a full disk cannot lose the end.
const SIZE: usize = 2048;

/// It is written before the job starts, and again when all its processes have ended.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(rename = "ticket")]
    pub(super) id: UniqueId,
    pub(super) outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outcome {
    /// That of the first process, as a shell gives it.
    pub(super) status: u8,
    /// That of the last linked program, if one ran and said so.
    pub(super) program_status: Option<u8>,
    pub(super) was_linked: bool,
    /// Whether it was asked to end.
    pub(super) was_asked: bool,
    #[serde(default)]
    pub(super) saved: Saved,
    /// What the status does not tell.
    pub(super) message: Option<String>,
}

impl Record {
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

impl Outcome {
    pub(super) fn ending(&self) -> Ending {
        let how = || self.message.clone().unwrap_or_else(|| format!("exit {}", self.status));
        match (self.status, self.program_status) {
            // The script around a program that has saved may end with any status.
            (75, _) => Ending::Saved,
            (_, Some(75)) if self.was_asked => Ending::Saved,
            (0, _) if self.was_linked || !self.was_asked => Ending::Finished,
            // Many programs exit 0 at SIGTERM, with their work undone.
            _ if self.was_asked => Ending::Lost,
            (2, _) if self.was_linked => Ending::Unusable(how()),
            (126 | 127, _) => Ending::Unusable(how()),
            _ => Ending::Failed(how()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_was_not_cut_short_is_finished() {
        let ending = |status, program_status: Option<u8>, was_asked| {
            let was_linked = program_status.is_some();
            Outcome { status, program_status, was_linked, was_asked, ..Outcome::default() }.ending()
        };
        assert_eq!(ending(0, None, false), Ending::Finished);
        assert_eq!(ending(0, Some(0), true), Ending::Finished);
        assert_eq!(ending(0, None, true), Ending::Lost);
        assert_eq!([0, 143].map(|it| ending(it, Some(75), true)), [Ending::Saved, Ending::Saved]);
        assert_eq!(ending(2, None, false), Ending::Failed("exit 2".to_owned()));
        assert_eq!(ending(2, Some(2), false), Ending::Unusable("exit 2".to_owned()));
    }
}

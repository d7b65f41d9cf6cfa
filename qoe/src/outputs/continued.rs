//! A file that a resumed run has created again without its being emptied, or keeps open to append: [`Continued`].
//!
//! The program writes to its end. After each write, until its rows have joined the old ones, what it has
//! repeated is taken out again.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use super::table::{Join, Table};

pub(super) struct Continued {
    file: File,
    table: Table,
    /// Where the new text starts.
    start: u64,
    /// Whether the old text has every row from before the checkpoint.
    pub(super) is_whole: bool,
    /// Whether rows that join nowhere are added all the same.
    is_forced: bool,
    /// Whether the program has opened it to append.
    pub(super) is_appended: bool,
}

/// Why a file cannot be continued, to follow "and".
pub(super) type Obstacle = String;

const MAY_LACK_ROWS: &str =
    "rows may have been lost in the program's buffer, since the last run did not close it";

impl Continued {
    /// `None` if there is nothing to go on from. `is_seen` says whether we hear of the program's writes.
    pub(super) fn open(
        path: &Path,
        is_whole: bool,
        is_seen: bool,
    ) -> Result<Option<Self>, Obstacle> {
        let start = path.metadata().map_or(0, |facts| facts.len());
        if start == 0 {
            return if is_whole { Ok(None) } else { Err(MAY_LACK_ROWS.to_owned()) };
        }
        if crate::foreign::is_in_use() {
            return Err("its new rows would replace the old ones".to_owned());
        }
        let file = File::options().read(true).write(true).open(path).map_err(unreadable)?;
        match Table::read(&mut BufReader::new(&file), is_whole).map_err(unreadable)? {
            Some(table) if !is_whole && !table.has_rows() => Err(MAY_LACK_ROWS.to_owned()),
            Some(table) if is_seen => Ok(Some(Self {
                file,
                table,
                start,
                is_whole,
                is_forced: false,
                is_appended: false,
            })),
            _ => {
                Err("only a table whose first number grows from row to row can be continued"
                    .to_owned())
            }
        }
    }

    /// For a file that is appended to. `None` if it is no table with rows, and so most likely a log.
    pub(super) fn appended(path: &Path, is_whole: bool) -> Option<Self> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let start = file.metadata().ok()?.len();
        let table = Table::read(&mut BufReader::new(&file), false).ok()?.filter(Table::has_rows)?;
        // The stream may have no buffer, so only a torn row or a gap in even steps counts against it.
        let is_whole = table.end == start && (is_whole || table.step().is_none());
        Some(Self { file, table, start, is_whole, is_forced: false, is_appended: true })
    }

    pub(super) fn has_identity(&self, identity: (u64, u64)) -> bool {
        self.file.metadata().is_ok_and(|facts| (facts.dev(), facts.ino()) == identity)
    }

    pub(super) fn forced(self) -> Self {
        Self { is_forced: true, ..self }
    }

    /// Looks at what the program has written, and says whether its rows have joined the old ones.
    pub(super) fn advance(&mut self) -> Result<bool, Obstacle> {
        let mut text = Vec::new();
        (&self.file).seek(SeekFrom::Start(self.start)).map_err(unreadable)?;
        (&self.file).read_to_end(&mut text).map_err(unreadable)?;
        let (mut rest, mut join) = (text.as_slice(), Join::Header);
        while let (Join::Header, Some(end)) = (&join, rest.iter().position(|&byte| byte == b'\n')) {
            let old = &mut BufReader::new(&self.file);
            join = self.table.join(&rest[..=end], old, self.is_whole).map_err(unreadable)?;
            if join == Join::Header {
                rest = &rest[end + 1..];
            }
        }
        if join == Join::Nowhere && self.is_forced {
            join = Join::At(self.table.end);
        }
        let (offset, kept) = match join {
            Join::Header => (self.start, rest),
            Join::At(offset) => (offset, rest),
            Join::Nowhere => (self.start, [].as_slice()),
        };
        if (offset, kept.len()) != (self.start, text.len()) {
            let replaced =
                self.file.set_len(offset).and_then(|()| self.file.write_all_at(kept, offset));
            replaced.map_err(unreadable)?;
        }
        match join {
            Join::Nowhere if self.is_whole => {
                Err("its new rows do not follow from the old ones".to_owned())
            }
            Join::Nowhere => Err(MAY_LACK_ROWS.to_owned()),
            join => Ok(join != Join::Header),
        }
    }

    /// For when the program has ended with no row that joined.
    pub(super) fn conclude(&mut self) -> Result<(), Obstacle> {
        if self.advance()? || self.is_whole || self.is_forced {
            Ok(())
        } else {
            Err(MAY_LACK_ROWS.to_owned())
        }
    }
}

fn unreadable(error: io::Error) -> Obstacle {
    format!("it cannot be continued: {error}")
}

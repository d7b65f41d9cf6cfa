//! Moves a file that may be open: [`move_file`].

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

/// Renames a file into another folder. BeeGFS refuses that while the file is open, and then it is copied
/// and removed. Whoever has it open keeps the original.
///
/// # Errors
/// If neither way works. The file is then still at `from`.
pub fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            let partial = to.with_file_name(format!(".qoe-partial-{}", std::process::id()));
            copy(from, &partial)
                .and_then(|()| fs::rename(&partial, to))
                .inspect_err(|_| _ = fs::remove_file(&partial))?;
            fs::remove_file(from)
        }
        renamed => renamed,
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let facts = from.metadata()?;
    crate::check_file_size(rt_core::Bytes::new(facts.len()))?;
    fs::copy(from, to)?;
    let copy = File::open(to)?;
    copy.set_modified(facts.modified()?)?;
    copy.sync_all()
}

//! Files that go back to where they were at the checkpoint: [`Output`] and [`Input`].

#[cfg(feature = "csv")]
mod csv;
mod heading;
mod input;
mod items;
mod output;
mod preamble;
mod repeats;
mod sink;
mod stream;

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

#[cfg(feature = "csv")]
pub use self::csv::CsvOutput;
pub use self::input::Input;
pub use self::items::Items;
pub use self::output::Output;
use crate::error::Failure;
use crate::part::{Kind, Label};
use crate::{Checkpointer, Error};

/// How much of a file, just before its position, must be unchanged for it to be resumed.
const WINDOW: u64 = 4096;

/// The XXH3-64 of the window before `offset`.
fn window(file: &File, offset: u64) -> io::Result<u64> {
    let mut window = vec![0; offset.min(WINDOW) as usize];
    file.read_exact_at(&mut window, offset.saturating_sub(WINDOW))?;
    Ok(xxh3_64(&window))
}

/// Fails unless `file` still holds what it held before `offset`.
fn check(file: &File, path: &Path, offset: u64, saved_window: u64) -> Result<(), Error> {
    let changed = |cause: String| Error::FileChanged { path: path.to_owned(), cause };
    let len = file.metadata().map_err(Error::io("read", path))?.len();
    if len < offset {
        return Err(changed(format!("it has {len} bytes, and the job was at byte {offset}")));
    }
    if window(file, offset).map_err(Error::io("read", path))? != saved_window {
        return Err(changed(format!("what comes before byte {offset} is different")));
    }
    Ok(())
}

fn open_regular(path: &Path, options: &OpenOptions) -> Result<File, Error> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        let cause = io::Error::other("it is no regular file, so a restore could not go back in it");
        return Err(Error::io("resume", path)(cause));
    }
    options.open(path).map_err(Error::io("open", path))
}

/// The files that a run has opened, by device and inode, so that no spelling of a path hides that an
/// output is also an input.
#[derive(Default)]
pub(crate) struct InUse(Mutex<HashMap<(u64, u64), (PathBuf, Use)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Use {
    Reading,
    Writing,
}

impl InUse {
    /// Notes the use of the file at `path`, which exists. Only reading can be shared.
    fn note(&self, path: &Path, wanted: Use) -> Result<(), Error> {
        let identity =
            |path: &Path| path.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        let file = identity(path).map_err(Error::io("open", path))?;
        let mut known = self.0.lock();
        // A file that has been removed may have passed its inode on.
        let conflict = known.get(&file).filter(|(other, earlier)| {
            [wanted, *earlier].contains(&Use::Writing)
                && identity(other).is_ok_and(|other| other == file)
        });
        if let Some((other, _)) = conflict {
            let cause = format!("this run already uses that file, as {other:?}; write to another");
            return Err(Error::io("open", path)(io::Error::other(cause)));
        }
        known.insert(file, (std::path::absolute(path).map_err(Error::io("open", path))?, wanted));
        Ok(())
    }
}

impl Checkpointer {
    /// Says that the program reads this file by its own means, so that [`Self::output`] refuses it.
    ///
    /// # Errors
    /// If the file does not exist, or is an output.
    pub fn protect(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.files.note(path.as_ref(), Use::Reading)
    }

    /// Whether [`Self::output`] would go on in this file, and not empty it.
    pub fn would_continue(&self, path: impl AsRef<Path>) -> bool {
        let label = self.file_label(path.as_ref());
        self.coordinator.registry.lock().has_saved(&label)
    }

    /// A file in the working folder is named from there, so that the job can move with its files.
    fn file_label(&self, path: &Path) -> Label {
        let label = |path: &Path| {
            let steps = path.components().filter(|step| *step != std::path::Component::CurDir);
            Label::new(Kind::File, steps.collect::<PathBuf>().to_string_lossy())
        };
        let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
        match here.and_then(|here| path.strip_prefix(here).ok()) {
            // Format 1 has it as the program gave it.
            Some(within) if !self.coordinator.registry.lock().has_saved(&label(path)) => {
                label(within)
            }
            _ => label(path),
        }
    }
}

fn unmarkable(label: &Label, error: impl std::fmt::Display) -> Failure {
    Failure::Final(format!("the position in {:?} cannot be saved: {error}", label.name))
}

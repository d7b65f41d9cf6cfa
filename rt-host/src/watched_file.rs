//! Notices the edits of a file: [`WatchedFile`].

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Enough of a file's metadata to notice an edit, also one that replaced the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

/// A file that is read again after each edit. It is looked at and not notified of, which also works
/// for an edit on another host of a network file system.
#[derive(Debug)]
pub struct WatchedFile {
    /// Absolute, since the program may change its working directory.
    path: PathBuf,
    read: Option<Stamp>,
    seen: Option<Stamp>,
}

impl WatchedFile {
    /// Edits count from now on.
    pub fn new(path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let now = stamp(&path);
        Self { path, read: now, seen: now }
    }

    /// Opens it as it is.
    ///
    /// # Errors
    /// As for [`File::open`].
    pub fn open(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    /// Gives what `read` makes of the file, once after each edit, when it has stood still since the
    /// last call: an editor empties a file before it writes it. A removal counts as an edit.
    pub fn poll<T>(&mut self, read: impl FnOnce(io::Result<File>) -> T) -> Option<T> {
        let now = stamp(&self.path);
        if std::mem::replace(&mut self.seen, now) != now || self.read == now {
            return None;
        }
        let gone = || io::Error::new(io::ErrorKind::NotFound, "it is gone");
        let content = read(now.ok_or_else(gone).and_then(|_| self.open()));
        (stamp(&self.path) == now).then(|| {
            self.read = now;
            content
        })
    }
}

/// A pipe has none, as it can be read only once.
fn stamp(path: &Path) -> Option<Stamp> {
    let facts = path.metadata().ok().filter(|facts| facts.is_file())?;
    Some(Stamp {
        inode: facts.ino(),
        len: facts.len(),
        changed: (facts.ctime(), facts.ctime_nsec()),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_edit_counts_once_it_has_settled_and_only_once() {
        let dir = crate::files::tree(&[("policy", "old")]);
        let path = dir.path().join("policy");
        let mut file = WatchedFile::new(&path);
        let mut poll = || {
            let text = file.poll(|file| io::read_to_string(file?))?;
            Some(text.unwrap_or_else(|error| error.to_string()))
        };
        assert_eq!(poll(), None);

        fs::write(&path, "").unwrap();
        assert_eq!(poll(), None);
        fs::write(&path, "newer").unwrap();
        assert_eq!([poll(), poll(), poll()], [None, Some("newer".to_owned()), None]);

        fs::remove_file(&path).unwrap();
        assert_eq!([poll(), poll(), poll()], [None, Some("it is gone".to_owned()), None]);
    }
}

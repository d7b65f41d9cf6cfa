//! Reads the policy file, and reads it again when it has changed: [`PolicyFile`].

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rt_policy::Policy;

/// Enough of a file's metadata to notice an edit, also one that replaced the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// A pipe has none, as it can be read only once.
    fn of(metadata: &Metadata) -> Option<Self> {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        metadata.is_file().then(|| Self { inode: metadata.ino(), len: metadata.len(), changed })
    }
}

/// A policy that is read again after each edit.
pub struct PolicyFile {
    /// As the user gave it, for messages.
    name: String,
    /// Absolute, since the program may change its working directory.
    path: PathBuf,
    read: Option<Stamp>,
    seen: Option<Stamp>,
}

impl PolicyFile {
    /// Reads it for the first time. The error is a message for the user.
    pub fn open(path: &Path) -> Result<(Self, Policy), String> {
        let name = path.to_string_lossy().into_owned();
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let mut file = Self { name, path, read: None, seen: None };
        file.read = file.stamp();
        file.seen = file.read;
        file.read().map(|policy| (file, policy))
    }

    /// Gives the policy once after each edit, when the file has stood still since the last call. An
    /// editor empties a file before it writes it, and an empty policy would lift every limit.
    pub fn poll(&mut self) -> Option<Result<Policy, String>> {
        let stamp = self.stamp();
        if std::mem::replace(&mut self.seen, stamp) != stamp || self.read == stamp {
            return None;
        }
        let policy = stamp.map_or_else(|| Err(format!("{:?} is gone", self.name)), |_| self.read());
        (self.stamp() == stamp).then(|| {
            self.read = stamp;
            policy
        })
    }

    fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.path.metadata().ok()?)
    }

    fn read(&self) -> Result<Policy, String> {
        let file = File::open(&self.path).map_err(|error| {
            format!(
                "cannot open the policy {:?}: {error}\n  help: set QOE_POLICY to a YAML file",
                self.name
            )
        })?;
        Policy::read(&self.name, file).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_edit_counts_once_it_has_settled_and_only_once() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("policy.yaml");
        fs::write(&path, "checkpoint: { keep: 3 }").unwrap();
        let (mut file, policy) = PolicyFile::open(&path).unwrap();
        assert_eq!((policy.checkpoint.keep, file.poll()), (3, None));

        fs::write(&path, "").unwrap();
        assert_eq!(file.poll(), None);
        fs::write(&path, "checkpoint: { keep: 44 }").unwrap();
        assert_eq!(file.poll(), None);
        assert_eq!(file.poll().unwrap().unwrap().checkpoint.keep, 44);
        assert_eq!(file.poll(), None);

        fs::remove_file(&path).unwrap();
        assert_eq!(file.poll(), None);
        assert!(file.poll().unwrap().unwrap_err().contains("is gone"));
        assert_eq!(file.poll(), None);
    }
}

//! Tells whether a file still holds what it did: [`Fingerprint`].

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::recipe::files::Stamp;

const PIECE: u64 = 1 << 20;

/// What there is in the place of a file that has a [`Fingerprint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Likeness {
    Same,
    /// It was written or copied, is too large to be read in full, and is the same where it was read.
    Similar,
    Different,
    /// There is no file that can be read.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    stamp: Stamp,
    inode: u64,
    checksum: u64,
    /// The checksum is of at most so many MiB, which are spread evenly over the file.
    most_mib: Option<u64>,
}

/// To open a pipe would wait. To open a file has NFS ask for what other nodes have written.
fn open(path: &Path) -> Option<(File, Stamp, u64)> {
    path.metadata().ok().filter(|facts| facts.is_file())?;
    let file = File::open(path).ok()?;
    let facts = file.metadata().ok()?;
    Some((file, Stamp::new(&facts), facts.ino()))
}

fn checksum(mut file: File, len: u64, most_mib: Option<u64>) -> io::Result<u64> {
    let all = len.div_ceil(PIECE);
    let count = most_mib.map_or(all, |most| most.min(all));
    let (mut hasher, mut bytes) = (Xxh3::new(), Vec::new());
    for index in 0..count {
        let piece = index * (all - 1) / (count - 1).max(1);
        file.seek(SeekFrom::Start(piece * PIECE))?;
        bytes.clear();
        (&file).take(PIECE).read_to_end(&mut bytes)?;
        hasher.update(&bytes);
    }
    Ok(hasher.digest())
}

impl Fingerprint {
    /// `None` unless `path` is a regular file that can be read.
    pub(crate) fn of(path: &Path, most_mib: Option<u64>) -> Option<Self> {
        let (file, stamp, inode) = open(path)?;
        let checksum = checksum(file, stamp.len, most_mib).ok()?;
        Some(Self { stamp, inode, checksum, most_mib })
    }

    /// Whether `path` is the same file, and nothing has written it. That takes no reading.
    pub(crate) fn is_untouched(&self, path: &Path) -> bool {
        open(path).is_some_and(|(_, stamp, inode)| (stamp, inode) == (self.stamp, self.inode))
    }

    pub(crate) fn compare(&self, path: &Path) -> Likeness {
        let Some((file, stamp, inode)) = open(path) else { return Likeness::Gone };
        if (stamp, inode) == (self.stamp, self.inode) {
            return Likeness::Same;
        } else if stamp.len != self.stamp.len {
            return Likeness::Different;
        }
        let is_read_in_full = self.most_mib.is_none_or(|most| stamp.len <= most * PIECE);
        match checksum(file, stamp.len, self.most_mib) {
            Err(_) => Likeness::Gone,
            Ok(checksum) if checksum != self.checksum => Likeness::Different,
            // Another node may number the inodes of a shared folder differently.
            Ok(_) if is_read_in_full || stamp == self.stamp => Likeness::Same,
            Ok(_) => Likeness::Similar,
        }
    }
}

#[test]
fn a_file_that_is_read_in_part_is_never_called_the_same_once_it_was_written() {
    use std::os::unix::fs::FileExt;

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(3 * PIECE).unwrap();
    file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
    let prints = [None, Some(2)].map(|most| Fingerprint::of(file.path(), most).unwrap());
    let after_writing = |byte, at| {
        file.as_file().write_all_at(&[byte], at).unwrap();
        prints.map(|print| print.compare(file.path()))
    };
    assert_eq!(after_writing(0, 0), [Likeness::Same, Likeness::Similar]);
    assert_eq!(after_writing(1, PIECE), [Likeness::Different, Likeness::Similar]);
    assert_eq!(after_writing(1, 3 * PIECE - 1), [Likeness::Different; 2]);
}

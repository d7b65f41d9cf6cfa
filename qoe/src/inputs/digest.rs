//! Tells whether a file is as it was: at once by its [`Stamp`], and otherwise by its [`digest`].

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

const BLOCK: u64 = 1 << 20;

/// What changes with every write to a file. Unlike the time of modification, that of the last change
/// cannot be set. The names of the fields are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// Only a regular file has one.
    pub(crate) fn of(facts: &Metadata) -> Option<Self> {
        let changed = (facts.ctime(), facts.ctime_nsec());
        facts.is_file().then_some(Self { len: facts.len(), inode: facts.ino(), changed })
    }
}

/// The sum of the hashes of the blocks among the first `len` bytes that are not all zero, so that a
/// file's holes need not be read. It ends early unless `goes_on`.
pub(super) fn digest(file: &File, len: u64, goes_on: impl Fn() -> bool) -> io::Result<String> {
    let (mut sum, mut start, mut buffer) = (u128::from(len), 0, vec![0; len.min(BLOCK) as usize]);
    while start < len {
        if !goes_on() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        start = match lseek(file, start as i64, Whence::SeekData) {
            Ok(data) => data as u64 / BLOCK * BLOCK,
            Err(Errno::ENXIO) => break,
            Err(_) => start,
        };
        let block = &mut buffer[..len.saturating_sub(start).min(BLOCK) as usize];
        file.read_exact_at(block, start)?;
        if block.iter().any(|&byte| byte != 0) {
            sum = sum.wrapping_add(xxh3_128_with_seed(block, start));
        }
        start += BLOCK;
    }
    Ok(format!("{sum:032x}"))
}

/// For a value or a line. It is short so that it cannot be turned back into a secret.
pub(super) fn short_digest(bytes: &[u8]) -> String {
    format!("{:012x}", xxh3_128_with_seed(bytes, 0) >> 80)
}

#[test]
fn holes_count_as_zeros_and_every_byte_counts() {
    let digest_of = |file: &File| digest(file, file.metadata().unwrap().len(), || true).unwrap();
    let [sparse, dense] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    dense.write_all_at(&vec![0; 5 << 20], 0).unwrap();
    sparse.set_len(5 << 20).unwrap();
    let mut seen = std::collections::HashSet::from([digest_of(&dense)]);
    for offset in [(5 << 20) - 1, 2 << 20, 0, 1] {
        [&sparse, &dense].iter().for_each(|file| file.write_all_at(b"x", offset).unwrap());
        assert_eq!(digest_of(&sparse), digest_of(&dense));
        assert!(seen.insert(digest_of(&dense)));
    }
}

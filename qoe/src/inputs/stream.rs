//! What has been read from a pipe or a terminal, which cannot be read again: [`Stream`]. Pure.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::digest::short_digest;

/// So many lines are compared of a stream that has not been read to its end.
const MOST_LINES: usize = 1000;

/// A longer line counts as several.
const LONGEST_LINE: usize = 4096;

/// The names of the fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Heard {
    /// A digest of each, as a reader's buffer takes more of them in one run than in the next.
    lines: Vec<String>,
    /// That of all, if its end has been read.
    whole: Option<String>,
}

impl Heard {
    pub(super) fn has_ended(&self) -> bool {
        self.whole.is_some()
    }

    pub(super) fn differs_from(&self, other: &Self) -> bool {
        let ends_early =
            |one: &Self, other: &Self| one.has_ended() && one.lines.len() < other.lines.len();
        self.lines.iter().zip(&other.lines).any(|(one, other)| one != other)
            || self
                .whole
                .as_ref()
                .zip(other.whole.as_ref())
                .is_some_and(|(one, other)| one != other)
            || ends_early(self, other)
            || ends_early(other, self)
    }
}

#[derive(Default)]
pub(super) struct Stream {
    pub(super) heard: Heard,
    all: Xxh3,
    line: Vec<u8>,
}

impl Stream {
    /// No bytes are its end.
    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.all.update(bytes);
        self.heard.whole =
            bytes.is_empty().then(|| short_digest(&self.all.digest128().to_le_bytes()));
        for &byte in bytes {
            if self.heard.lines.len() == MOST_LINES {
                break;
            }
            self.line.push(byte);
            if byte == b'\n' || self.line.len() == LONGEST_LINE {
                self.heard.lines.push(short_digest(&std::mem::take(&mut self.line)));
            }
        }
    }
}

#[test]
fn how_the_bytes_were_cut_into_reads_makes_no_difference() {
    let heard = |reads: &[&str]| {
        let mut stream = Stream::default();
        reads.iter().for_each(|read| stream.add(read.as_bytes()));
        stream.heard
    };
    let whole = heard(&["n=1\nt=", "0.25", ""]);
    assert!(!whole.differs_from(&heard(&["n", "=1\nt=0.25", ""])));
    assert!(!whole.differs_from(&heard(&["n=1\n"])));
    for other in [&["n=1\nt=0.3", ""][..], &["n=2\n"], &[""], &["n=1\nt=0.25\n"]] {
        assert!(whole.differs_from(&heard(other)), "{other:?}");
    }
}

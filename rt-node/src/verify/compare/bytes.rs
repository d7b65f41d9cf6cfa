//! Compares binary files.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::content;
use crate::verify::{Difference, Symptom};

/// A file that differs by itself in more bytes than this has more than a date or a timing in it.
const MOST_NOISE: usize = 64;
/// The other bytes of the same number may have agreed by chance.
const MARGIN: u64 = 7;
const BLOCK: u64 = 256 << 10;

/// The offsets at which the undisturbed `versions` differ, or `None` if they differ too much.
pub(super) fn noise(versions: &[PathBuf]) -> io::Result<Option<Vec<u64>>> {
    let mut offsets = Vec::new();
    for other in &versions[1..] {
        let gives_up = |offset| {
            if !offsets.contains(&offset) {
                offsets.push(offset);
            }
            offsets.len() > MOST_NOISE
        };
        if first_difference(&versions[0], other, gives_up)?.is_some() {
            return Ok(None);
        }
    }
    Ok(Some(offsets))
}

pub(super) fn difference(
    ours: &Path,
    found: &Path,
    noise: &[u64],
) -> io::Result<Option<Difference>> {
    first_difference(ours, found, |offset| noise.iter().all(|it| it.abs_diff(offset) > MARGIN))
}

/// The first differing byte that `counts`, or the place where one file ends before the other.
fn first_difference(
    ours: &Path,
    theirs: &Path,
    mut counts: impl FnMut(u64) -> bool,
) -> io::Result<Option<Difference>> {
    let mut sources = [content::open(ours)?, content::open(theirs)?];
    let (mut blocks, mut start) = ([Vec::new(), Vec::new()], 0);
    loop {
        for (source, block) in sources.iter_mut().zip(&mut blocks) {
            block.clear();
            source.take(BLOCK).read_to_end(block)?;
        }
        let [one, other] = &blocks;
        if one != other {
            let shared = one.len().min(other.len());
            let changed = (0..shared).find(|&at| one[at] != other[at] && counts(start + at as u64));
            let place = match changed {
                Some(at) => Some((at, Symptom::Value)),
                None if other.len() > shared => Some((shared, Symptom::Longer)),
                None => (one.len() > shared).then_some((shared, Symptom::Shorter)),
            };
            if let Some((at, symptom)) = place {
                return Ok(Some(Difference {
                    byte: Some(start + at as u64),
                    undisturbed: hex(&one[at..]),
                    resumed: hex(&other[at..]),
                    ..Difference::of(symptom)
                }));
            }
        } else if one.is_empty() {
            return Ok(None);
        }
        start += BLOCK;
    }
}

fn hex(bytes: &[u8]) -> Option<String> {
    let shown = Vec::from_iter(bytes.iter().take(8).map(|byte| format!("{byte:02x}")));
    (!shown.is_empty()).then(|| shown.join(" "))
}

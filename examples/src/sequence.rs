//! FASTA records, and the edit distance between two of them in linear memory.

use std::path::Path;

use needletail::FastxReader;
use needletail::parser::FastaReader;

use crate::{Outcome, parse_file};

/// The first sequence of a FASTA file, in upper case.
///
/// # Errors
/// If the file cannot be read or is not FASTA, or if that sequence is empty, has over 4 billion
/// letters, or holds anything but letters, `*` and `-`.
pub fn read_first(path: &Path) -> Outcome<Vec<u8>> {
    parse_file(path, |text| {
        if !text.starts_with('>') {
            return Err("it does not start with a `>` line; give an uncompressed FASTA file".into());
        }
        let empty = "its first record has no sequence; put that on the lines after the `>` line";
        let text = text.replace('\r', "\n");
        let mut reader = FastaReader::new(text.as_bytes());
        let mut letters =
            reader.next().and_then(Result::ok).ok_or(empty)?.seq().to_ascii_uppercase();
        letters.retain(|letter| !letter.is_ascii_whitespace());
        let is_foreign = |letter: char| !matches!(letter, 'A'..='Z' | '*' | '-');
        let text = str::from_utf8(&letters)?;
        if let Some((index, letter)) = text.char_indices().find(|&(_, letter)| is_foreign(letter)) {
            let place = index + 1;
            return Err(format!(
                "{letter:?} at {place} in the sequence is no base or residue; remove it"
            )
            .into());
        }
        match letters.len() {
            0 => Err(empty.into()),
            1..=4_000_000_000 => Ok(letters),
            _ => Err("its first sequence has over 4 billion letters; compare it in parts".into()),
        }
    })
}

/// One step of Wagner and Fischer's algorithm. `row[j]` is the distance from some prefix to the first
/// `j` letters of `other`, and becomes that from the prefix with `letter` added.
pub fn advance(row: &mut [u32], letter: u8, other: &[u8]) {
    let (mut diagonal, mut left) = (row[0], row[0] + 1);
    row[0] = left;
    for (cell, &theirs) in row[1..].iter_mut().zip(other) {
        left = (diagonal + u32::from(letter != theirs)).min(*cell + 1).min(left + 1);
        diagonal = std::mem::replace(cell, left);
    }
}

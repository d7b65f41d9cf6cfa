//! FASTA records, and the edit distance between two of them in linear memory.

use std::path::Path;

use needletail::FastxReader;
use needletail::parser::FastaReader;

use crate::{Outcome, parse_file};

const EMPTY: &str = "has no sequence; put that on the lines after the `>` line";

/// One sequence, in upper case.
pub struct Record {
    /// The first word of its `>` line, or else its number.
    pub name: String,
    /// Its bases or residues.
    pub letters: Vec<u8>,
}

/// The first sequence of a FASTA file.
///
/// # Errors
/// As for [`read`].
pub fn read_first(path: &Path) -> Outcome<Vec<u8>> {
    Ok(read(path, 1)?.remove(0).letters)
}

/// The records of a FASTA file, up to the `most`.
///
/// # Errors
/// If the file cannot be read or is not FASTA, or if one of those sequences is empty, has over 4
/// billion letters, or holds anything but letters, `*` and `-`.
pub fn read(path: &Path, most: usize) -> Outcome<Vec<Record>> {
    parse_file(path, |text| {
        if !text.starts_with('>') {
            return Err("it does not start with a `>` line; give an uncompressed FASTA file".into());
        }
        let text = text.replace('\r', "\n");
        let (mut reader, mut records) = (FastaReader::new(text.as_bytes()), Vec::new());
        while records.len() < most
            && let Some(record) = reader.next()
        {
            let number = records.len() + 1;
            let blame = |fault| format!("record {number} {fault}");
            let record = record.map_err(|_| blame(EMPTY.to_owned()))?;
            let name = str::from_utf8(record.id())?.split_whitespace().next();
            records.push(Record {
                name: name.map_or_else(|| number.to_string(), str::to_owned),
                letters: letters(str::from_utf8(&record.seq())?).map_err(blame)?,
            });
        }
        Ok(records)
    })
}

fn letters(text: &str) -> Result<Vec<u8>, String> {
    let mut text = text.to_ascii_uppercase();
    text.retain(|letter| !letter.is_ascii_whitespace());
    let is_foreign = |letter: char| !matches!(letter, 'A'..='Z' | '*' | '-');
    if let Some((index, letter)) = text.char_indices().find(|&(_, letter)| is_foreign(letter)) {
        return Err(format!(
            "has {letter:?} at {}, which is no base or residue; remove it",
            index + 1
        ));
    }
    match text.len() {
        0 => Err(EMPTY.to_owned()),
        1..=4_000_000_000 => Ok(text.into_bytes()),
        _ => Err("has over 4 billion letters; compare it in parts".to_owned()),
    }
}

/// The global edit distance.
pub fn distance(one: &[u8], other: &[u8]) -> u32 {
    let mut row: Vec<u32> = (0..).take(other.len() + 1).collect();
    one.iter().for_each(|&letter| advance(&mut row, letter, other));
    row[other.len()]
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

//! Reads a result as a stream, decompressed if it is gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

/// A longer line is taken as several.
const LONGEST_LINE: u64 = 16 << 20;

/// So much is read of each end of a log.
const LOG_END: u64 = 8 << 20;

pub(super) fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    // A resumed run begins a new member, so its compressed bytes rightly differ.
    Ok(if file.fill_buf()?.starts_with(&[0x1f, 0x8b, 8]) {
        Box::new(BufReader::with_capacity(64 << 10, MultiGzDecoder::new(file)))
    } else {
        Box::new(file)
    })
}

/// Whether an error of reading says that compressed data is damaged, rather than that the disk failed.
pub(super) fn is_damage(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
}

pub(super) fn is_binary(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    open(path)?.take(8 << 10).read_to_end(&mut start)?;
    Ok(start.iter().any(|byte| matches!(byte, 0..=6 | 14..=26)))
}

/// The next line without its end. One that is not UTF-8 is read as Latin-1, which loses no byte.
pub(super) fn next_line(source: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    if source.take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    line.pop_if(|last| *last == b'\n');
    let latin = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
    Ok(Some(String::from_utf8(line).unwrap_or_else(|error| latin(error.as_bytes()))))
}

pub(super) fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<String>> + use<>> {
    let mut source = open(path)?;
    Ok(std::iter::from_fn(move || next_line(&mut source).transpose()))
}

/// The lines of a log, each with its number. Of a long one, only those near its ends are given, and the
/// later ones have no number.
pub(super) fn log(path: &Path) -> io::Result<Vec<(Option<u64>, String)>> {
    let mut file = BufReader::new(File::open(path)?);
    let length = file.get_ref().metadata()?.len();
    let (mut all, mut read, mut has_skipped) = (Vec::new(), 0, false);
    while let Some(line) = next_line(&mut file)? {
        read += line.len() as u64 + 1;
        all.push(((!has_skipped).then_some(all.len() as u64 + 1), line));
        if !has_skipped && read > LOG_END && length > read + LOG_END {
            file.seek(SeekFrom::Start(length - LOG_END))?;
            file.skip_until(b'\n')?;
            has_skipped = true;
        }
    }
    Ok(all)
}

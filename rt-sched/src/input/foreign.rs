//! Names the formats that no planner reads, so that a refusal can say what a file is.

use super::Error;

const SAVE: &str = "save or export it as CSV";

/// What a file starts with, what it then is, and what to do with it.
const SIGNATURES: [(&[u8], &str, &str); 14] = [
    (b"BZh", "compressed with bzip2", "unpack it with `bunzip2`; gzip and xz are read"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "unpack it with `unzstd`; gzip and xz are read"),
    (b"\x04\x22\x4d\x18", "compressed with lz4", "unpack it with `unlz4`; gzip and xz are read"),
    (b"\x5d\0\0", "compressed with lzma", "unpack it with `unlzma`; gzip and xz are read"),
    (b"\x1f\x9d", "compressed with `compress`", "unpack it with `gunzip`"),
    (b"\x1f\x8b", "compressed twice, or within an archive", "unpack it with `gunzip`"),
    (b"7z\xbc\xaf", "a 7z archive", "unpack it, and name what it holds"),
    (b"Rar!\x1a", "a RAR archive", "unpack it, and name what it holds"),
    (b"PK\x03\x04", "a workbook or a zip archive", "save the sheet as CSV, or unpack the archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook", SAVE),
    (b"%PDF-", "a PDF document", "copy its table into a CSV file"),
    (b"PAR1", "a Parquet file", SAVE),
    (b"SQLite format", "an SQLite database", SAVE),
    (b"\x89HDF", "an HDF5 file", SAVE),
];

/// Refuses the bytes that a file starts with, if they are not text.
pub(super) fn check_is_text(opening: &[u8]) -> Result<(), Error> {
    let has_zeros = || opening.iter().take(512).any(|byte| *byte == 0);
    let (what, remedy) = match SIGNATURES.iter().find(|it| opening.starts_with(it.0)) {
        Some(&(_, what, remedy)) => (what, remedy),
        None if opening.get(257..262) == Some(b"ustar") && has_zeros() => {
            ("a tar archive", "unpack it, and name what it holds")
        }
        None if has_zeros() && encoding_rs::Encoding::for_bom(opening).is_none() => {
            ("binary data, with zero bytes in it", "check the path, or save it as text in UTF-8")
        }
        None => return Ok(()),
    };
    Err(Error::new(format!("this is not text: it is {what}"), remedy))
}

/// The cause, if `text` is empty, or in a format that is neither lines nor a table.
pub(crate) fn why_useless(text: &str) -> Option<&'static str> {
    let text = text.trim_start();
    let starts_with = |starts: &[&str]| {
        starts.iter().any(|it| text.get(..it.len()).is_some_and(|s| s.eq_ignore_ascii_case(it)))
    };
    if text.is_empty() {
        Some("the file is empty")
    } else if is_json(text) {
        Some("this is JSON, which is read only as a log of `sacct --json`")
    } else if starts_with(&["%YAML", "---\n", "--- !"]) {
        Some("this is YAML, which is not read here")
    } else if starts_with(&["<?xml", "<!doctype", "<html", "<table"]) {
        Some("this is XML or a web page, which is not read")
    } else if starts_with(&["version https://git-lfs"]) {
        Some("this is a pointer of Git LFS, and not the file that it stands for")
    } else {
        None
    }
}

/// Whether `text` starts as an object of JSON does, or a list of them.
pub(super) fn is_json(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('{'), Some('"' | '}')) | (Some('['), Some('{')))
}

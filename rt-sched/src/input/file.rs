//! Files, compressed or not, and the files in a folder or an archive.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rt_core::Bytes;

use super::limit::lines_in;
use super::{Error, Limit, Pieces};

/// The most that the files of a folder or an archive may hold together.
const ALL_FILES: Limit = Limit { bytes: Bytes::mib(1024), lines: 100_000_000 };
/// An archive also holds headers, and entries that are skipped.
const ARCHIVE: Limit = Limit { bytes: Bytes::mib(2048), ..ALL_FILES };
/// After so many lines, an archive is measured before more of it is kept.
const MEASURED_FROM: u64 = 2_000_000;
/// The most files in a folder or an archive.
const MOST_FILES: usize = 200_000;
/// Twice the dictionary of `xz -9`.
const XZ_MEMORY_KIB: u32 = 128 * 1024;

/// The text of the file at `path`, which may be compressed with gzip or xz.
///
/// It is UTF-8, or UTF-16 with a byte-order mark. Every line of the result ends in `\n` alone.
pub(crate) fn read_text(path: &Path, limit: Limit) -> Result<String, Error> {
    let text = Pieces::open(path, limit).and_then(|it| it.rest_after(String::new(), limit));
    text.map_err(|error| error.in_file(path.display()))
}

/// Calls `each` with the name and the text of every file in a folder or a tar archive, in no
/// particular order. A path that is neither is one such file.
///
/// Hidden files, licences and READMEs are left out, and so are a folder's own folders.
pub(crate) fn for_each_file(
    path: &Path,
    mut each: impl FnMut(&str, &str) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut bytes, mut lines, mut is_measured) = (0, 0, !is_archive(path));
    let mut visit = |file: &Path, text: Result<String, Error>| {
        let text = text.map_err(|error| error.in_file(file.display()))?;
        (bytes, lines) = (bytes + text.len() as u64, lines + lines_in(text.as_bytes()));
        ALL_FILES.check(bytes, lines)?;
        if !is_measured && lines > MEASURED_FROM {
            is_measured = true;
            ARCHIVE.check_file(path)?;
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        each(&name, &text).map_err(|error| error.in_file(file.display()))
    };
    let outcome = if path.is_dir() {
        let read = |file: &PathBuf| visit(file, read_text(file, Limit::SMALL));
        files_in(path).and_then(|files| files.iter().try_for_each(read))
    } else if is_archive(path) {
        for_each_entry(path, visit)
    } else {
        visit(path, read_text(path, Limit::SMALL))
    };
    outcome.map_err(|error| error.in_file(path.display()))
}

/// The files of a folder that hold data, if their number and their sizes are within the limits.
fn files_in(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut files, mut bytes) = (Vec::new(), 0_u64);
    for entry in fs::read_dir(dir).map_err(unreadable)? {
        let file = entry.map_err(unreadable)?.path();
        if let Some(facts) = file.metadata().ok().filter(|it| it.is_file() && is_data(&file)) {
            bytes = bytes.saturating_add(facts.len());
            files.push(file);
            check_files(files.len()).and(ALL_FILES.check(bytes, 0))?;
        }
    }
    Ok(files)
}

fn for_each_entry(
    path: &Path,
    mut visit: impl FnMut(&Path, Result<String, Error>) -> Result<(), Error>,
) -> Result<(), Error> {
    let source = unpacked(File::open(path).map_err(unreadable)?, ARCHIVE)?;
    let mut archive = tar::Archive::new(source.take(ARCHIVE.bytes.get()));
    let mut files = 0;
    for entry in archive.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        ARCHIVE.check(entry.raw_file_position().saturating_add(entry.size()), 0)?;
        let file = path.join(entry.path().map_err(unreadable)?);
        if entry.header().entry_type().is_file() && is_data(&file) {
            files += 1;
            check_files(files)?;
            let limit = Limit::SMALL;
            let pieces = limit.check(entry.size(), 0).and_then(|()| Pieces::new(entry, limit));
            visit(&file, pieces.and_then(|it| it.rest_after(String::new(), limit)))?;
        }
    }
    // The checksum of the compression comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(unreadable)
}

fn check_files(count: usize) -> Result<(), Error> {
    if count > MOST_FILES {
        let cause = format!("it holds more than {MOST_FILES} files");
        return Err(Error::new(cause, "give a part of them"));
    }
    Ok(())
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_archive(path: &Path) -> bool {
    let name = lower_name(path);
    [".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz"].iter().any(|end| name.ends_with(end))
}

fn is_data(path: &Path) -> bool {
    let name = lower_name(path);
    ![".", "readme", "license", "licence"].iter().any(|start| name.starts_with(start))
}

/// The bytes of `file`, without their compression. One that has none is refused if its size is past
/// the `limit`.
pub(super) fn unpacked(file: File, limit: Limit) -> Result<Box<dyn Read>, Error> {
    let size = file.metadata().map_err(unreadable)?.len();
    let mut file = BufReader::new(file);
    Ok(match file.fill_buf().map_err(unreadable)? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, XZ_MEMORY_KIB))
        }
        _ => limit.check(size, 0).map(|()| Box::new(file))?,
    })
}

pub(super) fn unreadable(error: io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::NotFound => "check the path",
        io::ErrorKind::PermissionDenied => "check its permissions",
        io::ErrorKind::IsADirectory => "name a file in it",
        _ => "if it is damaged or cut short, copy it again",
    };
    Error::new(format!("cannot read it: {error}"), remedy)
}

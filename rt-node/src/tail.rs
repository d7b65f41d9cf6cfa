//! Looks for a pattern in the files that a job writes its output to: [`Tails`].
//!
//! Nothing stands between the job and the files, and a line costs nothing until it is asked for.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::Pattern;
use crate::pattern::{Lines, Tally};

/// The most of a file that one look reads. The rest waits for the next.
const PORTION: usize = 16 << 20;

/// So much of the end of a stream is kept for a recipe's tests.
pub(crate) const RECENT: usize = 64 << 10;

/// So much of a failed run's standard error is shown.
const LAST_LINES: usize = 10;
const LAST_BYTES: u64 = 4096;

pub(crate) struct Tails {
    pattern: Option<Pattern>,
    /// Each with the offset at which this run's output begins.
    files: Vec<(File, Lines, u64)>,
    tally: Tally,
}

impl Tails {
    /// What the files hold already is of earlier runs.
    pub(crate) fn follow(paths: &[PathBuf], pattern: Option<Pattern>) -> io::Result<Self> {
        let open = |path: &PathBuf| {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::End(0)).map(|start| (file, Lines::default(), start))
        };
        let files = paths.iter().map(open).collect::<io::Result<_>>()?;
        Ok(Self { pattern, files, tally: Tally::default() })
    }

    pub(crate) fn tally(&mut self) -> Tally {
        let Some(pattern) = &self.pattern else { return self.tally };
        let mut buffer = [0; 8 << 10];
        for (file, lines, start) in &mut self.files {
            for turn in 0..PORTION / buffer.len() {
                let count = file.read(&mut buffer).unwrap_or(0);
                lines.feed(&buffer[..count], pattern, &mut self.tally);
                if count == 0 && turn == 0 && has_shrunk(file).unwrap_or(false) {
                    _ = file.rewind();
                    *start = 0;
                } else if count < buffer.len() {
                    break;
                }
            }
        }
        self.tally
    }

    /// The end of what this run has written to each file.
    pub(crate) fn recent(&self) -> impl Iterator<Item = Vec<u8>> {
        self.files.iter().flat_map(|(file, _, start)| end_of(file, *start, RECENT as u64))
    }
}

/// The end of a failed run's standard error, or nothing if that cannot be read.
pub(crate) fn last_lines(path: &Path) -> Vec<String> {
    let bytes = File::open(path).and_then(|file| end_of(&file, 0, LAST_BYTES)).unwrap_or_default();
    let mut lines = Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(str::to_owned));
    lines.split_off(lines.len().saturating_sub(LAST_LINES))
}

/// What the file holds from `offset` on, but at most its last `most` bytes.
pub(crate) fn end_of(file: &File, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    let len = file.metadata()?.len();
    let start = offset.clamp(len.saturating_sub(most), len);
    let mut bytes = vec![0; (len - start) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

/// A user may empty a long output, and so does `echo >/dev/stderr`.
fn has_shrunk(file: &mut File) -> io::Result<bool> {
    Ok(file.metadata()?.len() < file.stream_position()?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_new_lines_count_also_after_the_file_was_emptied() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"ok\n").unwrap();
        let mut tails = Tails::follow(&[file.path().to_owned()], "ok".parse().ok()).unwrap();
        file.write_all(&b"ok\n".repeat(5000)).unwrap();
        assert_eq!(tails.tally().done(), 5000.0);
        std::fs::write(file.path(), "ok\n").unwrap();
        assert_eq!(tails.tally().done(), 5001.0);
    }
}

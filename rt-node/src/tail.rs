//! Looks for a pattern in the files that a job writes its output to: [`Tails`].
//!
//! Nothing stands between the job and the files, and a line costs nothing until it is asked for.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::Pattern;
use crate::pattern::{Lines, Tally};

/// The most of a file that one look reads. The rest waits for the next.
const PORTION: usize = 16 << 20;

/// So much of a failed run's standard error is shown.
const LAST_LINES: usize = 10;
const LAST_BYTES: u64 = 4096;

pub(crate) struct Tails {
    pattern: Pattern,
    files: Vec<(File, Lines)>,
    tally: Tally,
}

impl Tails {
    /// What the files hold already is of earlier runs.
    pub(crate) fn follow(paths: &[PathBuf], pattern: Pattern) -> io::Result<Self> {
        let open = |path: &PathBuf| {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::End(0)).map(|_| (file, Lines::default()))
        };
        let files = paths.iter().map(open).collect::<io::Result<_>>()?;
        Ok(Self { pattern, files, tally: Tally::default() })
    }

    pub(crate) fn tally(&mut self) -> Tally {
        let mut buffer = [0; 8 << 10];
        for (file, lines) in &mut self.files {
            for turn in 0..PORTION / buffer.len() {
                let count = file.read(&mut buffer).unwrap_or(0);
                lines.feed(&buffer[..count], &self.pattern, &mut self.tally);
                if count == 0 && turn == 0 && has_shrunk(file).unwrap_or(false) {
                    _ = file.rewind();
                } else if count < buffer.len() {
                    break;
                }
            }
        }
        self.tally
    }
}

/// The end of a failed run's standard error, or nothing if that cannot be read.
pub(crate) fn last_lines(path: &Path) -> Vec<String> {
    let mut bytes = Vec::new();
    _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LAST_BYTES)))?;
        file.take(LAST_BYTES).read_to_end(&mut bytes)
    });
    let mut lines = Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(str::to_owned));
    lines.split_off(lines.len().saturating_sub(LAST_LINES))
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
        let mut tails = Tails::follow(&[file.path().to_owned()], "ok".parse().unwrap()).unwrap();
        file.write_all(&b"ok\n".repeat(5000)).unwrap();
        assert_eq!(tails.tally().done(), 5000.0);
        std::fs::write(file.path(), "ok\n").unwrap();
        assert_eq!(tails.tally().done(), 5001.0);
    }
}

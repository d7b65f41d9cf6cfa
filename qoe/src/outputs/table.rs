//! Finds where the rows of a resumed run join those in a file that the program creates itself: [`Table`].
//!
//! The program's buffer hides which rows a checkpoint stands for, and whether the first lines of a run are
//! its header. Both can be read off a table whose first number grows from row to row, as a step or a time
//! does. No other file can be continued.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use rt_core::text::without_numbers;

const LONGEST_HEADER: usize = 1000;
const LONGEST_LINE: u64 = 1 << 20;

/// Only so much of the start and the end of a file is looked at, unless a row has to be found.
const SAMPLE: u64 = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct Table {
    /// The outlines of the header's lines that the new text has not repeated yet.
    header: Vec<Vec<u8>>,
    /// The outline of a row, and the first numbers of the last three.
    row: Vec<u8>,
    last: Vec<f64>,
    /// The end of the last whole line.
    pub(super) end: u64,
}

/// What a line of the resumed run is.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Join {
    Header,
    /// The new text replaces the old from this offset on.
    At(u64),
    /// The old text lacks rows before it, or has other ones.
    Nowhere,
}

fn first_number(line: &[u8]) -> Option<f64> {
    let words = str::from_utf8(line)
        .ok()?
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
    words
        .filter(|word| word.contains(|c: char| c.is_ascii_digit()))
        .find_map(|word| word.parse().ok())
}

fn are_alike(step: f64, other: f64) -> bool {
    (step / other - 1.0).abs() < 1e-6
}

/// The whole lines from the reader's position on, within `len` bytes.
fn lines(file: &mut impl BufRead, len: u64) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut file = file.take(len);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
        read.map(|_| line.ends_with(b"\n").then_some(line)).transpose()
    })
}

impl Table {
    /// `None` if the file is no such table. One that `is_whole` must end with a line.
    pub(super) fn read(
        file: &mut (impl BufRead + Seek),
        is_whole: bool,
    ) -> io::Result<Option<Self>> {
        let len = file.seek(SeekFrom::End(0))?;
        let start = file.seek(SeekFrom::Start(len.saturating_sub(SAMPLE)))?;
        let tail: Vec<_> = lines(file, len - start).collect::<io::Result<_>>()?;
        let end = start + tail.iter().map(|line| line.len() as u64).sum::<u64>();
        file.rewind()?;
        let head: Vec<_> = lines(file, SAMPLE).collect::<io::Result<_>>()?;
        let Some(last) =
            tail.last().filter(|_| end == len || !is_whole && len - end < LONGEST_LINE)
        else {
            return Ok(None);
        };
        let row = first_number(last).map(|_| without_numbers(last)).unwrap_or_default();
        let is_row = |line: &[u8]| !row.is_empty() && without_numbers(line) == row;
        let (header, rows) = head.split_at(head.iter().take_while(|line| !is_row(line)).count());
        let header: Vec<_> = header.iter().map(|line| without_numbers(line)).collect();
        let is_header = |(index, line): (usize, &Vec<u8>)| {
            let is_comment = line.first().is_none_or(|first| !first.is_ascii_alphanumeric())
                && !line.contains(&b'#');
            str::from_utf8(line).is_ok()
                && (is_comment || head[index].starts_with(b"#") || !header[..index].contains(line))
        };
        let last_rows = if start == 0 { rows } else { &tail[1..] };
        let keys = |rows: &[Vec<u8>]| -> Option<Vec<f64>> {
            let keys: Vec<_> = rows
                .iter()
                .map(|it| first_number(it).filter(|_| is_row(it)))
                .collect::<Option<_>>()?;
            keys.is_sorted_by(|one, next| one < next).then_some(keys)
        };
        // With no rows to compare with, a word alone on a line may well be one.
        let is_clear = !rows.is_empty()
            || head.iter().all(|it| it.trim_ascii().iter().any(|b| !b.is_ascii_alphanumeric()));
        let is_table =
            header.len() <= LONGEST_HEADER && is_clear && header.iter().enumerate().all(is_header);
        let Some(keys) = keys(rows).and(keys(last_rows)).filter(|_| is_table) else {
            return Ok(None);
        };
        Ok(Some(Self { header, row, last: keys[keys.len().saturating_sub(3)..].to_vec(), end }))
    }

    pub(super) fn has_rows(&self) -> bool {
        !self.last.is_empty()
    }

    /// By how much the first number grows, if it does so evenly in the last rows.
    pub(super) fn step(&self) -> Option<f64> {
        let &[a, b, c] = self.last.as_slice() else { return None };
        are_alike(c - b, b - a).then_some(b - a)
    }

    /// Places the next `line` of the resumed run. If the old text `is_whole`, it has every row from before
    /// the checkpoint. Otherwise the rows must show that none is missing.
    pub(super) fn join(
        &mut self,
        line: &[u8],
        old: &mut (impl BufRead + Seek),
        is_whole: bool,
    ) -> io::Result<Join> {
        let outline = without_numbers(line);
        if let Some(index) = self.header.iter().position(|known| *known == outline) {
            self.header.drain(..=index);
            return Ok(Join::Header);
        }
        let key = first_number(line).filter(|_| outline == self.row);
        Ok(match (key, self.last.as_slice()) {
            (Some(key), [.., last]) if key <= *last => self.find(line, key, old)?,
            _ if is_whole => Join::At(self.end),
            (Some(key), [.., last]) if self.step().is_some_and(|it| are_alike(key - last, it)) => {
                Join::At(self.end)
            }
            _ => Join::Nowhere,
        })
    }

    fn find(&self, line: &[u8], key: f64, old: &mut (impl BufRead + Seek)) -> io::Result<Join> {
        // The row is nearly always near the end.
        for start in [self.end.saturating_sub(SAMPLE), 0] {
            let mut offset = old.seek(SeekFrom::Start(start))?;
            for known in lines(old, self.end - start) {
                let known = known?;
                if known == line
                    && (offset > start || start == 0)
                    && first_number(&known) == Some(key)
                {
                    return Ok(Join::At(offset));
                }
                offset += known.len() as u64;
            }
        }
        Ok(Join::Nowhere)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn joined(old: &str, is_whole: bool, new: &str) -> Option<String> {
        let (mut file, mut new) = (Cursor::new(old), new);
        let mut table = Table::read(&mut file, is_whole).unwrap()?;
        loop {
            let line = new.split_inclusive('\n').next()?;
            match table.join(line.as_bytes(), &mut file, is_whole).unwrap() {
                Join::Header => new = &new[line.len()..],
                Join::At(offset) => return Some([&old[..offset as usize], new].concat()),
                Join::Nowhere => return None,
            }
        }
    }

    #[test]
    fn a_header_and_rows_that_come_again_are_left_out() {
        let old = "# begun at 12:00\nstep,e\n1,0.5\n2,-1e-3\n";
        let whole = format!("{old}3,7\n");
        for new in ["3,7\n", "# begun at 13:30\nstep,e\n3,7\n", "step,e\n2,-1e-3\n3,7\n", &whole] {
            assert_eq!(joined(old, true, new).as_ref(), Some(&whole), "{new}");
        }
        assert_eq!(joined("x,y\n", true, "x,y\n1,2\n").unwrap(), "x,y\n1,2\n");
    }

    #[test]
    fn after_a_kill_the_rows_must_show_that_none_is_missing() {
        let old = "10 a\n20 a\n30 a\n4";
        assert_eq!(joined(old, false, "20 a\n30 a\n").unwrap(), "10 a\n20 a\n30 a\n");
        assert_eq!(joined(old, false, "40 a\n").unwrap(), "10 a\n20 a\n30 a\n40 a\n");
        assert_eq!(joined(old, false, "50 a\n"), None);
        assert_eq!(joined(old, false, "done\n"), None);
    }

    #[test]
    fn nothing_else_is_continued() {
        let frames = "2\nframe 1\nC 0 0\nC 1 1\n2\nframe 2\nC 0 0\nC 1 1\n";
        for old in
            ["0.5\n0.25\n", "heads\n", frames, "1,2\n2,3", "[\n1,\n2,\n]\n", "1\n2\ntook 5 s\n"]
        {
            assert_eq!(joined(old, true, "9,9\n"), None, "{old}");
        }
        assert_eq!(joined("1,5\n2,6\n", true, "1,7\n"), None);
    }
}

//! Reads a job's progress from its output: [`Pattern`]. Pure.

use std::str::FromStr;

use regex::bytes::{Match, Regex};

use crate::Error;

/// Only so much of a line is looked at.
const LONGEST_LINE: usize = 4096;

/// A regular expression for the lines that tell of progress.
///
/// Without a group, each line that matches is one unit of work. The first group is the work done so
/// far, and a second is the total.
///
/// ```
/// assert!(r"step (\d+) of (\d+)".parse::<rt_node::Pattern>().is_ok());
/// assert!(r"step (\d+".parse::<rt_node::Pattern>().is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let regex = Regex::new(text).map_err(|error| Error::Invalid(error.to_string()))?;
        if regex.captures_len() > 3 {
            return Err(Error::Invalid(
                "it has more groups than the work done and the total; write the others as (?:...)"
                    .to_owned(),
            ));
        }
        Ok(Self(regex))
    }
}

/// What the lines have told so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) matches: u64,
    /// The last count that was printed.
    count: f64,
    /// The work of earlier stages, each of which ended when the count fell.
    earlier: f64,
    total: Option<f64>,
}

impl Tally {
    pub(crate) fn done(&self) -> f64 {
        self.earlier + self.count
    }

    pub(crate) fn total(&self) -> Option<f64> {
        self.total.map(|total| self.earlier + total)
    }

    fn read(&mut self, Pattern(regex): &Pattern, line: &[u8]) {
        let Some(groups) = regex.captures(line) else { return };
        let count = if groups.len() == 1 { Some(self.count + 1.0) } else { number(groups.get(1)) };
        let Some(count) = count else { return };
        if count < self.count {
            self.earlier += self.count;
        }
        self.matches = self.matches + 1;
        self.count = count;
        self.total = number(groups.get(2)).or(self.total);
    }
}

fn number(group: Option<Match<'_>>) -> Option<f64> {
    let number = str::from_utf8(group?.as_bytes()).ok()?.trim().parse().ok();
    number.filter(|number| (0.0..1e18).contains(number))
}

/// Cuts one stream into lines. A carriage return ends one too, as progress bars use it.
#[derive(Default)]
pub(crate) struct Lines(Vec<u8>);

impl Lines {
    pub(crate) fn feed(&mut self, bytes: &[u8], pattern: &Pattern, tally: &mut Tally) {
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_end) {
            let has_end = piece.last().is_some_and(is_end);
            let text = &piece[..piece.len() - usize::from(has_end)];
            self.0.extend(&text[..text.len().min(LONGEST_LINE - self.0.len())]);
            if has_end && !self.0.is_empty() {
                tally.read(pattern, &self.0);
                self.0.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(pattern: &str, pieces: &[&[u8]]) -> (f64, Option<f64>) {
        let (pattern, mut lines, mut tally) =
            (pattern.parse().unwrap(), Lines::default(), Tally::default());
        pieces.iter().for_each(|piece| lines.feed(piece, &pattern, &mut tally));
        (tally.done(), tally.total())
    }

    #[test]
    fn lines_count_however_they_end_and_are_cut() {
        assert_eq!(told("^ok$", &[b"ok\r\nno\no", b"k\r\xff\nok"]), (2.0, None));
        assert_eq!(told(r"(\d+)/(\d+)", &[b"1/40\n1", b"2/40\n"]), (12.0, Some(40.0)));
        assert_eq!(told("ok", &[&[b'x'; 9999], b"ok\nok\n"]), (1.0, None));
    }

    #[test]
    fn a_count_that_falls_begins_a_stage_and_what_is_no_number_is_passed_over() {
        assert_eq!(told(r"(\d+)/(\d+)", &[b"9/9\n2/5\n"]), (11.0, Some(14.0)));
        assert_eq!(told(r"t=(\S+)", &[b"t=0.5\nt=NaN\nt=-1\nt=inf\nt=x\n"]), (0.5, None));
    }
}

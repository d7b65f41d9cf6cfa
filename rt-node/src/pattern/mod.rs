//! Reads a job's progress from its output: [`Pattern`]. Pure.

mod amount;
mod tally;

use std::str::FromStr;

use regex::bytes::Regex;

use self::amount::Amount;
pub(crate) use self::tally::Tally;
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

impl Pattern {
    /// The work done and the total that `output` tells of, for the crate `fuzz`.
    #[doc(hidden)]
    pub fn progress_in(&self, output: &[u8]) -> (f64, Option<f64>) {
        let mut tally = Tally::default();
        Lines::default().feed(output, self, &mut tally);
        (tally.done(), tally.total())
    }

    fn read(&self, line: &[u8], tally: &mut Tally) {
        let Some(groups) = self.0.captures(line) else { return };
        let amount = |group| Amount::parse(str::from_utf8(groups.get(group)?.as_bytes()).ok()?);
        if groups.len() == 1 {
            tally.count_line();
        } else if let Some(count) = amount(1) {
            tally.read(count, amount(2));
        }
    }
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
                pattern.read(&self.0, tally);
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

    /// The counts are given as words.
    fn of(counts: &str) -> Tally {
        let (pattern, mut tally) = (r"^([^/]+)(?:/(.+))?".parse().unwrap(), Tally::default());
        Lines::default().feed((counts.replace(' ', "\n") + "\n").as_bytes(), &pattern, &mut tally);
        tally
    }

    #[test]
    fn steps_back_inner_loops_estimates_and_units_are_told_from_stages() {
        for (counts, done, total) in [
            ("1 5 4.9 5.1", 5.1, None),
            ("1 2 3 4 1 2", 6.0, None),
            ("0 0 0 1", 1.0, None),
            ("1/10 1/4 2/4 3/4 4/4 2/10 1/4 4/4 1/2", 2.0, Some(10.0)),
            ("9/10 32/60000 64/60000 10/10 32/60000", 10.0, Some(10.0)),
            ("1/4 4/4 1/10 1/4 4/4 2/10 1/4", 2.0, Some(10.0)),
            ("1/100 2/101 3/105 9/300", 9.0, Some(300.0)),
            ("1/100 2/100 3/100 1/50", 4.0, Some(53.0)),
            ("500ms/2s 1.5s/2s", 1500.0, Some(2000.0)),
            ("999/1.5k 1.2k/1.5k", 1200.0, Some(1500.0)),
            ("40%", 40.0, Some(100.0)),
        ] {
            assert_eq!((of(counts).done(), of(counts).total()), (done, total), "{counts}");
        }
    }

    #[test]
    fn a_first_count_stands_for_one_step_of_this_run() {
        let before = ["1", "100 200", "0 5", "9000 9001 9002"].map(|it| of(it).done_before());
        assert_eq!(before, [0.0, 0.0, 0.0, 8999.0]);
        assert_eq!(of("1/9 1/4 2/4 2/4").changes, 3);
    }
}

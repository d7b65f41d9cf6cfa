//! Keeps a header from being written twice: [`Heading`]. Pure.
//!
//! A program that writes its header between `resume` and its loop does so again in each run. Nothing
//! marks where the header ends and the first step's rows begin. So the first run learns it: a header is
//! what came before the stage's first safe point, is unlike the next row, and is never written again.

use std::borrow::Cow;

use rt_core::text::without_numbers;
use serde::{Deserialize, Serialize};

const LONGEST: usize = 16 << 10;

/// After fewer writes than this, a line that has not come again may still be a kind of row.
const PROOF: u32 = 8;

/// The names of the fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Heading {
    text: String,
    /// The writes since, up to [`PROOF`].
    later: u32,
    /// The stage that is writing `text`, for the first time or again.
    #[serde(skip)]
    stage: Option<u64>,
    /// While it is written again: how much of it has matched.
    #[serde(skip)]
    matched: Option<usize>,
}

impl Heading {
    /// What to write of `piece`, which comes before the first safe point of a `stage`.
    pub(super) fn opening<'a>(
        &mut self,
        piece: &'a [u8],
        stage: u64,
        is_restored: bool,
    ) -> Cow<'a, [u8]> {
        if self.stage.replace(stage) != Some(stage) {
            let is_header = self.later >= PROOF && self.text.chars().any(char::is_alphabetic);
            self.matched = (is_restored && is_header).then_some(0);
            if !is_restored {
                (self.text, self.later) = (String::new(), 0);
            }
        }
        if let Some(matched) = self.matched {
            let expected = &self.text.as_bytes()[matched..];
            let same = expected.iter().zip(piece).take_while(|(a, b)| a == b).count();
            self.matched = Some(matched + same);
            return if same == piece.len() {
                Cow::default()
            } else {
                self.after_release(&piece[same..])
            };
        }
        match str::from_utf8(piece) {
            Ok(text)
                if !is_restored && self.later == 0 && self.text.len() + text.len() <= LONGEST =>
            {
                self.text.push_str(text);
            }
            _ => self.row(piece),
        }
        piece.into()
    }

    /// What to write for any other `piece`.
    pub(super) fn further<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, [u8]> {
        self.row(piece);
        self.after_release(piece)
    }

    /// Ends the comparison, and gives the start of a line that has been held back for it.
    pub(super) fn release(&mut self) -> &[u8] {
        let matched = &self.text.as_bytes()[..self.matched.take().unwrap_or(0)];
        matched.rsplit(|&byte| byte == b'\n').next().unwrap_or_default()
    }

    fn after_release<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, [u8]> {
        match self.release() {
            [] => piece.into(),
            held => [held, piece].concat().into(),
        }
    }

    /// Shortens the header to the whole lines before the first that `piece` shows to be a row.
    fn row(&mut self, piece: &[u8]) {
        if self.text.is_empty() || self.matched.is_some() || piece.trim_ascii().is_empty() {
            return;
        }
        let start = piece.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let outline = (self.later == 0).then(|| without_numbers(start));
        let is_row = |line: &str| match &outline {
            Some(outline) => without_numbers(line.as_bytes()).starts_with(outline),
            None => line.as_bytes() == start,
        };
        let header =
            self.text.split_inclusive('\n').take_while(|it| it.ends_with('\n') && !is_row(it));
        self.text.truncate(header.map(str::len).sum());
        self.later = PROOF.min(self.later + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a resumed run writes of `again`, after a first run that wrote `first` and then `rows`.
    fn resumed(first: &[&str], rows: &[&str], again: &[&str]) -> String {
        let mut heading = Heading::default();
        first.iter().for_each(|piece| _ = heading.opening(piece.as_bytes(), 1, false));
        rows.iter().for_each(|piece| _ = heading.further(piece.as_bytes()));
        let mut heading = Heading { stage: None, ..heading };
        let mut written: Vec<u8> = again
            .iter()
            .flat_map(|piece| heading.opening(piece.as_bytes(), 1, true).into_owned())
            .collect();
        written.extend(heading.release());
        String::from_utf8(written).unwrap()
    }

    #[test]
    fn a_header_is_left_out_in_whatever_pieces_it_comes() {
        let rows = ["2,0.5\n"; 8];
        let first = ["# run\n", "step", ",energy\n", "1,0.25\n"];
        assert_eq!(resumed(&first, &rows, &first), "1,0.25\n");
        assert_eq!(resumed(&first, &rows, &["# run\nstep,energy\n9,1\n"]), "9,1\n");
        assert_eq!(resumed(&first[..3], &rows, &first[..3]), "");
    }

    #[test]
    fn a_row_is_never_taken_for_a_header() {
        let frame = ["ITEM: TIMESTEP\n", "1\n"];
        assert_eq!(resumed(&frame, &frame.repeat(9), &frame), frame.concat());
        let mut tosses = ["tails\n"; 20];
        assert_eq!(resumed(&["heads\n"], &tosses[..7], &["heads\n"]), "heads\n");
        tosses[15] = "heads\n";
        assert_eq!(resumed(&["heads\n"], &tosses, &["heads\n"]), "heads\n");
        // It only begins as the header does.
        assert_eq!(resumed(&["step,x\n"], &["1\n"; 8], &["step", " 9\n"]), "step 9\n");
        assert_eq!(resumed(&["step,x\n"], &["1\n"; 8], &["st"]), "st");
    }
}

//! The output of `sacct --parsable2`, with any `--delimiter`, and what a spreadsheet saves of it.
//!
//! sacct quotes nothing, so a row may have more cells than the header. The extra ones are given to
//! the columns in the one way in which every value looks as it should.

use std::ops::Range;

use memchr::memmem::Finder;

use super::columns::{self, Column, Kind, is_date};
use crate::input::Error;
use crate::log::slurm::{self, COMMAND, Texts};

/// What a spreadsheet puts between cells. It quotes a cell that holds one.
const OF_SPREADSHEETS: [&str; 3] = [",", ";", "\t"];
/// What Slurm itself writes within values.
const WITHIN_VALUES: [&str; 8] = [",", ":", "-", "_", ".", "/", "=", " "];
const LONGEST_DELIMITER: usize = 16;
/// The most delimiters within the values of one row, and within one that is no free text.
const MOST_EXTRA: usize = 1000;
const MOST_IN_VALUE: usize = 24;

pub(super) struct Delimited {
    pub(super) columns: Vec<Column>,
    delimiter: String,
    finder: Finder<'static>,
    pub(super) is_of_spreadsheet: bool,
}

/// A row's text, and where each of its cells is.
struct Cells<'a> {
    text: &'a str,
    places: Vec<Range<usize>>,
}

impl<'a> Cells<'a> {
    /// The text of these cells, with the delimiters between them.
    fn joined(&self, first: usize, last: usize) -> &'a str {
        self.text[self.places[first].start..self.places[last].end].trim()
    }

    fn all(&self) -> impl Iterator<Item = &'a str> {
        (0..self.places.len()).map(|at| self.joined(at, at))
    }
}

impl Delimited {
    /// Splits `header` by the delimiter that shows the most fields.
    pub(super) fn from_header(header: &str) -> Option<Self> {
        let header = header.replace('"', "");
        let lower = header.to_ascii_lowercase();
        let mut delimiters = vec!["|", ",", ";", "\t"];
        // Any other stands before or after a title that every log has.
        for (start, title) in
            ["jobid", "submit"].iter().filter_map(|it| lower.match_indices(it).next())
        {
            let end = start + title.len();
            for length in 1..=LONGEST_DELIMITER {
                delimiters.extend(header.get(end..end + length));
                delimiters.extend(start.checked_sub(length).and_then(|it| header.get(it..start)));
            }
        }
        let layouts = delimiters.into_iter().filter(|it| header.contains(it)).map(|delimiter| {
            let delimiter = if delimiter.trim().is_empty() { delimiter } else { delimiter.trim() };
            let titles = Vec::from_iter(header.split(delimiter).map(str::trim).take(MOST_EXTRA));
            Self {
                columns: columns::from_titles(&titles),
                delimiter: delimiter.to_owned(),
                finder: Finder::new(delimiter).into_owned(),
                is_of_spreadsheet: OF_SPREADSHEETS.contains(&delimiter),
            }
        });
        layouts.max_by_key(|it| (it.fields(), it.delimiter != " ", it.delimiter.len()))
    }

    /// How many of the fields that count it has.
    pub(super) fn fields(&self) -> usize {
        self.columns.iter().filter(|it| it.field.is_some()).count()
    }

    fn cells<'a>(&self, text: &'a str) -> Cells<'a> {
        let (mut places, mut start) = (Vec::with_capacity(self.columns.len()), 0);
        loop {
            let quoted = self.quoted_length(&text[start..]);
            let from = start + quoted.unwrap_or(0);
            let end = self.finder.find(&text.as_bytes()[from..]).map(|at| from + at);
            places.push(if quoted.is_some() {
                start + 1..from - 1
            } else {
                start..end.unwrap_or(text.len())
            });
            match end {
                Some(end) => start = end + self.delimiter.len(),
                None => return Cells { text, places },
            }
        }
    }

    /// The length of the cell that `text` starts with, if that is in quotes.
    fn quoted_length(&self, text: &str) -> Option<usize> {
        let mut quotes = text.strip_prefix('"')?.match_indices('"').map(|(at, _)| at + 2);
        loop {
            let end = quotes.next()?;
            if !text[end..].starts_with('"') {
                return (end == text.len() || text[end..].starts_with(&self.delimiter))
                    .then_some(end);
            }
            quotes.next();
        }
    }

    fn texts<'a>(&self, cells: &Cells<'a>) -> Texts<'a> {
        let mut texts = Texts::default();
        for (at, column) in self.columns.iter().enumerate().take(cells.places.len()) {
            if let Some(field) = column.field {
                texts[field] = cells.joined(at, at);
            }
        }
        texts
    }

    /// Whether `line` holds nothing but delimiters, or is the rule below a header in Markdown.
    pub(super) fn is_rule(&self, line: &str) -> bool {
        line.chars().all(|c| "-: \"".contains(c) || self.delimiter.contains(c))
    }

    pub(super) fn could_begin_row(&self, line: &str) -> bool {
        let cells = self.cells(line);
        cells.places.len() > 1 && self.columns[0].kind.fits(cells.joined(0, 0), false)
    }

    pub(super) fn has_date(&self, line: &str) -> bool {
        self.cells(line).all().any(is_date)
    }

    /// The fields of a line with a cell for each column, unless free text has put a value out of place.
    pub(super) fn plain<'a>(&self, line: &'a str) -> Option<Texts<'a>> {
        let cells = self.cells(line);
        let is_in_place = |(at, column): (usize, &Column)| {
            column.field.is_none()
                || column.kind == Kind::List
                || column.fits(cells.joined(at, at), false)
        };
        let has_free_text = self.columns.iter().any(|it| it.kind == Kind::Free);
        let is_whole = cells.places.len() == self.columns.len()
            && (!has_free_text || self.columns.iter().enumerate().all(is_in_place));
        is_whole.then(|| self.texts(&cells))
    }

    /// The fields of a line that fits no better. A spreadsheet may add or drop empty cells at its end.
    pub(super) fn loose<'a>(&self, line: &'a str) -> Option<Texts<'a>> {
        let cells = self.cells(line);
        let texts = self.texts(&cells);
        let is_ragged = self.is_of_spreadsheet
            && cells.all().skip(self.columns.len()).all(str::is_empty)
            && slurm::lack(texts.map(|text| !text.is_empty())).is_none();
        (is_ragged || cells.places.len() == self.columns.len()).then_some(texts)
    }

    /// The fields of `text`, if its cells can be given to the columns so that each value looks right.
    pub(super) fn fitted<'a>(&self, text: &'a str) -> Option<Result<Texts<'a>, Error>> {
        let cells = self.cells(text);
        let extra =
            cells.places.len().checked_sub(self.columns.len()).filter(|it| *it <= MOST_EXTRA)?;
        // A state is the number of extra cells that the columns so far have taken.
        let value = |at: usize, from: usize, to: usize| cells.joined(at + from, at + to);
        let steps = |at: usize, from: usize| {
            let (column, most) = (&self.columns[at], self.most_extra(at));
            let ends = from..=extra.min(from + most);
            ends.filter(move |&to| {
                most == MOST_EXTRA || column.fits(value(at, from, to), to > from)
            })
        };
        let mut reached = vec![vec![0]];
        for at in 0..self.columns.len() {
            // From the lowest state, free text reaches all that it does from the others.
            let starts =
                if self.most_extra(at) == MOST_EXTRA { &reached[at][..1] } else { &reached[at] };
            let mut next = Vec::from_iter(starts.iter().flat_map(|&from| steps(at, from)));
            next.sort_unstable();
            next.dedup();
            reached.push(Some(next).filter(|it| !it.is_empty())?);
        }
        reached.last()?.contains(&extra).then_some(())?;

        // Going back keeps the states that lead to the end, and so finds the values that they give.
        let (mut texts, mut useful, mut dates) = (Texts::default(), vec![extra], 0);
        for (at, column) in self.columns.iter().enumerate().rev() {
            let (mut starts, mut values) = (Vec::new(), Vec::new());
            for &from in &reached[at] {
                if self.most_extra(at) == MOST_EXTRA {
                    starts.extend((Some(&from) <= useful.last()).then_some(from));
                    continue;
                }
                for to in steps(at, from).filter(|to| useful.binary_search(to).is_ok()) {
                    starts.push(from);
                    values.push(value(at, from, to));
                }
            }
            starts.dedup();
            useful = starts;
            let Some(field) = column.field else { continue };
            // A list may seem to lack its first pairs, which a neighbour could have taken.
            texts[field] = values.iter().max_by_key(|it| it.len())?;
            if column.kind != Kind::List && values.iter().any(|it| *it != texts[field]) {
                let cause = format!(
                    "a value holds the delimiter, so it is unclear which is {}",
                    column.title
                );
                return Some(Err(Error::new(cause, COMMAND)));
            }
            dates += usize::from(is_date(texts[field]));
        }
        // Otherwise a row that was cut short could take the next one for its free text.
        let has_two_rows =
            text.contains('\n') && cells.all().filter(|it| is_date(it)).count() > dates;
        (!has_two_rows).then_some(Ok(texts))
    }

    /// How many delimiters the value in the column `at` may hold.
    fn most_extra(&self, at: usize) -> usize {
        let is_within_values = WITHIN_VALUES.contains(&self.delimiter.as_str());
        match self.columns[at].kind {
            Kind::Free => MOST_EXTRA,
            Kind::Other if is_within_values => MOST_EXTRA,
            _ if is_within_values => MOST_IN_VALUE,
            _ => 0,
        }
    }

    pub(super) fn misfit(&self, line: &str) -> String {
        let (cells, columns) = (self.cells(line).places.len(), self.columns.len());
        format!("the line has {cells} fields, and the header {columns}")
    }
}

//! The table that `sacct` prints by default, in which a rule of dashes gives each column's width.
//!
//! A width counts bytes. Longer text is cut and ends in `+`, and a date is cut with no mark. A number
//! or a length of time is never cut, and pushes the rest of its row to the right.

use super::columns::{self, Column, Kind};
use crate::input::{Error, quoted};
use crate::log::slurm::{self, COMMAND, Field, NAMES, Texts};

/// The width at which every state can be told from the others.
const STATE_WIDTH: usize = 10;

pub(super) struct Aligned {
    pub(super) columns: Vec<Column>,
    widths: Vec<usize>,
}

pub(super) fn is_rule(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b'-' | b' '))
}

impl Aligned {
    pub(super) fn from_header(header: &str, rule: &str) -> Option<Self> {
        let widths = Vec::from_iter(rule.split_whitespace().map(str::len));
        let titles = Vec::from_iter(header.split_whitespace());
        if !is_rule(rule) || widths.len() != titles.len() || widths.len() < 2 {
            return None;
        }
        // A title is cut too, as `TimelimitRaw` is by default.
        let names = NAMES.concat();
        let whole = titles.iter().zip(&widths).map(|(&title, &width)| {
            let mut longer = names.iter().filter(|name| name.starts_with(title));
            match (longer.next(), longer.next()) {
                (Some(name), None) if title.len() == width => name,
                _ => title,
            }
        });
        Some(Self { columns: columns::from_titles(&Vec::from_iter(whole)), widths })
    }

    /// The cells that `text` reaches.
    fn cells<'a>(&self, mut text: &'a str) -> impl Iterator<Item = (&Column, usize, &'a str)> {
        self.columns.iter().zip(&self.widths).map_while(move |(column, &width)| {
            let (cell, rest) =
                Some(text).filter(|it| !it.is_empty())?.split_at(cell_length(text, width));
            text = rest.strip_prefix(' ').unwrap_or(rest);
            Some((column, width, cell.trim()))
        })
    }

    pub(super) fn could_begin_row(&self, line: &str) -> bool {
        let first = self.cells(line).next();
        first.is_some_and(|(column, _, cell)| column.kind.fits(cell, false))
    }

    pub(super) fn has_date(line: &str) -> bool {
        line.split_whitespace().any(columns::is_date)
    }

    /// The fields of a line that reaches all of them.
    pub(super) fn plain<'a>(&self, line: &'a str) -> Option<Result<Texts<'a>, Error>> {
        let reached = self.cells(line).count();
        self.columns[reached..].iter().all(|it| it.field.is_none()).then(|| self.texts(line))
    }

    /// The same, if its id and its dates look right.
    pub(super) fn fitted<'a>(&self, text: &'a str) -> Option<Result<Texts<'a>, Error>> {
        let mut telling = self.cells(text).filter(|it| matches!(it.0.kind, Kind::Id | Kind::Time));
        self.plain(text).filter(|_| telling.all(|(column, _, cell)| column.kind.fits(cell, false)))
    }

    /// The fields of a line that has those that are needed. An editor may strip the rest, if it is blank.
    pub(super) fn loose<'a>(&self, line: &'a str) -> Option<Texts<'a>> {
        let texts = self.texts(line).ok()?;
        slurm::lack(texts.map(|text| !text.is_empty())).is_none().then_some(texts)
    }

    fn texts<'a>(&self, text: &'a str) -> Result<Texts<'a>, Error> {
        let has = |field: Field| self.columns.iter().any(|it| it.field == Some(field as usize));
        let (mut texts, mut cut) = (Texts::default(), None);
        for (column, width, cell) in self.cells(text) {
            let Some(field) = column.field else { continue };
            let is_marked = cell.ends_with('+');
            let is_lost = match column.kind {
                Kind::Time => cell.len() == width && width < 19 && cell.get(4..5) == Some("-"),
                Kind::State => is_marked && width < STATE_WIDTH,
                // An array that waits has its tasks in brackets.
                Kind::Id => is_marked && !cell.contains('['),
                Kind::Length => is_marked && slurm::cut_limit(cell).is_none(),
                Kind::List => is_marked && !(has(Field::Cpus) && has(Field::Memory)),
                _ => is_marked,
            };
            cut = cut.or(is_lost.then_some((&column.title, cell)));
            texts[field] = if is_marked && column.kind == Kind::List { "" } else { cell };
        }
        // A step is skipped, whatever is cut.
        match cut.filter(|_| !texts[Field::Id as usize].contains('.')) {
            Some((title, cell)) => Err(Error::new(
                format!("sacct's table has cut {title} short, to {}", quoted(cell)),
                format!("widen it, as in `--format {title}%40`; or {COMMAND}"),
            )),
            None => Ok(texts),
        }
    }
}

/// The length of the cell that `text` starts with.
fn cell_length(text: &str, width: usize) -> usize {
    let mut filled = 0;
    for (at, c) in text.char_indices() {
        // A cut may fall within a character, whose bytes have since become one replacement.
        if (filled >= width && c == ' ') || text[..at].ends_with("\u{fffd}+") {
            return at;
        }
        filled += if c == char::REPLACEMENT_CHARACTER { 1 } else { c.len_utf8() };
    }
    text.len()
}

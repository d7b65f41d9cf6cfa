//! The output of `sacct`. As text, a row may take several lines, since a job's name or comment may
//! hold line breaks: [`Sacct`] joins them.

mod aligned;
mod columns;
mod delimited;
pub(super) mod json;

use std::collections::VecDeque;

use self::aligned::Aligned;
use self::columns::{Column, Kind};
use self::delimited::Delimited;
use super::slurm::{self, COMMAND, Seen, Texts};
use super::tally::{Row, Tally};
use crate::input::Error;

/// The most that is held of a row that has not ended: lines, bytes, and lines that could be its first.
const MOST_LINES: usize = 1000;
const MOST_BYTES: usize = 256 << 10;
const MOST_BEGINNINGS: usize = 16;

/// Where the fields of a row are.
pub(super) struct Layout(Form);

enum Form {
    Delimited(Box<Delimited>),
    Aligned(Aligned),
}

impl Layout {
    /// What `header` and the line `below` it show. `None` if they are not from `sacct`, and an error
    /// if they are, and lack a field.
    pub(super) fn from_header(header: &str, below: &str) -> Option<Result<Self, Error>> {
        let (layout, is_surely_slurms) = match Aligned::from_header(header, below) {
            Some(aligned) => {
                let has_id = aligned.columns.iter().any(|it| it.kind == Kind::Id);
                (Self(Form::Aligned(aligned)), has_id)
            }
            None if header.contains("  ")
                && header.split_whitespace().any(|it| it == "JobID")
                && !header.contains(['|', ',', ';', '\t']) =>
            {
                let cause = "this is sacct's table, without the dashes that give its widths";
                return Some(Err(Error::new(cause, COMMAND)));
            }
            None => {
                let delimited = Delimited::from_header(header)?;
                let is_slurms = delimited.fields() >= 2 && !delimited.is_of_spreadsheet;
                (Self(Form::Delimited(Box::new(delimited))), is_slurms)
            }
        };
        match columns::lack(layout.columns()) {
            None => Some(Ok(layout)),
            Some(name) => is_surely_slurms
                .then(|| Err(Error::new(format!("there is no field {name}"), COMMAND))),
        }
    }

    fn columns(&self) -> &[Column] {
        match &self.0 {
            Form::Delimited(it) => &it.columns,
            Form::Aligned(it) => &it.columns,
        }
    }

    /// Whether `line`, which is not within a row, holds nothing.
    fn is_decoration(&self, line: &str) -> bool {
        let is_comment = line.starts_with('#') && self.columns()[0].kind != Kind::Free;
        is_comment
            || line.starts_with("```")
            || match &self.0 {
                Form::Delimited(it) => it.is_rule(line),
                Form::Aligned(_) => aligned::is_rule(line),
            }
    }

    fn could_begin_row(&self, line: &str) -> bool {
        match &self.0 {
            Form::Delimited(it) => it.could_begin_row(line),
            Form::Aligned(it) => it.could_begin_row(line),
        }
    }

    fn plain<'a>(&self, line: &'a str) -> Option<Result<Texts<'a>, Error>> {
        match &self.0 {
            Form::Delimited(it) => it.plain(line).map(Ok),
            Form::Aligned(it) => it.plain(line),
        }
    }

    fn fitted<'a>(&self, text: &'a str) -> Option<Result<Texts<'a>, Error>> {
        match &self.0 {
            Form::Delimited(it) => it.fitted(text),
            Form::Aligned(it) => it.fitted(text),
        }
    }

    /// What a line is that no other completes.
    fn leftover(&self, line: &Line, seen: &mut Seen) -> Result<Row, Error> {
        let text = &line.text;
        let (texts, has_date) = match &self.0 {
            Form::Delimited(it) => (it.loose(text), it.has_date(text)),
            Form::Aligned(it) => (it.loose(text), Aligned::has_date(text)),
        };
        if let Some(texts) = texts {
            return slurm::row(texts, seen);
        }
        // A row seems whole without the other lines of a free text that begins or ends it.
        let columns = self.columns();
        let mut outer =
            columns.iter().rev().take_while(|it| it.field.is_none()).chain(&columns[..1]);
        let is_damaged_row = has_date || (line.could_begin_row && columns[0].kind == Kind::Id);
        if outer.any(|it| it.kind == Kind::Free) && !is_damaged_row {
            return Ok(Row::Skip("more of a name or a comment"));
        }
        let cause = match &self.0 {
            Form::Delimited(it) => it.misfit(text),
            Form::Aligned(_) => "the line is shorter than the table's rows".to_owned(),
        };
        Err(Error::new(cause, "mend or remove the line"))
    }
}

/// Whether `line` is a row of `sacct --parsable2`.
pub(super) fn is_row(line: &str) -> bool {
    line.split('|').count() >= 3 && line.split('|').any(columns::is_date)
}

struct Line {
    number: usize,
    text: String,
    could_begin_row: bool,
}

/// Makes rows of the lines below a header.
pub(super) struct Sacct {
    layout: Layout,
    pub(super) seen: Seen,
    /// The lines of a row that has not ended.
    open: VecDeque<Line>,
}

impl Sacct {
    pub(super) fn new(layout: Layout, seen: Seen) -> Self {
        Self { layout, seen, open: VecDeque::new() }
    }

    pub(super) fn add(
        &mut self,
        number: usize,
        line: &str,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        if self.open.is_empty() {
            if self.layout.is_decoration(line) {
                return Ok(());
            }
            match self.layout.plain(line).map(|it| it.map(|it| slurm::row(it, &mut self.seen))) {
                Some(Ok(row @ Ok(_))) => return tally.add(Some(number), row),
                Some(Err(cut)) => return tally.add(Some(number), Err(cut)),
                // A part of a row may have a cell for each column by chance.
                Some(Ok(Err(_))) | None => {}
            }
        }
        let could_begin_row = self.layout.could_begin_row(line);
        self.open.push_back(Line { number, text: line.to_owned(), could_begin_row });
        // The shortest row that ends here is taken, so that a damaged line does not hide the next.
        for first in (0..self.open.len()).rev() {
            if !self.open[first].could_begin_row {
                continue;
            }
            let text =
                Vec::from_iter(self.open.range(first..).map(|it| it.text.as_str())).join("\n");
            if let Some(texts) = self.layout.fitted(&text) {
                let number = self.open[first].number;
                self.open.truncate(first);
                self.finish(tally)?;
                return tally
                    .add(Some(number), texts.and_then(|it| slurm::row(it, &mut self.seen)));
            }
        }
        while self.is_first_hopeless() {
            self.close_first(tally)?;
        }
        Ok(())
    }

    /// Accounts for the lines that are still open.
    pub(super) fn finish(&mut self, tally: &mut Tally) -> Result<(), Error> {
        (0..self.open.len()).try_for_each(|_| self.close_first(tally))
    }

    fn is_first_hopeless(&self) -> bool {
        self.open.front().is_some_and(|it| !it.could_begin_row)
            || self.open.len() > MOST_LINES
            || self.open.iter().map(|it| it.text.len()).sum::<usize>() > MOST_BYTES
            || self.open.iter().filter(|it| it.could_begin_row).count() > MOST_BEGINNINGS
    }

    fn close_first(&mut self, tally: &mut Tally) -> Result<(), Error> {
        match self.open.pop_front().filter(|line| !self.layout.is_decoration(&line.text)) {
            Some(line) => tally.add(Some(line.number), self.layout.leftover(&line, &mut self.seen)),
            None => Ok(()),
        }
    }
}

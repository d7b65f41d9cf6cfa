//! Tables as people and spreadsheets save them.

use std::cell::OnceCell;
use std::fmt::Display;
use std::path::Path;

use super::header::{self, Title};
use super::records::Records;
use super::{Error, Limit, number, out_of_memory, quoted, read_text, why_useless};

/// A table with a header, whose cells are separated by commas, semicolons, tabs or bars.
///
/// Titles above the header, empty rows and rows that start with `# ` are skipped. Columns are found
/// by name, whatever their case, spaces and punctuation. A title may give the unit of the bare
/// numbers below it, as `memory (GiB)` and `memory_gib` do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    file: String,
    header_line: usize,
    pub(super) titles: Vec<Title>,
    /// The text of one cell after another.
    text: String,
    /// Where each cell starts in `text`, and where the last one ends.
    bounds: Vec<u32>,
    rows: Vec<Place>,
    /// Whether some cell shows beyond doubt that a comma marks decimals.
    pub(super) decimal_comma: bool,
    /// The same for a point.
    pub(super) decimal_point: bool,
    /// The currency of the first price that was read with one.
    pub(super) currency: OnceCell<&'static str>,
}

/// The line of a row, and its first and last index in [`Table::bounds`].
#[derive(Clone, Copy, Debug)]
struct Place {
    line: u32,
    first: u32,
    last: u32,
}

/// A column of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Column(pub(super) usize);

/// A row of a [`Table`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'table> {
    pub(super) table: &'table Table,
    place: &'table Place,
}

impl Table {
    /// Reads the table at `path`. `known` are names of columns, by which the header is recognised.
    pub(crate) fn read(path: &Path, known: &[&str], limit: Limit) -> Result<Self, Error> {
        Self::parse(path.display(), &read_text(path, limit)?, known)
    }

    /// Reads `text`, which messages call `file`. The table may have no rows.
    pub(crate) fn parse(file: impl Display, text: &str, known: &[&str]) -> Result<Self, Error> {
        let file = file.to_string();
        let remedy = || {
            let names: Vec<_> = known.iter().take(3).map(|name| quoted(name)).collect();
            format!("save it as CSV, with a first row of names such as {}", names.join(", "))
        };
        let refuse = |cause| Error::new(cause, remedy()).in_file(&file);
        if let Some(cause) = why_useless(text) {
            return Err(refuse(cause));
        }
        let (separator, header_line) =
            header::find(text, known).ok_or_else(|| refuse("no row names the columns"))?;
        let mut table = Self { file, header_line, ..Self::default() };
        table.fill(Records::new(text, separator)).map_err(|error| error.in_file(&table.file))?;
        table.refuse_totals()?;
        Ok(table)
    }

    fn fill(&mut self, mut records: Records) -> Result<(), Error> {
        while records.advance()?.is_some_and(|line| line < self.header_line) {}
        self.titles = records.cells().map(Title::new).collect();
        self.bounds.push(0);
        while let Some(line) = records.advance()? {
            let first_cell = records.cells().next().unwrap_or_default();
            if first_cell == "#" || first_cell.starts_with("# ") {
                continue;
            }
            let (width, first) = (self.titles.len(), self.bounds.len() as u32 - 1);
            if records.cells().count() > width {
                let cause = format!("this row has more cells than the header's {width}");
                let remedy = "put quotes around a cell that holds the separator";
                return Err(Error::new(cause, remedy).at_line(line));
            }
            let room = self.bounds.try_reserve(width).and(self.rows.try_reserve(1));
            room.and(self.text.try_reserve(records.bytes())).map_err(out_of_memory)?;
            for cell in records.cells() {
                self.decimal_comma = self.decimal_comma || number::has_decimals(cell, ',');
                self.decimal_point = self.decimal_point || number::has_decimals(cell, '.');
                self.text.push_str(cell);
                self.bounds.push(self.text.len() as u32);
            }
            self.rows.push(Place { line: line as u32, first, last: self.bounds.len() as u32 - 1 });
        }
        Ok(())
    }

    fn refuse_totals(&self) -> Result<(), Error> {
        let is_total = |row: &Row| {
            let mut cells = (0..self.titles.len()).map(|index| row.text(Column(index)));
            let first = cells.find(|cell| !cell.is_empty()).map(Title::new);
            first.is_some_and(|t| ["total", "totals", "grand total", "sum"].iter().any(|n| t.is(n)))
        };
        match self.rows().next_back().filter(is_total) {
            Some(row) => Err(row.error("this looks like a row of totals", "remove or rename it")),
            None => Ok(()),
        }
    }

    /// The columns that have a title.
    pub(crate) fn columns(&self) -> impl Iterator<Item = Column> {
        (0..self.titles.len()).filter(|index| !self.titles[*index].text.is_empty()).map(Column)
    }

    /// The column with the first of `names` that the table has. Fails if it has that name twice.
    pub(crate) fn column(&self, names: &[&str]) -> Result<Option<Column>, Error> {
        for name in names {
            let mut found = self.columns().filter(|column| self.titles[column.0].is(name));
            match (found.next(), found.next()) {
                (Some(_), Some(_)) => {
                    let cause = format!("two columns are called {}", quoted(name));
                    return Err(self.error_in_header(cause, "remove or rename one"));
                }
                (Some(column), None) => return Ok(Some(column)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// As [`Table::column`], but a missing column is an error.
    pub(crate) fn require(&self, names: &[&str]) -> Result<Column, Error> {
        self.column(names)?.ok_or_else(|| self.lacks(names))
    }

    /// The error that no column has one of these `names`.
    pub(crate) fn lacks(&self, names: &[&str]) -> Error {
        let has: Vec<_> = self.columns().take(12).map(|c| quoted(self.name(c))).collect();
        let names: Vec<_> = names.iter().take(4).map(|name| quoted(name)).collect();
        let wanted = names.first().map_or("", String::as_str);
        let cause = format!("there is no column {wanted} among {}", has.join(", "));
        self.error_in_header(cause, format!("add a column called {}", names.join(" or ")))
    }

    pub(super) fn error_in_header(&self, cause: impl Display, remedy: impl Display) -> Error {
        self.error(cause, remedy).at_line(self.header_line)
    }

    /// The names of the columns that are not among those that were `used`. One may be a misspelling.
    pub(crate) fn ignored(&self, used: &[Option<Column>]) -> Vec<String> {
        let others = self.columns().filter(|column| !used.contains(&Some(*column)));
        others.map(|column| self.name(column).to_owned()).collect()
    }

    /// The title of `column`, as it was written.
    pub(crate) fn title(&self, column: Column) -> &str {
        &self.titles[column.0].text
    }

    /// The title of `column`, without its unit.
    pub(crate) fn name(&self, column: Column) -> &str {
        &self.titles[column.0].name
    }

    /// The unit that the title of `column` gives.
    pub(crate) fn unit(&self, column: Column) -> Option<&str> {
        self.titles[column.0].unit.as_deref()
    }

    /// The rows below the header.
    pub(crate) fn rows(&self) -> impl DoubleEndedIterator<Item = Row<'_>> + ExactSizeIterator {
        self.rows.iter().map(|place| Row { table: self, place })
    }

    /// An error in this table as a whole.
    pub(crate) fn error(&self, cause: impl Display, remedy: impl Display) -> Error {
        Error::new(cause, remedy).in_file(&self.file)
    }
}

impl<'table> Row<'table> {
    /// The line that the row starts on, from 1.
    pub(crate) fn line(self) -> usize {
        self.place.line as usize
    }

    /// The text of a cell, without the spaces around it.
    pub(crate) fn text(self, column: Column) -> &'table str {
        let bounds = &self.table.bounds[self.place.first as usize..=self.place.last as usize];
        match bounds.get(column.0..) {
            Some(&[start, end, ..]) => &self.table.text[start as usize..end as usize],
            _ => "",
        }
    }

    /// Reads a cell with `read`, such as [`Row::time`], unless it is empty or has no column.
    pub(crate) fn optional<T>(
        self,
        column: Option<Column>,
        read: impl FnOnce(Self, Column) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        column.filter(|c| !self.text(*c).is_empty()).map(|c| read(self, c)).transpose()
    }

    /// An error in this row.
    pub(crate) fn error(self, cause: impl Display, remedy: impl Display) -> Error {
        self.table.error(cause, remedy).at_line(self.line())
    }
}

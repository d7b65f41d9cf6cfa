//! The numbers and amounts in a table's cells. None may be negative.

use std::borrow::Cow;
use std::time::Duration;

use rt_core::{Bytes, Cores, Fraction};
use rt_policy::amount::{self, AmountError};

use super::number::{self, could_be_thousands, split};
use super::{Column, Error, Row, quoted};
use crate::model::Span;

/// Up to here, an `f64` holds every whole number.
const MOST_COUNT: f64 = (1_u64 << 53) as f64;

impl<'table> Row<'table> {
    fn in_cell(self, column: Column, cause: &str, remedy: &str) -> Error {
        self.error(format!("in column {}, {cause}", quoted(self.table.name(column))), remedy)
    }

    pub(crate) fn refuse(self, column: Column, what: &str, remedy: &str) -> Error {
        self.in_cell(column, &format!("{} {what}", quoted(self.text(column))), remedy)
    }

    /// The number that a cell starts with, and its unit: what follows it, or else the column's.
    pub(crate) fn quantity(self, column: Column) -> Result<(f64, &'table str), Error> {
        self.quantity_in(column, self.text(column))
    }

    /// As [`Row::quantity`], for `text` that is a part of the cell.
    pub(super) fn quantity_in(
        self,
        column: Column,
        text: &'table str,
    ) -> Result<(f64, &'table str), Error> {
        if self.text(column).is_empty() {
            return Err(self.in_cell(column, "the cell is empty", "fill it, or remove the row"));
        }
        let (number, unit) = split(text);
        // Price lists have `1,952 GiB`. Beside decimal points, nobody means that as a fraction.
        let is_grouped = self.table.decimal_point
            && !self.table.decimal_comma
            && unit.split(' ').next().is_some_and(|it| it.ends_with('B'))
            && could_be_thousands(number, ',');
        let number = &*if is_grouped { number.replace(',', "").into() } else { Cow::from(number) };
        if could_be_thousands(number, if self.table.decimal_comma { '.' } else { ',' }) {
            let remedy = "write thousands with no separator, and decimals with a point throughout";
            return Err(self.refuse(column, "could have decimals or thousands", remedy));
        }
        let Some(value) = number::value(number) else {
            let remedy = "write a number such as `1200.5`, with nothing before it";
            return Err(self.refuse(column, "is not a number", remedy));
        };
        if value < 0.0 {
            return Err(self.refuse(column, "is negative", "write zero or more"));
        }
        let unit = if unit.is_empty() { self.table.unit(column).unwrap_or("") } else { unit };
        Ok((value.abs(), unit))
    }

    /// A whole number.
    pub(crate) fn count(self, column: Column) -> Result<u64, Error> {
        match self.quantity(column)? {
            _ if !split(self.text(column)).1.is_empty() => {
                Err(self.refuse(column, "is not a plain number", "write the number alone"))
            }
            (value, _) if value.fract() == 0.0 && value <= MOST_COUNT => Ok(value as u64),
            _ => Err(self.refuse(column, "is not a count", "write a whole number such as `4`")),
        }
    }

    fn amount<T>(
        self,
        column: Column,
        text: &'table str,
        parse: fn(&str) -> Result<T, AmountError>,
        hint: &str,
    ) -> Result<T, Error> {
        let (value, unit) = self.quantity_in(column, text)?;
        // Rounding keeps a tiny exponent from becoming hundreds of digits.
        let value = if value < 1.0 { (value * 1e15).round() / 1e15 } else { value };
        parse(&format!("{value}{unit}")).map_err(|error| {
            let title = quoted(&format!("{} ({hint})", self.table.name(column)));
            let or = if unit.is_empty() {
                format!("; or call the column {title}")
            } else {
                String::new()
            };
            self.in_cell(column, error.cause(), &format!("{}{or}", error.remedy()))
        })
    }

    /// A size. The cell or the column's title gives the unit.
    pub(crate) fn size(self, column: Column) -> Result<Bytes, Error> {
        self.size_in(column, self.text(column))
    }

    /// As [`Row::size`], for `text` that is a part of the cell.
    pub(crate) fn size_in(self, column: Column, text: &'table str) -> Result<Bytes, Error> {
        self.amount(column, text, amount::size, "GiB")
    }

    /// A length of time. The cell or the column's title gives the unit, or it is `[D-]HH:MM:SS`.
    pub(crate) fn time(self, column: Column) -> Result<Duration, Error> {
        // To a spreadsheet `1:30` is an hour and a half, and to Slurm a minute and a half.
        let text = self.text(column);
        match clock(text) {
            Some(span) if text.matches(':').count() == 2 => Ok(span.into()),
            Some(_) => {
                Err(self.refuse(column, "could be hours or minutes", "write it as HH:MM:SS"))
            }
            None => self.amount(column, text, amount::time, "s"),
        }
    }

    /// An amount of CPU: `2`, `2 cores` or `200%`.
    pub(crate) fn cores(self, column: Column) -> Result<Cores, Error> {
        let (value, unit) = self.quantity(column)?;
        // Price lists have `2 vCPU(s)`, and `2 vCPUs for a 4h 48m burst`.
        let word = unit.split(" for ").next().unwrap_or(unit).trim_end_matches("(s)");
        let is_cores = ["", "core", "cpu", "cpus", "vcpu", "vcpus"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(word));
        match Cores::new(value).filter(|_| is_cores) {
            Some(cores) => Ok(cores),
            None => self.amount(column, self.text(column), amount::cores, "cores"),
        }
    }

    /// A yes or a no.
    pub(crate) fn flag(self, column: Column) -> Result<bool, Error> {
        match self.text(column).to_lowercase().as_str() {
            "yes" | "y" | "true" | "x" | "1" => Ok(true),
            "no" | "n" | "false" | "0" => Ok(false),
            _ => Err(self.refuse(column, "is neither yes nor no", "write one of them")),
        }
    }

    /// A share of a whole: `0.25` or `25%`.
    pub(crate) fn fraction(self, column: Column) -> Result<Fraction, Error> {
        let fraction = match self.quantity(column)? {
            (value, "") => Fraction::new(value),
            (value, "%") => Fraction::new(value / 100.0),
            _ => None,
        };
        let remedy = "write a number from 0 to 1, or a percentage up to `100%`";
        fraction.ok_or_else(|| self.refuse(column, "is not a share of a whole", remedy))
    }
}

/// `[D-]HH:MM:SS`, or `MM:SS` with or without decimals.
pub(crate) fn clock(text: &str) -> Option<Span> {
    let (days, rest) = text.split_once('-').unwrap_or(("0", text));
    let (rest, seconds) = rest.rsplit_once(':')?;
    let (hours, minutes) = rest.split_once(':').unwrap_or(("0", rest));
    let whole = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let minutes = (whole(days)? * 24 + whole(hours)?) * 60 + whole(minutes)?;
    let seconds = seconds.parse().ok().filter(|seconds| (0.0..60.0).contains(seconds))?;
    Some(Span::secs(minutes * 60) + Span::from_secs_f64(seconds))
}

//! Counts, sizes, times, rates and percentages, as people write them and as we print them.

pub mod amount;
mod number;
mod rate;
mod share;
mod size;
mod time;

pub use rate::Rate;
pub(crate) use share::{parse_cores, parse_fraction, print_percent};
pub(crate) use time::{parse_period, print_time};

use std::time::Duration;

use number::{Number, too_large};
use rt_core::Bytes;

use crate::error::{Fault, Parsed, quoted};
use crate::file::Printed;

/// The base unit of the amounts of a domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Whole things, such as threads or licences.
    Count,
    /// Bytes.
    Bytes,
    /// Nanoseconds of CPU time.
    Nanoseconds,
}

impl Unit {
    /// The unit of an amount or a rate in a domain of the program's own: a size if it has letters.
    pub(crate) fn written_in(text: &str) -> Self {
        let amount = text.split('/').next().unwrap_or(text);
        let is_size = amount.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            && amount.contains(char::is_alphabetic);
        if is_size { Self::Bytes } else { Self::Count }
    }

    /// Reads an amount in this unit.
    pub(crate) fn parse(self, text: &str) -> Parsed<u64> {
        match self {
            Self::Count => parse_count(text),
            Self::Bytes => size::parse(text),
            Self::Nanoseconds => time::parse(text),
        }
    }

    /// `amount`, exactly.
    pub(crate) fn exact(self, amount: u64) -> String {
        match self {
            Self::Count => amount.to_string(),
            Self::Bytes => size::print(amount),
            Self::Nanoseconds => print_time(Duration::from_nanos(amount)),
        }
    }

    /// `amount` as the file has it.
    pub(crate) fn print(self, amount: u64) -> Printed {
        match self {
            Self::Count => Printed::Count(amount),
            _ => Printed::Text(self.exact(amount)),
        }
    }

    /// A measured `amount`, rounded for people.
    pub(crate) fn rounded(self, amount: f64) -> String {
        let hundredths = |value: f64| (value * 100.0).round() / 100.0;
        match self {
            Self::Count => hundredths(amount).to_string(),
            Self::Bytes if amount < 0.0 => format!("-{}", Bytes::new(-amount as u64)),
            Self::Bytes => Bytes::new(amount as u64).to_string(),
            Self::Nanoseconds => format!("{}s", hundredths(amount / 1e9)),
        }
    }
}

const COUNT_REMEDY: &str = "this is counted, so write a whole number with no unit, such as `15`";

pub(crate) fn parse_count(text: &str) -> Parsed<u64> {
    let (number, rest) = Number::split(text, COUNT_REMEDY)?;
    if !rest.is_empty() || !number.is_whole() {
        return Err(Fault::new(format!("{} is not a whole number", quoted(text)), COUNT_REMEDY));
    }
    number.times(1).ok_or_else(|| too_large(text))
}

/// Reads a count from 1 to `most`.
pub(crate) fn parse_count_up_to(text: &str, most: u32) -> Parsed<u32> {
    let count = u32::try_from(parse_count(text)?).ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| {
        let remedy = format!("write a number that is at least 1 and at most {most}");
        Fault::new(format!("{} is out of range", quoted(text)), remedy)
    })
}

/// The fault of a `kind` of value whose `unit` is missing or unknown.
fn bad_unit(text: &str, unit: &str, kind: &str, remedy: &str) -> Fault {
    let cause = if unit.is_empty() {
        format!("{} has no unit, and {kind} needs one", quoted(text))
    } else {
        format!("{} is not a unit of {kind}", quoted(unit))
    };
    Fault::new(cause, remedy)
}

/// `amount` in the largest of `units` that divides it. One of them is the base unit.
fn in_largest_unit(amount: u64, units: impl Iterator<Item = (&'static str, u64)>) -> String {
    let exact = units.filter(|(_, factor)| amount.is_multiple_of(*factor));
    let (name, factor) = exact.max_by_key(|(_, factor)| *factor).unwrap_or(("", 1));
    format!("{}{name}", amount / factor)
}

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
use rt_core::{Bytes, Unit};

use crate::error::{Fault, Parsed, quoted};
use crate::file::Printed;

/// The unit of an amount or a rate in a domain of the program's own: a size if it has letters.
pub(crate) fn unit_of(text: &str) -> Unit {
    let amount = text.split('/').next().unwrap_or(text);
    let is_size = amount.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && amount.contains(char::is_alphabetic);
    if is_size { Unit::Bytes } else { Unit::Count }
}

/// How the amounts of a [`Unit`] are written.
pub(crate) trait Written: Copy {
    /// Reads an amount in this unit.
    fn parse(self, text: &str) -> Parsed<u64>;
    /// `amount`, exactly.
    fn exact(self, amount: u64) -> String;
    /// `amount` as the file has it.
    fn print(self, amount: u64) -> Printed;
    /// A measured `amount`, rounded for people.
    fn rounded(self, amount: f64) -> String;
}

impl Written for Unit {
    fn parse(self, text: &str) -> Parsed<u64> {
        match self {
            Self::Bytes => size::parse(text),
            Self::Microseconds => time::parse(text).map(|nanos| nanos.div_ceil(1000)),
            Self::Count => parse_count(text),
        }
    }

    fn exact(self, amount: u64) -> String {
        match self {
            Self::Bytes => size::print(amount),
            Self::Microseconds => print_time(Duration::from_micros(amount)),
            Self::Count => amount.to_string(),
        }
    }

    fn print(self, amount: u64) -> Printed {
        match self {
            Self::Count => Printed::Count(amount),
            Self::Bytes | Self::Microseconds => Printed::Text(self.exact(amount)),
        }
    }

    fn rounded(self, amount: f64) -> String {
        let hundredths = |value: f64| (value * 100.0).round() / 100.0;
        match self {
            Self::Bytes if amount < 0.0 => format!("-{}", Bytes::new(-amount as u64)),
            Self::Bytes => Bytes::new(amount as u64).to_string(),
            Self::Microseconds => format!("{}s", hundredths(amount / 1e6)),
            Self::Count => hundredths(amount).to_string(),
        }
    }
}

/// Refuses the ways in which other tools say that there is no limit, and passes on any other `text`.
pub(crate) fn as_limit(text: &str) -> Parsed<&str> {
    let words = ["-1", "none", "unlimited", "max", "inf", ".inf", "infinity"];
    if words.iter().any(|word| word.eq_ignore_ascii_case(text)) {
        let cause = format!("{} is no amount", quoted(text));
        return Err(Fault::new(cause, "for no limit, leave the key out"));
    }
    Ok(text)
}

const COUNT_REMEDY: &str = "this is counted, so write a whole number with no unit, such as `15`";

pub(crate) fn parse_count(text: &str) -> Parsed<u64> {
    let (number, rest) = Number::split(text, COUNT_REMEDY)?;
    if !rest.is_empty() || !number.is_whole() {
        return Err(Fault::new(format!("{} is not a whole number", quoted(text)), COUNT_REMEDY));
    }
    if number.divisor == 1000 {
        let cause = format!("{} has a point, which could mean decimals or thousands", quoted(text));
        return Err(Fault::new(cause, "write a whole number with no separator"));
    }
    number.times(1).ok_or_else(|| too_large(text))
}

/// An amount of work, which may be a fraction or have an exponent.
#[cfg(feature = "share")]
pub(crate) fn parse_work(text: &str) -> Parsed<f64> {
    let work = text.trim().replace('_', "").parse().ok();
    work.filter(|work: &f64| work.is_finite() && *work > 0.0).ok_or_else(|| {
        Fault::new(
            format!("{} is no amount of work", quoted(text)),
            "write a number above zero, such as 12000 or 2.5e-3",
        )
    })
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

//! Percentages and amounts of CPU, both to the nearest billionth.

use rt_core::{Cores, Fraction};

use super::bad_unit;
use super::number::{Number, too_large};
use crate::error::{Fault, Parsed, quoted};

const WHOLE: u64 = 1_000_000_000;
const PERCENT: u64 = WHOLE / 100;
/// Up to here, an `f64` holds every billionth.
const MAX_CORES: u64 = 1_000_000;

/// Reads a percentage from 0 to 100.
pub(crate) fn parse_fraction(text: &str) -> Parsed<Fraction> {
    const REMEDY: &str = "write a percentage from `0%` to `100%`";
    let (number, unit) = Number::split(text, REMEDY)?;
    if unit != "%" {
        return Err(bad_unit(text, unit, "a percentage", REMEDY));
    }
    let fraction =
        number.times(PERCENT).and_then(|parts| Fraction::new(parts as f64 / WHOLE as f64));
    fraction.ok_or_else(|| Fault::new(format!("{} is more than the whole", quoted(text)), REMEDY))
}

pub(crate) fn parse_cores(text: &str) -> Parsed<Cores> {
    const REMEDY: &str =
        "write a percentage of one core, such as `75%`, or cores, such as `1.5 cores`";
    let (number, unit) = Number::split(text, REMEDY)?;
    let factor = match unit.to_ascii_lowercase().as_str() {
        "%" => PERCENT,
        "core" | "cores" => WHOLE,
        _ => return Err(bad_unit(text, unit, "an amount of CPU", REMEDY)),
    };
    let parts = number.times(factor).filter(|parts| *parts <= MAX_CORES * WHOLE);
    parts.and_then(|parts| Cores::new(parts as f64 / WHOLE as f64)).ok_or_else(|| too_large(text))
}

/// `share`, where 1 is the whole, as a percentage that reads back the same.
pub(crate) fn print_percent(share: f64) -> String {
    format!("{}%", (share * WHOLE as f64).round() / PERCENT as f64)
}

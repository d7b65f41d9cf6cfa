//! Rates, such as `50MiB/s`, `5/min` or `3/10s`.

use std::time::Duration;

use rt_core::Unit;

use super::number::{Number, too_large};
use super::{Written, parse_period, print_time, time};
use crate::error::{Fault, Parsed, quoted};

const REMEDY: &str = "write an amount for each time, such as `50MiB/s`, `100/s` or `5/min`";

/// An amount for each period. Neither is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The amount, in base units.
    pub amount: u64,
    /// The period.
    pub per: Duration,
}

impl Rate {
    /// Base units per second.
    pub(crate) fn per_second(self) -> f64 {
        self.amount as f64 / self.per.as_secs_f64()
    }

    pub(crate) fn parse(text: &str, unit: Unit) -> Parsed<Self> {
        let Some((amount, per)) = text.split_once('/') else {
            return Err(Fault::new(format!("{} is not a rate", quoted(text)), REMEDY));
        };
        let (amount, per) = (amount.trim(), per.trim());
        let per = if per.starts_with(char::is_alphabetic) || per.is_empty() {
            Duration::from_nanos(time::unit_nanos(text, per)?)
        } else {
            parse_period(per)?
        };
        let rate = match Number::split(amount, REMEDY)? {
            (count, "") if unit == Unit::Count => {
                Self::in_whole_units(count, per).ok_or_else(|| too_large(text))?
            }
            _ => Self { amount: unit.parse(amount)?, per },
        };
        if rate.amount == 0 {
            let cause = format!("{} is no rate at all", quoted(text));
            return Err(Fault::new(cause, "write a rate above zero"));
        }
        Ok(rate)
    }

    /// Stretches the period until the count is whole: `0.5/s` is `1/2s`.
    fn in_whole_units(count: Number, per: Duration) -> Option<Self> {
        let Number { mut digits, mut divisor } = count;
        for factor in [2, 5] {
            while digits.is_multiple_of(factor) && divisor.is_multiple_of(factor) {
                (digits, divisor) = (digits / factor, divisor / factor);
            }
        }
        let nanos = per.as_nanos().checked_mul(divisor)?.try_into().ok()?;
        Some(Self { amount: digits.try_into().ok()?, per: Duration::from_nanos(nanos) })
    }

    pub(crate) fn print(self, unit: Unit) -> String {
        let per = print_time(self.per);
        let one_unit = per.strip_prefix('1').filter(|name| name.starts_with(char::is_alphabetic));
        format!("{}/{}", unit.exact(self.amount), one_unit.unwrap_or(&per))
    }
}

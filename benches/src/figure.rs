//! The kinds of figure that a table can hold.

use std::time::Duration;

use rt_core::Bytes;
use serde::{Deserialize, Serialize};

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Time.
    Seconds,
    /// Memory or data.
    Bytes,
    /// Hundredths.
    Percent,
    /// Whatever the name of the case says.
    Plain,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Seconds => {
                let (scale, name) = [(1.0, "s"), (1e3, "ms"), (1e6, "µs")]
                    .into_iter()
                    .find(|(scale, _)| value.abs() * scale >= 1.0)
                    .unwrap_or((1e9, "ns"));
                format!("{} {name}", rounded(value * scale))
            }
            Self::Bytes => Bytes::new(value.round() as u64).to_string(),
            Self::Percent => format!("{}%", rounded(value)),
            Self::Plain => rounded(value),
        }
    }
}

/// Three significant digits, and four just above 1, where tenths of a percent matter.
fn rounded(value: f64) -> String {
    let size = value.abs();
    let digits = if (1.0..1.2).contains(&size) { 4.0 } else { 3.0 };
    let decimals = if size == 0.0 { 0.0 } else { digits - 1.0 - size.log10().floor() };
    format!("{value:.*}", decimals as usize)
}

/// A measured quantity.
pub trait Figure: Copy {
    /// What [`Figure::value`] counts.
    const UNIT: Unit;

    /// The quantity as a number.
    fn value(self) -> f64;
}

/// Nanoseconds. Unlike a [`Duration`] it keeps fractions, and a difference may be negative.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Nanos(pub f64);

/// A percentage, or a difference in percentage points.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Percent(pub f64);

macro_rules! figures {
    ($($type:ty: $unit:ident, $value:expr;)*) => {$(
        impl Figure for $type {
            const UNIT: Unit = Unit::$unit;

            fn value(self) -> f64 {
                $value(self)
            }
        }
    )*};
}

figures! {
    Nanos: Seconds, |Nanos(nanos)| nanos / 1e9;
    Duration: Seconds, |time: Duration| time.as_secs_f64();
    Bytes: Bytes, |bytes: Bytes| bytes.get() as f64;
    Percent: Percent, |Percent(percent)| percent;
    f64: Plain, std::convert::identity;
}

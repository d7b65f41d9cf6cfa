//! Amounts that stand outside a policy file, such as in a flag or a table, read as a policy's are.
//!
//! ```
//! use rt_policy::amount;
//!
//! assert_eq!(amount::size("2 gib")?.get(), 1 << 31);
//! assert_eq!(amount::time("1h 30min")?.as_secs(), 5400);
//! assert_eq!(amount::time("5").unwrap_err().cause(), "`5` has no unit, and a time needs one");
//! # Ok::<(), amount::AmountError>(())
//! ```

use std::fmt;
use std::time::Duration;

use rt_core::{Bytes, Cores, Fraction};

use super::Unit;
use crate::error::{Parsed, PolicyError};

/// Why a text is not an amount. It is safe to write to a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmountError(PolicyError);

impl AmountError {
    /// What is wrong, in one line.
    pub fn cause(&self) -> &str {
        self.0.cause()
    }

    /// What to write instead.
    pub fn remedy(&self) -> &str {
        // Only a policy has keys to leave out.
        match self.0.remedy().split("for no limit").next().map(|r| r.trim_end_matches("; ")) {
            None | Some("") => "write zero or more",
            Some(remedy) => remedy,
        }
    }
}

impl fmt::Display for AmountError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause(), self.remedy())
    }
}

impl std::error::Error for AmountError {}

fn read<T>(text: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<T, AmountError> {
    parse(text.trim()).map_err(|fault| AmountError(fault.in_file("", "")))
}

/// Reads a size such as `2GiB`. A bare number is refused.
pub fn size(text: &str) -> Result<Bytes, AmountError> {
    read(text, |text| Unit::Bytes.parse(text)).map(Bytes::new)
}

/// Reads a time such as `90s` or `1h 30min`. A bare number is refused.
pub fn time(text: &str) -> Result<Duration, AmountError> {
    read(text, |text| Unit::Nanoseconds.parse(text)).map(Duration::from_nanos)
}

/// Reads an amount of CPU such as `75%` or `1.5 cores`. A bare number is refused.
pub fn cores(text: &str) -> Result<Cores, AmountError> {
    read(text, super::parse_cores)
}

/// Reads a percentage from `0%` to `100%`.
pub fn percentage(text: &str) -> Result<Fraction, AmountError> {
    read(text, super::parse_fraction)
}

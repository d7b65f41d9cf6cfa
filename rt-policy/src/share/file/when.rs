//! A time as people write it: [`When`].

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use rt_core::Moment;
use serde::{Deserialize, Serialize};

use crate::PolicyError;
use crate::error::{Fault, Parsed, quoted};
use crate::units::{parse_period, print_time};

const REMEDY: &str =
    "write a time of day as `14:00`, a date as `2026-03-02 14:00`, or a time from now as `8h`";

/// `now`, a time from now (`8h`), a time of day (`14:00`), or a date with a time (`2026-03-02 14:00`,
/// which may end in `Z` or an offset).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct When(Form);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    After(Duration),
    Daily(Time),
    Local(DateTime),
    Exact(Timestamp),
}

impl When {
    /// As soon as can be.
    pub(super) const NOW: Self = Self(Form::After(Duration::ZERO));

    pub(super) fn parse(text: &str) -> Parsed<Self> {
        let fault = |what: &str| Fault::new(format!("{} {what}", quoted(text)), REMEDY);
        // With the year first, the order of the rest is not in doubt.
        let is_slashed = text.find('/') == Some(4);
        let text = &*if is_slashed { text.replacen('/', "-", 2) } else { text.to_owned() };
        let form = if text.eq_ignore_ascii_case("now") {
            return Ok(Self::NOW);
        } else if text.contains(':') && text.chars().all(|c| c.is_ascii_digit() || c == ':') {
            match text {
                "24:00" => Ok(Time::midnight()),
                _ if text.find(':') == Some(1) => format!("0{text}").parse(),
                _ => text.parse(),
            }
            .map(Form::Daily)
        } else if !text.contains([':', '-', '/']) {
            let after =
                parse_period(text).map_err(|fault| fault.or("a time of day such as `14:00`"));
            return after.map(|after| Self(Form::After(after)));
        } else if !text.contains(':') && text.parse::<jiff::civil::Date>().is_ok() {
            return Err(fault("has no time of day"));
        } else if text.contains('[') {
            return Err(fault("names a time zone, where only an offset is read"));
        } else {
            text.parse().map(Form::Exact).or_else(|_| text.parse().map(Form::Local))
        };
        form.map(Self).map_err(|_| fault("is not a time"))
    }

    pub(super) fn is_written_like(self, other: Self) -> bool {
        std::mem::discriminant(&self.0) == std::mem::discriminant(&other.0)
    }

    /// The moment that it means to someone in `zone` at `now`, which counts from the Unix epoch. A time
    /// of day is the next such, or `now` if that is still within its minute.
    pub fn after(self, now: Moment, zone: &TimeZone) -> Moment {
        // A time that comes twice is the first of them. One that the clocks skip is read as if they had not.
        let local = |clock: DateTime| {
            let beyond = if clock.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
            moment(zone.to_timestamp(clock).unwrap_or(beyond))
        };
        match self.0 {
            Form::After(after) => now + after,
            Form::Exact(time) => moment(time),
            Form::Local(time) => local(time),
            Form::Daily(time) => {
                let today = clock_at(now, zone).date();
                let first = local(today.to_datetime(time));
                if now.saturating_since(first) < Duration::from_mins(1) {
                    return first.max(now);
                }
                local(today.tomorrow().unwrap_or(today).to_datetime(time))
            }
        }
    }
}

/// What the clocks in `zone` show at `moment`, as in `2026-03-02 14:00:00`.
pub fn local_time(moment: Moment, zone: &TimeZone) -> String {
    clock_at(moment, zone).to_string().replace('T', " ")
}

/// To the second.
fn clock_at(moment: Moment, zone: &TimeZone) -> DateTime {
    let seconds = moment.saturating_since(Moment::ORIGIN).as_secs().try_into().ok();
    let time = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
    zone.to_datetime(time.unwrap_or(Timestamp::MAX))
}

fn moment(time: Timestamp) -> Moment {
    Moment::ORIGIN + Duration::try_from(time.as_duration()).unwrap_or_default()
}

impl FromStr for When {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        Self::parse(text.trim()).map_err(|fault| fault.in_file("the time", ""))
    }
}

impl TryFrom<String> for When {
    type Error = PolicyError;

    fn try_from(text: String) -> Result<Self, PolicyError> {
        text.parse()
    }
}

impl From<When> for String {
    fn from(when: When) -> Self {
        when.to_string()
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = |time: Time| {
            let text = time.to_string();
            text.strip_suffix(":00").unwrap_or(&text).to_owned()
        };
        match self.0 {
            Form::After(Duration::ZERO) => f.write_str("now"),
            Form::After(after) => f.write_str(&print_time(after)),
            Form::Daily(time) => f.write_str(&clock(time)),
            Form::Local(time) => write!(f, "{} {}", time.date(), clock(time.time())),
            Form::Exact(time) => write!(f, "{time}"),
        }
    }
}

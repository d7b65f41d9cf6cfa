//! The `progress` section.

use std::time::Duration;

use crate::error::Parsed;
use crate::file::{Fields, Key, Node, Printed, Shape};
use crate::units::{parse_period, print_time};

pub(crate) const KEYS: &[Key] = &[
    Key::new(
        "window",
        Shape::Text("5s"),
        "The time over which the recent rate is measured. The default is 5s.",
    ),
    Key::new(
        "stall_after",
        Shape::Text("10min"),
        "How long without progress counts as a stall, or never. The default is 10min.",
    ),
];

/// How progress is measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgressPolicy {
    /// The time over which the recent rate is measured.
    pub window: Duration,
    /// How long without progress counts as a stall. `None` is never.
    pub stall_after: Option<Duration>,
}

impl Default for ProgressPolicy {
    fn default() -> Self {
        Self { window: Duration::from_secs(5), stall_after: Some(Duration::from_mins(10)) }
    }
}

impl ProgressPolicy {
    pub(crate) fn read(node: &Node) -> Parsed<Self> {
        let fields = Fields::new(node, "`progress`", KEYS)?;
        let default = Self::default();
        let time_or_never = |text: &str| {
            if text.eq_ignore_ascii_case("never") {
                return Ok(None);
            }
            parse_period(text).map(Some).map_err(|fault| fault.or("`never`"))
        };
        Ok(Self {
            window: fields.parse("window", parse_period)?.unwrap_or(default.window),
            stall_after: fields.parse("stall_after", time_or_never)?.unwrap_or(default.stall_after),
        })
    }

    pub(crate) fn print(&self) -> Printed {
        let stall_after = self.stall_after.map_or_else(|| "never".to_owned(), print_time);
        Printed::map([
            ("window", Some(Printed::Text(print_time(self.window)))),
            ("stall_after", Some(Printed::Text(stall_after))),
        ])
    }
}

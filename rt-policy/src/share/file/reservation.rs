//! One reservation of a jobs file.

use std::collections::HashSet;

use rt_core::{Bytes, Cores, Moment};
use serde::{Deserialize, Serialize};

use super::values::{Amount, read_name};
use super::{TimeZone, When};
use crate::PolicyError;
use crate::error::{Fault, Parsed};
use crate::file::{Fields, Key, Node, Printed, Shape};
use crate::share::calendar::DRAIN;
use crate::share::{Budget, Reservation};

pub(super) const KEYS: &[Key] = &[
    Key::new("name", Shape::Text("demo"), "Its name.").required(),
    Key::new("cpu", Shape::Text("4 cores"), "The CPU that the jobs leave free."),
    Key::new("memory", Shape::Text("16GiB"), "The memory that the jobs leave free."),
    Key::new("from", Shape::Text("14:00"), "When it begins. The default is as soon as can be."),
    Key::new(
        "until",
        Shape::Text("16:00"),
        "When it ends, or how long it lasts. The default is until it is released.",
    ),
];

/// A reservation as it is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReservationSpec {
    /// Its name.
    pub name: String,
    /// The CPU.
    pub cpu: Option<Cores>,
    /// The memory.
    pub memory: Option<Bytes>,
    /// When it begins.
    pub from: When,
    /// When it ends, as seen from its beginning.
    pub until: Option<When>,
}

impl ReservationSpec {
    /// A reservation from the options of a command: pairs of a key and its value.
    ///
    /// # Errors
    /// As for the same in a file.
    pub fn parse_flags(flags: &[(&str, &str)]) -> Result<Self, PolicyError> {
        super::read_flags(flags, Vec::new(), |node, source| {
            Self::read(node, source, &Budget::default(), &mut HashSet::new())
        })
    }

    /// What it means at `now`, in `zone`.
    pub fn at(&self, now: Moment, zone: &TimeZone) -> Reservation {
        let from = self.from.after(now, zone);
        Reservation {
            name: self.name.clone(),
            cpu: self.cpu.unwrap_or_default(),
            memory: self.memory.unwrap_or_default(),
            from: Some(from).filter(|from| *from > now),
            until: self.until.map(|until| until.after(from, zone)),
        }
    }

    pub(super) fn read(
        node: &Node,
        source: &str,
        budget: &Budget,
        taken: &mut HashSet<String>,
    ) -> Parsed<Self> {
        let fields = Fields::new(node, "a reservation", KEYS)?;
        let spec = Self {
            name: read_name(fields.required("name"), source, taken)?,
            cpu: fields.parse("cpu", |text| Cores::parse_up_to(text, budget.cpu, "the budget"))?,
            memory: fields
                .parse("memory", |text| Bytes::parse_up_to(text, budget.memory, "the budget"))?,
            from: fields.parse("from", When::parse)?.unwrap_or(When::NOW),
            until: fields.parse("until", When::parse)?,
        };
        // Other cases depend on the time and the zone, and are refused when it is made.
        let from = spec.from.after(Moment::ORIGIN, &TimeZone::UTC);
        let ends_first = spec.until.is_some_and(|until| {
            until == When::NOW
                || until.is_written_like(spec.from) && until.after(from, &TimeZone::UTC) <= from
        });
        let (key, cause, remedy) = if spec.name == DRAIN {
            ("name", "`drain` is the name of a drain", "choose another name")
        } else if spec.cpu.is_none() && spec.memory.is_none() {
            ("name", "the reservation is of nothing", "add `cpu`, `memory` or both")
        } else if ends_first {
            ("until", "the reservation does not end after it begins", "let it end later")
        } else {
            return Ok(spec);
        };
        Err(fields.required(key).node.blame(Fault::new(cause, remedy)))
    }

    pub(super) fn print(&self) -> Printed {
        let time = |when: When| Printed::Text(when.to_string());
        Printed::map([
            ("name", Some(Printed::text(&self.name))),
            ("cpu", self.cpu.map(Amount::print)),
            ("memory", self.memory.map(Amount::print)),
            ("from", Some(time(self.from))),
            ("until", self.until.map(time)),
        ])
    }
}

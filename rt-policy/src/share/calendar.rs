//! What is set aside, and when: [`Calendar`].

use std::time::Duration;

use rt_core::{Bytes, Cores, Moment};
use serde::{Deserialize, Serialize};

use super::Amounts;
use super::needs::Room;

/// CPU and memory that the jobs leave free for a time. It usually comes from a
/// [`ReservationSpec`](super::ReservationSpec).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// Its name. Another of that name replaces it.
    pub name: String,
    /// The CPU.
    pub cpu: Cores,
    /// The memory.
    pub memory: Bytes,
    /// When it begins. `None` asks for as soon as the jobs can make way.
    pub from: Option<Moment>,
    /// When it ends. `None` is when it is released.
    pub until: Option<Moment>,
}

/// The name of the reservation that drains the machine.
pub(super) const DRAIN: &str = "drain";

/// A reservation that has been accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lease {
    pub(super) terms: Reservation,
    pub(super) has_begun: bool,
}

impl Lease {
    pub(super) fn from(&self) -> Moment {
        self.terms.from.unwrap_or_default()
    }

    pub(super) fn is_over(&self, now: Moment) -> bool {
        self.terms.until.is_some_and(|until| until <= now)
    }

    pub(super) fn holds_at(&self, moment: Moment) -> bool {
        self.from() <= moment && !self.is_over(moment)
    }

    pub(super) fn is_drain(&self) -> bool {
        self.terms.name == DRAIN
    }

    /// A drain sets nothing aside, since the jobs that cannot save themselves run on through it.
    pub(super) fn room(&self) -> Room {
        let amounts = Amounts { cpu: self.terms.cpu, memory: self.terms.memory };
        if self.is_drain() { Room::default() } else { amounts.into() }
    }

    /// How a reason speaks of it.
    pub(super) fn title(&self) -> String {
        if self.is_drain() {
            "the drain".to_owned()
        } else {
            format!("the reservation `{}`", self.terms.name)
        }
    }
}

/// The leases, by their starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Calendar(pub(super) Vec<Lease>);

impl Calendar {
    /// Adds `terms` in place of any lease of their name.
    pub(super) fn put(&mut self, terms: Reservation) {
        self.0.retain(|lease| lease.terms.name != terms.name);
        self.0.push(Lease { terms, has_begun: false });
        self.0.sort_by_key(Lease::from);
    }

    pub(super) fn taken_at(&self, moment: Moment) -> Room {
        let rooms = self.0.iter().filter(|lease| lease.holds_at(moment)).map(Lease::room);
        rooms.fold(Room::default(), |sum, room| Room {
            cpu: sum.cpu + room.cpu,
            memory: sum.memory + room.memory,
        })
    }

    /// The most that is taken at any time from `from` and before `until`.
    pub(super) fn most_taken(&self, from: Moment, until: Option<Moment>) -> Room {
        let is_within = |start: &Moment| from < *start && until.is_none_or(|until| *start < until);
        let starts = self.0.iter().map(Lease::from).filter(is_within);
        starts.map(|start| self.taken_at(start)).fold(self.taken_at(from), |most, room| Room {
            cpu: most.cpu.max(room.cpu),
            memory: most.memory.max(room.memory),
        })
    }

    /// What is left of `budget` from `moment` and for `span`.
    pub(super) fn left(&self, budget: Room, moment: Moment, span: Duration) -> Room {
        let taken = self.most_taken(moment, Some(moment + span));
        Room {
            cpu: budget.cpu.saturating_sub(taken.cpu),
            memory: budget.memory.saturating_sub(taken.memory),
        }
    }

    pub(super) fn drain(&self) -> Option<&Lease> {
        self.0.iter().find(|lease| lease.is_drain())
    }
}

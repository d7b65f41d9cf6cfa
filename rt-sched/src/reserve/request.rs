//! A job with a deadline and a price, and what it pays.

use std::time::Duration;

use crate::model::{Resources, Span, Time};

/// The dissertation's linear price of a core for an hour.
const CORE_HOUR: f64 = 0.104;

/// How a job's need changes when half of its time has passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    /// It does not.
    #[default]
    Constant,
    /// From all of its need to half.
    Falling,
    /// From half of its need to all.
    Rising,
}

/// What a job that is not urgent pays when it has waited `late` hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lateness {
    /// Its price over `1 + late`.
    #[default]
    Inverse,
    /// Its price less `late`, and never under zero.
    Linear,
}

/// The jobs that machines are kept for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Favour {
    /// Those that run at least so long. No job pays unless it meets its deadline.
    Long(Duration),
    /// The urgent ones, which pay only if they meet their deadline. The others pay less for waiting.
    Urgent(Lateness),
}

/// Jobs of 2.06 hours or more, as in the dissertation.
impl Default for Favour {
    fn default() -> Self {
        Self::Long(Duration::from_secs(7416))
    }
}

/// A job whose length is known. It is not stopped or moved once it runs.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Request {
    /// When it is asked for.
    pub(super) submit: Time,
    /// How long it runs: at least a millisecond.
    pub(super) length: Span,
    /// The most that each of its pieces needs. A piece sits on one machine, and all start together.
    pub(super) pieces: Vec<Resources>,
    /// When it is to have ended.
    pub(super) deadline: Time,
    /// What it pays at the most.
    pub(super) price: f64,
    /// Whether [`Favour::Urgent`] includes it.
    pub(super) is_urgent: bool,
    /// How its need changes.
    pub(super) profile: Profile,
}

impl Request {
    /// A job of one piece, which may wait for a tenth of its length, and pays 0.104 for a core-hour.
    pub(super) fn new(submit: Time, length: Span, need: Resources) -> Self {
        let length = length.max(Span::millis(1));
        Self {
            submit,
            length,
            pieces: vec![need],
            deadline: submit + length + Span::millis(length.as_millis() / 10),
            price: CORE_HOUR * need.cpu as f64 / Resources::CORE as f64 * length.as_hours(),
            is_urgent: false,
            profile: Profile::Constant,
        }
    }

    pub(super) fn total(&self) -> Resources {
        self.pieces.iter().copied().sum()
    }

    /// The last start with which it meets its deadline.
    pub(super) fn latest(&self) -> Time {
        self.deadline - self.length
    }
}

impl Favour {
    /// Whether machines are kept for `request`.
    pub(super) fn includes(self, request: &Request) -> bool {
        match self {
            Self::Long(least) => request.length >= Span::from(least),
            Self::Urgent(_) => request.is_urgent,
        }
    }

    /// How `request` pays for waiting, or `None` if only its deadline counts.
    pub(super) fn lateness(self, request: &Request) -> Option<Lateness> {
        match self {
            Self::Urgent(lateness) if !request.is_urgent => Some(lateness),
            _ => None,
        }
    }

    /// What `request` pays if it ends at `end`.
    pub(super) fn utility(self, request: &Request, end: Time) -> f64 {
        let late = (end - request.submit - request.length).as_hours();
        match self.lateness(request) {
            Some(Lateness::Inverse) => request.price / (1.0 + late),
            Some(Lateness::Linear) => (request.price - late).max(0.0),
            None if end <= request.deadline => request.price,
            None => 0.0,
        }
    }

    /// The last start that is worth anything.
    pub(super) fn last_start(self, request: &Request) -> Time {
        match self.lateness(request) {
            Some(Lateness::Inverse) => Time::NEVER,
            Some(Lateness::Linear) => request.submit + Span::from_secs_f64(3600.0 * request.price),
            None => request.latest(),
        }
    }
}

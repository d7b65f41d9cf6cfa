//! The words for a change in how the work goes: [`news`].

use rt_progress::Event;

use crate::{rate, roughly};

/// What to tell the user of `event`, if anything.
pub fn news(event: &Event) -> Option<String> {
    Some(match *event {
        Event::PhaseChange { from, to } => {
            format!("the pace has changed from {} to {}", rate(from), rate(to))
        }
        Event::Stall { idle } => {
            format!("warning: stalled, with no progress for {}", roughly(idle))
        }
        Event::Recovery { idle } => format!("making progress again after {}", roughly(idle)),
    })
}

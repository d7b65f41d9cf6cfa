//! When a rule fires, given the values that it sees.

use std::time::Duration;

use rt_core::Moment;

use super::condition::{Condition, Level, Side, Window};

/// A rule re-arms once the value is this share of the threshold back from it,
const MARGIN: f64 = 0.05;
/// and has stayed there for this time, or for its averaging time if that is longer.
const CALM: Duration = Duration::from_secs(1);

/// What a rule remembers of its own firing.
#[derive(Clone, Debug, Default)]
pub(super) struct Trigger {
    fired: bool,
    calm_since: Option<Moment>,
    suspended_until: Option<Moment>,
}

/// Which of a rule's actions are due.
#[derive(Clone, Copy, Default)]
pub(super) struct Due {
    /// The condition has just become true, so all are.
    pub(super) all: bool,
    pub(super) suspension: bool,
}

impl Trigger {
    /// Judges `value`, which cannot be expected to pass `ceiling`, for a rule that may have a
    /// `suspension` among its actions.
    pub(super) fn judge(
        &mut self,
        now: Moment,
        when: &Condition,
        (value, ceiling): (f64, f64),
        suspension: Option<Duration>,
    ) -> Due {
        let level = when.level.value();
        let (holds, is_calm) = match when.side {
            Side::Above => (value > level, value <= level * (1.0 - MARGIN)),
            Side::Below => (value < level, value >= (level * (1.0 + MARGIN)).min(ceiling)),
        };
        let was_suspended = self.suspended_until.is_some();
        self.suspended_until.take_if(|until| now >= *until);

        // The calm that the rule's own suspension brings says nothing about the job.
        if is_calm && !holds && !was_suspended {
            let since = *self.calm_since.get_or_insert(now);
            self.fired &= now.saturating_since(since) < calm_time(when);
        } else {
            self.calm_since = None;
        }
        if !holds {
            return Due::default();
        }

        // A pause lowers CPU use and rates. It changes nothing else, so there the job gets to
        // run until the next reading, or it would be frozen for good.
        let pause_helps =
            when.side == Side::Above && matches!(when.level, Level::Cpu(_) | Level::Rate(..));
        let may_suspend = self.suspended_until.is_none() && (pause_helps || !was_suspended);
        let suspension = suspension.filter(|_| may_suspend);
        if let Some(time) = suspension {
            self.suspended_until = Some(now + time);
        }
        Due { all: !std::mem::replace(&mut self.fired, true), suspension: suspension.is_some() }
    }

    /// Notes a reading without a value: time that we did not see is not calm.
    pub(super) fn miss(&mut self) {
        self.calm_since = None;
    }
}

fn calm_time(when: &Condition) -> Duration {
    match when.average_over {
        Some(Window::Time(time)) => time.max(CALM),
        _ => CALM,
    }
}

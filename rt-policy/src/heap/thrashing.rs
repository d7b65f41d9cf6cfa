//! Notices a heap that takes most of its program's time: [`Thrashing`].

use std::fmt;
use std::time::Duration;

use rt_core::{Bytes, Fraction, Moment};

use super::history::History;

/// A heap thrashes once it has lost over the first share of the time for [`PATIENCE`], and has
/// recovered once it loses under the second.
const SHARES: (f64, f64) = (0.5, 0.2);
const PATIENCE: Duration = Duration::from_secs(5);

/// A size is enough if it leaves the program within this many times its best time.
const ENOUGH: f64 = 1.1;

/// A heap has lost most of the time for a while. It displays as the end of a sentence about the heap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thrashing {
    share: Fraction,
    limit: Bytes,
    /// By its curve: the size that would be enough, and how many times as fast that would be.
    remedy: Option<(Bytes, f64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Watch {
    since: Option<Moment>,
    is_told: bool,
}

impl Watch {
    /// Gives each spell once.
    pub(super) fn look(
        &mut self,
        history: &History,
        limit: Bytes,
        now: Moment,
    ) -> Option<Thrashing> {
        let share = history.recent.lost / history.recent.seconds;
        self.is_told &= share > SHARES.1;
        self.since = self.since.or(Some(now)).filter(|_| share > SHARES.0);
        if now.saturating_since(self.since?) < PATIENCE
            || std::mem::replace(&mut self.is_told, true)
        {
            return None;
        }
        let remedy = history.has_curve().then(|| history.recent.curve()).and_then(|curve| {
            let enough = curve.size_for(ENOUGH * curve.time(Bytes::new(u64::MAX)));
            (enough > limit).then(|| (enough, curve.time(limit) / curve.time(enough)))
        });
        Some(Thrashing { share: Fraction::clamped(share), limit, remedy })
    }
}

impl fmt::Display for Thrashing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (percent, limit) = (100.0 * self.share.get(), self.limit);
        write!(f, "is thrashing: its limit of {limit} costs {percent:.0}% of the program's time")?;
        match self.remedy {
            Some((size, times)) => write!(f, "; with {size} it would run {times:.1} times as fast"),
            None => f.write_str("; give it more memory"),
        }
    }
}

//! Tells of the balloon's decisions, without flooding the event log: [`Log`].

use std::time::Duration;

use rt_control::logs::FloodGuard;
use rt_policy::BalloonDecision;

use crate::journal::{Event, Journal};

/// So many decisions are logged as they come, which is more than a whole search makes.
const BURST: u32 = 40;
/// Beyond those, one is logged in this time.
const SPACING: Duration = Duration::from_secs(30);
/// A program has this long to count its first work.
const SET_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Log {
    flood: FloodGuard,
    unlogged: u64,
    has_looked_for_work: bool,
}

impl Log {
    pub(super) fn record(
        &mut self,
        journal: &Journal,
        elapsed: Duration,
        decision: &BalloonDecision,
    ) {
        if let Some(warning) = decision.warning() {
            journal.warn(warning);
        }
        if let Some(unlogged) = self.admit(elapsed) {
            journal.record(Event::of_balloon(decision, unlogged));
        }
    }

    /// If a decision may be logged now, how many were left out before it.
    fn admit(&mut self, now: Duration) -> Option<u64> {
        if !self.flood.admits(now, BURST, SPACING) {
            self.unlogged += 1;
            return None;
        }
        Some(std::mem::take(&mut self.unlogged))
    }

    pub(super) fn mind_progress(&mut self, journal: &Journal, elapsed: Duration, work: f64) {
        if elapsed >= SET_UP
            && !std::mem::replace(&mut self.has_looked_for_work, true)
            && work == 0.0
        {
            journal.warn("the balloon takes no CPU, since the program has counted no progress yet");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_thinned_out_and_what_is_left_out_is_counted() {
        let mut log = Log::default();
        let logged =
            Vec::from_iter((0..=3600).filter_map(|second| log.admit(Duration::from_secs(second))));
        assert_eq!(logged[..40], [0; 40]);
        assert_eq!(logged.len(), 40 + 120);
        assert_eq!(logged.iter().sum::<u64>() + log.unlogged, 3601 - 160);
    }
}

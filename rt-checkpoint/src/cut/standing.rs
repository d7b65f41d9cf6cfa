//! Whether the job is saving or has stopped, and how that went.

use super::roster::{Phase, Roster};
use super::{Coordinator, running};
use crate::Reason;
use crate::lease::LOST;

impl Coordinator {
    pub(crate) fn is_saving(&self) -> bool {
        let roster = self.roster.lock();
        roster.phase == Phase::Capturing || roster.writing.is_some()
    }

    pub(crate) fn is_gathering(&self) -> bool {
        self.roster.lock().gathering().is_some()
    }

    pub(crate) fn stop_outcome(&self) -> Option<Result<u64, String>> {
        let roster = self.roster.lock();
        match &roster.phase {
            // A rank that has lost the folder may wait for the others in vain.
            Phase::Stopped(_) if roster.is_stopping() => {
                self.snapshots.fence.was_lost().then(|| Err(LOST.to_owned()))
            }
            Phase::Stopped(outcome) => Some(outcome.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        running(&self.roster.lock()).is_err()
    }

    pub(crate) fn refusal(&self) -> Option<String> {
        self.roster.lock().refusal.clone()
    }

    pub(crate) fn is_stopped_in_passing(&self) -> bool {
        self.roster.lock().is_stopped_in_passing
    }

    pub(crate) fn is_in_step(&self) -> bool {
        self.roster.lock().is_in_step()
    }

    pub(crate) fn stopped_by(&self) -> Option<(u32, Reason)> {
        self.roster.lock().stopped_by
    }

    /// Why the present cut is a stop, if it is one. No rank stops alone.
    pub(super) fn stop_reason(&self, roster: &Roster) -> Option<Reason> {
        if roster.is_in_step() { roster.agreed?.stop } else { self.alarm.stop_reason() }
    }
}

//! What the end of a try means for its job, under a supervisor and on Slurm alike: [`TryEnd`]. Pure.

use std::fmt;

use rt_control::EXIT_SAVED;
use rt_policy::recipe::Verdict;
use rt_policy::share::{Ending, Saved};
use serde::{Deserialize, Serialize};

/// A job that ends with less than this share of its total is said to have ended short of it. Its last count is
/// often not printed.
const NEARLY_ALL: f64 = 0.9;

/// The work of a job that has finished well short of its total, as one may that converges.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shortfall {
    pub(crate) done: f64,
    pub(crate) total: f64,
}

impl Shortfall {
    /// A count from 0 ends one short.
    pub(crate) fn of(done: f64, total: f64) -> Option<Self> {
        let is_from_zero = done.fract() == 0.0 && done + 1.0 == total;
        (done < NEARLY_ALL * total && !is_from_zero).then_some(Self { done, total })
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ended at {} of {}, well short of its total", self.done, self.total)
    }
}

/// How a try has ended. A keeper stores it, for whichever supervisor looks next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TryEnd {
    /// Its [true status](Self::true_status).
    pub(crate) status: u8,
    /// That of the last linked program, if one ran and said so.
    pub(crate) program_status: Option<u8>,
    pub(crate) was_linked: bool,
    /// Whether that program was not the first process, but a part of a script or started by a launcher.
    #[serde(default)]
    pub(crate) is_nested: bool,
    /// Whether it was asked to end.
    pub(crate) was_asked: bool,
    /// Whether its recipe says that it has finished.
    #[serde(default)]
    pub(crate) is_vouched_for: bool,
    /// Whether it has shown no way to resume.
    #[serde(default)]
    pub(crate) would_start_over: bool,
    pub(crate) shortfall: Option<Shortfall>,
    #[serde(default)]
    pub(crate) saved: Saved,
    /// The first line of what the status does not tell.
    pub(crate) message: Option<String>,
}

impl TryEnd {
    fn has_said_finished(&self) -> bool {
        self.is_vouched_for || self.program_status == Some(0) && !self.is_nested
    }

    /// What takes the place of the first process's `status`, so that only whole work gives 0. `verdict` is that
    /// of its recipe, and `signal` the number of the one that has asked it to end.
    pub(super) fn true_status(
        &self,
        verdict: Option<Verdict>,
        has_lost_a_process: bool,
        signal: u8,
    ) -> u8 {
        match (verdict, self.status) {
            (Some(Verdict::Stopped), _) => EXIT_SAVED,
            (_, 0) if self.program_status == Some(EXIT_SAVED) => EXIT_SAVED,
            (Some(Verdict::Finished), _) => 0,
            // A linked program outlives the kill of a child that writes its checkpoint.
            (_, 0) if self.has_said_finished() => 0,
            (_, 0) if has_lost_a_process => 128 + libc::SIGKILL as u8,
            (Some(Verdict::Failed), 0 | EXIT_SAVED) => 1,
            (_, 0) if self.was_asked => 128 + signal,
            (_, status) => status,
        }
    }

    pub(crate) fn ending(&self) -> Ending {
        let how = || self.message.clone().unwrap_or_else(|| format!("exit {}", self.status));
        match (self.status, self.program_status) {
            // The script around a program that has saved may end with any status.
            (EXIT_SAVED, _) | (_, Some(EXIT_SAVED)) => Ending::Saved,
            (0, _) if self.has_said_finished() || !self.was_asked => Ending::Finished,
            // Many programs exit 0 at SIGTERM with their work undone, and so do scripts whose `srun` got it.
            _ if self.was_asked => Ending::Lost,
            (2, _) if self.was_linked => Ending::Unusable(how()),
            (126 | 127, _) => Ending::Unusable(how()),
            _ => Ending::Failed(how()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_was_not_cut_short_is_finished() {
        let ending = |status, program_status: Option<u8>, was_asked| {
            let was_linked = program_status.is_some();
            TryEnd { status, program_status, was_linked, was_asked, ..TryEnd::default() }.ending()
        };
        assert_eq!(ending(0, None, false), Ending::Finished);
        assert_eq!(ending(0, Some(0), true), Ending::Finished);
        assert_eq!(ending(0, None, true), Ending::Lost);
        assert_eq!([0, 143].map(|it| ending(it, Some(75), true)), [Ending::Saved, Ending::Saved]);
        assert_eq!(ending(2, None, false), Ending::Failed("exit 2".to_owned()));
        assert_eq!(ending(2, Some(2), false), Ending::Unusable("exit 2".to_owned()));
    }

    #[test]
    fn a_script_that_exits_with_0_does_not_vouch_for_the_work() {
        let ending = |program_status, was_asked| {
            let program_status = Some(program_status);
            TryEnd {
                program_status,
                was_linked: true,
                is_nested: true,
                was_asked,
                ..TryEnd::default()
            }
            .ending()
        };
        assert_eq!(ending(0, false), Ending::Finished);
        assert_eq!(ending(75, false), Ending::Saved);
        assert_eq!(ending(0, true), Ending::Lost, "the stop may have cut a later step short");
    }
}

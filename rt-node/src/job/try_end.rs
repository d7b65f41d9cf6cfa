//! What the end of a try means for its job, under a supervisor and on Slurm alike: [`TryEnd`]. Pure.

use rt_control::EXIT_SAVED;
use rt_policy::share::{Ending, Saved};
use serde::{Deserialize, Serialize};

/// How a try has ended. A keeper stores it, for whichever supervisor looks next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TryEnd {
    /// That of the first process, as a shell gives it.
    pub(crate) status: u8,
    /// That of the last linked program, if one ran and said so.
    pub(crate) program_status: Option<u8>,
    pub(crate) was_linked: bool,
    /// Whether that program was not the first process, but a part of a script or started by a launcher.
    #[serde(default)]
    pub(crate) is_nested: bool,
    /// Whether it was asked to end.
    pub(crate) was_asked: bool,
    #[serde(default)]
    pub(crate) saved: Saved,
    /// The first line of what the status does not tell.
    pub(crate) message: Option<String>,
}

impl TryEnd {
    pub(crate) fn ending(&self) -> Ending {
        let how = || self.message.clone().unwrap_or_else(|| format!("exit {}", self.status));
        let has_said_finished = self.program_status == Some(0) && !self.is_nested;
        match (self.status, self.program_status) {
            // The script around a program that has saved may end with any status.
            (EXIT_SAVED, _) | (_, Some(EXIT_SAVED)) => Ending::Saved,
            (0, _) if has_said_finished || !self.was_asked => Ending::Finished,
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

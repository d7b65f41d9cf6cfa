//! Takes one job from a fresh start through interruptions to its end: [`Schedule`].

use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use rt_policy::CheckpointMode;

use super::runner::{Disturbance, Plan, Runner};
use super::{Doubt, Fault, Halt, Interruption, Outcome, Trial};

/// The first run lasts for up to this share of an undisturbed one. Each later one may last longer by
/// the second share, so that the interruptions reach the end of a job that its saves slow down.
const SHARES: (f64, f64) = (0.25, 0.06);
/// So many checkpoints are due in the time of an undisturbed run.
const SAVES: u64 = 15;

/// How a job is interrupted.
pub(super) struct Schedule {
    pub(super) by: Interruption,
    pub(super) mode: CheckpointMode,
    /// How long the job is expected to take.
    pub(super) length: Duration,
    /// After so many interruptions it is left to finish.
    pub(super) most_interruptions: usize,
    /// How long a run may take before it counts as hung.
    pub(super) patience: Duration,
    /// Whether the program has a recipe, and so may save only when it is stopped.
    pub(super) has_recipe: bool,
}

/// How an interrupted job has ended.
pub(super) enum End {
    /// With the standard output of its last run, and of those before.
    Finished {
        printed: PathBuf,
        printed_earlier: Vec<PathBuf>,
        /// The first of those before that has saved a checkpoint.
        first_saver: Option<usize>,
        /// Whether a run has ended with no chance to tidy up.
        was_abrupt: bool,
    },
    /// It has finished with no resume, or was hit when it had finished, so it shows nothing.
    Missed {
        warning: Option<String>,
    },
    Refused(String),
    Fault(Fault),
}

impl Schedule {
    /// Makes the next attempt likelier to show something than the one that was `missed`.
    pub(super) fn hasten(&mut self, missed: &Trial) {
        if missed.resumes == 0 || self.most_interruptions == 1 {
            self.length /= 3;
        }
        // It was hit on its way out, which on a slow disk takes much of a short job's time.
        if missed.interruptions > 0 {
            self.most_interruptions = (missed.interruptions / 2).max(1);
        }
    }

    fn plan(&self, earlier_runs: usize, random: &mut Rng) -> Plan {
        let every = Duration::from_millis((self.length.as_millis() as u64 / SAVES).max(1));
        let after = self.length.mul_f64((SHARES.0 + SHARES.1 * earlier_runs as f64) * random.f64());
        let disturbance = match (self.by, earlier_runs % 5) {
            _ if earlier_runs == self.most_interruptions => {
                return Plan {
                    disturbance: Disturbance::None,
                    saves: None,
                    patience: self.patience,
                };
            }
            (Interruption::Stop, _) => Disturbance::Stop(after),
            (Interruption::Kill, _) if self.has_recipe && earlier_runs == 0 => {
                Disturbance::Stop(after)
            }
            (Interruption::Kill, 1 | 4) if !self.has_recipe => Disturbance::KillInSave(after),
            (Interruption::Kill, 3) => Disturbance::KillEarly(every.mul_f64(random.f64())),
            (Interruption::Kill, _) => Disturbance::Kill(after),
        };
        Plan { disturbance, saves: Some((every, self.mode)), patience: self.patience }
    }

    pub(super) fn follow(
        &self,
        runner: &mut Runner,
        random: &mut Rng,
    ) -> Result<(Trial, End), Halt> {
        let mut trial = Trial {
            by: self.by,
            modes: Default::default(),
            interruptions: 0,
            in_mid_save: 0,
            resumes: 0,
            outcome: Outcome::NeverResumed,
        };
        let (mut printed_earlier, mut first_saver, mut was_abrupt) = (Vec::new(), None, false);
        let end = loop {
            let mut run = runner.run(&self.plan(trial.interruptions, random))?;
            let is_first = trial.interruptions == 0;
            trial.resumes += usize::from(run.seen.has_resumed);
            let has_saved = !run.seen.modes.is_empty();
            if !self.has_recipe {
                trial.modes.append(&mut run.seen.modes);
            }
            let has_finished = run.status == 0 && !run.seen.has_stopped;
            let is_unkilled = self.has_recipe && self.by == Interruption::Kill && !was_abrupt;
            if run.seen.refusal.is_some() && self.by == Interruption::Stop && was_abrupt {
                // A stop that finds no saver acts as a kill, so this says nothing of stops.
                break End::Missed { warning: run.seen.refusal };
            } else if let Some(message) = run.seen.refusal {
                break End::Refused(message);
            } else if run.has_hung {
                break End::Fault(Fault::Hung { waited_s: self.patience.as_secs_f64() });
            } else if run.seen.is_afresh || has_finished && (trial.resumes == 0 || is_unkilled) {
                break End::Missed { warning: run.seen.warning };
            } else if has_finished {
                break End::Finished {
                    printed: run.printed,
                    printed_earlier,
                    first_saver,
                    was_abrupt,
                };
            } else if !run.was_interrupted && is_first {
                return Err(Doubt::FailsUndisturbed(runner.failure(&run)).into());
            } else if !run.was_interrupted {
                break End::Fault(Fault::Failed(runner.failure(&run)));
            } else if run.seen.has_finished {
                break End::Missed { warning: None };
            }
            was_abrupt |= !run.seen.has_stopped;
            trial.interruptions += 1;
            trial.in_mid_save += usize::from(run.was_saving);
            first_saver = first_saver.or(has_saved.then_some(printed_earlier.len()));
            printed_earlier.push(run.printed);
        };
        Ok((trial, end))
    }
}

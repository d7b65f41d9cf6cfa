//! Decides which runs to make, and what follows from them: [`Inquiry`].

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use glob::Pattern;
use rt_policy::CheckpointMode;

use super::compare::{Baseline, Results};
use super::mirror::Mirror;
use super::runner::{Disturbance, PAUSES, Plan, Runner};
use super::trial::{End, Schedule};
use super::{Doubt, Fault, Halt, Interruption, LeftOut, Outcome, Part, Record, Step, Verdict};
use crate::Error;

/// Stops come first, as they show which lines are printed at each start. A stop always saves serially.
const TRIALS: [(Interruption, CheckpointMode); 4] = [
    (Interruption::Stop, CheckpointMode::Serial),
    (Interruption::Kill, CheckpointMode::Serial),
    (Interruption::Kill, CheckpointMode::Fork),
    (Interruption::Kill, CheckpointMode::Copy),
];

/// A job that outruns its interruptions is tried so often, each time with fewer or earlier ones.
const ATTEMPTS: u32 = 6;

/// A job is interrupted at most so often. One that has outrun that gets the second number from then on.
const INTERRUPTIONS: (usize, usize) = (10, 4);

/// The pauses of a run add up to at least this, so that a time in whole seconds changes.
const LEAST_PAUSE: Duration = Duration::from_millis(1200);

pub(super) struct Inquiry<'a> {
    pub(super) runner: Runner<'a>,
    pub(super) mirror: Mirror<'a>,
    pub(super) scratch: &'a Path,
    pub(super) folder: &'a Path,
    pub(super) outputs: &'a [Pattern],
    /// The files that are no results unless `outputs` names them.
    pub(super) not_results: &'a [Pattern],
    pub(super) tell: &'a dyn Fn(Step),
    pub(super) record: Record,
    pub(super) knowledge: Knowledge,
}

/// What the runs so far have shown.
#[derive(Default)]
pub(super) struct Knowledge {
    undisturbed: Vec<Results>,
    baseline: Option<Baseline>,
    /// How long each undisturbed run took.
    times: Vec<Duration>,
    /// The standard output of the runs that were stopped.
    stopped: Vec<PathBuf>,
    /// Why a trial has shown nothing.
    doubt: Option<Doubt>,
    /// Whether a job has been hit when it had finished.
    has_missed: bool,
    jobs: usize,
}

impl Inquiry<'_> {
    pub(super) fn conclude(mut self) -> Result<(Verdict, Record), Error> {
        let verdict = match self.try_all() {
            Ok(Some(fault)) => Verdict::Differ(fault),
            Ok(None) => self.weigh(),
            Err(Halt::Doubt(Doubt::OutOfTime)) => {
                self.record.out_of_time = true;
                self.weigh()
            }
            Err(Halt::Doubt(doubt)) => Verdict::CannotTell(doubt),
            Err(Halt::Error(error)) => return Err(error),
        };
        if let Some(baseline) = &self.knowledge.baseline {
            self.record.files = baseline.compared_files();
            self.record.printed_lines = baseline.compared_lines();
            self.record.left_out = baseline.left_out();
        }
        let outside = self.runner.outside.iter().cloned();
        let outside = outside.map(|file| LeftOut { file: Some(file), part: Part::Outside });
        self.record.left_out.extend(outside);
        self.record.not_copied = self.mirror.not_copied.iter().map(|it| self.name(it)).collect();
        self.record.undisturbed_runs = self.knowledge.undisturbed.len();
        Ok((verdict, self.record))
    }

    /// The verdict when no trial has differed.
    fn weigh(&mut self) -> Verdict {
        let trials = &self.record.trials;
        let agrees = |by| trials.iter().any(|it| it.by == by && it.outcome == Outcome::Agrees);
        let is_tried = agrees(Interruption::Stop) && agrees(Interruption::Kill);
        let doubt = match self.knowledge.doubt.take() {
            Some(refusal @ Doubt::Refused { .. }) => Some(refusal),
            // A difference that there was no time to confirm.
            Some(Doubt::OutOfTime) => Some(Doubt::OutOfTime),
            _ if is_tried => self.knowledge.baseline.as_ref().and_then(Baseline::doubt),
            _ if self.record.out_of_time => Some(Doubt::OutOfTime),
            doubt => doubt,
        };
        doubt.map_or(Verdict::Agree, Verdict::CannotTell)
    }

    fn try_all(&mut self) -> Result<Option<Fault>, Halt> {
        for _ in 0..2 {
            self.run_undisturbed(Disturbance::None)?;
        }
        if let Some(doubt) = self.learn()?.doubt() {
            return Err(doubt.into());
        }
        let mut random = Rng::with_seed(self.record.seed);
        // The modes are a linked program's.
        let of = if self.record.recipe.is_some() { 2 } else { TRIALS.len() };
        for (index, (by, mode)) in TRIALS.into_iter().take(of).enumerate() {
            (self.tell)(Step::Trial { number: index + 1, of, by, mode });
            if let Some(fault) = self.try_one(by, mode, &mut random.fork())? {
                return Ok(Some(fault));
            }
            // Another mode would fare no better.
            if self.record.trials.last().is_some_and(|last| match last.outcome {
                Outcome::Refused => by == Interruption::Kill,
                outcome => outcome == Outcome::NeverResumed && mode == CheckpointMode::Serial,
            }) {
                break;
            }
        }
        Ok(None)
    }

    fn try_one(
        &mut self,
        by: Interruption,
        mode: CheckpointMode,
        random: &mut Rng,
    ) -> Result<Option<Fault>, Halt> {
        let slowest = self.knowledge.times.iter().max().copied().unwrap_or_default();
        let patience = 10 * slowest + Duration::from_secs(20);
        let most_interruptions =
            if self.knowledge.has_missed { INTERRUPTIONS.1 } else { INTERRUPTIONS.0 };
        let (length, has_recipe) = (self.length(), self.record.recipe.is_some());
        let mut schedule = Schedule { by, mode, length, most_interruptions, patience, has_recipe };
        let mut attempts = 0;
        let (mut trial, end, files) = loop {
            let (trial, end) = schedule.follow(&mut self.runner, random)?;
            let files = self.collect()?;
            attempts += 1;
            if attempts == ATTEMPTS || !matches!(end, End::Missed { .. }) {
                break (trial, end, files);
            }
            self.discard()?;
            self.knowledge.has_missed = true;
            schedule.hasten(&trial);
        };
        let mut fault = None;
        match end {
            End::Finished { printed, mut printed_earlier, first_saver, was_abrupt } => {
                if by == Interruption::Stop {
                    self.knowledge.stopped.clone_from(&printed_earlier);
                } else {
                    printed_earlier.extend_from_slice(&self.knowledge.stopped);
                }
                let kept = self.kept();
                let by = if was_abrupt { Interruption::Kill } else { by };
                fault = self.confirmed_fault(
                    &Results { files, printed, printed_earlier, first_saver },
                    by,
                )?;
                fs::remove_dir_all(kept).map_err(Error::of("remove a trial's results"))?;
                trial.outcome = Outcome::Agrees;
            }
            End::Fault(found) => fault = Some(found),
            End::Missed { warning } => {
                self.knowledge.doubt.get_or_insert(Doubt::NeverResumed { warning });
            }
            End::Refused(message) => {
                trial.outcome = Outcome::Refused;
                self.knowledge.doubt = Some(Doubt::Refused { message });
            }
        }
        trial.outcome = if fault.is_some() { Outcome::Differs } else { trial.outcome };
        self.record.trials.push(trial);
        Ok(fault)
    }

    /// A timing may have agreed by chance so far, and a resumed run is naturally shorter. So before a
    /// difference counts, one more run is held up by pauses, which changes its timings and nothing else.
    fn confirmed_fault(
        &mut self,
        found: &Results,
        by: Interruption,
    ) -> Result<Option<Fault>, Halt> {
        let compare = |baseline: &mut Baseline| {
            baseline.difference(found, by).map_err(Error::of("compare the results"))
        };
        if self.knowledge.baseline.as_mut().map(compare).transpose()?.flatten().is_none() {
            return Ok(None);
        }
        let earlier_doubt = self.knowledge.doubt.replace(Doubt::OutOfTime);
        let length = self.length();
        let pause = length.max(LEAST_PAUSE) / PAUSES;
        self.run_undisturbed(Disturbance::Pauses { pause, after: length / (PAUSES + 1) })?;
        self.knowledge.doubt = earlier_doubt;
        let baseline = self.learn()?;
        if baseline.doubt() == Some(Doubt::DoesNotRepeat) {
            return Err(Doubt::DoesNotRepeat.into());
        }
        Ok(compare(baseline)?.map(Fault::Result))
    }

    fn run_undisturbed(&mut self, disturbance: Disturbance) -> Result<(), Halt> {
        (self.tell)(Step::Undisturbed { number: self.knowledge.undisturbed.len() + 1 });
        let run = self.runner.run(&Plan { disturbance, saves: None, patience: Duration::MAX })?;
        if run.status != 0 {
            return Err(Doubt::FailsUndisturbed(self.runner.failure(&run)).into());
        } else if !run.seen.is_linked {
            return Err(Doubt::Unlinked.into());
        }
        let files = self.collect()?;
        let is_unused = |it: &&Pattern| !files.keys().any(|name| self.matches(it, name));
        if let Some(pattern) = self.outputs.iter().find(is_unused) {
            return Err(Doubt::NoSuchOutput { pattern: pattern.to_string() }.into());
        }
        self.knowledge.times.extend((disturbance == Disturbance::None).then_some(run.elapsed));
        let results = Results { files, printed: run.printed, ..Results::default() };
        self.knowledge.undisturbed.push(results);
        Ok(())
    }

    fn learn(&mut self) -> Result<&mut Baseline, Error> {
        let baseline = Baseline::learn(&self.knowledge.undisturbed, !self.outputs.is_empty());
        Ok(self.knowledge.baseline.insert(baseline.map_err(Error::of("read the results"))?))
    }

    fn length(&self) -> Duration {
        self.knowledge.times.iter().min().copied().unwrap_or_default()
    }

    /// The folder with the files of the last job.
    fn kept(&self) -> PathBuf {
        self.scratch.join(format!("results-{}", self.knowledge.jobs))
    }

    fn discard(&self) -> Result<(), Error> {
        fs::remove_dir_all(self.kept()).map_err(Error::of("remove a trial's results"))
    }

    /// Takes the files of the job that has ended, and makes the copy ready for the next.
    fn collect(&mut self) -> Result<BTreeMap<PathBuf, PathBuf>, Error> {
        self.knowledge.jobs += 1;
        self.runner.saves.begin_job();
        let kept = self.kept();
        let written = fs::create_dir(&kept).and_then(|()| self.mirror.collect(&kept));
        let written = written.map_err(Error::of("take the results out of the copy"))?;
        let named = written.into_iter().map(|(path, kept)| (self.name(&path), kept));
        let is_result = |name: &Path| match self.outputs {
            [] => !self.not_results.iter().any(|it| self.matches(it, name)),
            outputs => outputs.iter().any(|it| self.matches(it, name)),
        };
        Ok(named.filter(|(name, _)| is_result(name)).collect())
    }

    /// A path within the user's folder is relative to it.
    fn name(&self, path: &Path) -> PathBuf {
        let within = path.strip_prefix(self.folder).ok().filter(|it| !it.as_os_str().is_empty());
        within.unwrap_or(path).to_owned()
    }

    /// A pattern may be absolute or relative, and may name a folder that the file is in.
    fn matches(&self, pattern: &Pattern, name: &Path) -> bool {
        let whole = self.folder.join(name);
        let upward = self.folder.ancestors().enumerate().find_map(|(steps, above)| {
            Some(Path::new(&"../".repeat(steps)).join(whole.strip_prefix(above).ok()?))
        });
        let mut forms = [Some(&whole), upward.as_ref()].into_iter().flatten();
        forms.any(|form| form.ancestors().any(|path| pattern.matches_path(path)))
    }
}

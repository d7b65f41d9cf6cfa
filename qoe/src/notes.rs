//! What the runtime stores with each checkpoint, and its other dealings with the checkpointer: [`Context`].

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rt_checkpoint::inspect::Summary;
use rt_checkpoint::{CutKind, Host, Notes};
use rt_core::operator::unaccounted;
use rt_core::{Bytes, Fraction, Resource};
use rt_progress::Totals;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::environment::{Environment, Resume};
use crate::inputs::{self, Inputs, Stepwise};
use crate::journal::Journal;
use crate::outputs::Outputs;
use crate::problem::{self, Problem};
use crate::refusal::{self, Refusal};
use crate::{foreign, suspension};

// The keys of the notes. Each value is JSON.
pub(crate) const PROBLEM: &str = "problem";
/// What the program has read, and the files that it has created itself. Format 1 has neither.
pub(crate) const READ: &str = "read";
pub(crate) const CREATED: &str = "created";
/// The files that it appends to. Older checkpoints lack this.
pub(crate) const APPENDED: &str = "appended";
/// The inputs that a program in C or Fortran reads step by step, if there are any.
pub(crate) const STEPWISE: &str = "stepwise";
/// The fingerprint of the executable.
pub(crate) const BUILD: &str = "build";
pub(crate) const PROGRESS: &str = "progress";
pub(crate) const TOTAL: &str = "total";

/// Those in which an older checkpoint may differ from one that has been accepted, and still take its place.
pub(crate) const OF_THE_MOMENT: &[&str] = &[READ, APPENDED, STEPWISE, BUILD, PROGRESS, TOTAL];

/// A note that is absent is `None`; one that cannot be understood is an error.
pub(crate) fn read<T: DeserializeOwned>(notes: &Notes, key: &str) -> Result<Option<T>, String> {
    let value = notes.get(key).map(|json| serde_json::from_str(json)).transpose();
    value
        .map(Option::flatten)
        .map_err(|error| format!("the checkpoint's note {key:?} cannot be read: {error}"))
}

fn note(key: &str, value: &impl Serialize) -> (String, String) {
    (key.to_owned(), serde_json::to_string(value).expect("all keys are strings"))
}

pub(crate) struct Context {
    pub(crate) journal: Arc<Journal>,
    pub(crate) problem: Problem,
    pub(crate) inputs: Inputs,
    pub(crate) stepwise: Mutex<Stepwise>,
    pub(crate) outputs: Outputs,
    pub(crate) refusal: Arc<Refusal>,
    /// The fingerprint of the program's code.
    pub(crate) build: Option<String>,
    /// What to call code with another fingerprint.
    pub(crate) other_build: String,
    /// Whether the user wants the run to go on whatever has changed.
    is_forced: bool,
    told_of_changes: AtomicBool,
    told_of_overflow: AtomicBool,
    /// The checkpoint that has been accepted, as long as its regions may turn out to be damaged.
    pub(crate) unchecked: Mutex<Option<Summary>>,
    /// The work that there is in all, if the program has said.
    pub(crate) total: Mutex<Option<u64>>,
    /// The total as [`Self::expect`] last set it. Any other is the program's.
    expected: Mutex<Option<u64>>,
}

impl Context {
    pub(crate) fn new(
        journal: Arc<Journal>,
        problem: Problem,
        inputs: Inputs,
        refusal: Arc<Refusal>,
        env: &Environment,
    ) -> Self {
        Self {
            journal,
            problem,
            inputs,
            stepwise: Mutex::default(),
            outputs: Outputs,
            refusal,
            build: problem::fingerprint(&env.code).ok(),
            other_build: match env.code.starts_with("/proc") {
                true => "a different binary".to_owned(),
                false => format!("a different version of {}", env.program()),
            },
            is_forced: env.resume == Resume::Force,
            told_of_changes: AtomicBool::new(false),
            told_of_overflow: AtomicBool::new(false),
            unchecked: Mutex::new(None),
            total: Mutex::new(None),
            expected: Mutex::new(None),
        }
    }

    /// Refuses the checkpoint if there are `differences`, unless the run is forced. Gives any refusal so far.
    pub(crate) fn judge(&self, differences: &[String]) -> Result<(), String> {
        if !differences.is_empty() && !self.is_forced {
            self.refusal.of_another_problem(differences);
        } else if !differences.is_empty() && !self.told_of_changes.swap(true, Ordering::Relaxed) {
            let differences = refusal::summary(differences);
            self.journal
                .warn(format_args!("going on from a checkpoint of another problem: {differences}"));
        }
        self.refusal.message().map_or(Ok(()), Err)
    }

    /// Judges what reading the large inputs has shown so far, or if it `waits`, in the end.
    pub(crate) fn check_inputs(&self, waits: bool) -> Result<(), String> {
        self.judge(&self.inputs.late_differences(waits && !self.is_forced))
    }

    /// The program has returned with no error. A reason why its results may be wrong is left as a refusal.
    pub(crate) fn check_at_the_end(&self) {
        self.outputs.check(false);
        self.stepwise.lock().doubt().and_then(|input| self.refuse_to_read_again(input));
        _ = self.judge(&self.inputs.end_set_up()).and_then(|()| self.check_inputs(true));
    }

    /// Gives the refusal, unless the run is forced.
    pub(crate) fn refuse_to_read_again(&self, input: &Path) -> Option<String> {
        let cause = format!("the program reads {} from its start again", inputs::describe(input));
        if self.is_forced {
            self.journal.warn(format_args!("going on although {cause}"));
            return None;
        }
        Some(self.refusal.of_the_checkpoint(format!(
            "{cause}, and would count its first records twice\n  \
             help: after qoe_resume, skip as many records as there are steps done; the rebuilt program \
             resumes from this checkpoint"
        )))
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.is_forced
    }

    /// Sets the total from the work that is `left`, unless the program has set one.
    pub(crate) fn expect(&self, left: Option<u64>) {
        let expected = left.map(|left| left.saturating_add(Totals::now().work() as u64));
        let (mut ours, mut total) = (self.expected.lock(), self.total.lock());
        if *total == *ours {
            (*ours, *total) = (expected, expected);
        }
    }
}

impl Host for Context {
    fn report(&self, event: &rt_checkpoint::CheckpointEvent) {
        self.journal.report(event);
    }

    fn notes(&self, cut: CutKind) -> Notes {
        if !cut.is_between_stages {
            self.outputs.keep_open_files();
        }
        if let Some(most) =
            self.inputs.overflow().filter(|_| !self.told_of_overflow.swap(true, Ordering::Relaxed))
        {
            self.journal.warn(format_args!(
                "a resume compares only the first {most} files that the program has read"
            ));
        }
        let mut notes = Notes::from([
            note(PROBLEM, &self.problem),
            note(READ, &self.inputs.readings(cut.is_stop)),
            note(CREATED, &self.outputs.note()),
            note(APPENDED, &self.outputs.note_appended(cut.is_between_stages)),
            note(BUILD, &self.build),
            note(PROGRESS, &Totals::now()),
            note(TOTAL, &*self.total.lock()),
        ]);
        let stepwise = self.stepwise.lock().note();
        notes.extend((!stepwise.is_empty()).then(|| note(STEPWISE, &stepwise)));
        notes
    }

    fn first_safepoint(&self) -> Result<(), String> {
        foreign::note_standard_input().unwrap_or_else(|warning| self.journal.warn(warning));
        self.judge(&self.inputs.end_set_up())?;
        self.outputs.check_appended();
        self.outputs.keep_open_files();
        Ok(())
    }

    fn has_caught_up(&self) {
        unaccounted(|| self.outputs.drop_repeated_rows());
    }

    fn stage_has_ended(&self) {
        self.outputs.note_end_of_stage();
        self.inputs.begin_set_up();
    }

    fn vouch(&self) -> Result<(), String> {
        self.check_inputs(true)
    }

    fn done(&self) -> Option<Fraction> {
        let total = (*self.total.lock())?;
        Some(Fraction::clamped(Totals::now().work() / total as f64))
    }

    fn headroom(&self) -> Option<Bytes> {
        let memory = Resource::Memory.root();
        Some(Bytes::new(memory.limit()?.saturating_sub(memory.used())))
    }

    fn pause(&self) {
        suspension::sit_out();
    }
}

//! Why a try ends, and what follows from that: [`TryState`], [`Cause`] and [`decide`]. Pure.

use rt_control::{EXIT_SAVED, Ended, Outcome, Progress, WorkUnit};
use rt_policy::share::{Count, Ending, NO_WAY_TO_RESUME, Saved};

use crate::job::TryEnd;
use crate::job::saving::Program;
use crate::slurm::queue::Row;
use crate::slurm::record::{Phase, Record};

/// What has become of a try, in the controller's eyes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TryState {
    Running,
    /// It runs, and will be preempted when its grace is over.
    InGrace,
    /// It is in the queue again.
    Requeued {
        is_preempted: bool,
    },
    /// It is being ended, and nobody but us will requeue it.
    TimedOut,
    Evicted,
    Cancelled,
}

impl TryState {
    /// While a job's processes end, its state is COMPLETING whatever the cause.
    pub(super) fn of(row: &Row, restarts: u32) -> Self {
        let runs = row.is_live() && row.state != "COMPLETING";
        match row.preempted {
            at if row.restarts > restarts => Self::Requeued { is_preempted: at.is_some() },
            Some(_) if runs => Self::InGrace,
            None if runs => Self::Running,
            // One that is cancelled during its grace ends later than it was chosen.
            Some(at) if row.end.is_some_and(|end| end.abs_diff(at) <= 1) => Self::Evicted,
            _ if row.reason == "TimeLimit" => Self::TimedOut,
            _ => Self::Cancelled,
        }
    }

    pub(super) fn cause(self) -> Option<Cause> {
        Some(match self {
            Self::Running => return None,
            Self::InGrace | Self::Evicted | Self::Requeued { is_preempted: true } => {
                Cause::Preempted
            }
            Self::Requeued { .. } => Cause::Requeued,
            Self::TimedOut => Cause::TimeLimit,
            Self::Cancelled => Cause::Unwanted("the job was cancelled".to_owned()),
        })
    }
}

/// Why a try is ended before its work is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    TimeLimit,
    Preempted,
    Requeued,
    /// Each with its reason.
    Moved(String),
    Unwanted(String),
}

impl Cause {
    /// It completes "stopped because".
    pub(super) fn why(&self) -> &str {
        match self {
            Self::TimeLimit => "its time limit was near",
            Self::Preempted => "Slurm preempted it",
            Self::Requeued => "Slurm took it off its node",
            Self::Moved(why) | Self::Unwanted(why) => why,
        }
    }

    /// Whether it may cut a try short at any time, through no fault of the job's.
    pub(super) fn excuses(&self) -> bool {
        matches!(self, Self::Preempted | Self::Requeued | Self::Moved(_))
    }
}

/// What a try has come to.
#[derive(Clone, Debug, Default)]
pub(super) struct TryResult {
    pub(super) end: TryEnd,
    /// The linked program that speaks for it.
    pub(super) program: Program,
    /// As for [`count`].
    pub(super) done: Option<f64>,
}

impl TryResult {
    /// That of the job's first process, or [`EXIT_SAVED`] if its linked program has said so.
    pub(super) fn status(&self) -> u8 {
        self.end.program_status.filter(|status| *status == EXIT_SAVED).unwrap_or(self.end.status)
    }

    /// The last event of its linked program, if that has come to this `outcome`.
    pub(super) fn ended_as(&self, outcome: Outcome) -> Option<&Ended> {
        self.program.ended.as_ref().filter(|ended| ended.outcome == outcome)
    }
}

/// Counts a try that has ended, and gives whether it has gained. `done` is the work that a pattern has
/// seen, if that is all there is to go by.
pub(super) fn count(record: &mut Record, saved: Saved, done: Option<f64>) -> bool {
    // A program that starts from its beginning each time gets about as far, give or take.
    let count = done.map(|reached| Count { reached, noise: 0.02 * record.best });
    let mut tries = record.tries();
    let has_gained = tries.close(saved, count, record.is_excused);
    record.best = tries.best;
    record.fruitless = tries.fruitless;
    record.has_gained |= has_gained;
    has_gained
}

/// The work that a pattern has seen done, in a job whose last sample has the progress `last`.
pub(super) fn seen_by_pattern(last: &Progress) -> Option<f64> {
    last.done.filter(|_| last.unit == Some(WorkUnit::Output))
}

/// Why a job with no tries left is given up. `last` tells of its last try.
pub(super) fn given_up(record: &Record, last: &str) -> String {
    match record.fruitless {
        1 => format!("given up after a try that gained nothing: {last}"),
        tries => format!(
            "given up after {tries} tries in a row that gained nothing; in the last, {last}"
        ),
    }
}

/// Why a job that has no way to resume is given up. `last` tells of its try.
pub(super) fn not_started_over(record: &mut Record, last: &str) -> String {
    record.would_start_over = true;
    format!("given up: {last}, and {NO_WAY_TO_RESUME}")
}

/// The job's next phase, and why. It gets so many fruitless `tries`, and any at all without a way to resume
/// only if it `may_start_over`.
pub(super) fn decide(
    record: &mut Record,
    cause: Option<&Cause>,
    result: &TryResult,
    tries: u32,
    may_start_over: bool,
) -> (Phase, Option<String>) {
    // Slurm may have ended the job's steps, and told us only when it was asked.
    let ending = TryEnd { was_asked: cause.is_some(), ..result.end.clone() }.ending();
    if ending == Ending::Finished {
        record.would_start_over = false;
        return (Phase::Finished, result.end.shortfall.map(|it| it.to_string()));
    }
    let (status, stop) = (result.status(), result.ended_as(Outcome::Stopped));
    let failure =
        result.ended_as(Outcome::Failed).and_then(|it| it.message.as_ref()?.lines().next());
    let what = match (cause.map(Cause::why), failure, stop.and_then(|it| it.cause.as_deref())) {
        (Some(why), ..) | (None, None, Some(why)) => why.to_owned(),
        (None, Some(failure), _) => format!("it failed with status {status}: {failure}"),
        (None, None, None) if status == EXIT_SAVED => format!("it stopped with status {status}"),
        (None, None, None) if let Some(why) = &result.end.message => {
            format!("it failed with status {status}: {why}")
        }
        (None, None, None) => format!("it failed with status {status}"),
    };
    let saved = match (stop.and(result.program.checkpoint), failure) {
        (Some(generation), _) => format!("; checkpoint {generation} is saved"),
        (None, Some(failure)) if cause.is_some() => format!("; {failure}"),
        _ => String::new(),
    };
    record.is_excused = cause.is_some_and(Cause::excuses);
    let has_gained = count(record, result.end.saved, result.done);
    record.has_saved |= ending == Ending::Saved || result.end.was_linked;
    record.would_start_over = result.end.would_start_over && !record.has_saved;
    let is_hopeless = match ending {
        Ending::Unusable(_) => true,
        // A program that has never worked, and says so itself, will say the same again. Here another try
        // would cost a wait in the queue.
        Ending::Failed(_) => status < 128 && !record.has_gained,
        _ => false,
    };
    let (phase, message) = match cause {
        Some(Cause::Unwanted(_)) if let Some(failure) = failure => (Phase::Failed, failure.into()),
        Some(Cause::Unwanted(_)) => (Phase::Stopped, format!("stopped because {what}{saved}")),
        None if is_hopeless => (Phase::Failed, what),
        Some(Cause::TimeLimit) if record.would_start_over && !(may_start_over && has_gained) => (
            Phase::Failed,
            "given up at its time limit: it has shown no way to resume, so another try would end the \
             same; ask for more time, or give --recipe if it saves itself"
                .to_owned(),
        ),
        _ if record.would_start_over && !may_start_over => (Phase::Failed, not_started_over(record, &what)),
        _ if !record.tries().allow_another(tries) => (Phase::Failed, given_up(record, &(what + &saved))),
        _ => (Phase::Requeued, format!("requeued, since {what}{saved}")),
    };
    (phase, Some(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows are those of Slurm 22.05 on each occasion.
    #[test]
    fn each_way_that_slurm_ends_a_job_is_told_from_the_others() {
        for (row, try_state) in [
            ("RUNNING|0|N/A|869|0:59|n1|None", TryState::Running),
            ("SUSPENDED|0|N/A|869|0:59|n1|None", TryState::Running),
            ("RUNNING|0|811|821|364-23:59:58|n1|None", TryState::InGrace),
            ("COMPLETING|1|826|NONE|UNLIMITED|n1|None", TryState::Requeued { is_preempted: true }),
            ("COMPLETING|1|N/A|NONE|UNLIMITED|n1|None", TryState::Requeued { is_preempted: false }),
            ("COMPLETING|0|N/A|897|INVALID|n1|TimeLimit", TryState::TimedOut),
            ("COMPLETING|0|811|811|364-23:59:59|n1|None", TryState::Evicted),
            ("COMPLETING|0|811|816|364-23:59:59|n1|None", TryState::Cancelled),
            ("COMPLETING|0|N/A|858|UNLIMITED|n1|None", TryState::Cancelled),
        ] {
            let parsed = Row::parse(&format!("1|{row}|(null)|")).unwrap();
            assert_eq!(TryState::of(&parsed, 0), try_state, "{row}");
        }
    }

    #[test]
    fn a_pattern_must_see_more_than_in_any_try_before() {
        use WorkUnit::{CpuSeconds, Output};
        let mut record = Record::default();
        let seen = [(CpuSeconds, 900.0), (Output, 100.0), (Output, 101.0), (Output, 200.0)];
        let gains = seen.map(|(unit, done)| {
            let last = Progress { unit: Some(unit), done: Some(done), ..Progress::default() };
            count(&mut record, Saved::Unknown, seen_by_pattern(&last))
        });
        assert_eq!(gains, [false, true, false, true]);
    }

    /// Each try is its cause, its status, and `l` for linked, `g` for gained and `u` for no `tries` given.
    fn life(tries: &[(Option<Cause>, u8, &str)]) -> Vec<Phase> {
        let mut record = Record::default();
        let judge = |(cause, status, marks): &(Option<Cause>, u8, &str)| {
            let was_linked = marks.contains('l');
            let saved = if marks.contains('g') { Saved::More } else { Saved::Nothing };
            let would_start_over = !was_linked;
            let end = TryEnd {
                status: *status,
                was_linked,
                would_start_over,
                saved,
                ..TryEnd::default()
            };
            let result = TryResult { end, ..TryResult::default() };
            decide(&mut record, cause.as_ref(), &result, 2, !marks.contains('u')).0
        };
        tries.iter().map(judge).collect()
    }

    #[test]
    fn a_job_goes_on_while_it_gains_and_is_given_up_when_it_does_not() {
        use Phase::{Failed, Finished, Requeued, Stopped};
        let [limit, preempted] = [|| Some(Cause::TimeLimit), || Some(Cause::Preempted)];
        let idle = || (limit(), 75, "l");
        assert_eq!(life(&[idle(), (limit(), 75, "lg"), idle(), idle()])[2..], [Requeued, Failed]);
        assert_eq!(
            life(&[(None, 1, "lg"), (None, 1, "l"), (None, 1, "l")])[1..],
            [Requeued, Failed]
        );
        assert_eq!(life(&[(None, 137, ""), (None, 0, "")]), [Requeued, Finished]);
        assert_eq!(life(&[(None, 75, ""), (None, 75, "")]), [Requeued, Failed]);
        assert_eq!(life(&[(limit(), 0, "g"), (limit(), 0, "")]), [Requeued, Failed]);
        assert_eq!(life(&[(None, 3, "")]), [Failed]);
        assert_eq!(life(&[(None, 75, "lg"), (None, 2, "l")]), [Requeued, Failed]);
        assert_eq!(life(&[(Some(Cause::Unwanted(String::new())), 0, "")]), [Stopped]);
        assert_eq!(life(&[(None, 137, "u")]), [Failed]);
        assert_eq!(life(&[(preempted(), 143, "u")]), [Failed]);
        assert_eq!(life(&[(preempted(), 75, "u"), (None, 137, "u")]), [Requeued, Requeued]);
        // Preemption is neither the end of the work nor the job's fault.
        assert_eq!(life(&vec![(preempted(), 0, ""); 5]), [Requeued; 5]);
    }
}

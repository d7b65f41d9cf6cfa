//! What a try has gained, from the run's logs: [`Gain`].

use std::path::Path;

use rt_control::{Entry, Event, Kind, Outcome, State, Status, Time, WorkUnit, logs};

use crate::slurm::record::Record;

/// A program that starts from its beginning each time gets about as far, give or take.
const NOISE: f64 = 1.02;

/// A linked program, as its events alone tell it.
#[derive(Default)]
pub(super) struct Program {
    pub(super) status: Status,
    /// What has asked it to stop.
    pub(super) cause: Option<String>,
}

/// What the events of one try add up to.
#[derive(Default)]
pub(super) struct Gain {
    /// The last linked program of the try.
    program: Option<Program>,
    has_finished_a_step: bool,
    /// The work that the last program went on from, and why it has saved since.
    from: f64,
    saves: Vec<String>,
    /// Whether the events are now those of the script around the programs.
    is_outside: bool,
}

impl Gain {
    /// Whether the try of `record` has gained, and the linked program that speaks for it. Of several
    /// with folders of their own, that is one with work left.
    pub(super) fn of(dir: &Path, record: &mut Record) -> (bool, Option<Program>) {
        let (mut has_gained, mut programs) = (false, Vec::new());
        for dir in record.other_dirs.iter().map(|dir| dir.as_path()).chain([dir]) {
            let (gain, last) = (Self::since(dir, record.started), rt_control::read_status(dir));
            has_gained |= gain.is_any(&last.unwrap_or_default(), &mut record.best);
            programs.extend(gain.program);
        }
        (has_gained, programs.into_iter().max_by_key(|it| it.status.state == State::Stopped))
    }

    fn since(dir: &Path, start: Time) -> Self {
        let mut gain = Self::default();
        // A folder without logs has gained nothing.
        _ = logs::events(dir, |event| {
            if event.time.seconds() + 0.001 >= start.seconds() {
                gain.take(&event);
            }
        });
        gain
    }

    fn take(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Started(started) if started.kind == Kind::Unlinked => self.is_outside = true,
            Event::Started(_) => {
                (self.program, self.from) = (Some(Program::default()), 0.0);
                (self.saves, self.is_outside) = (Vec::new(), false);
            }
            Event::Ended(ended) if ended.is_of_unlinked_job() => self.is_outside = true,
            _ if self.is_outside => {}
            Event::Resumed { done, .. } => self.from = done.unwrap_or(0.0),
            Event::Checkpoint(saved) => {
                self.saves.retain(|known| *known != saved.reason);
                self.saves.push(saved.reason.clone());
            }
            Event::Ended(ended) => self.has_finished_a_step |= ended.outcome == Outcome::Finished,
            _ => {}
        }
        if let Some(program) = self.program.as_mut().filter(|_| !self.is_outside) {
            program.status.absorb(entry);
            if let Event::Ended(ended) = &entry.event {
                program.cause = ended.cause.clone();
            }
        }
    }

    /// Whether the next try starts further on than this one did. `last` has the figures of the last
    /// sample. `best` is the most that a pattern has seen done, and is brought up to date.
    fn is_any(&self, last: &Status, best: &mut f64) -> bool {
        let done = last.progress.done.unwrap_or(0.0);
        let Some(program) = &self.program else {
            let is_further = last.progress.unit == Some(WorkUnit::Output) && done > *best * NOISE;
            *best = if is_further { done } else { *best };
            return is_further;
        };
        // A program that starts over its limit makes one step, saves and fails, and would for ever.
        let is_futile =
            |reason: &String| reason == "limit" && program.status.exit_status == Some(1);
        // A program may have no meter, and a killed one no sample as late as its checkpoint.
        let is_metered = (self.from > 0.0 || last.progress.total.is_some())
            && program.status.exit_status.is_some();
        let has_saved = !self.saves.iter().all(is_futile);
        self.has_finished_a_step || has_saved && (!is_metered || done > self.from)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn gains(events: &[&Value], done: f64) -> bool {
        let (mut gain, mut last) = (Gain::default(), Status::default());
        events
            .iter()
            .for_each(|event| gain.take(&Entry::parse(event.to_string().as_bytes()).unwrap()));
        last.progress.done = Some(done);
        gain.is_any(&last, &mut 0.0)
    }

    #[test]
    fn only_saved_work_or_a_finished_step_is_a_gain() {
        let (started, resumed) =
            (json!({"event": "started"}), json!({"event": "resumed", "generation": 1, "done": 5}));
        let [timed, forced] =
            ["time", "limit"].map(|it| json!({"event": "checkpoint", "reason": it}));
        let [finished, stopped, failed] =
            [0, 75, 1].map(|it| json!({"event": "ended", "status": it}));
        let skipped = json!({"event": "ended", "status": 0, "message": "finished before"});
        assert!(gains(&[&started, &resumed, &timed, &stopped], 6.0));
        assert!(!gains(&[&started, &resumed, &timed, &stopped], 5.0));
        assert!(!gains(&[&started, &resumed], 9.0));
        assert!(gains(&[&started, &resumed, &timed], 5.0));
        assert!(gains(&[&started, &timed, &stopped], 0.0));
        assert!(gains(&[&started, &resumed, &forced, &stopped], 6.0));
        assert!(!gains(&[&started, &resumed, &forced, &failed], 6.0));
        assert!(gains(&[&started, &finished, &started, &failed], 0.0));
        assert!(!gains(&[&started, &skipped, &started, &failed], 0.0));
    }

    #[test]
    fn a_pattern_must_see_more_than_in_any_try_before() {
        let (mut last, mut best) = (Status::default(), 0.0);
        let seen = [
            (WorkUnit::CpuSeconds, 900.0),
            (WorkUnit::Output, 100.0),
            (WorkUnit::Output, 101.0),
            (WorkUnit::Output, 200.0),
        ];
        let gains = seen.map(|(unit, done)| {
            (last.progress.unit, last.progress.done) = (Some(unit), Some(done));
            Gain::default().is_any(&last, &mut best)
        });
        assert_eq!(gains, [false, true, false, true]);
    }
}

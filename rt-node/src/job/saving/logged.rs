//! What the linked programs of a try have saved, from their logs: [`saves`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rt_control::{Entry, Event, Kind, Outcome, Progress, Time, logs};
use rt_policy::share::Saved;

use super::{Program, Saves};

/// What the linked programs in `dirs` have saved `since` the start of their try, if any has run. Of several
/// with folders of their own, one with work left speaks for all.
pub(crate) fn saves<'a>(dirs: impl Iterator<Item = &'a PathBuf>, since: Time) -> Option<Saves> {
    let all = Vec::from_iter(dirs.filter_map(|dir| of_folder(dir, since)));
    let saved = all.iter().map(|(saved, _)| *saved).max()?;
    let has_work_left =
        |it: &Program| it.ended.as_ref().is_some_and(|it| it.outcome == Outcome::Stopped);
    let program = all.into_iter().map(|(_, program)| program).max_by_key(has_work_left);
    Some(Saves { saved, program })
}

fn of_folder(dir: &Path, since: Time) -> Option<(Saved, Program)> {
    let mut tally = Tally::default();
    // A folder without logs has saved nothing.
    _ = logs::events(dir, |Entry { time, event }| {
        // Times are written in whole milliseconds.
        if time.seconds() + 0.001 >= since.seconds() {
            tally.take(event);
        }
    });
    let program = tally.program.clone()?;
    let last = rt_control::read_status(dir).unwrap_or_default();
    Some((tally.saved(&last.progress), program))
}

/// What the events of one try add up to, in one folder.
#[derive(Default)]
struct Tally {
    /// The last linked program, the work that it went on from, and why it has saved since.
    program: Option<Program>,
    from: f64,
    reasons: BTreeSet<String>,
    has_finished_a_step: bool,
    /// Whether the events are now those of the script around the programs.
    is_outside: bool,
}

impl Tally {
    fn take(&mut self, event: Event) {
        // The start of a long run may have left the logs, so any of a program's events shows that it ran.
        match event {
            Event::Started(started) if started.kind == Kind::Unlinked => self.is_outside = true,
            Event::Started(started) => {
                *self = Self {
                    program: Some(Program { process: started.process, ..Program::default() }),
                    has_finished_a_step: self.has_finished_a_step,
                    ..Self::default()
                };
            }
            Event::Ended(ended) if ended.is_of_unlinked_job() => self.is_outside = true,
            _ if self.is_outside => {}
            Event::Resumed { generation, done, .. } => {
                self.from = done.unwrap_or(0.0);
                self.program.get_or_insert_default().checkpoint = Some(generation);
            }
            Event::Checkpoint(saved) => {
                self.reasons.insert(saved.reason);
                self.program.get_or_insert_default().checkpoint = Some(saved.generation);
            }
            Event::Ended(ended) => {
                self.has_finished_a_step |= ended.outcome == Outcome::Finished;
                self.program.get_or_insert_default().ended = Some(ended);
            }
            _ => {}
        }
    }

    /// `last` is the progress in the last sample.
    fn saved(&self, last: &Progress) -> Saved {
        let status = self.program.as_ref().and_then(|it| Some(it.ended.as_ref()?.status));
        // A program that starts over its limit makes one step, saves and fails, and would for ever.
        let is_futile = |reason: &String| reason == "limit" && status == Some(1);
        // A program may have no meter, and a killed one no sample as late as its checkpoint.
        let is_metered = (self.from > 0.0 || last.total.is_some()) && status.is_some();
        if self.has_finished_a_step {
            Saved::More
        } else if self.reasons.iter().all(is_futile) {
            Saved::Nothing
        } else if !is_metered {
            Saved::Something
        } else if last.done.unwrap_or(0.0) > self.from {
            Saved::More
        } else {
            Saved::Nothing
        }
    }
}

#[cfg(test)]
mod tests {
    use rt_policy::share::Tries;
    use serde_json::{Value, json};

    use super::*;

    fn gains(events: &[&Value], done: f64) -> bool {
        let mut tally = Tally::default();
        for event in events {
            tally.take(Entry::parse(event.to_string().as_bytes()).unwrap().event);
        }
        let saved = tally.saved(&Progress { done: Some(done), ..Progress::default() });
        Tries::default().close(saved, None, false)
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
}

//! A supervisor's logs, and what it adds to those of its jobs: [`Journal`].

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use rt_control::{
    Entry, Event, Note, Sample, Status,
    logs::{FloodGuard, LogFile},
};
use serde::Serialize;

/// So many changes of one job's limits are logged as they come, and then one in each `SPACING`.
const BURST: u32 = 60;
const SPACING: Duration = Duration::from_secs(300);

pub(super) struct Journal {
    events: LogFile<Entry>,
    samples: LogFile<Sample>,
    /// For the changes of each running job's limits.
    changes: HashMap<String, FloodGuard>,
    /// Samples are so far apart at first.
    window: Duration,
    next_sample: Duration,
    /// Whether the last line for the events, and for the samples, was lost.
    has_failed: [bool; 2],
    /// What the user has not been told yet.
    pub(super) lines: Vec<String>,
    pub(super) decision: Option<Note>,
    pub(super) warning: Option<Note>,
}

impl Journal {
    pub(super) fn new(dir: &Path, window: Duration) -> Self {
        Self {
            events: LogFile::events(dir),
            samples: LogFile::samples(dir),
            changes: HashMap::new(),
            window,
            next_sample: Duration::ZERO,
            has_failed: [false; 2],
            lines: Vec::new(),
            decision: None,
            warning: None,
        }
    }

    pub(super) fn record(&mut self, event: Event) {
        self.lines.extend(append(&mut self.events, &Entry::now(event), &mut self.has_failed[0]));
    }

    /// A warning that repeats the last is dropped.
    pub(super) fn warn(&mut self, message: impl ToString) {
        let message = message.to_string();
        if self.warning.as_ref().is_none_or(|last| last.text != message) {
            self.record(Event::warning(&message));
            self.lines.push(format!("warning: {message}"));
            self.warning = Some(Note::now(message));
        }
    }

    /// Logs a decision, and tells the user if it `is_news`.
    pub(super) fn decide(&mut self, job: Option<&str>, reason: &str, is_news: bool) {
        self.record(Event::decided(job, reason));
        let text = job.map_or_else(|| reason.to_owned(), |job| format!("{job}: {reason}"));
        self.lines.extend(is_news.then(|| text.clone()));
        self.decision = Some(Note::now(text));
    }

    /// Whether a change of `job`'s limits may be logged. A flood would push all else out of the logs.
    pub(super) fn admits(&mut self, job: &str, elapsed: Duration) -> bool {
        self.changes.entry(job.to_owned()).or_default().admits(elapsed, BURST, SPACING)
    }

    pub(super) fn forget(&mut self, job: &str) {
        self.changes.remove(job);
    }

    pub(super) fn wants_sample(&self, elapsed: Duration) -> bool {
        elapsed >= self.next_sample
    }

    pub(super) fn sample(&mut self, elapsed: Duration, status: &Status) {
        self.next_sample = Sample::next_due(elapsed, self.window);
        let sample = Sample { elapsed_s: Some(elapsed.as_secs_f64()), ..Sample::of(status) };
        self.lines.extend(append(&mut self.samples, &sample, &mut self.has_failed[1]));
    }
}

/// Gives a line for the user each time that the log begins to fail.
fn append<T: Serialize>(log: &mut LogFile<T>, entry: &T, has_failed: &mut bool) -> Option<String> {
    let error = log.append(entry).err();
    let is_news = !std::mem::replace(has_failed, error.is_some());
    error.filter(|_| is_news).map(|error| format!("warning: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logs_of_a_month_stay_bounded_and_keep_its_first_decision() {
        let dir = tempfile::tempdir().unwrap();
        let window = Duration::from_secs(5);
        let mut journal = Journal::new(dir.path(), window);
        let mut status = Status { kind: rt_control::Kind::Supervisor, ..Status::default() };
        status.jobs.push(Status::default());
        // As wide as the row of five jobs, so that the log of samples fills up twice.
        status.jobs[0].name = "x".repeat(700);
        journal.decide(Some("a"), "started", true);
        for elapsed in (0..31 * 86_400 / 5).map(|step| window * step) {
            if journal.admits("a", elapsed) {
                journal.decide(Some("a"), "cpu 50% -> 55%: it gains most", false);
            }
            if journal.wants_sample(elapsed) {
                journal.sample(elapsed, &status);
            }
        }
        let files = Vec::from_iter(dir.path().read_dir().unwrap().flatten());
        assert_eq!(files.len(), 3, "{files:?}");
        assert!(files.iter().all(|file| file.metadata().unwrap().len() <= 16 << 20));
        let events = std::fs::read_to_string(journal.events.path()).unwrap();
        assert!(events.lines().next().unwrap().contains("started"));
        assert_eq!((events.lines().count(), journal.lines.len()), (1 + 60 + 31 * 288, 1));
    }
}

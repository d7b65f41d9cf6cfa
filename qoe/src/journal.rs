//! What the runtime tells: events to the run's log, and lines to standard error. See [`Journal`].

use std::collections::HashMap;
use std::collections::hash_map::Entry as MapEntry;
use std::fmt::Display;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_checkpoint::Fence;
pub(crate) use rt_control::Event;
use rt_control::{
    Ended, Entry, Kind, Outcome, Request, Sample, Screen,
    event::{Saved, Started},
    handover::Handover,
    logs::LogFile,
};
use serde::Serialize;

use crate::environment::Environment;
use crate::exit::{Exit, Status, Stop};
use crate::problem::Problem;

/// Warnings that differ only in their numbers are shown this rarely. The log has them all.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Journal {
    pub(crate) screen: Screen,
    /// Rank 0 speaks for all, and the others only of their own troubles.
    pub(crate) rank: u32,
    events: Mutex<Option<LogFile<Entry>>>,
    samples: Mutex<Option<LogFile<Sample>>>,
    /// The logs are no longer ours once another run has the folder.
    fence: OnceLock<Fence>,
    shown: Mutex<HashMap<String, Instant>>,
    /// What the events so far add up to.
    status: Mutex<rt_control::Status>,
    /// The way to the job's parent, until that has been told of the folder.
    handover: Mutex<Option<Handover>>,
    /// What has asked for the stop that ends the run.
    stop_cause: Mutex<Option<String>>,
    is_out_of_memory: AtomicBool,
}

impl Journal {
    /// Until [`Self::open`], only the screen is written to.
    pub(crate) fn new(rank: u32) -> Self {
        Self {
            rank,
            screen: Screen::default(),
            events: Mutex::default(),
            samples: Mutex::default(),
            fence: OnceLock::new(),
            shown: Mutex::default(),
            status: Mutex::default(),
            handover: Mutex::default(),
            stop_cause: Mutex::default(),
            is_out_of_memory: AtomicBool::new(false),
        }
    }

    /// Tells what has started this job that the program follows the policy and keeps the logs itself.
    /// Gives the allotment that it answers with.
    pub(crate) fn take_over_from_parent(&self) -> Option<Request> {
        let (handover, allotment) = Handover::begin()?;
        *self.handover.lock() = Some(handover);
        allotment
    }

    pub(crate) fn open(&self, dir: &Path, fence: &Fence) {
        if let Some(handover) = self.handover.lock().take() {
            handover.state_folder(dir);
        }
        self.fence.get_or_init(|| fence.clone());
        *self.status.lock() = rt_control::Status::here(Kind::Linked, dir);
        *self.events.lock() = Some(LogFile::events(dir));
        *self.samples.lock() = Some(LogFile::samples(dir));
    }

    /// Records the first event of a run, which is one of so many `ranks`.
    pub(crate) fn start(&self, env: &Environment, problem: &Problem, ranks: u32) {
        self.record(Event::Started(Started {
            problem: Some(problem.into()),
            policy: env.policy.as_ref().map(|path| path.to_string_lossy().into_owned()),
            rank: Some(self.rank),
            ranks: Some(ranks),
            ..Started::here(Kind::Linked, env.program())
        }));
    }

    pub(crate) fn record(&self, event: Event) {
        let entry = Entry::now(event);
        self.status.lock().absorb(&entry);
        self.append(&self.events, &entry);
    }

    /// Records `event`, and shows its line if it has one. Each rank shows its own warnings.
    pub(crate) fn tell(&self, event: Event) {
        let (line, is_warning) = (event.line(), matches!(event, Event::Warning { .. }));
        self.record(event);
        match line {
            Some(line) if is_warning => self.complain(line),
            Some(line) => self.say(line),
            None => {}
        }
    }

    /// Records what the checkpointer has done, or warns of what it could not do.
    pub(crate) fn report(&self, event: &rt_checkpoint::CheckpointEvent) {
        if let rt_checkpoint::CheckpointEvent::Saved(saved) = event {
            return self.record(Event::Checkpoint(Saved {
                generation: saved.generation,
                reason: saved.reason.to_string(),
                mode: saved.mode.to_string(),
                why: saved.why.clone(),
                bytes: Some(saved.size.get()),
                written_bytes: Some(saved.written.get()),
                pause_s: Some(saved.pause.as_secs_f64()),
                durable_after_s: Some(saved.durable_after.as_secs_f64()),
            }));
        }
        let message = event.to_string();
        let checkpoint_failed = matches!(event, rt_checkpoint::CheckpointEvent::Failed(_));
        self.record(Event::Warning { message: message.clone(), checkpoint_failed });
        self.show_warning(&message);
    }

    /// The part of the run's status that its events tell.
    pub(crate) fn status(&self) -> rt_control::Status {
        self.status.lock().clone()
    }

    pub(crate) fn sample(&self, sample: &Sample) {
        self.append(&self.samples, sample);
    }

    pub(crate) fn say(&self, line: impl Display) {
        if self.rank == 0 {
            self.complain(line);
        }
    }

    fn complain(&self, line: impl Display) {
        let rank = if self.rank == 0 { String::new() } else { format!("rank {}: ", self.rank) };
        self.screen.line(&format!("{rank}{line}"));
    }

    /// For what the user must see even if it is much like the last warning, as with a second typo.
    pub(crate) fn warn_anew(&self, message: impl Display) {
        self.tell(Event::warning(message));
    }

    pub(crate) fn warn(&self, message: impl Display) {
        let message = message.to_string();
        self.record(Event::warning(&message));
        self.show_warning(&message);
    }

    /// Keeps what has asked for a stop, for the run's last event.
    pub(crate) fn note_stop(&self, stop: Option<&Stop>) {
        *self.stop_cause.lock() = stop.map(|stop| stop.cause.clone());
        self.is_out_of_memory.store(stop.is_some_and(|stop| stop.out_of_memory), Ordering::Relaxed);
    }

    /// Tells how the run ends, and gives its status.
    pub(crate) fn end(&self, exit: &Exit) -> u8 {
        let (status, message) = (exit.status.code(), exit.message.as_deref());
        self.screen.clear();
        if exit.status == Status::Refused {
            self.record(Event::Refused { message: exit.message.clone() });
        }
        let mut ended = Ended::new(status, exit.message.clone());
        ended.cause = self.stop_cause.lock().take();
        ended.out_of_memory = self.is_out_of_memory.load(Ordering::Relaxed);
        if exit.status == Status::FinishedBefore {
            ended.outcome = Outcome::FinishedBefore;
        }
        self.record(Event::Ended(ended));
        match (message, exit.status) {
            (None, _) => {}
            (Some(message), Status::Finished | Status::FinishedBefore | Status::Saved) => {
                self.say(message)
            }
            (Some(message), _) if exit.is_common => self.say(format_args!("error: {message}")),
            (Some(message), _) => self.complain(format_args!("error: {message}")),
        }
        self.screen.flush();
        status
    }

    fn show_warning(&self, message: &str) {
        let mut shown = self.shown.lock();
        shown.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        let kind = message.replace(|c: char| c.is_ascii_digit(), "");
        if let MapEntry::Vacant(unseen) = shown.entry(kind) {
            unseen.insert(Instant::now());
            drop(shown);
            self.complain(format_args!("warning: {message}"));
        }
    }

    fn append<T: Serialize>(&self, log: &Mutex<Option<LogFile<T>>>, line: &T) {
        if self.fence.get().is_some_and(Fence::is_lost) {
            return;
        }
        let failure = log.lock().as_mut().and_then(|log| {
            let failure = log.append(line).err()?;
            // A purge has removed the folder of a rank. That of the run is its owner's to make again.
            let purged = log.path().parent().filter(|_| self.rank > 0 && failure.is_folder_gone());
            match purged.map(std::fs::create_dir_all) {
                Some(Ok(())) => log.append(line).err(),
                _ => Some(failure),
            }
        });
        if let Some(failure) = failure {
            self.show_warning(&failure.to_string());
        }
    }
}

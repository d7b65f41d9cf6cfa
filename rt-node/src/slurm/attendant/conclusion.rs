//! What is done once a try's processes have ended, and the [`Books`] in which it is all written.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rt_control::Screen;
use rt_control::{EXIT_SAVED, Ended, Event, State, logs};

use super::placement;
use super::verdict::{Cause, Outcome, Standing, decide, is_further};
use super::watch::Watch;
use crate::job::saving::Saves;
use crate::slurm::record::{Phase, Record};
use crate::slurm::tools;
use crate::{Relay, Update};

/// A job that is to go on waits this long for a controller that is down.
const OUTAGE: Duration = Duration::from_mins(30);

/// The job's record, its event log and its output.
pub(super) struct Books {
    pub(super) dir: PathBuf,
    pub(super) record: Record,
    pub(super) screen: Arc<Screen>,
}

impl Books {
    pub(super) fn warn(&self, message: impl Display) {
        self.screen.line(&format!("warning: {message}"));
    }

    pub(super) fn show(&self, update: &Update) {
        // No progress is shown, and the last line says why the job was stopped.
        let is_news = |event: &&Event| {
            !matches!(
                event,
                Event::ProgressSource { .. } | Event::Ended(Ended { stopped: Some(true), .. })
            )
        };
        update.events.iter().filter(is_news).for_each(|event| self.screen.event(event));
    }

    /// Only while no program runs, since NFS can lose a line when two hosts append at once.
    pub(super) fn tell(&self, reason: &str) {
        let Record { job, restarts, .. } = &self.record;
        self.screen.line(&format!("job {job}: {reason}"));
        let (id, reason) = (job.clone(), reason.to_owned());
        logs::add_afterwards(&self.dir, Event::Slurm { id, restarts: *restarts, reason });
    }

    /// Whether the try has gained, by what its linked programs have `saved`, or else by its pattern.
    pub(super) fn has_gained(&mut self, saved: Option<&Saves>) -> bool {
        saved.map(|saves| saves.has_gained).unwrap_or_else(|| {
            let last = rt_control::read_status(&self.dir).unwrap_or_default();
            is_further(&last.progress, &mut self.record.best)
        })
    }

    pub(super) fn is_superseded(&self) -> bool {
        self.record.is_superseded(&self.dir)
    }

    pub(super) fn store(&mut self) {
        if !self.is_superseded()
            && let Err(error) = self.record.write(&self.dir)
        {
            self.warn(error);
        }
    }

    /// Ends a try that was presumed dead. The job is its successor's to record and to requeue.
    pub(super) fn give_way(&self) -> u8 {
        self.warn("this try was presumed dead and another has begun, so it ends here");
        1
    }

    /// Records the end of a try, and gives the exit status. Only a finished job's is zero.
    pub(super) fn close(&mut self, phase: Phase, message: Option<String>, status: u8) -> u8 {
        let status = match phase {
            Phase::Finished => 0,
            Phase::Failed if status == 0 || status == EXIT_SAVED => 1,
            Phase::Failed => status,
            _ => EXIT_SAVED,
        };
        if let Some(message) = &message {
            self.tell(message);
        }
        (self.record.phase, self.record.message) = (phase, message);
        self.record.exit_status = Some(status);
        self.store();
        // Slurm may now end us at any time.
        self.screen.flush();
        status
    }

    /// `scontrol requeue` also revives a job that has been cancelled, unless it is told `incomplete`.
    pub(super) fn requeue(&self, standing: Standing) -> Result<(), String> {
        let job = self.record.job.as_str();
        match standing {
            Standing::Requeued { .. } => Ok(()),
            Standing::TimedOut | Standing::Evicted => {
                tools::run("scontrol", &["requeue", job]).map(drop)
            }
            _ => tools::run("scontrol", &["requeue", "incomplete", job]).map(drop),
        }
    }
}

impl Watch<'_> {
    /// The job's standing now. `None` if the controller has not told it within `patience`.
    fn settle(&mut self, relay: &mut Relay, patience: Duration) -> Option<Standing> {
        let since = Instant::now();
        self.lookout.ask();
        loop {
            relay.pass_on(&mut self.job);
            self.hear_signals();
            self.hear_slurm();
            match self.lookout.since(since).filter(|_| !self.lookout.is_asking()) {
                Some(Ok(standing)) => return Some(*standing),
                Some(Err(_)) if since.elapsed() >= patience => return None,
                Some(Err(_)) => std::thread::sleep(crate::TICK),
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    pub(super) fn conclude(mut self, relay: &mut Relay) -> u8 {
        self.hear_signals();
        if self.books.is_superseded() {
            return self.books.give_way();
        }
        let took = self.stopped.map(|since| since.elapsed().as_secs_f64());
        if self.cause.is_none() && self.signalled.is_none() && self.job.is_stopping() {
            self.stop(Cause::Unwanted("its policy asked for it".to_owned()));
        }
        // Slurm may have ended the job's steps without a word to us.
        let has_succeeded = self.cause.is_none() && self.job.has_succeeded();
        let is_over = has_succeeded && self.signalled.is_none() || self.books.record.is_unwanted;
        let standing = self.settle(relay, if is_over { Duration::ZERO } else { OUTAGE });
        let Self { mut books, job, mut cause, destination, steps, attendant, signalled, .. } = self;
        if books.is_superseded() {
            return books.give_way();
        }
        if let Some(Err(failure)) = steps.map(tools::Call::wait) {
            books.warn(format_args!("the job's steps may not have been told to stop: {failure}"));
        }
        cause = cause.or(signalled.map(|_| Cause::Unwanted("a signal asked for it".to_owned())));

        let (ending, saves, last) = job.finish_try();
        books.show(&last);
        let has_gained = books.has_gained(saves.as_ref());
        let (was_linked, saves) = (saves.is_some(), saves.unwrap_or_default());
        let state = saves.ended.as_ref().map(|ended| ended.outcome.state());
        let has_saved = state == Some(State::Stopped);
        let (said, reason) =
            saves.ended.map(|ended| (ended.message, ended.cause)).unwrap_or_default();
        let said = said.as_deref().and_then(|it| it.lines().next());
        let outcome = Outcome {
            status: if has_saved { EXIT_SAVED } else { ending.status },
            was_linked,
            is_vouched_for: state == Some(State::Finished) && saves.process == Some(ending.process),
            has_gained,
            saved: saves.checkpoint.filter(|_| has_saved),
            reason,
            failure: said.filter(|_| state == Some(State::Failed)).map(str::to_owned),
        };
        books.record.stop_s = took.filter(|_| has_saved).or(books.record.stop_s);
        books.record.is_moved_by_rule &= destination.is_some();
        let (phase, message) = decide(&mut books.record, cause.as_ref(), &outcome, attendant.tries);
        let standing = standing.unwrap_or(Standing::Running);
        let is_requeued = matches!(standing, Standing::Requeued { .. });
        books.record.is_requeued_in_vain = is_requeued && phase.is_final();
        let status = books.close(phase, message, outcome.status);

        let id = books.record.job.clone();
        match phase {
            // So that Slurm too shows it as cancelled, and not as failed.
            Phase::Stopped | Phase::Failed
                if books.record.is_unwanted && standing != Standing::Cancelled =>
            {
                if let Err(failure) = tools::run("scancel", &[&id]) {
                    books.warn(failure);
                }
            }
            Phase::Requeued => {
                if let Err(failure) = books.requeue(standing) {
                    let message = format!("stopped, and not requeued: {failure}; submit it again");
                    return books.close(Phase::Stopped, Some(message), status);
                }
                // A move holds for one start.
                let original = books.record.placement.clone();
                match destination.as_ref().or(original.as_ref()).map(|it| placement::apply(&id, it))
                {
                    Some(Err(failure)) => {
                        books.warn(format_args!("its nodes stay as they were: {failure}"))
                    }
                    Some(Ok(())) if destination.is_none() => {
                        books.record.placement = None;
                        books.store();
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        status
    }
}

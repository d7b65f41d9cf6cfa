//! What is done once a try's processes have ended, and the [`TryLog`] in which it is all written.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rt_control::{EXIT_SAVED, Ended, Event, Outcome, Screen, logs};
use rt_policy::share::Saved;

use super::decision::{Cause, TryResult, TryState, decide, seen_by_pattern};
use super::placement;
use super::running::RunningTry;
use super::slurm_watch::{FIRST_RETRY, LAST_RETRY};
use crate::slurm::queue::Row;
use crate::slurm::record::{Phase, Record};
use crate::slurm::tools;
use crate::{Relay, Update};

/// A job that is to go on waits this long for a controller that is down.
const OUTAGE: Duration = Duration::from_mins(30);

/// The job's record, its event log and its output.
pub(super) struct TryLog {
    pub(super) dir: PathBuf,
    pub(super) record: Record,
    pub(super) screen: Arc<Screen>,
}

impl TryLog {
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

    /// The work that a pattern has seen done in a try of which it is not known what it has `saved`.
    pub(super) fn work_seen(&self, saved: Saved) -> Option<f64> {
        let last = (saved == Saved::Unknown).then(|| rt_control::read_status(&self.dir))?;
        seen_by_pattern(&last.ok()?.progress)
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
        self.record.phase = phase;
        self.record.message = message;
        self.record.exit_status = Some(status);
        self.store();
        // Slurm may now end us at any time.
        self.screen.flush();
        status
    }

    /// `scontrol requeue` also revives a job that has been cancelled, unless it is told `incomplete`.
    pub(super) fn requeue(&self, try_state: TryState) -> Result<(), String> {
        let job = self.record.job.as_str();
        let arguments: &[&str] = match try_state {
            TryState::Requeued { .. } => return Ok(()),
            TryState::TimedOut | TryState::Evicted => &["requeue", job],
            _ => &["requeue", "incomplete", job],
        };
        let (start, mut pause) = (Instant::now(), FIRST_RETRY);
        loop {
            let mut order = tools::Invocation::start("scontrol", arguments);
            match order.wait() {
                Ok(_) => return Ok(()),
                Err(cause) if order.is_unanswered() && start.elapsed() < OUTAGE => {
                    if pause == FIRST_RETRY {
                        self.warn(format_args!("{cause}; the requeue is asked for again"));
                    }
                    std::thread::sleep(pause);
                    pause = LAST_RETRY.min(pause * 2);
                }
                // An order that had no answer may have been carried out.
                Err(_) if pause > FIRST_RETRY && self.is_requeued() => return Ok(()),
                Err(cause) => return Err(cause),
            }
        }
    }

    fn is_requeued(&self) -> bool {
        let Record { job, restarts, .. } = &self.record;
        let rows = Row::ask(job).wait().unwrap_or_default();
        rows.lines().filter_map(Row::parse).any(|row| row.id == *job && row.restarts > *restarts)
    }
}

impl RunningTry<'_> {
    /// The state of the try now. `None` if the controller has not told it within `patience`.
    fn settle(&mut self, relay: &mut Relay, patience: Duration) -> Option<TryState> {
        let since = Instant::now();
        self.slurm.ask();
        loop {
            relay.pass_on(&mut self.job);
            self.hear_signals();
            self.hear_slurm();
            match self.slurm.since(since).filter(|_| !self.slurm.is_asking()) {
                Some(Ok(try_state)) => return Some(*try_state),
                Some(Err(_)) if since.elapsed() >= patience || self.slurm.lacks_commands => {
                    return None;
                }
                Some(Err(_)) => std::thread::sleep(crate::TICK),
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    pub(super) fn conclude(mut self, relay: &mut Relay) -> u8 {
        self.hear_signals();
        if self.log.is_superseded() {
            return self.log.give_way();
        }
        let took = self.stopped.map(|since| since.elapsed().as_secs_f64());
        if self.cause.is_none() && self.signalled.is_none() && self.job.is_stopping() {
            self.stop(Cause::Unwanted("its policy asked for it".to_owned()));
        }
        // Slurm may have ended the job's steps without a word to us.
        let has_succeeded = self.cause.is_none() && self.job.has_succeeded();
        let is_over = has_succeeded && self.signalled.is_none() || self.log.record.is_unwanted;
        let try_state = self.settle(relay, if is_over { Duration::ZERO } else { OUTAGE });
        let Self { mut log, job, mut cause, destination, steps, attendant, signalled, .. } = self;
        if log.is_superseded() {
            return log.give_way();
        }
        if let Some(Err(failure)) = steps.map(|mut order| order.wait()) {
            log.warn(format_args!("the job's steps may not have been told to stop: {failure}"));
        }
        cause = cause.or(signalled.map(|_| Cause::Unwanted("a signal asked for it".to_owned())));

        let (end, program, last) = job.finish_try();
        log.show(&last);
        let done = log.work_seen(end.saved);
        let result = TryResult { end, program: program.unwrap_or_default(), done };
        if result.ended_as(Outcome::Stopped).is_some() {
            log.record.stop_s = took.or(log.record.stop_s);
        }
        log.record.is_moved_by_rule &= destination.is_some();
        let (phase, message) = decide(
            &mut log.record,
            cause.as_ref(),
            &result,
            attendant.tries,
            attendant.may_start_over,
        );
        let try_state = try_state.unwrap_or(TryState::Running);
        let is_requeued = matches!(try_state, TryState::Requeued { .. });
        log.record.is_requeued_in_vain = is_requeued && phase.is_final();
        let status = log.close(phase, message, result.status());

        let id = log.record.job.clone();
        match phase {
            // So that Slurm too shows it as cancelled, and not as failed.
            Phase::Stopped | Phase::Failed
                if log.record.is_unwanted && try_state != TryState::Cancelled =>
            {
                if let Err(failure) = tools::run("scancel", &[&id]) {
                    log.warn(failure);
                }
            }
            Phase::Requeued => {
                if let Err(failure) = log.requeue(try_state) {
                    let message = format!("stopped, and not requeued: {failure}; submit it again");
                    return log.close(Phase::Stopped, Some(message), status);
                }
                // A move holds for one start.
                let original = log.record.placement.clone();
                match destination.as_ref().or(original.as_ref()).map(|it| placement::apply(&id, it))
                {
                    Some(Err(failure)) => {
                        log.warn(format_args!("its nodes stay as they were: {failure}"))
                    }
                    Some(Ok(())) if destination.is_none() => {
                        log.record.placement = None;
                        log.store();
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        status
    }
}

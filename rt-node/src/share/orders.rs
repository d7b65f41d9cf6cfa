//! Carries out what the arbiter has decided.

use rt_control::{Allocation, Event, logs};
use rt_policy::share::{self, Action, Ending, JobState, Notice, Order};

use super::Supervisor;
use super::keeper::Assignment;
use super::link::{self, Instruction, UniqueId, cut};
use super::live_attempt::{Contact, LiveAttempt};
use super::state::Attempt;
use crate::Error;
use crate::stored::{self, Durability};

pub(super) fn ceilings(allocation: share::Allocation) -> Allocation {
    Allocation::new(Some(allocation.cpu), allocation.memory, Some(allocation.heap))
}

impl Supervisor {
    /// Starts wait until the state is stored. All else is safe to lose, as the arbiter repeats it.
    pub(super) fn obey(&mut self, order: Order) {
        let Order { job, action, reason, is_probe, .. } = order;
        let Some(name) = job else {
            self.store.is_dirty = true;
            return self.journal.decide(None, &reason, true);
        };
        let Some(job) = self.state.jobs.get_mut(&name) else { return };
        if let Action::Start { attempt: number, allocation } = action {
            let desired = link::Desired { allocation: ceilings(allocation), ..Default::default() };
            job.attempt = Some(Attempt { id: UniqueId::new(), number, desired });
            self.store.is_dirty = true;
            self.journal.decide(Some(&name), &reason, true);
            let mut live = LiveAttempt::new(Contact::Pending);
            live.why = Some(reason);
            self.attempts.insert(name, live);
            return;
        }
        let Some(Attempt { desired, .. }) = &mut job.attempt else {
            return self.note_without_process(&name, action, &reason);
        };
        let before = desired.clone();
        match action {
            Action::Allocate(allocation) => desired.allocation = ceilings(allocation),
            Action::Thaw(allocation) => {
                desired.allocation = ceilings(allocation);
                desired.frozen = false;
            }
            Action::Freeze => desired.frozen = true,
            Action::Stop => {
                // Its last checkpoint should be quick.
                desired.frozen = false;
                desired.allocation.cpu_cores = None;
                desired.stop.get_or_insert_with(|| cut(&format!("its supervisor says: {reason}")));
            }
            Action::Kill => desired.kill = true,
            Action::Start { .. } | Action::Note(_) => {}
        }
        // A new supervisor is given all standing orders again, which are no news.
        let is_news = matches!(action, Action::Note(_))
            || (desired.frozen, &desired.stop, desired.kill)
                != (before.frozen, &before.stop, before.kill);
        let is_logged = is_news
            || matches!(action, Action::Allocate(_))
                && !is_probe
                && self.journal.admits(&name, self.start.elapsed());
        let instruction = Instruction {
            desired: desired.clone(),
            why: is_logged.then(|| cut(&reason)),
            ..Instruction::default()
        };
        match self.attempts.get_mut(&name) {
            Some(live) if live.is_pending() && instruction.desired.stop.is_some() => {
                live.contact = Contact::Over(Ending::Lost)
            }
            Some(live) => live.send(&instruction),
            None => {}
        }
        self.store.is_dirty |= is_news;
        if is_logged {
            self.journal.decide(Some(&name), &reason, is_news);
        }
    }

    fn note_without_process(&mut self, name: &str, action: Action, reason: &str) {
        // Of a long queue, the user needs no line for each job.
        let is_news = action != Action::Note(Notice::Queued) || self.state.jobs.len() <= 20;
        self.journal.decide(Some(name), reason, is_news);
        logs::add_afterwards(&self.store.folder.job(name), Event::decided(None, reason));
        let end = match action {
            Action::Note(Notice::Finished) => JobState::Finished,
            Action::Note(Notice::GivenUp | Notice::GivenUpUnsaved) => JobState::GivenUp,
            Action::Note(Notice::Cancelled | Notice::CancelledUnsaved) => JobState::Cancelled,
            _ => return,
        };
        self.store.is_dirty = true;
        self.state.given_up += u64::from(end == JobState::GivenUp);
        if end != JobState::GivenUp {
            self.keep_profile(name);
        }
        match self.state.jobs.get_mut(name) {
            Some(job) if job.entry.is_some() => {
                job.end = Some(end);
                job.would_start_over = matches!(
                    action,
                    Action::Note(Notice::GivenUpUnsaved | Notice::CancelledUnsaved)
                );
            }
            _ => {
                self.state.jobs.remove(name);
                self.store.departed.push(name.to_owned());
            }
        }
    }

    /// Starts the keepers of the attempts that are stored.
    pub(super) fn start_pending(&mut self) {
        let pending = self.attempts.iter().filter(|(_, live)| live.is_pending());
        for name in Vec::from_iter(pending.map(|(name, _)| name.clone())) {
            let why = self.attempts.remove(&name).and_then(|live| live.why);
            let live = self.start_keeper(&name, why).unwrap_or_else(|error| {
                LiveAttempt::new(Contact::Over(Ending::Failed(error.to_string())))
            });
            self.attempts.insert(name, live);
        }
    }

    fn start_keeper(&mut self, name: &str, why: Option<String>) -> Result<LiveAttempt, Error> {
        let job = &self.state.jobs[name];
        let Some(attempt) = job.attempt.as_ref().filter(|it| it.desired.stop.is_none()) else {
            return Ok(LiveAttempt::new(Contact::Over(Ending::Lost)));
        };
        if let Some(spec) = self.specs.get(name).filter(|_| job.entry.is_some()) {
            stored::write(&self.store.folder.spec(name), spec, Durability::Cached)?;
        }
        let assignment = Assignment {
            folder: self.store.folder.0.clone(),
            name: name.to_owned(),
            id: attempt.id,
            submission: job.submission,
            attempt: attempt.number,
            allocation: attempt.desired.allocation,
            why,
        };
        let mut live = LiveAttempt::new(Contact::Unknown);
        live.scope = self.keepers.start(&assignment, &mut self.journal)?;
        live.is_ours = true;
        Ok(live)
    }
}

//! Carries out what the arbiter has decided.

use std::collections::HashMap;
use std::time::Duration;

use rt_control::{Allocation, Event, logs};
use rt_core::Bytes;
use rt_policy::share::{self, Action, Array, Ending, JobState, JobsFile, Notice, Order};

use super::Supervisor;
use super::description::Description;
use super::keeper::Assignment;
use super::link::{self, Instruction, UniqueId, cut};
use super::live_attempt::{Contact, LiveAttempt};
use super::state::{Attempt, Untold};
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
            self.store.touch(&name);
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
        if is_news {
            self.store.touch(&name);
        }
        if is_logged {
            self.journal.decide(Some(&name), &reason, is_news);
        }
    }

    fn note_without_process(&mut self, name: &str, action: Action, reason: &str) {
        // Of a long queue, the user needs no line for each job.
        let is_news = action != Action::Note(Notice::Queued) || self.state.jobs.len() <= 20;
        self.journal.decide(Some(name), reason, is_news);
        logs::add_afterwards(&self.store.folder.job(name), Event::decided(None, reason));
        if action != Action::Note(Notice::Queued) {
            self.store.touch(name);
        }
        let end = match action {
            Action::Note(Notice::Finished) => JobState::Finished,
            Action::Note(Notice::GivenUp | Notice::GivenUpUnsaved) => JobState::GivenUp,
            Action::Note(Notice::Cancelled | Notice::CancelledUnsaved) => JobState::Cancelled,
            _ => return,
        };
        self.state.given_up += u64::from(end == JobState::GivenUp);
        self.ends += 1;
        let of_file =
            self.spec_in_file(name).map(|spec| Description { spec: spec.clone(), context: None });
        let Some(job) = self.state.jobs.get_mut(name) else { return };
        job.end = Some(end);
        job.would_start_over =
            matches!(action, Action::Note(Notice::GivenUpUnsaved | Notice::CancelledUnsaved));
        let folder = &self.store.folder;
        let Some(description) = of_file.or_else(|| Description::read(folder, name).ok()) else {
            return;
        };
        if description.spec.on_end.is_some() {
            let untold =
                Untold { end, exit_status: self.rows.exit_status(name), reason: reason.to_owned() };
            self.hooks.add(folder, name, &description, job.untold.insert(untold));
        }
        if end == JobState::Cancelled {
            self.outdated.remove(name);
        }
        if end != JobState::GivenUp {
            self.keep_profile(name, &description);
        }
    }

    /// Queues the `on_end` commands that the last supervisor has not lived to start. `file` is its jobs file.
    pub(super) fn catch_up_on_hooks(&mut self, file: &JobsFile) {
        let folder = &self.store.folder;
        for (name, job) in &self.state.jobs {
            let Some(untold) = &job.untold else { continue };
            let listed = file.jobs.iter().find(|spec| spec.name == Array::split(name).0);
            let description = match listed.filter(|_| job.entry.is_some()) {
                Some(spec) => Some(Description { spec: spec.clone(), context: None }),
                None => Description::read(folder, name).ok(),
            };
            description.inspect(|description| self.hooks.add(folder, name, description, untold));
        }
    }

    /// Starts the `on_end` commands whose turn has come. One that runs outlives the supervisor.
    pub(super) fn tend_hooks(&mut self) {
        for name in self.hooks.tend(&self.store.folder, &mut self.journal) {
            if self.state.jobs.get_mut(&name).and_then(|job| job.untold.take()).is_some() {
                self.store.touch(&name);
                self.is_urgent = true;
            }
        }
    }

    /// Tells each keeper whose job has outgrown its room of the next. The others learn theirs at the next look,
    /// with the time that their jobs have left.
    pub(super) fn hand_out_rooms(&mut self) {
        let rooms: HashMap<&str, Bytes> = self.state.arbiter.memory_rooms().collect();
        let times: HashMap<&str, Duration> = self.state.arbiter.times_left().collect();
        // A checkpoint is about as large as a job's memory, and is written beside the last one.
        let need = |live: &LiveAttempt| match live.status.checkpoints.can_save {
            true => live.status.usage.resident_bytes.unwrap_or(0).saturating_mul(2),
            false => 0,
        };
        let need_of_all = self.attempts.values().map(need).fold(0, u64::saturating_add);
        for (name, live) in &mut self.attempts {
            let attempt = self.state.jobs.get_mut(name).and_then(|job| job.attempt.as_mut());
            let Some(Attempt { desired, .. }) = attempt else { continue };
            let room = rooms.get(name.as_str()).map(|room| room.get());
            desired.time_left = times.get(name.as_str()).copied();
            desired.disk_reserve = need_of_all - need(live);
            if std::mem::replace(&mut desired.memory_room, room) != room
                && live.pressure.take().is_some()
            {
                live.send(&Instruction { desired: desired.clone(), ..Instruction::default() });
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
        if let Some(spec) = self.spec_in_file(name) {
            stored::write(&self.store.folder.spec(name), spec, Durability::Cached)?;
        }
        let assignment = Assignment {
            folder: self.store.folder.0.clone(),
            name: name.to_owned(),
            id: attempt.id,
            submission: job.submission,
            attempt: attempt.number,
            desired: attempt.desired.clone(),
            share: self.state.arbiter.lasting_cpu(name),
            gpus: self.state.arbiter.job(name).map(|job| job.gpus).unwrap_or_default(),
            hides_gpus: self.file.budget.gpus.is_some(),
            why,
        };
        let mut live = LiveAttempt::new(Contact::Unknown);
        live.scope = self.keepers.start(&assignment, &mut self.journal)?;
        live.is_ours = true;
        if let Some(why) = &assignment.why {
            self.journal.decide(Some(name), why, true);
        }
        Ok(live)
    }
}

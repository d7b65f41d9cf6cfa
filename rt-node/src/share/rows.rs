//! A supervisor and its jobs, as `qoe status` is told of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rt_control::{Account, Kind, Note, Reservation, State, Status, Time};
use rt_core::Moment;
use rt_policy::share::{self, Amounts, Budget, JobState, Standing};

use super::folder::Folder;
use super::live_attempt::{Contact, LiveAttempt};
use super::orders::ceilings;
use super::state::StoredJob;
use super::{Supervisor, store};
use crate::Error;
use crate::job::{Shortfall, TryEnd};

/// What a status needs, beyond the state and the jobs that run.
pub(super) struct Rows {
    /// The part of the supervisor's own that never changes.
    own: Status,
    /// Of jobs that have had a process.
    last_seen: HashMap<String, Status>,
    /// When each job had its last order.
    decided: HashMap<String, Time>,
}

impl Rows {
    pub(super) fn new(own: Status) -> Self {
        Self { own, last_seen: HashMap::new(), decided: HashMap::new() }
    }

    pub(super) fn set_budget(&mut self, budget: &Budget, machine: Amounts) {
        self.own.usage.cpu_limit_cores = Some(budget.cpu.unwrap_or(machine.cpu).get());
        self.own.usage.memory_limit_bytes = Some(budget.memory.unwrap_or(machine.memory).get());
    }

    pub(super) fn exit_status(&self, job: &str) -> Option<u8> {
        self.last_seen.get(job)?.exit_status
    }

    pub(super) fn note_order(&mut self, job: &str) {
        self.decided.insert(job.to_owned(), Time::now());
    }

    /// Keeps what stays true of a job's `last` status once its process has ended.
    pub(super) fn note_end(&mut self, job: String, mut last: Status, end: Option<TryEnd>) {
        last.exit_status = end.as_ref().map(|end| end.status);
        let shortfall = end.and_then(|end| end.shortfall);
        last.message = shortfall.map(|it| it.to_string());
        if let Some(Shortfall { done, total }) = shortfall {
            (last.progress.done, last.progress.total) = (Some(done), Some(total));
        }
        last.identity.process = None;
        last.checkpoints.can_save = false;
        last.usage.cpu_limit_cores = None;
        last.usage.resident_bytes = None;
        last.usage.heap_bytes = None;
        last.usage.heap_outlook = None;
        last.forget_pace();
        self.last_seen.insert(job, last);
    }

    pub(super) fn forget(&mut self, job: &str) {
        self.last_seen.remove(job);
        self.decided.remove(job);
    }

    pub(super) fn retain(&mut self, is_known: impl Fn(&str) -> bool) {
        self.decided.retain(|name, _| is_known(name));
        self.last_seen.retain(|name, _| is_known(name));
    }
}

pub(super) fn state_of(state: JobState) -> State {
    match state {
        JobState::Running => State::Running,
        JobState::Stopping => State::Stopping,
        JobState::Suspended | JobState::Frozen => State::Suspended,
        JobState::Finished => State::Finished,
        JobState::GivenUp => State::Failed,
        JobState::Cancelled => State::Stopped,
        JobState::Queued | JobState::BackingOff => State::Queued,
    }
}

/// The jobs of the supervisor that has the folder `dir`, as it has last stored them.
///
/// # Errors
/// If it has stored nothing that can be read.
pub fn stored_jobs(dir: &Path) -> Result<Vec<Status>, Error> {
    let state = store::read(&Folder(dir.to_owned())).0?;
    let state = state.ok_or_else(|| Error::Share(format!("no supervisor has run in {dir:?}")))?;
    let reasons: HashMap<String, Standing> =
        state.arbiter.jobs().map(|job| (job.name.clone(), job)).collect();
    let row = |(name, job): (String, StoredJob)| {
        let known = reasons.get(&name);
        let state = job.end.or(known.map(|it| it.state)).map_or(State::Queued, state_of);
        Status { name, state, message: known.map(|it| it.reason.clone()), ..Status::default() }
    };
    Ok(state.jobs.into_iter().map(row).collect())
}

/// The folder of the job `name`, within that of its supervisor.
pub fn job_dir(dir: &Path, name: &str) -> PathBuf {
    Folder(dir.to_owned()).job(name)
}

fn time(moment: Moment) -> Time {
    Time::at(moment.saturating_since(Moment::ORIGIN).as_secs_f64())
}

impl Supervisor {
    pub(super) fn status(&self) -> Status {
        self.status_with(self.state.arbiter.jobs().map(|job| self.row(job)).collect())
    }

    pub(super) fn status_with(&self, jobs: Vec<Status>) -> Status {
        let (state, message) = match &self.halted_by {
            Some(why) => (State::Stopping, Some(format!("stopping because {why}"))),
            None if self.state.arbiter.is_drained() => {
                (State::Suspended, Some("drained".to_owned()))
            }
            None => (State::Running, None),
        };
        let reservations = self.state.arbiter.reservations().map(|it| Reservation {
            name: it.name.clone(),
            cpu_cores: it.cpu.get(),
            memory_bytes: it.memory.get(),
            from: time(it.from.unwrap_or_default()),
            until: it.until.map(time),
        });
        Status {
            state,
            message,
            time: Some(Time::now()),
            elapsed_s: Some(self.start.elapsed().as_secs_f64()),
            decision: self.journal.decision.clone(),
            warning: self.journal.warning.clone(),
            reservations: reservations.collect(),
            jobs,
            ..self.rows.own.clone()
        }
    }

    pub(super) fn row(&self, mut job: Standing) -> Status {
        let live = self.attempts.get(&job.name);
        if live.is_some_and(LiveAttempt::is_pending) && job.state == JobState::Running {
            let why = self.store.warning.as_deref().unwrap_or("its start is not stored yet");
            (job.state, job.allocation) = (JobState::Queued, None);
            job.reason = format!("queued: {why}");
        }
        let seen = live.map(|live| &live.status).or(self.rows.last_seen.get(&job.name));
        let mut row = seen.cloned().unwrap_or_default();
        if seen.is_none() {
            row.kind = Kind::Unknown;
        }
        row.state = match (job.state, live.map(|live| &live.contact)) {
            (JobState::Running, Some(Contact::Orphaned(_))) => State::Silent,
            (JobState::Running, _) if job.is_held => State::Suspended,
            (JobState::Running, _) if !row.state.has_ended() => row.state,
            (state, _) => state_of(state),
        };
        // What its keeper says: why it has frozen the job, or that the job has ended short of its total.
        let said = row.message.take();
        let said = said.filter(|_| matches!(job.state, JobState::Running | JobState::Finished));
        if job.state == JobState::Finished && said.is_none() {
            row.progress.done = row.progress.total.or(row.progress.done);
        }
        let own = &self.rows.own.identity;
        row.identity.dir = Some(self.store.folder.job(&job.name).to_string_lossy().into_owned());
        row.identity.command = self.state.jobs.get(&job.name).and_then(|it| it.command.clone());
        row.identity.host = own.host.clone();
        row.identity.user = own.user;
        let share::Account { core_hours, gib_hours, cost, .. } = job.account;
        let class = format!("{:?}", job.class).to_lowercase();
        let reason = Some(job.reason).filter(|reason| !reason.is_empty());
        let decided = self.rows.decided.get(&job.name).zip(reason.as_ref());
        Status {
            name: job.name,
            time: Some(Time::now()),
            supervisor: own.dir.clone(),
            stalled: job.is_stalled,
            allocation: job.allocation.map(ceilings),
            account: Some(Account { class, attempts: job.attempts, core_hours, gib_hours, cost }),
            decision: decided.map(|(&time, reason)| Note::new(time, reason)),
            message: said.or(reason.filter(|_| job.state != JobState::Running || job.is_held)),
            gpus: job.gpus,
            ..row
        }
    }
}

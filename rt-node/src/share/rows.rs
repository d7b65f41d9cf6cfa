//! A supervisor and its jobs, as `qoe status` is told of them.

use rt_control::{Account, Kind, Note, Reservation, State, Status, Time};
use rt_core::Moment;
use rt_policy::share::{self, JobState, Standing};

use super::Supervisor;
use super::orders::ceilings;
use super::watch::Contact;

fn time(moment: Moment) -> Time {
    Time::at(moment.saturating_since(Moment::ORIGIN).as_secs_f64())
}

impl Supervisor {
    pub(super) fn status(&self) -> Status {
        self.status_with(self.state.arbiter.jobs().map(|job| self.row(job)).collect())
    }

    pub(super) fn status_with(&self, jobs: Vec<Status>) -> Status {
        let mut status = self.identity.clone();
        (status.time, status.jobs) = (Some(Time::now()), jobs);
        status.elapsed_s = Some(self.start.elapsed().as_secs_f64());
        (status.decision, status.warning) =
            (self.journal.decision.clone(), self.journal.warning.clone());
        (status.state, status.message) = match &self.halted_by {
            Some(why) => (State::Stopping, Some(format!("stopping because {why}"))),
            None if self.state.arbiter.is_drained() => {
                (State::Suspended, Some("drained".to_owned()))
            }
            None => (State::Running, None),
        };
        status.reservations = Vec::from_iter(self.state.arbiter.reservations().map(|it| {
            let mut row = Reservation::default();
            (row.name, row.cpu_cores, row.memory_bytes) =
                (it.name.clone(), it.cpu.get(), it.memory.get());
            (row.from, row.until) = (time(it.from.unwrap_or_default()), it.until.map(time));
            row
        }));
        status
    }

    pub(super) fn row(&self, job: Standing) -> Status {
        let watch = self.watches.get(&job.name);
        let seen = watch.map(|watch| &watch.status).or(self.last_seen.get(&job.name));
        let mut row = seen.cloned().unwrap_or_default();
        if seen.is_none() {
            row.kind = Kind::Unknown;
        }
        row.state = match (job.state, watch.map(|watch| &watch.contact)) {
            (JobState::Running, Some(Contact::Orphaned(_))) => State::Silent,
            (JobState::Running, _) if row.state.has_ended() => State::Running,
            (JobState::Running, _) => row.state,
            (JobState::Stopping, _) => State::Stopping,
            (JobState::Suspended | JobState::Frozen, _) => State::Suspended,
            (JobState::Finished, _) => State::Finished,
            (JobState::GivenUp, _) => State::Failed,
            (JobState::Cancelled, _) => State::Stopped,
            (JobState::Queued | JobState::BackingOff, _) => State::Queued,
        };
        if job.state == JobState::Finished {
            row.progress.done = row.progress.total.or(row.progress.done);
        }
        row.identity.dir = Some(self.folder.job(&job.name).to_string_lossy().into_owned());
        (row.identity.host, row.identity.user) =
            (self.identity.identity.host.clone(), self.identity.identity.user);
        (row.time, row.supervisor) = (Some(Time::now()), self.identity.identity.dir.clone());
        (row.stalled, row.allocation) = (job.is_stalled, job.allocation.map(ceilings));
        let share::Account { core_hours, gib_hours, cost, .. } = job.account;
        let account = row.account.insert(Account::default());
        (account.class, account.attempts) =
            (format!("{:?}", job.class).to_lowercase(), job.attempts);
        (account.core_hours, account.gib_hours, account.cost) = (core_hours, gib_hours, cost);
        let decided = self.decided.get(&job.name).filter(|_| !job.reason.is_empty());
        row.decision = decided.map(|&time| Note::new(time, &job.reason));
        row.message =
            (job.state != JobState::Running && !job.reason.is_empty()).then_some(job.reason);
        row.name = job.name;
        row
    }
}

/// What stays true of a job's last status once its process has ended.
pub(super) fn at_rest(mut status: Status, exit_status: Option<u8>) -> Status {
    (status.identity.process, status.exit_status, status.checkpoints.can_save) =
        (None, exit_status, false);
    status.forget_pace();
    (status.usage.cpu_limit_cores, status.usage.resident_bytes, status.usage.heap_bytes) =
        (None, None, None);
    status
}

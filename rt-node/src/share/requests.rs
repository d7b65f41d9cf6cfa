//! Answers what comes through the supervisor's socket, which only its user and root can reach.

use std::collections::HashSet;

use rt_control::{Request, State, Status};
use rt_core::Moment;
use rt_core::text::quoted;
use rt_policy::share::{Array, JobSpec, JobState, Refusal, Reservation};
use serde::{Deserialize, Serialize};

use super::Supervisor;
use super::description::{Context, Description};
use super::link::Instruction;
use super::rows::state_of;
use crate::jobs_file::now;
use crate::stored::{self, Durability};

const NAME: &str = "share";

/// What a supervisor can be asked, beyond what any job can. The change is stored before the reply,
/// which is its status with the reservations, and with no job but those that the request is about.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShareRequest {
    /// Queue a job. Release 0.1 calls it `add`, and would pass over what it does not know of the job.
    #[serde(rename = "queue", alias = "add")]
    Add {
        /// What it is.
        spec: Box<JobSpec>,
        /// What it inherits, in the place of what the supervisor has.
        context: Option<Context>,
        /// Whether to add a number to its name, which makes that a new one.
        is_numbered: bool,
    },
    /// Tell of each of these jobs and arrays that is known, by one job: one that has not ended, or else one that
    /// has not finished, or else any. The row has the name that was asked for.
    Outcomes(Vec<String>),
    /// Tell of one job that has not ended or, if all have, of each that has not finished.
    Unfinished,
    /// Give this job, or the tasks of this array that have ended unfinished, one more try.
    Retry(String),
    /// Forget the jobs that have ended, but for those of the jobs file that have not finished.
    Clean,
    /// Set this aside.
    Reserve(Reservation),
    /// Suspend every job that can save itself, and start none.
    Drain {
        /// By when, or as soon as can be.
        from: Option<Moment>,
        /// Until when, or until the reservation `drain` is released or the machine has rebooted.
        until: Option<Moment>,
    },
    /// End the reservation of this name.
    Release(String),
}

impl TryFrom<&ShareRequest> for Request {
    type Error = serde_json::Error;

    /// Fails for a path that is not UTF-8.
    fn try_from(request: &ShareRequest) -> Result<Self, Self::Error> {
        Ok(Self::Custom { name: NAME.to_owned(), body: serde_json::to_value(request)? })
    }
}

impl Supervisor {
    pub(super) fn answer(&mut self, request: Request) -> Result<Status, String> {
        match request {
            Request::Status => {}
            Request::Stop { job: None, .. } => self.halt(Request::ASKED_TO_STOP),
            Request::Stop { job: Some(name), .. } => {
                self.state.arbiter.cancel(&name).map_err(|refusal| refusal.to_string())?;
                // It stands even if it cannot be stored: it may be the remedy for a full disk.
                self.store.is_dirty = true;
                self.step();
                if let Some(failure) = &self.store.warning {
                    return Err(format!(
                        "it is being stopped, but a later supervisor may start it again: {failure}\n  \
                         help: keep this one running until it can write, and it records the stop"
                    ));
                }
            }
            Request::Checkpoint { job: None } => self.checkpoint_all(),
            Request::Checkpoint { job: Some(name) } | Request::Set { job: Some(name), .. } => {
                let state = self.state.arbiter.job(&name).map(|job| job.state.to_string());
                return Err(match self.attempts.contains_key(&name) {
                    true => "it is just starting or ending\n  help: try again".to_owned(),
                    false => format!(
                        "it is {}, and has no process",
                        state.as_deref().unwrap_or("unknown")
                    ),
                });
            }
            Request::Custom { name, body } if name == NAME => {
                let request = ShareRequest::deserialize(body);
                return self.grant(
                    request.map_err(|it| format!("the supervisor is of another version: {it}"))?,
                );
            }
            _ => {
                let help = "name one of its jobs, or change the budget with `qoe reserve`";
                return Err(format!(
                    "this is a supervisor, and the request is for a job\n  help: {help}"
                ));
            }
        }
        Ok(self.status())
    }

    fn grant(&mut self, request: ShareRequest) -> Result<Status, String> {
        let mut rows = Vec::new();
        match request {
            ShareRequest::Add { mut spec, context, is_numbered } => {
                if is_numbered {
                    spec.name = self.numbered(&spec.name);
                }
                let names = self.add(Description { spec: *spec, context })?;
                // So that the reply says whether it has started.
                self.step();
                rows = self.rows_of(&names);
            }
            ShareRequest::Outcomes(names) => {
                rows.extend(names.iter().filter_map(|it| self.outcome(it)))
            }
            ShareRequest::Unfinished => {
                let states = || self.state.arbiter.states();
                let names: HashSet<String> = match states().find(|(_, state)| !state.has_ended()) {
                    Some((name, _)) => [name.to_owned()].into(),
                    None => states()
                        .filter(|it| it.1 != JobState::Finished)
                        .map(|it| it.0.to_owned())
                        .collect(),
                };
                rows = self.rows_of(&names);
            }
            ShareRequest::Retry(name) => {
                let names = self.retry(&name)?;
                self.step();
                rows = self.rows_of(&names);
            }
            ShareRequest::Clean => {
                // A failed job of the file still holds up those that come after it.
                let names =
                    self.forget(|job| job.entry.is_none() || job.end == Some(JobState::Finished));
                self.store.write_if_due(&mut self.state, &mut self.journal);
                rows.extend(names.into_iter().map(|name| Status { name, ..Status::default() }));
            }
            ShareRequest::Reserve(terms) => {
                let reason = format!("the reservation `{}` is accepted", terms.name);
                self.change([], |us| us.state.arbiter.reserve(now(), terms))?;
                self.journal.decide(None, &reason, true);
            }
            ShareRequest::Drain { from, until } => {
                self.change([], |us| us.state.arbiter.drain(now(), from, until))?;
                self.journal.decide(None, "a drain is accepted", true);
            }
            ShareRequest::Release(name) => {
                self.change([], |us| us.state.arbiter.release(&name))?;
                self.journal.decide(None, &format!("`{name}` is released"), true);
            }
        }
        Ok(self.status_with(rows))
    }

    fn rows_of(&self, names: &HashSet<String>) -> Vec<Status> {
        self.state
            .arbiter
            .jobs_named(|name| names.contains(name))
            .map(|job| self.row(job))
            .collect()
    }

    fn outcome(&self, name: &str) -> Option<Status> {
        let (telling, _) = self
            .state
            .named(name)
            .min_by_key(|(_, job)| (job.end.is_some(), job.end == Some(JobState::Finished)))?;
        let mut row = match self.state.arbiter.job(telling) {
            Some(job) => self.row(job),
            None => Status {
                state: self.state.jobs[telling].end.map_or(State::Queued, state_of),
                ..Status::default()
            },
        };
        if telling != name && row.state != State::Finished {
            row.message = row.message.map(|message| format!("{telling}: {message}"));
        }
        Some(Status { name: name.to_owned(), ..row })
    }

    /// A name that is new. An old job's folder may hold checkpoints, and its output should stand alone.
    fn numbered(&mut self, stem: &str) -> String {
        let number = self.numbers.entry(stem.to_owned()).or_insert(1);
        loop {
            let name = format!("{stem}-{number}");
            let is_known = self.state.named(&name).next().is_some();
            if !is_known && !self.store.folder.job(&name).exists() {
                return name;
            }
            *number += 1;
        }
    }

    /// Gives the names of the jobs that it has queued. They take the place of any namesakes that have ended.
    fn add(&mut self, description: Description) -> Result<HashSet<String>, String> {
        let (spec, name) = (&description.spec, &description.spec.name);
        let namesakes = Vec::from_iter(self.state.named(name).map(|(name, _)| name.clone()));
        let is_unknown = |name: &&String| self.state.named(name).next().is_none();
        if self.halted_by.is_some() {
            return Err("the supervisor is stopping".to_owned());
        } else if name.contains(['/', ':']) || name.chars().all(|c| c == '.') {
            return Err(format!("{name:?} cannot name a folder"));
        } else if self.state.named(name).any(|(_, job)| job.end.is_none() || job.entry.is_some()) {
            return Err(format!(
                "there is a job `{name}` already\n  help: choose another with --name"
            ));
        } else if let Some(follower) = self.state.arbiter.follower_of(name) {
            return Err(format!(
                "`{follower}` comes after an earlier `{name}`\n  help: choose another with --name"
            ));
        } else if let Some(unknown) = spec.needs.after.iter().find(is_unknown) {
            let help = "add that one first; `qoe status` lists the jobs";
            return Err(format!(
                "there is no job {} to come after\n  help: {help}",
                quoted(unknown)
            ));
        } else if spec.needs.after.iter().any(|forerunner| Array::covers(name, forerunner)) {
            return Err(format!(
                "`{name}` cannot come after itself\n  help: choose another --name"
            ));
        }
        if self.file.budget.gpus.is_none() {
            self.find_gpus_for(spec);
        }
        let (names, path) = (spec.names(), self.store.folder.spec(name));
        let earlier = std::fs::read(&path);
        let added = self.change(names.iter().chain(&namesakes).cloned(), |us| {
            us.state.arbiter.forget(|job| Array::covers(name, job));
            for namesake in &namesakes {
                us.state.jobs.remove(namesake);
                us.store.touch(namesake);
            }
            us.submit(spec, &names, None)?;
            stored::write(&path, &description, Durability::Synced)
        });
        if added.is_err() {
            // It holds the environment of whoever has asked.
            _ = std::fs::remove_file(&path);
            _ = earlier.map(|bytes| stored::write_bytes(&path, &bytes, Durability::Synced));
        }
        added.map(|()| names.into_iter().collect())
    }

    /// Gives the names of the jobs that it has queued again.
    fn retry(&mut self, name: &str) -> Result<HashSet<String>, String> {
        if self.halted_by.is_some() {
            return Err("the supervisor is stopping".to_owned());
        }
        let ended = self
            .state
            .jobs
            .iter()
            .filter(|(_, job)| job.end.is_some_and(|end| end != JobState::Finished));
        let ended = Vec::from_iter(ended.map(|(name, _)| name.clone()));
        let revived = self.change(ended, |us| {
            let revived = us.state.arbiter.retry(now(), name)?;
            for name in &revived {
                let Some(job) = us.state.jobs.get_mut(name) else { continue };
                let was_given_up = job.end.take() == Some(JobState::GivenUp);
                us.state.given_up = us.state.given_up.saturating_sub(was_given_up.into());
                job.would_start_over = false;
                us.store.touch(name);
            }
            Ok::<_, Refusal>(revived)
        })?;
        self.journal.decide(Some(name), "one more try, as its owner asks", true);
        Ok(revived.into_iter().collect())
    }

    /// Makes a change to the jobs of these `names` and stores it, or leaves the state as it was.
    fn change<T, E: ToString>(
        &mut self,
        names: impl IntoIterator<Item = String>,
        change: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, String> {
        let mut before = self.state.excerpt(names.into_iter().collect());
        self.is_urgent = true;
        let changed = change(self).map_err(|refusal| refusal.to_string()).and_then(|outcome| {
            let written = self.store.write(&mut self.state, &mut self.journal);
            written.map(|()| outcome).map_err(|error| error.to_string())
        });
        changed.inspect_err(|_| {
            before.state.serial = self.state.serial;
            self.state.absorb([before]);
        })
    }

    pub(super) fn checkpoint_all(&mut self) {
        for (name, live) in &mut self.attempts {
            if let Some(attempt) = &self.state.jobs[name].attempt {
                live.send(&Instruction {
                    desired: attempt.desired.clone(),
                    checkpoint: true,
                    ..Instruction::default()
                });
            }
        }
    }
}

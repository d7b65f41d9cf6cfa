//! Answers what comes through the supervisor's socket, which only its user and root can reach.

use rt_control::{Request, Status};
use rt_core::Moment;
use rt_policy::share::{JobSpec, Reservation};
use serde::{Deserialize, Serialize};

use super::Supervisor;
use super::link::Instruction;
use crate::jobs_file::now;
use crate::stored::{self, Durability};

const NAME: &str = "share";

/// What a supervisor can be asked, beyond what any job can. The change is stored before the reply,
/// which is its status with the reservations, and with no job but one that was added.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShareRequest {
    /// Queue a job.
    Add {
        /// What it is.
        spec: Box<JobSpec>,
        /// Whether to add a number to its name, which makes that a new one.
        is_numbered: bool,
    },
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
            ShareRequest::Add { mut spec, is_numbered } => {
                if is_numbered {
                    let mut names = (1..).map(|number| format!("{}-{number}", spec.name));
                    spec.name = names.find(|name| self.is_unused(name)).unwrap_or_default();
                }
                self.add(&spec)?;
                // So that the reply says whether it has started.
                self.step();
                rows.extend(self.state.arbiter.job(&spec.name).map(|job| self.row(job)));
            }
            ShareRequest::Reserve(terms) => {
                let reason = format!("the reservation `{}` is accepted", terms.name);
                self.change(|us| us.state.arbiter.reserve(now(), terms))?;
                self.journal.decide(None, &reason, true);
            }
            ShareRequest::Drain { from, until } => {
                self.change(|us| us.state.arbiter.drain(now(), from, until))?;
                self.journal.decide(None, "a drain is accepted", true);
            }
            ShareRequest::Release(name) => {
                self.change(|us| us.state.arbiter.release(&name))?;
                self.journal.decide(None, &format!("`{name}` is released"), true);
            }
        }
        Ok(self.status_with(rows))
    }

    /// An old job's folder may hold checkpoints, and its output should stand alone.
    fn is_unused(&self, name: &str) -> bool {
        !self.state.jobs.contains_key(name) && !self.store.folder.job(name).exists()
    }

    fn add(&mut self, spec: &JobSpec) -> Result<(), String> {
        let name = &spec.name;
        if self.halted_by.is_some() {
            return Err("the supervisor is stopping".to_owned());
        } else if name.contains('/') || name.chars().all(|c| c == '.') {
            return Err(format!("{name:?} cannot name a folder"));
        } else if self.specs.contains_key(name) || self.state.jobs.contains_key(name) {
            return Err(format!(
                "there is a job `{name}` already\n  help: choose another with --name"
            ));
        }
        let added = self.change(|us| {
            let written = stored::write(&us.store.folder.spec(name), spec, Durability::Synced);
            written.and_then(|()| us.submit(spec, None))
        });
        added.inspect_err(|_| {
            self.state.jobs.remove(name);
            // It holds the environment of whoever has asked.
            _ = std::fs::remove_file(self.store.folder.spec(name));
        })
    }

    /// Makes a change and stores it, or leaves the arbiter as it was.
    fn change<T, E: ToString>(
        &mut self,
        change: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<(), String> {
        let before = self.state.arbiter.clone();
        change(self).map_err(|refusal| refusal.to_string())?;
        self.is_urgent = true;
        self.store.write(&self.state, &mut self.journal).map_err(|error| {
            self.state.arbiter = before;
            error.to_string()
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

//! Answers a job's requests and follows the edits of its policy: [`Controlled`].

use rt_core::{Bytes, Unit};
use rt_policy::file::Fault;
use rt_policy::{Ceilings, Policy};

use crate::{Allocation, Event, LivePolicy, Request, Status, Time};

/// A job that can be asked and told. A linked program does this for itself, and any other has it done
/// by what runs it. They differ only in the required methods.
pub trait Controlled {
    /// Its policy.
    fn live_policy(&mut self) -> &mut LivePolicy;

    /// Puts the policy into force after a change in any of its layers, and says what has no effect.
    fn apply(&mut self) -> Vec<String>;

    /// Why it could not keep to a limit on `key`, or else the unit, if the program has declared one.
    fn admit(&self, key: &str) -> Result<Option<Unit>, Fault>;

    /// Why it must not be put under `policy` at the user's word.
    fn check(&self, _policy: &Policy) -> Result<(), String> {
        Ok(())
    }

    /// Whether a ceiling on heaps means anything to it.
    fn can_have_heaps(&self) -> bool;

    /// Begins a checkpoint, or says why there can be none.
    fn checkpoint(&mut self) -> Result<(), String>;

    /// Begins a stop. `why` completes "stopped because".
    fn stop(&mut self, why: String);

    /// Logs `event`, and shows it to the user if it has a [line](Event::line).
    fn tell(&mut self, event: Event);

    /// What its events add up to, with its state and its present figures.
    fn measure(&self) -> Status;

    /// How it is doing.
    fn status(&mut self) -> Status {
        let measured = self.measure();
        let policy = self.live_policy();
        Status {
            time: Some(Time::now()),
            settings: policy.layers.settings(),
            allocation: policy.allocation.or(measured.allocation),
            supervisor: policy.supervisor.clone(),
            ..measured
        }
    }

    /// Does what is asked, or says why not.
    fn answer(&mut self, request: Request) -> Result<Status, String> {
        // Before the request takes effect, so that a checkpoint which it brings about is later.
        let time = Some(Time::now());
        match request {
            Request::Status => {}
            Request::Checkpoint { job: None } => self.checkpoint()?,
            Request::Stop { job: None, why } => {
                self.stop(why.unwrap_or_else(|| Request::ASKED_TO_STOP.to_owned()));
            }
            Request::Set { job: None, settings } => self.set(settings)?,
            Request::Allot { allocation, supervisor, why } => {
                self.allot(allocation, supervisor, why)?;
            }
            _ => return Err("this is a job, and the request is for a supervisor".to_owned()),
        }
        Ok(Status { time, ..self.status() })
    }

    /// Puts all of the user's `settings` in the place of the policy's values, or none of them.
    fn set(&mut self, settings: Vec<String>) -> Result<(), String> {
        let mut layers = self.live_policy().layers.clone();
        for setting in &settings {
            layers.set(setting, |key| self.admit(key)).map_err(|error| error.to_string())?;
        }
        self.check(&layers.in_force())?;
        // What has no effect already is no fault of these settings.
        let known = self.apply();
        let before = std::mem::replace(&mut self.live_policy().layers, layers);
        if let Some(failure) = self.apply().into_iter().find(|it| !known.contains(it)) {
            self.live_policy().layers = before;
            self.apply();
            return Err(failure);
        }
        self.tell(Event::Set { settings });
        Ok(())
    }

    /// Puts a supervisor's ceilings in the place of any earlier ones. A `why` is logged as a decision.
    fn allot(
        &mut self,
        allocation: Allocation,
        supervisor: Option<String>,
        why: Option<String>,
    ) -> Result<(), String> {
        allocation.cpu()?;
        let policy = self.live_policy();
        policy.allocation = Some(allocation);
        policy.supervisor = supervisor;
        if let Some(reason) = why {
            self.tell(Event::Allotted { reason });
        }
        self.follow_allocation();
        Ok(())
    }

    /// Brings the ceilings into line with the allocation. What of them has no effect gets a warning.
    fn follow_allocation(&mut self) {
        let Some(allocation) = self.live_policy().allocation else { return };
        let ceilings = Ceilings {
            cpu: allocation.cpu().unwrap_or_default(),
            memory: allocation.memory_bytes.map(Bytes::new),
            heap: allocation.heap_bytes.filter(|_| self.can_have_heaps()).map(Bytes::new),
        };
        if std::mem::replace(&mut self.live_policy().layers.ceilings, ceilings) == ceilings {
            return;
        }
        let unenforced = self.apply();
        if unenforced != self.live_policy().unenforced {
            for message in &unenforced {
                self.tell(Event::warning(message));
            }
            self.live_policy().unenforced = unenforced;
        }
    }

    /// Looks at the policy's file, if that is due. After an edit, it gives what has no effect now.
    fn reload(&mut self) -> Option<Vec<String>> {
        let live = self.live_policy();
        match live.file.as_mut()?.poll()? {
            Ok(policy) if policy == *live.layers.file() => None,
            Ok(policy) => {
                live.layers.reload(policy);
                let unenforced = self.apply();
                self.tell(Event::PolicyReloaded);
                Some(unenforced)
            }
            Err(cause) => {
                self.tell(Event::warning(format_args!("the old policy stays in force: {cause}")));
                None
            }
        }
    }
}

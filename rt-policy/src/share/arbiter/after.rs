//! Jobs that wait for others to finish, and the tries that their owner asks for.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rt_core::Moment;

use super::Arbiter;
use crate::error::quoted;
use crate::share::job::{Job, State};
use crate::share::tries::Retries;
use crate::share::{Array, Notice, Order, Refusal};

/// The jobs and arrays that have not finished. One that cannot comes with how it has ended.
#[derive(Default)]
pub(super) struct Unfinished(HashMap<String, Option<String>>);

impl Unfinished {
    fn add(&mut self, job: &Job) {
        let how = match job.state {
            State::GivenUp if job.starts == 0 => Some("was not started either"),
            State::GivenUp => Some("has failed"),
            State::Cancelled => Some("was stopped"),
            _ => None,
        };
        let failure = how.map(|how| format!("{} {how}", quoted(&job.name)));
        for name in [&job.name, Array::split(&job.name).0] {
            let known = self.0.entry(name.to_owned()).or_default();
            *known = known.take().or(failure.clone());
        }
    }

    /// The first of its forerunners that `job` waits for.
    pub(super) fn awaited_by<'a>(&self, job: &'a Job) -> Option<&'a String> {
        job.forerunners().iter().find(|name| self.0.contains_key(*name))
    }
}

impl Job {
    fn forerunners(&self) -> &[String] {
        if self.has_process() || self.has_ended() { &[] } else { &self.needs.after }
    }

    fn has_failed(&self) -> bool {
        self.has_ended() && self.state != State::Finished
    }

    fn revive(&mut self, now: Moment) {
        self.enter(State::Queued, now);
        (self.tries, self.ran, self.reason) = (Retries::default(), Duration::ZERO, String::new());
    }
}

impl Arbiter {
    /// Gives up the jobs whose forerunners cannot finish.
    pub(super) fn mind_forerunners(&mut self, now: Moment, orders: &mut Vec<Order>) -> Unfinished {
        let mut unfinished = Unfinished::default();
        if self.jobs.iter().all(|job| job.forerunners().is_empty()) {
            return unfinished;
        }
        self.jobs
            .iter()
            .filter(|job| job.state != State::Finished)
            .for_each(|it| unfinished.add(it));
        for job in &mut self.jobs {
            let failure = job.forerunners().iter().find_map(|name| unfinished.0.get(name)?.clone());
            if let Some(failure) = failure {
                job.enter(State::GivenUp, now);
                orders.push(job.note(Notice::GivenUp, format!("not started, since {failure}")));
                unfinished.add(job);
                self.next_pass = Moment::ORIGIN;
            }
        }
        unfinished
    }

    /// A job that has not ended, and that comes after the job or the array `name`.
    pub fn follower_of(&self, name: &str) -> Option<&str> {
        let follows = |job: &&Job| job.needs.after.iter().any(|it| Array::covers(name, it));
        Some(&self.jobs.iter().filter(|job| !job.has_ended()).find(follows)?.name)
    }

    /// Queues again what has failed or was stopped of the job or the array `name`, and the jobs that were not
    /// started because of it. Gives their names.
    ///
    /// # Errors
    /// If there is no such job, or if nothing of it has ended unfinished.
    pub fn retry(&mut self, now: Moment, name: &str) -> Result<Vec<String>, Refusal> {
        let own = || self.jobs.iter().filter(|job| Array::covers(name, &job.name));
        if !own().any(Job::has_failed) {
            let (cause, remedy) = match own().map(|job| job.state == State::Finished).min() {
                None => ("is no job here", "`qoe status` lists the jobs"),
                Some(true) => ("has finished", "to run it again, add it as a new job"),
                Some(false) => ("has not ended", "wait for it, or stop it first"),
            };
            return Err(Refusal::new(format!("{} {cause}", quoted(name)), remedy));
        }
        own().try_for_each(|job| self.check(&job.name, &job.needs))?;
        let (mut revived, mut awaited) = (Vec::new(), HashSet::new());
        loop {
            let before = revived.len();
            for job in self.jobs.iter_mut().filter(|job| job.has_failed()) {
                let follows = job.state == State::GivenUp
                    && job.starts == 0
                    && job.needs.after.iter().any(|name| awaited.contains(name));
                if follows || Array::covers(name, &job.name) {
                    job.revive(now);
                    awaited.extend([job.name.clone(), Array::split(&job.name).0.to_owned()]);
                    revived.push(job.name.clone());
                }
            }
            if revived.len() == before {
                self.review_queue();
                return Ok(revived);
            }
        }
    }
}

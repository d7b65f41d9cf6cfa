//! Who runs: the queue, shrinking to make room, and suspension.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use rt_core::Moment;

use super::Arbiter;
use crate::share::job::{Job, State};
use crate::share::load::Load;
use crate::share::needs::{Kind, Room, scaled};
use crate::share::utility::{Tenant, shrink};
use crate::share::{Action, Class, Notice, Order, words};

/// For each such time that a job has waited it queues as one class higher. After the first, no job
/// behind it is let past, and once it runs it is not suspended for another for as long.
const AGEING: Duration = Duration::from_hours(1);

impl Job {
    fn waited(&self, now: Moment) -> u64 {
        now.saturating_since(self.since).as_secs() / AGEING.as_secs()
    }

    /// Its place in the queue. Jobs that tie are in the order in which they were submitted.
    fn rank(&self, now: Moment) -> impl Ord + use<> {
        let class = self.needs.class as u64 + self.waited(now);
        let deadline = self.needs.deadline;
        (!self.is_claimant, Reverse(class), self.starts == 0, deadline.is_none(), deadline)
    }

    /// Suspends it, or freezes it if it cannot save itself. `purpose` starts with `for` or `as`.
    pub(super) fn make_way(&mut self, now: Moment, purpose: &str) -> Option<Order> {
        self.learner.interrupt();
        if self.state == State::Admitted {
            self.enter(if self.starts == 0 { State::Queued } else { State::Suspended }, now);
            None
        } else if self.can_suspend() {
            self.enter(State::Suspending, now);
            Some(self.order(Action::Stop, format!("checkpointing and suspending {purpose}")))
        } else {
            self.enter(State::Frozen, now);
            self.attempt.is_stalled = false;
            Some(self.order(Action::Freeze, format!("frozen {purpose}; it cannot checkpoint")))
        }
    }
}

impl Arbiter {
    /// The load on `room` for letting a job in.
    pub(super) fn load(&self, room: Room) -> Load {
        Load::new(&self.jobs, room, self.budget, Some(self.max_degradation))
    }

    /// Suspends the cheapest jobs if those that run no longer fit, as when one has grown.
    pub(super) fn shed(&mut self, now: Moment, orders: &mut Vec<Order>) {
        let room = self.room(now);
        let load = Load::new(&self.jobs, room, self.budget, None);
        if let Some(shortage) = load.shortage() {
            let purpose = format!("as {}", load.explain(shortage).replace("would need", "need"));
            for index in load.victims(&self.jobs, |_| true).0 {
                orders.extend(self.jobs[index].make_way(now, &purpose));
            }
        }
        let staying = self.jobs.iter().filter(|job| job.has_process() && !job.is_stopping());
        let needed: u64 = staying.map(Job::memory_needed).sum();
        let enough = if self.is_over_budget { scaled(room.memory, 0.95) } else { room.memory };
        if !std::mem::replace(&mut self.is_over_budget, needed > enough) && self.is_over_budget {
            let reason = format!(
                "the jobs hold {} where {} is theirs, and suspending would not mend it; \
                 give them a `max` of memory",
                words::memory(needed),
                words::memory(room.memory),
            );
            orders.push(Order::general(Notice::OverBudget, reason));
        }
    }

    /// Goes through the queue.
    pub(super) fn admit(&mut self, now: Moment, orders: &mut Vec<Order>) {
        if now < self.next_pass {
            return;
        }
        self.next_pass = now + self.window;
        let mut queue: Vec<usize> = (0..self.jobs.len()).collect();
        queue.retain(|index| self.jobs[*index].is_waiting());
        queue.sort_by_cached_key(|index| self.jobs[*index].rank(now));

        let room = self.room(now);
        let (mut load, mut outlook) = (self.load(room), self.outlook(now));
        let (mut admitted, mut blocker) = (Vec::new(), None::<String>);
        // A long queue is mostly of jobs alike, for which it is enough to look for victims once.
        let mut hopeless = HashSet::new();
        let mut leaving = self.jobs.iter().any(Job::is_stopping);
        for index in queue {
            let job = &self.jobs[index];
            // A frozen job holds memory that those ahead of it may be waiting for.
            let behind = blocker.as_ref().filter(|_| job.state != State::Frozen);
            let behind = behind.map(|name| format!("`{name}` is ahead of it"));
            if let Some(why) = behind.or_else(|| outlook.obstacle(job)) {
                self.jobs[index].is_claimant = false;
                orders.extend(self.jobs[index].wait(&why));
                continue;
            }
            let wanted = load.with(job);
            let mut why = wanted.shortage().map(|shortage| wanted.explain(shortage));
            let mut is_claimant = false;
            let size = (
                job.needs.class as u8,
                (job.cpu_min(), job.cpu_max(), job.memory_claim(1.0)),
                (job.earlier.cpu.expected(), job.earlier.memory.expected()),
                job.state == State::Frozen,
            );
            if why.is_some() && job.needs.class > Class::Low && !hopeless.contains(&size) {
                let may = |other: &Job| {
                    other.needs.class < job.needs.class
                        && other.protected.is_none_or(|until| until <= now)
                };
                let (victims, rest) = wanted.victims(&self.jobs, may);
                if rest.shortage().is_none() {
                    let purpose = format!("for `{}`, which is of a higher class", job.name);
                    for victim in victims {
                        orders.extend(self.jobs[victim].make_way(now, &purpose));
                    }
                    (load, why, leaving) = (self.load(room), None, true);
                } else {
                    hopeless.insert(size);
                }
            }
            let job = &self.jobs[index];
            if why.is_none() && leaving && load.with(job).before_leaving(&self.jobs).lacks_memory()
            {
                (why, is_claimant) = (Some("others are making room for it".to_owned()), true);
            }
            let is_owed = is_claimant || job.waited(now) > 0 && self.could_fit(job, room);
            self.jobs[index].is_claimant = is_claimant;
            if let Some(why) = why {
                blocker = blocker.or(is_owed.then(|| self.jobs[index].name.clone()));
                orders.extend(self.jobs[index].wait(&why));
            } else {
                load = load.with(&self.jobs[index]);
                outlook.add(&self.jobs[index]);
                self.jobs[index].let_in(now);
                admitted.push(index);
            }
        }
        admitted.retain(|index| self.jobs[*index].is_active());
        if !admitted.is_empty() {
            self.make_room(&admitted, room.cpu);
        }
    }

    /// Whether `job` would fit in `room` alone, so that it is worth holding others back for.
    fn could_fit(&self, job: &Job, room: Room) -> bool {
        Load::new(&[], room, self.budget, Some(self.max_degradation)).with(job).shortage().is_none()
    }

    /// Shrinks the jobs by the steps of partial utility, the cheapest class and the smallest first.
    /// The result holds until the `admitted` have been measured.
    fn make_room(&mut self, admitted: &[usize], capacity: u64) {
        let mut active: Vec<usize> = (0..self.jobs.len()).collect();
        active.retain(|index| self.jobs[*index].is_active());
        let tenant = |index: &usize| self.jobs[*index].tenant(capacity);
        active.sort_by_key(|index| {
            (self.jobs[*index].needs.class, admitted.contains(index), tenant(index).power as u64)
        });
        let tenants: Vec<Tenant> = active.iter().map(tenant).collect();
        let needed = tenants.iter().map(|tenant| tenant.power).sum::<f64>() - capacity as f64;
        let Some(shrunk) = shrink(&tenants, needed).filter(|_| needed > 0.0) else {
            admitted.iter().for_each(|index| self.jobs[*index].attempt.slots.cpu.is_fresh = true);
            return;
        };
        let newcomers = words::names(admitted.iter().map(|index| self.jobs[*index].name.as_str()));
        for (index, tenant) in active.into_iter().zip(shrunk) {
            let (job, given) = (&mut self.jobs[index], (tenant.given() + 1e-6) as u64);
            if admitted.contains(&index) {
                job.attempt.slots.cpu.aim = given;
            } else if given < job.attempt.slots.cpu.aim {
                let step = tenant.degradation;
                job.shift(Kind::Cpu, given, || {
                    format!(
                        "shrunk by a step, to {step} under what it asks for, to let {newcomers} in"
                    )
                });
            }
        }
    }
}

impl Job {
    /// Records why it waits. Only the first time is that worth a note.
    fn wait(&mut self, why: &str) -> Option<Order> {
        let reason = match self.state {
            State::Frozen => format!("frozen: {why}"),
            State::Suspended => format!("suspended: {why}"),
            _ => format!("queued: {why}"),
        };
        let is_first = std::mem::replace(&mut self.reason, reason).is_empty();
        is_first.then(|| self.note(Notice::Queued, self.reason.clone()))
    }

    fn let_in(&mut self, now: Moment) {
        self.protected = (self.waited(now) > 0).then(|| now + AGEING);
        if self.state == State::Frozen {
            self.enter(State::Running, now);
            self.attempt.gauge.restart();
            (self.attempt.last_active, self.attempt.is_thawing) = (now, true);
        } else {
            self.enter(State::Admitted, now);
            self.attempt.slots.heap.aim = self.first_heap();
        }
        (self.attempt.slots.cpu.aim, self.attempt.slots.cpu.home) = (self.cpu_min(), None);
    }
}

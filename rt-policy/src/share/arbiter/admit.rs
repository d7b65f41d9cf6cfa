//! Who runs: the queue, shrinking to make room, and suspension.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rt_core::{Cores, Moment};

use super::Arbiter;
use super::after::Unfinished;
use crate::error::quoted;
use crate::share::job::{Job, State};
use crate::share::load::{Load, Shortage};
use crate::share::needs::{Kind, Room, cores, scaled};
use crate::share::utility::{Tenant, shrink};
use crate::share::{Action, Array, Class, Notice, Order, words};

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
        Load::new(&self.jobs, room, (self.budget, self.gpu_count()), Some(self.max_degradation))
    }

    /// Suspends the cheapest jobs if those that run no longer fit, as when one has grown.
    pub(super) fn shed(&mut self, now: Moment, orders: &mut Vec<Order>) {
        let room = self.room(now);
        let load = Load::new(&self.jobs, room, (self.budget, self.gpu_count()), None);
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
        self.lacks_cores = false;
        self.compare_sizes();
        let unfinished = self.mind_forerunners(now, orders);
        let mut turns = Turns::new(&self.jobs, unfinished);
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
            if let Some(why) = turns.obstacle(job).or(behind).or_else(|| outlook.obstacle(job)) {
                self.jobs[index].is_claimant = false;
                orders.extend(self.jobs[index].wait(&why));
                continue;
            }
            let wanted = load.with(job);
            self.lacks_cores |= wanted.shortage() == Some(Shortage::Core);
            let mut why = wanted.shortage().map(|shortage| wanted.explain(shortage));
            let mut is_claimant = false;
            let size = (
                job.needs.class as u8,
                (job.cpu_min(), job.cpu_max(), job.memory_claim(1.0)),
                (job.earlier.cpu.expected(), job.earlier.memory.expected()),
                (job.needs.is_cpu_unstated, job.peak_of_program, job.needs.gpus),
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
            let is_still_held = || load.with(job).before_leaving(&self.jobs).space_shortage();
            if why.is_none() && leaving && is_still_held().is_some() {
                (why, is_claimant) = (Some("others are making room for it".to_owned()), true);
            }
            let devices = why.is_none().then(|| self.free_devices(job)).flatten();
            if why.is_none() {
                let lacks_devices = || devices.is_none().then(|| load.explain(Shortage::Gpus));
                why = turns.memory_obstacle(job).or_else(lacks_devices);
            }
            let is_owed = is_claimant || job.waited(now) > 0 && self.could_fit(job, room);
            self.jobs[index].is_claimant = is_claimant;
            if let Some(why) = why {
                blocker = blocker.or(is_owed.then(|| self.jobs[index].name.clone()));
                orders.extend(self.jobs[index].wait(&why));
            } else {
                load = load.with(&self.jobs[index]);
                outlook.add(&self.jobs[index]);
                self.jobs[index].let_in(now, devices.unwrap_or_default());
                turns.add(&self.jobs[index]);
                admitted.push(index);
            }
        }
        admitted.retain(|index| self.jobs[*index].is_active());
        if !admitted.is_empty() {
            self.make_room(&admitted, room.cpu);
        }
    }

    /// The CPU that a job which starts now can count on, for programs that choose their threads once: its
    /// maximum, or else an even share among the jobs that could run beside it, but at least its minimum.
    pub fn lasting_cpu(&self, name: &str) -> Option<Cores> {
        let job = self.jobs.iter().find(|job| job.name == name)?;
        let is_rival = |other: &&Job| {
            let is_ready = other.needs.after.is_empty() || other.needs.after == job.needs.after;
            other.is_active() || other.is_waiting() && is_ready
        };
        let (tasks, others): (Vec<&Job>, Vec<&Job>) = (self.jobs.iter().filter(is_rival))
            .partition(|other| Array::covers(Array::split(name).0, &other.name));
        let tasks = job.needs.at_once.map_or(tasks.len(), |most| tasks.len().min(most as usize));
        let even = self.budget.cpu / (tasks + others.len()).max(1) as u64;
        let share = even.min(job.limits().cpu).max(job.cpu_min());
        Some(cores(job.needs.cpu.max.map_or(share, |_| job.cpu_max().min(self.budget.cpu))))
    }

    /// Whether `job` would fit in `room` alone, so that it is worth holding others back for.
    fn could_fit(&self, job: &Job, room: Room) -> bool {
        let empty =
            Load::new(&[], room, (self.budget, self.gpus.len()), Some(self.max_degradation));
        empty.with(job).shortage().is_none()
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

/// What has a job wait although it may fit.
struct Turns {
    unfinished: Unfinished,
    /// How many tasks have a process, of each array that limits them.
    tasks: HashMap<String, u32>,
    /// A job whose memory is still to be seen, and one that waits for more.
    being_sized: Option<String>,
    held: Option<String>,
}

impl Turns {
    fn new(jobs: &[Job], unfinished: Unfinished) -> Self {
        let mut turns = Self { unfinished, tasks: HashMap::new(), being_sized: None, held: None };
        jobs.iter().filter(|job| job.holds_memory()).for_each(|job| turns.add(job));
        turns
    }

    fn add(&mut self, job: &Job) {
        if job.needs.at_once.is_some() {
            *self.tasks.entry(Array::split(&job.name).0.to_owned()).or_default() += 1;
        }
        if job.is_being_sized() {
            self.being_sized = Some(job.name.clone());
        } else if job.is_held() {
            self.held = Some(job.name.clone());
        }
    }

    fn obstacle(&self, job: &Job) -> Option<String> {
        if let Some(name) = self.unfinished.awaited_by(job) {
            return Some(format!("{} has not finished", quoted(name)));
        }
        let most = job.needs.at_once.filter(|_| !job.holds_memory())?;
        let running = self.tasks.get(Array::split(&job.name).0).copied().unwrap_or(0);
        (running >= most).then(|| format!("its array runs only {most} at a time"))
    }

    fn memory_obstacle(&self, job: &Job) -> Option<String> {
        if !job.needs.is_memory_unstated || job.holds_memory() {
            return None;
        }
        let being_sized = self.being_sized.as_ref().filter(|_| job.is_of_unknown_size());
        let held = self.held.as_ref().map(|name| format!("{} waits for memory", quoted(name)));
        held.or(
            being_sized.map(|name| format!("the memory of {} is still to be seen", quoted(name)))
        )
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

    fn let_in(&mut self, now: Moment, devices: Vec<String>) {
        self.protected = (self.waited(now) > 0).then(|| now + AGEING);
        if self.state == State::Frozen {
            self.enter(State::Running, now);
            self.attempt.gauge.restart();
            (self.attempt.last_active, self.attempt.is_thawing) = (now, true);
        } else {
            self.enter(State::Admitted, now);
            self.attempt.slots.heap.aim = self.first_heap();
            self.attempt.devices = devices;
        }
        (self.attempt.slots.cpu.aim, self.attempt.slots.cpu.home) = (self.cpu_min(), None);
    }
}

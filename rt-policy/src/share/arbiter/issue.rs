//! Turns what the jobs are to have into orders. Memory is given only once it is really free.

use rt_core::Moment;

use super::Arbiter;
use crate::share::job::{Job, State};
use crate::share::needs::{Kind, scaled};
use crate::share::{Action, Order, words};

/// The least change of a limit after which a job's rate is measured anew.
const DISTURBANCE: f64 = 0.07;
/// For so many windows a job that is let in waits for memory that others are slow to give back.
const PATIENCE: u32 = 3;

impl Job {
    /// The memory that it holds, or may take without asking.
    fn memory_held(&self) -> u64 {
        let gauge = &self.attempt.gauge;
        match gauge.heap {
            Some(size) => gauge.resident + self.limits().heap.saturating_sub(size),
            None => gauge.resident.max(self.memory_claim(1.0)),
        }
    }

    fn start(&mut self, now: Moment) -> Order {
        let (attempt, allocation) = (self.starts, self.allocation());
        self.starts += 1;
        self.enter(State::Running, now);
        (self.attempt.began, self.attempt.last_active) = (now, now);
        (self.attempt.sent, self.attempt.why) = (Some(allocation), Default::default());
        let verb = if attempt == 0 { "started" } else { "started again" };
        let reason = format!("{verb} with {}", words::cpu(self.limits().cpu));
        self.order(Action::Start { attempt, allocation }, reason)
    }

    /// The order for its limits, if they are not those that it was last told. They were `before`.
    fn update(&mut self, before: [u64; 2]) -> Option<Order> {
        let (allocation, is_thawing) =
            (self.allocation(), std::mem::take(&mut self.attempt.is_thawing));
        if self.attempt.sent.replace(allocation) == Some(allocation) && !is_thawing {
            return None;
        }
        if is_thawing {
            let reason = format!("thawed with {}", words::cpu(self.limits().cpu));
            return Some(self.order(Action::Thaw(allocation), reason));
        }
        let changes = Kind::BOTH.into_iter().zip(before).filter_map(|(kind, before)| {
            let given = self.limits()[kind];
            let why = self.attempt.why[kind].as_deref().unwrap_or("its share");
            (given != before).then(|| format!("{}: {why}", words::change(kind, before, given)))
        });
        let reason = changes.collect::<Vec<_>>().join("; ");
        let reason = if reason.is_empty() { "its limits are set anew".to_owned() } else { reason };
        let mut changed = Kind::BOTH
            .into_iter()
            .zip(before)
            .filter(|(kind, it)| self.limits()[*kind] != *it)
            .peekable();
        if changed.peek().is_some() && changed.all(|(kind, _)| self.attempt.slots[kind].is_probed) {
            // The last decision that lasts stays the one that is shown.
            let (job, action) = (Some(self.name.clone()), Action::Allocate(allocation));
            return Some(Order { job, action, reason, is_probe: true });
        }
        Some(self.order(Action::Allocate(allocation), reason))
    }

    fn give(&mut self, kind: Kind, amount: u64) {
        let slot = &mut self.attempt.slots[kind];
        slot.given = amount;
        if amount.abs_diff(slot.measured) as f64 > DISTURBANCE * slot.measured as f64 {
            // Limits that it does not reach change nothing.
            let is_idle =
                self.attempt.gauge.want[kind].is_some_and(|it| it <= amount.min(slot.measured));
            slot.measured = amount;
            if !is_idle {
                self.learner.disturb();
                self.attempt.gauge.restart();
            }
        }
    }
}

impl Arbiter {
    pub(super) fn issue(&mut self, now: Moment, orders: &mut Vec<Order>) {
        let held = self.jobs.iter().filter(|job| job.has_process()).map(Job::memory_held);
        let mut free = self.room(now).memory as i64 - held.sum::<u64>() as i64;
        let mut before = Vec::new();
        for job in self.jobs.iter_mut().filter(|job| job.is_active()) {
            let (slots, held) = (job.attempt.slots, job.memory_held());
            before.push([slots.cpu.given, slots.heap.given]);
            job.give(Kind::Cpu, slots.cpu.aim);
            if slots.heap.aim < slots.heap.given || job.state == State::Admitted {
                job.give(Kind::Heap, slots.heap.aim);
                free += held as i64 - job.memory_held() as i64;
            }
        }
        let mut starts = Vec::new();
        for job in self.jobs.iter_mut().filter(|job| job.state == State::Admitted) {
            let claim = job.memory_claim(1.0).min(self.budget.memory) as i64;
            if claim <= free || now.saturating_since(job.since) >= PATIENCE * self.window {
                starts.push(job.start(now));
            }
            free -= claim;
        }
        let active = self.jobs.iter_mut().filter(|job| job.is_active());
        for (job, before) in active.zip(before).filter(|(job, _)| job.state == State::Running) {
            let (heap, held) = (job.attempt.slots.heap, job.memory_held());
            // What it holds already takes nothing more.
            let possible = heap.given.max(job.attempt.gauge.heap.unwrap_or(0)) + free.max(0) as u64;
            if heap.aim > heap.given && possible >= heap.aim.min(scaled(heap.given, 1.1) + 1) {
                job.give(Kind::Heap, heap.aim.min(possible));
                free -= job.memory_held() as i64 - held as i64;
            }
            orders.extend(job.update(before));
        }
        // Those that give come first.
        orders.extend(starts);
    }
}

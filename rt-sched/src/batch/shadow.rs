//! When the head of the queue can start at the latest, and what it leaves over then.
//!
//! The answer is kept up to date as jobs start and end. Working it out afresh at each event would
//! cost as much as the head is wide, which may be the whole cluster.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::room::Room;
use crate::engine::Sim;
use crate::model::{Host, JobId, Resources, Slot, Span, Time};
use crate::queue::Size;

const TICK: Span = Span::millis(1);

/// What will be free once every job that is due by `until` has ended.
struct Horizon {
    until: Time,
    free: Vec<Resources>,
    idle: Resources,
    /// How many of the head's tasks fit in that.
    fit: u64,
}

/// How often `task` fits in `free`, kept low enough to be summed over hosts.
fn times(task: Resources, free: Resources) -> u64 {
    task.times_in(free).min(u32::MAX.into())
}

impl Horizon {
    fn change(&mut self, task: Resources, slots: &[Slot], grant: Resources, is_freed: bool) {
        for slot in slots {
            let (before, amount) = (self.free[slot.host], grant * slot.tasks);
            let apply = |free| if is_freed { free + amount } else { free - amount };
            (self.free[slot.host], self.idle) = (apply(before), apply(self.idle));
            self.fit = self.fit + times(task, apply(before)) - times(task, before);
        }
    }
}

pub(super) struct Shadow {
    /// The running jobs, by when they are due to end.
    due: BTreeSet<(Time, JobId)>,
    head: Size,
    /// Just before the shadow time, and at it. The head fits in the second alone.
    horizons: [Horizon; 2],
}

impl Shadow {
    pub(super) fn new(hosts: &[Host]) -> Self {
        let free = Vec::from_iter(hosts.iter().map(|host| host.capacity));
        let (task, idle) = (Resources::cores(1), free.iter().copied().sum());
        let fit = free.iter().map(|&free| times(task, free)).sum();
        let horizon = || Horizon { until: Time::ZERO, free: free.clone(), idle, fit };
        Self { due: BTreeSet::new(), head: Size::new(task, 1), horizons: [horizon(), horizon()] }
    }

    /// When a job that starts at `start` is due. It is after the origin, where horizons begin.
    pub(super) fn due(start: Time, estimate: Span) -> Time {
        start + estimate.max(TICK)
    }

    /// Notes that `job` has started or, if `has_ended`, that it has given its slots back.
    pub(super) fn note(
        &mut self,
        (due, job): (Time, JobId),
        slots: &[Slot],
        grant: Resources,
        has_ended: bool,
    ) {
        _ = if has_ended { self.due.remove(&(due, job)) } else { self.due.insert((due, job)) };
        for horizon in self.horizons.iter_mut().filter(|horizon| horizon.until < due) {
            horizon.change(self.head.demand(), slots, grant, has_ended);
        }
    }

    /// The shadow time of `head`, which does not fit in `room` now but fits in the empty hosts.
    pub(super) fn cast(&mut self, sim: &Sim, room: &Room, head: Size) -> Time {
        if head.demand() != self.head.demand() {
            self.move_to(sim, Time::ZERO);
            let fit = room.fitting(head.demand()).map(|(_, times)| times).sum();
            self.horizons.iter_mut().for_each(|horizon| horizon.fit = fit);
        }
        self.head = head;
        loop {
            let [before, at] = &self.horizons;
            let next = if at.fit < head.tasks.into() {
                self.due.range((Excluded((at.until, JobId::MAX)), Unbounded)).next()
            } else if before.fit >= head.tasks.into() {
                self.due.range(..(at.until, 0)).next_back()
            } else {
                None
            };
            match next {
                Some(&(time, _)) => self.move_to(sim, time),
                None => return at.until,
            }
        }
    }

    fn move_to(&mut self, sim: &Sim, time: Time) {
        for (horizon, until) in self.horizons.iter_mut().zip([time - TICK, time]) {
            let (from, to) = (horizon.until.min(until), horizon.until.max(until));
            let passed = (Excluded((from, JobId::MAX)), Included((to, JobId::MAX)));
            for &(_, job) in self.due.range(passed) {
                horizon.change(self.head.demand(), sim.slots(job), sim.grant(job), until == to);
            }
            horizon.until = until;
        }
    }

    /// As [`Room::place`], for a job that may still run at the shadow time.
    pub(super) fn place_beside(&self, room: &Room, size: Size, slots: &mut Vec<Slot>) -> bool {
        let (then, task) = (&self.horizons[1], self.head.demand());
        let mut spare = then.fit.saturating_sub(self.head.tasks.into());
        let allow = |slot: Slot| {
            let free = then.free[slot.host];
            let fit = times(task, free);
            let kept = task * fit.saturating_sub(spare) as u32;
            let tasks = size.demand().times_in(free - kept).min(slot.tasks.into()) as u32;
            spare -= fit - times(task, free - size.demand() * tasks);
            tasks
        };
        (size.total() + self.head.total()).fits(then.idle) && room.place(size, slots, allow)
    }
}

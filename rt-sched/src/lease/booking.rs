//! A job's place in the calendar, and how it is made and given up.

use super::{Leases, Preemption};
use crate::engine::Sim;
use crate::model::{Job, JobId, Slot, Span, Start, Time};
use crate::queue::Size;

/// What is next for a booking. At one instant they are taken in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// Its memory has been read, and it works again.
    Work,
    /// It stops working, and its memory is written.
    Pause,
    /// It gives its hosts back, unfinished.
    Leave,
    Begin,
}

/// Hosts that a job holds from `start` until `end`, overheads included.
#[derive(Clone, Debug)]
pub(super) struct Booking {
    pub(super) size: Size,
    pub(super) slots: Vec<Slot>,
    pub(super) start: Time,
    /// When it has resumed.
    pub(super) works_from: Time,
    /// When it is done by its estimate. If that is after `end`, it is stopped.
    pub(super) done_by: Time,
    pub(super) end: Time,
    /// The time that it takes to stop.
    pub(super) stopping: Span,
    /// The last step taken.
    pub(super) taken: Option<Step>,
}

impl Booking {
    pub(super) fn has_begun(&self) -> bool {
        self.taken.is_some()
    }

    pub(super) fn window(&self) -> (Time, Time) {
        (self.start, self.end)
    }

    fn next(&self) -> Option<(Time, Step)> {
        match self.taken {
            None => Some((self.start, Step::Begin)),
            Some(Step::Begin) => Some((self.works_from, Step::Work)),
            Some(Step::Work) if self.end < self.done_by => {
                Some((self.end - self.stopping, Step::Pause))
            }
            Some(Step::Pause) => Some((self.end, Step::Leave)),
            Some(Step::Work | Step::Leave) => None,
        }
    }
}

/// The most tasks on one host.
pub(super) fn together(slots: &[Slot]) -> u32 {
    slots.iter().map(|slot| slot.tasks).max().unwrap_or(0)
}

impl Leases {
    /// Whether `job` may be made to give way.
    pub(super) fn yields(job: &Job) -> bool {
        job.terms().start == Start::BestEffort && job.terms().preemptable
    }

    /// The times to stop `job` and to take it up again, with `together` tasks on a host.
    pub(super) fn overheads(&self, sim: &Sim, job: JobId, together: u32) -> (Span, Span) {
        if self.preemption != Preemption::Suspend {
            return (Span::ZERO, Span::ZERO);
        }
        let (suspend, resume) = self.settings.overheads(sim.job(job), together);
        (suspend, if self.homes.contains_key(&job) { resume } else { Span::ZERO })
    }

    /// What is left of the estimate of `job`.
    pub(super) fn remaining(sim: &Sim, job: JobId) -> Span {
        (sim.job(job).estimate - sim.done(job)).max(super::TICK)
    }

    /// A booking of `job` in `slots` from `start` until it is done, or until `limit`.
    pub(super) fn draft(
        &self,
        sim: &Sim,
        job: JobId,
        slots: Vec<Slot>,
        (start, limit): (Time, Time),
    ) -> Booking {
        let (stopping, resuming) = self.overheads(sim, job, together(&slots));
        let (size, works_from) = (self.cluster.size(sim.job(job)), start + resuming);
        let done_by = works_from + Self::remaining(sim, job);
        let end = done_by.min(limit);
        Booking { size, slots, start, works_from, done_by, end, stopping, taken: None }
    }

    /// Enters `booking` in the calendar and the agenda.
    pub(super) fn enter(&mut self, job: JobId, booking: Booking) {
        self.calendar.take(&booking.slots, booking.size.demand(), booking.window());
        self.agenda.extend(booking.next().map(|(at, step)| (at, step, job)));
        self.bookings.insert(job, booking);
    }

    /// Takes the booking of `job` out of the calendar and the agenda. Its image stays pinned.
    pub(super) fn lift(&mut self, job: JobId) -> Option<Booking> {
        let booking = self.bookings.remove(&job)?;
        self.calendar.give(&booking.slots, booking.size.demand(), booking.window());
        if let Some((at, step)) = booking.next() {
            self.agenda.remove(&(at, step, job));
        }
        Some(booking)
    }

    /// Changes the end of a booking or its last step, and keeps the calendar and the agenda in step.
    pub(super) fn amend(&mut self, job: JobId, change: impl FnOnce(&mut Booking)) {
        let Some(booking) = self.bookings.get_mut(&job) else { return };
        if let Some((at, step)) = booking.next() {
            self.agenda.remove(&(at, step, job));
        }
        let before = booking.end;
        change(booking);
        self.calendar.take(&booking.slots, booking.size.demand(), (before, booking.end));
        self.calendar.give(&booking.slots, booking.size.demand(), (booking.end, before));
        self.agenda.extend(booking.next().map(|(at, step)| (at, step, job)));
    }

    /// Enters a new booking, and has its image brought.
    pub(super) fn book(&mut self, sim: &Sim, job: JobId, booking: Booking) {
        let request = sim.job(job);
        let is_urgent = request.terms().start != Start::BestEffort;
        let deadline = if is_urgent { booking.start } else { Time::NEVER };
        self.images.pin(self.images.of(request), &booking.slots, deadline);
        self.enter(job, booking);
        self.images.evict(&self.calendar, &self.bookings[&job].slots);
    }

    /// Gives up the booking of `job`.
    pub(super) fn unbook(&mut self, sim: &Sim, job: JobId) -> Option<Booking> {
        let booking = self.lift(job)?;
        self.forget(sim, job, &booking);
        Some(booking)
    }

    /// Gives up what a lifted booking still has.
    pub(super) fn forget(&mut self, sim: &Sim, job: JobId, booking: &Booking) {
        self.images.unpin(self.images.of(sim.job(job)), &booking.slots, sim.now());
        self.promised.remove(&(sim.job(job).submit, job));
        self.has_gaps |= booking.end > sim.now();
        if booking.has_begun() {
            self.idle += booking.size.total();
        }
    }
}

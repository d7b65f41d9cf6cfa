//! Carries bookings out: starting, resuming, suspending and cancelling.

use super::booking::Step;
use super::calendar::Ask;
use super::{Leases, Preemption};
use crate::engine::{Fault, Sim};
use crate::model::{JobId, Slot, Start};

impl Leases {
    /// Takes every step that is due.
    pub(super) fn take_steps(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        while let Some(&(_, step, job)) = self.agenda.first().filter(|it| it.0 <= sim.now()) {
            if step == Step::Pause && self.prolong(sim, job) {
                continue;
            }
            self.amend(job, |booking| booking.taken = Some(step));
            match step {
                Step::Begin => self.begin(sim, job)?,
                Step::Work => sim.set_speed(job, 1.0)?,
                Step::Pause => sim.set_speed(job, 0.0)?,
                Step::Leave => self.leave(sim, job)?,
            }
        }
        Ok(())
    }

    fn begin(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let (request, booking) = (sim.job(job), &self.bookings[&job]);
        self.promised.remove(&(request.submit, job));
        self.ahead -= usize::from(request.terms().start != Start::BestEffort);
        self.idle -= booking.size.total();
        let is_kept = |slot: &Slot| booking.slots.contains(slot);
        let has_moved = self.homes.remove(&job).is_some_and(|home| !home.iter().all(is_kept));
        self.migrations += u64::from(has_moved);
        sim.start_with(job, &booking.slots, self.listed.size(request).demand(), 0.0)
    }

    /// Lets a job that is about to be stopped go on, if what it made way for has moved.
    fn prolong(&mut self, sim: &Sim, job: JobId) -> bool {
        let (booking, image) = (&self.bookings[&job], self.images.of(sim.job(job)));
        let offer = |host| self.images.offer(&self.calendar, image, sim.now(), host);
        let ask = Ask::new(booking.size, &offer);
        let end = self.calendar.reach_in(&ask, &booking.slots, booking.end, booking.done_by);
        let gains = end > booking.end;
        self.amend(job, |booking| booking.end = end);
        gains
    }

    fn leave(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let home = self.unbook(sim, job).map(|booking| booking.slots);
        if self.preemption == Preemption::Suspend {
            self.homes.extend(home.map(|slots| (job, slots)));
            sim.suspend(job)?;
        } else {
            sim.cancel(job)?;
        }
        self.requeue(sim, job);
        Ok(())
    }
}

//! The queue of best-effort leases: promises for the first, and backfilling behind them.

use super::booking::{Booking, together};
use super::calendar::{Ask, Offer};
use super::{Backfill, Leases, Preemption, TICK};
use crate::engine::{Fault, Sim};
use crate::model::{HostId, JobId, Resources, Span, Time};
use crate::queue::Size;

impl Leases {
    /// The shortest gap that is of use to `job`, with `together` tasks on a host.
    ///
    /// A gap too short for all of it must hold at least as much work as overhead.
    fn need(&self, sim: &Sim, job: JobId, together: u32) -> Span {
        let (stopping, resuming) = self.overheads(sim, job, together);
        let (whole, overhead) = (resuming + Self::remaining(sim, job), stopping + resuming);
        let may_stop = self.preemption == Preemption::Suspend && Self::yields(sim.job(job));
        if may_stop { whole.min(overhead + overhead.max(TICK)) } else { whole }
    }

    pub(super) fn enqueue(&mut self, sim: &Sim, job: JobId) {
        let request = sim.job(job);
        let mut size = self.cluster.size(request);
        let home = self.homes.get(&job).filter(|_| self.calendar.hosts() > 1);
        let need =
            self.need(sim, job, home.map_or(self.cluster.most_together(size), |it| together(it)));
        // Jobs of one size can start alike only if they have one image, and no home.
        size.tag = match home {
            Some(_) => !(job as u64),
            None => self.images.of(request).map_or(0, |image| u64::from(image) + 1),
        };
        self.queue.insert((request.submit, job), size, need);
    }

    /// Puts `job` back in its old place, which is ahead of the promises to later jobs.
    pub(super) fn requeue(&mut self, sim: &Sim, job: JobId) {
        for (_, later) in self.promised.split_off(&(sim.job(job).submit, job)) {
            self.unbook(sim, later);
            self.enqueue(sim, later);
        }
        self.enqueue(sim, job);
    }

    /// When the image and the memory of `job` can be on whichever hosts it gets.
    fn prepared(&self, sim: &Sim, job: JobId) -> Time {
        let image = self.images.of(sim.job(job));
        let arrival = self.images.arrival(image, false);
        let hosts = 0..if image.is_some() { self.calendar.hosts() } else { 0 };
        let ready = hosts.map(|host| self.images.ready(image, host).unwrap_or(arrival));
        ready.fold(sim.now(), Time::max) + self.carrying(sim, job).unwrap_or_default()
    }

    /// The time to move the memory of `job`, or `None` if it must resume where it was.
    fn carrying(&self, sim: &Sim, job: JobId) -> Option<Span> {
        if !self.homes.contains_key(&job) {
            return Some(Span::ZERO);
        }
        let may_move = self.settings.migrate && self.calendar.hosts() > 1;
        may_move.then(|| self.settings.carrying(sim.job(job)))
    }

    /// The booking of `job` that starts soonest, if one starts by `latest`.
    fn plan(
        &self,
        sim: &Sim,
        job: JobId,
        latest: Time,
        among: Option<&[HostId]>,
    ) -> Option<Booking> {
        let (now, request, calendar) = (sim.now(), sim.job(job), &self.calendar);
        let (size, image) = (self.cluster.size(request), self.images.of(request));
        let arrival = self.images.arrival(image, false);
        let offer = |host| self.images.offer(calendar, image, arrival, host);
        let done_by = |start, together| {
            start + self.overheads(sim, job, together).1 + Self::remaining(sim, job)
        };
        let at_home = self.homes.get(&job).and_then(|home| {
            let (ask, together) = (Ask::new(size, &offer), together(home));
            let start =
                calendar.earliest_in(&ask, home, (now, latest), self.need(sim, job, together))?;
            let end = calendar.reach_in(&ask, home, start, done_by(start, together));
            Some(self.draft(sim, job, home.clone(), (start, end)))
        });
        let elsewhere = || {
            let carrying = self.carrying(sim, job)?;
            let later = |it: Offer| Offer { from: it.from.max(now) + carrying, ..it };
            let ask = Ask { size, offer: &|host| offer(host).map(later), among };
            // The overheads depend on the hosts, so the search allows for the worst.
            let together = self.cluster.most_together(size);
            let latest = at_home.as_ref().map_or(latest, |home| home.start - TICK);
            let start = calendar.earliest(&ask, (now, latest), self.need(sim, job, together))?;
            let window = (start, calendar.reach(&ask, start, done_by(start, together)));
            let slots = calendar
                .choose(&ask, window, |host, _| self.images.ready(image, host).is_none())?;
            Some(self.draft(sim, job, slots, window))
        };
        let is_sooner = |moved: &Booking| at_home.as_ref().is_none_or(|it| moved.start < it.start);
        elsewhere().filter(is_sooner).or(at_home)
    }

    pub(super) fn serve_queue(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        if self.has_gaps {
            self.is_tight = self.promised.len() == 1;
            for (_, job) in self.promised.clone() {
                self.bring_forward(sim, job);
            }
            self.has_gaps = false;
            self.take_steps(sim)?;
        }
        while let Some((place, size)) = self.queue.first().filter(|it| self.needs_promise(it.1)) {
            if self.images.is_swamped() {
                return Ok(());
            }
            // Pinned images fill the disks. Nothing may pass the job while it waits for room.
            let Some(booking) = self.plan(sim, place.1, Time::NEVER, None) else { return Ok(()) };
            self.queue.remove(place, size);
            if booking.start > self.prepared(sim, place.1) {
                self.is_tight = self.promised.is_empty();
                self.promised.insert(place);
            }
            self.book(sim, place.1, booking);
            self.take_steps(sim)?;
        }
        if self.settings.backfill == Backfill::None { Ok(()) } else { self.backfill(sim) }
    }

    /// Whether the first job without a booking, which is of `size`, is to get one now.
    fn needs_promise(&self, size: Size) -> bool {
        let Some(&(_, first)) = self.promised.first() else { return true };
        // Jobs of one size cannot pass each other. Their promises would be the same if made later,
        // and until then need not be moved at every event, which is most of the work on a grid.
        let can_wait = (self.is_tight && self.promised.len() == 1 && self.queue.sizes() == 1)
            && (self.bookings[&first].size == size && self.agenda.len() == 1);
        let is_deep = self.settings.backfill == Backfill::Conservative;
        is_deep && self.promised.len() < self.settings.depth && !can_wait
    }

    /// Moves a promise to an earlier start, if there is one.
    fn bring_forward(&mut self, sim: &Sim, job: JobId) {
        let Some(old) = self.lift(job) else { return };
        match self.plan(sim, job, old.start - TICK, None) {
            Some(new) => {
                // In this order, so that a transfer that both need keeps its turn.
                self.book(sim, job, new);
                self.images.unpin(self.images.of(sim.job(job)), &old.slots, sim.now());
            }
            None => self.enter(job, old),
        }
    }

    fn backfill(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        self.scan.begin(&self.queue, self.idle);
        if self.scan.is_over() {
            return Ok(());
        }
        // On a busy cluster these are few.
        let open =
            Vec::from_iter((0..self.calendar.hosts()).filter(|&host| sim.free(host).cpu > 0));
        while !self.images.is_swamped() {
            let (now, calendar, idle) = (sim.now(), &self.calendar, self.idle);
            let offer = |_| Some(Offer { from: now, aside: Resources::ZERO });
            let gap = |size: Size, _| {
                let ask = Ask { size, offer: &offer, among: Some(&open) };
                let reach = || calendar.reach(&ask, now, Time::NEVER);
                size.total().fits(idle).then(|| reach() - now)
            };
            let Some((place, size)) = self.scan.next(&self.queue, gap) else { break };
            let latest = self.prepared(sim, place.1);
            if let Some(booking) = self.plan(sim, place.1, latest, (latest == now).then_some(&open))
            {
                self.scan.took(&mut self.queue, place, size);
                self.book(sim, place.1, booking);
                self.take_steps(sim)?;
            }
        }
        Ok(())
    }
}

//! Accepts or rejects reservations and immediate leases. A rejection changes nothing.

use std::cmp::Reverse;

use super::booking::Booking;
use super::calendar::{Ask, Offer};
use super::{Leases, Preemption};
use crate::engine::Sim;
use crate::model::{JobId, Slot, Span, Start, Time};
use crate::queue::Size;

/// The leases that were lifted out of the way, with the bookings that they had.
type Victims = Vec<(JobId, Booking)>;

/// What a reservation needs, with the terms of each host as they were when it came.
struct Needs {
    size: Size,
    image: Option<u32>,
    length: Span,
    offers: Vec<Option<Offer>>,
}

impl Needs {
    fn with<T>(&self, search: impl FnOnce(&Ask) -> T) -> T {
        search(&Ask::new(self.size, &|host| self.offers[host]))
    }
}

impl Leases {
    /// Books `job`, if it can start in time.
    pub(super) fn reserve(&mut self, sim: &Sim, job: JobId) -> bool {
        let (now, request) = (sim.now(), sim.job(job));
        let image = self.images.of(request);
        let arrival = self.images.arrival(image, true);
        let offer = |host| self.images.offer(&self.calendar, image, arrival, host);
        let needs = Needs {
            size: self.cluster.size(request),
            image,
            length: Self::remaining(sim, job),
            offers: (0..self.calendar.hosts()).map(offer).collect(),
        };
        let (starts, may_preempt) = match request.terms().start {
            Start::Reserved { earliest, latest } => ((earliest.max(now), latest), true),
            _ => (
                (now, needs.offers.iter().flatten().fold(now, |last, it| last.max(it.from))),
                false,
            ),
        };
        let start = self.earliest(&needs, starts);
        let start =
            start.or_else(|| may_preempt.then(|| self.earliest_by_force(sim, &needs, starts))?);
        let Some(start) = start else { return false };

        let window = (start, start + needs.length);
        let Some((slots, displaced)) = self.make_way(sim, &needs, window) else { return false };
        self.book(sim, job, self.draft(sim, job, slots, window));
        self.spare(sim, displaced);
        if image.is_some() {
            self.put_off_unready(sim);
        }
        true
    }

    fn earliest(&self, needs: &Needs, starts: (Time, Time)) -> Option<Time> {
        needs.with(|ask| self.calendar.earliest(ask, starts, needs.length))
    }

    /// The jobs that can give way, those to take first in front, each with when it can be gone.
    fn victims(&self, sim: &Sim) -> Vec<(JobId, Time)> {
        let gone_by = |booking: &Booking| match booking.has_begun() {
            false => booking.start,
            true if self.preemption == Preemption::Drain => booking.end,
            true => booking.works_from.max(sim.now()) + booking.stopping,
        };
        let all = self.bookings.iter().filter(|&(&job, _)| Self::yields(sim.job(job)));
        let all = all.filter(|(_, booking)| gone_by(booking) < booking.end);
        let mut victims = Vec::from_iter(all.map(|(&job, booking)| (job, gone_by(booking))));
        victims.sort_by_cached_key(|&(job, _)| {
            (self.bookings[&job].has_begun(), Reverse((sim.job(job).submit, job)))
        });
        victims
    }

    /// The first start that there would be if every victim left as soon as it can.
    fn earliest_by_force(
        &mut self,
        sim: &Sim,
        needs: &Needs,
        starts: (Time, Time),
    ) -> Option<Time> {
        let victims = self.victims(sim);
        for &(job, gone_by) in &victims {
            let booking = &self.bookings[&job];
            self.calendar.give(&booking.slots, booking.size.demand(), (gone_by, booking.end));
        }
        let start = self.earliest(needs, starts);
        for &(job, gone_by) in &victims {
            let booking = &self.bookings[&job];
            self.calendar.take(&booking.slots, booking.size.demand(), (gone_by, booking.end));
        }
        start
    }

    /// Lifts victims until there are hosts for `window`, and gives both.
    fn make_way(
        &mut self,
        sim: &Sim,
        needs: &Needs,
        window: (Time, Time),
    ) -> Option<(Vec<Slot>, Victims)> {
        let room = |leases: &Self, host| needs.with(|ask| leases.calendar.room(ask, host, window));
        let before = Vec::from_iter((0..self.calendar.hosts()).map(|host| room(self, host)));
        let mut rooms = before.clone();
        let mut sum: u64 = rooms.iter().copied().map(u64::from).sum();
        let mut displaced = Vec::new();
        let victims = if sum < needs.size.tasks.into() { self.victims(sim) } else { Vec::new() };
        for (job, gone_by) in victims {
            let booking = &self.bookings[&job];
            let can_leave = gone_by <= window.0 || !booking.has_begun();
            if !can_leave || booking.end <= window.0 || booking.start >= window.1 {
                continue;
            }
            let booking = self.lift(job)?;
            for &Slot { host, .. } in &booking.slots {
                let grown = room(self, host);
                sum += u64::from(grown - std::mem::replace(&mut rooms[host], grown));
            }
            displaced.push((job, booking));
            if sum >= needs.size.tasks.into() {
                break;
            }
        }
        let order =
            |host, room| (room > before[host], self.images.ready(needs.image, host).is_none());
        let slots = needs.with(|ask| self.calendar.choose(ask, window, order));
        // Whatever runs holds its hosts until the reservation starts. The rest may come back.
        for (job, booking) in &displaced {
            if slots.is_none() {
                self.enter(*job, booking.clone());
            } else if booking.has_begun() {
                self.enter(*job, Booking { end: window.0, ..booking.clone() });
            }
        }
        Some((slots?, displaced))
    }

    /// Gives their bookings back to the victims that turn out not to be in the way.
    fn spare(&mut self, sim: &Sim, displaced: Vec<(JobId, Booking)>) {
        let mut unplanned = Vec::new();
        for (job, old) in displaced.into_iter().rev() {
            let image = self.images.of(sim.job(job));
            let offer = |host| self.images.offer(&self.calendar, image, sim.now(), host);
            let from = self.bookings.get(&job).map_or(old.start, |cut| cut.end);
            let ask = Ask::new(old.size, &offer);
            let is_clear = self.calendar.reach_in(&ask, &old.slots, from, old.end) == old.end;
            match (is_clear, old.has_begun()) {
                (true, true) => self.amend(job, |booking| booking.end = old.end),
                (true, false) => self.enter(job, old),
                (false, true) => self.has_gaps = true,
                (false, false) => {
                    self.forget(sim, job, &old);
                    unplanned.push(job);
                }
            }
        }
        for job in unplanned {
            self.requeue(sim, job);
        }
    }

    /// Plans anew the best-effort jobs whose images a reservation's has held up.
    fn put_off_unready(&mut self, sim: &Sim) {
        let is_late = |&(&job, booking): &(&JobId, &Booking)| {
            let image = self.images.of(sim.job(job)).filter(|_| !booking.has_begun());
            let arrival = self.images.arrival(image, false);
            self.images.ready_in(image, &booking.slots, arrival) > booking.start
        };
        for job in Vec::from_iter(self.bookings.iter().filter(is_late).map(|(&job, _)| job)) {
            if self.unbook(sim, job).is_some() {
                self.requeue(sim, job);
            }
        }
    }
}

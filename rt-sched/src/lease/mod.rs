//! Leases after Haizea, and placement by rank after OpenNebula (Llorente and others, 2011).
//!
//! Every lease has a booking in one calendar, and its overheads are booked beside its own time.
//! [`Scheduler`](crate::replay::Scheduler) names the variants, and [`Settings`] gives their costs.

mod best_effort;
mod booking;
mod calendar;
mod images;
mod life;
mod rank;
mod reserve;
mod settings;
#[cfg(test)]
mod tests;
mod transfers;

use std::collections::{BTreeMap, BTreeSet};

use self::booking::{Booking, Step};
use self::calendar::Calendar;
use self::images::Images;
pub(crate) use self::rank::{Rank, Ranked};
pub(crate) use self::settings::Preemption;
pub use self::settings::{Backfill, FileSystem, Settings};
use crate::engine::{Fault, Sim, Strategy, Timer};
use crate::input::Error;
use crate::model::{Host, JobId, Resources, Slot, Span, Start, Time};
use crate::queue::{Cluster, Place, Queue, Scan};

/// The least that is booked, so that a job of no length still needs room.
const TICK: Span = Span::millis(1);

/// Every event costs by the number of reservations that have not begun.
const MOST_AHEAD: usize = 20_000;

/// The lease scheduler.
pub(crate) struct Leases {
    settings: Settings,
    preemption: Preemption,
    /// The hosts as the calendar counts them, with a network on each.
    cluster: Cluster,
    /// The hosts as the engine counts them.
    listed: Cluster,
    calendar: Calendar,
    images: Images,
    /// What no running job holds.
    idle: Resources,
    bookings: BTreeMap<JobId, Booking>,
    /// The next step of each booking that has one.
    agenda: BTreeSet<(Time, Step, JobId)>,
    /// The last timer that was set.
    alarm: Time,
    /// Best-effort jobs with no booking.
    queue: Queue,
    scan: Scan,
    /// Best-effort jobs whose booking is a promise for later, which may move earlier.
    promised: BTreeSet<Place>,
    /// Where suspended jobs have left their memory.
    homes: BTreeMap<JobId, Vec<Slot>>,
    /// Whether time has been given back since the promises were last moved.
    has_gaps: bool,
    /// Whether there is one promise, and it cannot be earlier.
    is_tight: bool,
    /// The reservations that are accepted and have not begun.
    ahead: usize,
    accepted: u64,
    rejected: u64,
    migrations: u64,
}

impl Leases {
    pub(crate) fn new(hosts: &[Host], settings: Settings, preemption: Preemption) -> Self {
        let listed = Cluster::new(hosts);
        let networked = hosts.iter().map(|host| match host.capacity.network {
            0 => Host::new(Resources { network: settings.bandwidth.get(), ..host.capacity }),
            _ => *host,
        });
        let hosts = Vec::from_iter(networked);
        let cluster = Cluster::new(&hosts);
        Self {
            calendar: Calendar::new(hosts.iter().map(|host| host.capacity)),
            images: Images::new(&settings, hosts.len(), cluster.total.disk > 0),
            idle: cluster.total,
            settings,
            preemption,
            cluster,
            listed,
            bookings: BTreeMap::new(),
            agenda: BTreeSet::new(),
            alarm: Time::NEVER,
            queue: Queue::default(),
            scan: Scan::default(),
            promised: BTreeSet::new(),
            homes: BTreeMap::new(),
            has_gaps: false,
            is_tight: false,
            ahead: 0,
            accepted: 0,
            rejected: 0,
            migrations: 0,
        }
    }

    fn advance(&mut self, now: Time) {
        self.calendar.now = now;
        self.images.advance(now);
    }
}

impl Strategy for Leases {
    fn ended(&mut self, sim: &mut Sim, job: JobId, _: &[Slot]) -> Result<(), Fault> {
        self.advance(sim.now());
        self.unbook(sim, job);
        Ok(())
    }

    fn woken(&mut self, sim: &mut Sim, _: Timer) -> Result<(), Fault> {
        self.advance(sim.now());
        self.take_steps(sim)
    }

    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        self.advance(sim.now());
        let request = sim.job(job);
        let image = self.images.disk(self.images.of(request));
        let can_ever = self.cluster.holds(self.cluster.size(request), image);
        if request.terms().start == Start::BestEffort {
            if !can_ever {
                return sim.refuse(job);
            }
            self.enqueue(sim, job);
        } else if self.ahead == MOST_AHEAD {
            let cause = format!("more than {MOST_AHEAD} reservations lie ahead at once");
            return Err(Error::new(cause, "submit them nearer to their starts").into());
        } else if can_ever && self.reserve(sim, job) {
            (self.ahead, self.accepted) = (self.ahead + 1, self.accepted + 1);
            self.take_steps(sim)?;
        } else {
            self.rejected += 1;
            sim.refuse(job)?;
        }
        Ok(())
    }

    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        self.serve_queue(sim)?;
        if let Some(&(next, ..)) = self.agenda.first().filter(|(at, ..)| *at != self.alarm) {
            self.alarm = next;
            sim.wake(next, Timer::Tick);
        }
        Ok(())
    }

    fn figures(&self) -> Vec<(&'static str, f64)> {
        let has_reservations = self.accepted + self.rejected > 0;
        let may_migrate = self.preemption == Preemption::Suspend && self.calendar.hosts() > 1;
        let figures = [
            (has_reservations, "reservations_kept", self.accepted),
            (has_reservations, "reservations_refused", self.rejected),
            (may_migrate, "migrations", self.migrations),
            (!self.settings.images.is_empty(), "image_transfers", self.images.sent),
        ];
        figures.into_iter().filter(|it| it.0).map(|(_, name, count)| (name, count as f64)).collect()
    }
}

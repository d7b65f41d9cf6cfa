//! Reservations: accepting them, and making way just in time.

use std::time::Duration;

use rt_core::{Bytes, Moment};

use super::Arbiter;
use crate::error::quoted;
use crate::share::calendar::{DRAIN, Lease};
use crate::share::job::{Job, State};
use crate::share::load::{HEADROOM, Load};
use crate::share::needs::{Room, cores};
use crate::share::{Notice, Order, Refusal, Reservation, words};

pub(in crate::share) const MAX_RESERVATIONS: usize = 100;

impl Arbiter {
    /// Accepts or refuses a reservation at once, and gives when it begins. One of the same name is replaced.
    ///
    /// # Errors
    /// If it does not fit beside the other reservations, if jobs that cannot be suspended hold the
    /// memory, or if the checkpoints could not end in time.
    pub fn reserve(&mut self, now: Moment, terms: Reservation) -> Result<Moment, Refusal> {
        if terms.name == DRAIN {
            return Err(Refusal::new("`drain` is the name of a drain", "choose another name"));
        }
        self.book(now, terms)
    }

    /// Has every job that can save itself suspended by `from`, or as soon as can be, and starts none
    /// until `until`, or until the reservation `drain` is released. Other jobs run on.
    ///
    /// # Errors
    /// If the checkpoints could not end in time.
    pub fn drain(
        &mut self,
        now: Moment,
        from: Option<Moment>,
        until: Option<Moment>,
    ) -> Result<Moment, Refusal> {
        let (cpu, memory) = (cores(self.budget.cpu), Bytes::mib(self.budget.memory));
        self.book(now, Reservation { name: DRAIN.to_owned(), cpu, memory, from, until })
    }

    /// Whether there is a drain that has begun, and every job that can save itself has.
    pub fn is_drained(&self) -> bool {
        self.calendar.drain().is_some_and(|drain| drain.has_begun)
            && !self
                .jobs
                .iter()
                .any(|job| job.is_stopping() || job.is_active() && job.can_suspend())
    }

    /// Ends a reservation, or the drain.
    ///
    /// # Errors
    /// If there is none of that `name`.
    pub fn release(&mut self, name: &str) -> Result<(), Refusal> {
        let position = self.calendar.0.iter().position(|lease| lease.terms.name == name);
        let position = position.ok_or_else(|| {
            let cause = format!("there is no reservation {}", quoted(name));
            Refusal::new(cause, "`qoe reserve` lists the reservations")
        })?;
        self.calendar.0.remove(position);
        self.review_queue();
        Ok(())
    }

    /// The reservations that have not ended, by their starts.
    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.calendar.0.iter().map(|lease| &lease.terms)
    }

    fn book(&mut self, now: Moment, terms: Reservation) -> Result<Moment, Refusal> {
        let before = self.calendar.clone();
        let outcome = self.try_booking(now, terms);
        if outcome.is_err() {
            self.calendar = before;
        }
        self.review_queue();
        outcome
    }

    fn try_booking(&mut self, now: Moment, mut terms: Reservation) -> Result<Moment, Refusal> {
        let asked = terms.from.filter(|from| *from > now);
        terms.from = Some(asked.unwrap_or(now));
        self.calendar.put(terms.clone());
        let mut lease = Lease { terms, has_begun: false };
        let lead = self.lead(&self.victims_of(&lease));
        match asked {
            Some(from) if from < now + lead => {
                let (left, lead) = (words::time(from.saturating_since(now)), words::time(lead));
                let cause = format!("it begins in {left}, and the jobs need {lead} to make way");
                return Err(Refusal::new(cause, "let it begin later, or as soon as can be: `now`"));
            }
            Some(_) => {}
            None => lease.terms.from = Some(now + lead),
        }
        if lease.is_over(lease.from()) {
            let cause = format!("{} would end before it begins", lease.title());
            return Err(Refusal::new(cause, "let it end later"));
        }
        self.calendar.put(lease.terms.clone());
        if self.calendar.0.len() > MAX_RESERVATIONS {
            let cause = format!("there are {MAX_RESERVATIONS} reservations already");
            return Err(Refusal::new(cause, "release some"));
        }
        if !lease.is_drain() {
            self.check_room(&lease)?;
        }
        Ok(lease.from())
    }

    /// `lease` is in the calendar already.
    fn check_room(&self, lease: &Lease) -> Result<(), Refusal> {
        let (own, taken) =
            (lease.room(), self.calendar.most_taken(lease.from(), lease.terms.until));
        if taken.cpu > self.budget.cpu || taken.memory > self.budget.memory {
            let free = Room {
                cpu: self.budget.cpu.saturating_sub(taken.cpu - own.cpu),
                memory: self.budget.memory.saturating_sub(taken.memory - own.memory),
            };
            let cause = format!(
                "it takes {}, and the budget leaves {} and {} at that time",
                words::room(own),
                words::cpu(free.cpu),
                words::memory(free.memory)
            );
            return Err(Refusal::new(
                cause,
                "ask for less, or for a time with no other reservation",
            ));
        }
        let pinned = || self.jobs.iter().filter(|job| job.is_pinned());
        let held: u64 = pinned().map(|job| job.memory_claim(1.0)).sum();
        if own.memory > 0 && held > self.budget.memory - taken.memory {
            let names = words::names(pinned().map(|job| job.name.as_str()));
            let cause = format!(
                "jobs that cannot checkpoint hold {} of the memory: {names}",
                words::memory(held)
            );
            let most = (self.budget.memory - (taken.memory - own.memory)).saturating_sub(held);
            let remedy = format!("ask for at most {}, or stop them", words::memory(most));
            return Err(Refusal::new(cause, remedy));
        }
        Ok(())
    }

    /// The jobs that must have made way when `lease` begins, the cheapest first.
    fn victims_of(&self, lease: &Lease) -> Vec<usize> {
        if lease.is_drain() {
            let goes = |job: &Job| {
                job.state == State::Admitted || job.state == State::Running && job.can_suspend()
            };
            return (0..self.jobs.len()).filter(|index| goes(&self.jobs[*index])).collect();
        }
        let room = self.calendar.left(self.budget, lease.from(), Duration::ZERO);
        self.load(room).victims(&self.jobs, |_| true).0
    }

    /// The time that `victims` need to make way. Checkpoints share a disk, so their times add up,
    /// with those that are under way.
    fn lead(&self, victims: &[usize]) -> Duration {
        let saving = victims.iter().map(|index| &self.jobs[*index]).filter(|job| job.must_save());
        let leads: Duration =
            saving.chain(self.jobs.iter().filter(|job| job.is_stopping())).map(Job::lead).sum();
        leads + 2 * self.pace
    }

    /// The most that any reservation could need.
    fn longest_lead(&self) -> Duration {
        let saving = self.jobs.iter().filter(|job| job.must_save() || job.is_stopping());
        saving.map(Job::lead).sum::<Duration>() + 2 * self.pace
    }

    pub(super) fn keep_reservations(&mut self, now: Moment, orders: &mut Vec<Order>) {
        let ended: Vec<Lease> = self.calendar.0.extract_if(.., |it| it.is_over(now)).collect();
        for lease in ended {
            orders
                .push(Order::general(Notice::Reservation, format!("{} has ended", lease.title())));
            self.review_queue();
        }
        let is_draining = self.calendar.drain().is_some_and(|drain| drain.from() <= now);
        for job in self.jobs.iter_mut().filter(|job| job.has_process()) {
            job.attempt.outlasts_drain = is_draining;
        }
        let horizon = if self.calendar.0.is_empty() { now } else { now + self.longest_lead() };
        for position in 0..self.calendar.0.len() {
            let lease = &self.calendar.0[position];
            // A job may turn out to be linked in the middle of a drain.
            if lease.from() > horizon || lease.has_begun && !lease.is_drain() {
                continue;
            }
            let lease = lease.clone();
            self.make_way_for(&lease, now, orders);
            if lease.from() <= now && !lease.has_begun {
                self.calendar.0[position].has_begun = true;
                orders.push(Order::general(Notice::Reservation, self.opening(&lease)));
            }
        }
    }

    /// Stops each victim at the last step at which it and those after it can still be done in time.
    fn make_way_for(&mut self, lease: &Lease, now: Moment, orders: &mut Vec<Order>) {
        let left = lease.from().saturating_since(now);
        let victims = self.victims_of(lease);
        let mut lead = self.lead(&victims);
        let purpose = match left {
            Duration::ZERO => format!("for {}", lease.title()),
            _ => format!("for {}, which begins in {}", lease.title(), words::time(left)),
        };
        for index in victims {
            let job = &mut self.jobs[index];
            let (own, must_save) = (job.lead(), job.must_save());
            if left <= if must_save { lead } else { 2 * self.pace } {
                job.made_way_for = Some(lease.from());
                orders.extend(job.make_way(now, &purpose));
            }
            lead -= if must_save { own } else { Duration::ZERO };
        }
    }

    fn opening(&self, lease: &Lease) -> String {
        let named = |which: fn(&Job) -> bool| {
            let names = words::names(self.jobs.iter().filter(|it| which(it)).map(|it| &*it.name));
            Some(names).filter(|names| !names.is_empty())
        };
        let mut reason = format!("{} has begun", lease.title());
        if !lease.is_drain() {
            reason += &format!(", with {}", words::room(lease.room()));
        } else if let Some(names) = named(Job::is_pinned) {
            reason += &format!("; not saved, as they cannot checkpoint: {names}");
        }
        if let Some(names) = named(|job| job.state == State::Suspending) {
            reason += &format!("; still saving: {names}");
        }
        reason
    }

    /// What the reservations to come mean for jobs that would start now.
    pub(super) fn outlook(&self, now: Moment) -> Outlook {
        let pinned = self.jobs.iter().filter(|job| job.is_pinned());
        let ahead = self.calendar.0.iter().filter(|lease| lease.is_drain() || lease.from() > now);
        let prospect = |lease: &Lease| {
            let room = self.calendar.left(self.budget, lease.from(), Duration::ZERO);
            Prospect {
                title: lease.title(),
                from: lease.from(),
                left: lease.from().saturating_since(now),
                load: (!lease.is_drain()).then(|| self.load(room)),
                memory: if room.memory < self.budget.memory { room.memory } else { u64::MAX },
            }
        };
        Outlook {
            prospects: ahead.map(prospect).collect(),
            pinned: pinned.map(|job| job.memory_claim(HEADROOM)).sum(),
            lead: self.longest_lead(),
        }
    }
}

impl Job {
    /// Whether it holds memory that cannot be freed.
    fn is_pinned(&self) -> bool {
        self.state == State::Frozen || self.is_active() && !self.can_suspend()
    }

    fn must_save(&self) -> bool {
        self.state == State::Running && self.can_suspend()
    }
}

/// A reservation that has not begun, or a drain.
struct Prospect {
    title: String,
    from: Moment,
    left: Duration,
    /// The load at its start, if no job leaves. `None` for a drain.
    load: Option<Load>,
    /// The memory that it leaves.
    memory: u64,
}

pub(super) struct Outlook {
    prospects: Vec<Prospect>,
    /// The memory of the jobs that cannot be suspended.
    pinned: u64,
    /// The time that all others would need to make way.
    lead: Duration,
}

impl Outlook {
    /// Why `job` must not start now, if it must not.
    pub(super) fn obstacle(&self, job: &Job) -> Option<String> {
        self.prospects.iter().find_map(|Prospect { title, from, left, load, memory }| {
            let fits = load.is_some_and(|load| load.with(job).shortage().is_none());
            if job.state == State::Frozen {
                let is_soon = load.is_some() && *left <= 2 * self.lead;
                return (is_soon && !fits).then(|| format!("{title} is about to begin"));
            }
            if left.is_zero() {
                return Some(format!("{title} has begun"));
            }
            // A run is of use if it lasts as long as restoring and saving do.
            let is_soon = *left <= 2 * self.lead + 4 * job.lead();
            if !fits && (is_soon || job.made_way_for == Some(*from)) {
                return Some(format!("{title} is about to begin"));
            }
            let is_in_the_way =
                load.is_none() || self.pinned + job.memory_claim(HEADROOM) > *memory;
            (is_in_the_way && !job.can_suspend()).then(|| {
                format!("it could not make way for {title}; if it links qoe, say `linked: true`")
            })
        })
    }

    /// Counts `job`, which is being let in.
    pub(super) fn add(&mut self, job: &Job) {
        for prospect in &mut self.prospects {
            prospect.load = prospect.load.map(|load| load.with(job));
        }
        if job.can_suspend() {
            self.lead += job.lead();
        } else if job.state != State::Frozen {
            self.pinned += job.memory_claim(HEADROOM);
        }
    }
}

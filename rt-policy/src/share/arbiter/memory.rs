//! Holds the budget of memory against jobs whose size nobody knows.
//!
//! Such jobs are let in one after another, and each is taken to need what its program has. A job that cannot
//! be suspended has a *room*, at which its keeper freezes it, so that it waits for memory and loses nothing.
//! Only if that cannot mend it does a job end, and then the newest.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use rt_core::{Bytes, Moment};

use super::Arbiter;
use crate::share::job::{Job, State};
use crate::share::needs::{mib, scaled};
use crate::share::{Action, Notice, Order, Pressure, words};

/// So many of a program's jobs that have ended last say what its next one needs.
const REMEMBERED: usize = 20;
/// The share of the memory that a job leaves to older ones: always, and while one of them grows.
const MARGIN: f64 = 0.05;
const MARGIN_FOR_GROWTH: f64 = 0.5;
/// Jobs that hold less than this share of the memory together are not worth waiting for, or ending.
const TRIFLE: f64 = 0.02;
/// The longest that a job waits before work is given up for it.
const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// So long may a job that saves itself be over the whole budget, as it is while it writes a copy of its state.
const TOLERANCE: Duration = Duration::from_mins(1);

/// The part of [`TRIFLE`] for one of so many `jobs`.
fn trifle(all: u64, jobs: usize) -> u64 {
    scaled(all, TRIFLE) / jobs.max(1) as u64
}

impl Job {
    /// The memory that it holds and cannot give back.
    pub(super) fn memory_used(&self) -> u64 {
        let is_elastic = self.attempt.gauge.heap.is_some();
        let used = if is_elastic { self.memory_needed() } else { self.attempt.growth.resident };
        used.min(self.memory_max())
    }

    fn memory_promised(&self) -> u64 {
        if self.needs.is_memory_unstated { 0 } else { mib(self.needs.memory.min) }
    }

    fn memory_taken(&self) -> u64 {
        self.memory_used().max(self.memory_promised())
    }

    /// Whether nothing says what memory it needs.
    pub(super) fn is_of_unknown_size(&self) -> bool {
        let is_known = self.is_sized || self.memory_seen > 0 || self.peak_of_program.is_some();
        self.needs.is_memory_unstated && !is_known
    }

    /// Whether others of unknown size wait until its memory has been seen.
    pub(super) fn is_being_sized(&self) -> bool {
        self.is_active() && self.is_of_unknown_size()
    }

    pub(in crate::share) fn is_held(&self) -> bool {
        self.state == State::Running
            && self.attempt.growth.short_since.is_some()
            && !self.can_suspend()
    }

    /// How long memory is waited for before it is given up: as long as the work that would be lost.
    fn worth(&self) -> Duration {
        self.ran.min(LONGEST_WAIT)
    }

    fn may_run_again(&self) -> bool {
        self.can_suspend() || self.has_saved || self.needs.may_start_over
    }

    fn give_way(&mut self, now: Moment, budget: &str) -> Order {
        if !self.may_run_again() {
            let why = format!(
                "the jobs outgrew {budget}, and it was the newest; state its `memory`, or give it \
                 `tries` if it may start over"
            );
            return self.give_up(now, why);
        }
        self.enter(State::Suspending, now);
        self.order(Action::Stop, format!("making way, as the jobs have outgrown {budget}"))
    }
}

impl Arbiter {
    /// The most memory that each job may hold until the next step. Freeze one that is over it, and
    /// [say so](Self::note_pressure). A job that is not listed needs no such guard.
    pub fn memory_rooms(&self) -> impl Iterator<Item = (&str, Bytes)> {
        self.jobs.iter().filter(|job| job.state == State::Running).filter_map(|job| {
            let room = job.attempt.growth.room.filter(|room| *room < job.memory_max())?;
            Some((job.name.as_str(), Bytes::mib(room)))
        })
    }

    /// Takes note, for the next step, that a job is over its room.
    pub fn note_pressure(&mut self, name: &str, pressure: Pressure) {
        if let Ok(index) = self.find_alive(name) {
            self.jobs[index].attempt.growth.pressure = Some(pressure);
        }
    }

    /// Takes note of the most that a job has held whose end the next step will hear of. It counts for one that
    /// was too short to be measured.
    pub fn note_peak(&mut self, name: &str, peak: Bytes) {
        if let Some(job) = self.find_alive(name).ok().map(|index| &mut self.jobs[index])
            && !job.is_sized
        {
            job.peak = job.peak.max(mib(peak).min(job.memory_max()));
        }
    }

    /// Gives each job that has not stated its memory the most that its program has lately needed.
    pub(super) fn compare_sizes(&mut self) {
        // For each program: its peak, whether that says anything, and how many of its jobs have ended.
        let mut programs = HashMap::<&str, (u64, bool, usize)>::new();
        for job in self.jobs.iter().rev().filter(|job| job.starts > 0) {
            let Some(program) = &job.needs.program else { continue };
            let (peak, is_sized, ended) = programs.entry(program).or_default();
            *ended += usize::from(job.has_ended());
            if !job.has_ended() || *ended <= REMEMBERED {
                (*peak, *is_sized) = ((*peak).max(job.peak), *is_sized || job.is_sized);
            }
        }
        let of_program = |job: &Job| {
            let is_wanted = job.needs.is_memory_unstated && !job.has_ended();
            let program = job.needs.program.as_deref().filter(|_| is_wanted)?;
            programs.get(program).filter(|it| it.1).map(|it| it.0)
        };
        let peaks = Vec::from_iter(self.jobs.iter().map(of_program));
        self.jobs.iter_mut().zip(peaks).for_each(|(job, peak)| job.peak_of_program = peak);
    }

    /// Sets the rooms, and has the newest job give way to an older one that waits in vain.
    pub(super) fn hold_memory(&mut self, now: Moment, orders: &mut Vec<Order>) {
        let mut by_age: Vec<usize> = (0..self.jobs.len()).collect();
        by_age.retain(|index| self.jobs[*index].has_process());
        by_age.sort_by_key(|index| {
            (Reverse(self.jobs[*index].needs.class), self.jobs[*index].attempt.began)
        });
        let all = self.room(now).memory;
        let taken: u64 = by_age.iter().map(|index| self.jobs[*index].memory_taken()).sum();
        let (mut free, mut margin) = (all.saturating_sub(taken), 0);
        // Half of what is free is handed out, and small swings freeze nobody.
        let trifle = trifle(all, by_age.len());
        let share = free / 2 / by_age.len().max(1) as u64 + trifle + 2;
        let least_step = scaled(all, 0.005).max(4);
        let mut first_short = None;
        for (rank, &index) in by_age.iter().enumerate() {
            let job = &mut self.jobs[index];
            let own = job.memory_taken();
            // A budget that is only our guess at what the machine has is no reason to hold up its one job.
            let has_all = all == self.budget.memory && taken - own < scaled(all, TRIFLE);
            let is_exempt = rank == 0 && has_all && !self.is_memory_stated;
            let is_guarded = !job.can_suspend() && !is_exempt;
            let growth = &mut job.attempt.growth;
            let pressure = growth.pressure.take().filter(|_| is_guarded);
            let usable = free.saturating_sub(margin);
            let is_short = match pressure {
                _ if !is_guarded => {
                    growth.room = None;
                    own > self.budget.memory && self.is_memory_stated
                }
                Some(Pressure::Held) if usable < least_step => true,
                Some(Pressure::Unheld) if taken > all => true,
                Some(Pressure::Held) => {
                    let step = (usable / 2).max(least_step);
                    (growth.room, free) = (Some(own + step), free - step);
                    false
                }
                _ => {
                    growth.room = growth.room.filter(|_| taken >= all).or(Some(own + share));
                    false
                }
            };
            if own >= trifle {
                let is_growing = is_guarded && (growth.is_rising || pressure.is_some());
                margin =
                    margin.max(scaled(all, if is_growing { MARGIN_FOR_GROWTH } else { MARGIN }));
            }
            if job.state == State::Running {
                orders.extend(job.mind_shortage(now, is_short, all));
                first_short = first_short.or(is_short.then_some((rank, pressure)));
            }
        }
        if let Some((rank, pressure)) = first_short
            && !self.jobs.iter().any(Job::is_stopping)
        {
            let may_wait = pressure != Some(Pressure::Unheld);
            orders.extend(self.free_memory(now, by_age.split_at(rank), may_wait));
        }
    }

    /// Ends a job if that is the only way to memory for the first of `rest`, which is the oldest that is short.
    fn free_memory(
        &mut self,
        now: Moment,
        (older, rest): (&[usize], &[usize]),
        may_wait: bool,
    ) -> Option<Order> {
        let (short, newer) = rest.split_first()?;
        let all = self.room(now).memory;
        let budget = words::memory(all);
        let waited = now.saturating_since(self.jobs[*short].attempt.growth.short_since?);
        let trifle = trifle(all, older.len() + rest.len());
        let counts = |index: &&usize| self.jobs[**index].memory_taken() >= trifle;
        if self.jobs[*short].can_suspend() {
            return (waited >= TOLERANCE).then(|| self.give_up_as_too_large(now, *short));
        }
        // It may be held only because an older job grows, and that one is not short.
        if may_wait && older.iter().any(|index| self.jobs[*index].attempt.growth.is_rising) {
            return None;
        }
        let is_over_its_promise = |index: &&usize| {
            self.jobs[**index].memory_used() > self.jobs[**index].memory_promised()
        };
        if let Some(&newest) = newer.iter().filter(counts).rfind(is_over_its_promise) {
            // An older job that runs will free its memory, so two that wait for it keep their work.
            let is_hopeless = !older.iter().any(|index| counts(&index));
            let job = &mut self.jobs[newest];
            let is_due = job.may_run_again() || is_hopeless && waited >= job.worth();
            return (is_due || !may_wait).then(|| job.give_way(now, &budget));
        }
        if all < self.budget.memory || older.iter().chain(newer).any(|index| counts(&index)) {
            return (!may_wait).then(|| self.jobs[*short].give_way(now, &budget));
        }
        let is_due = !may_wait || waited >= self.jobs[*short].worth();
        (is_due && self.is_memory_stated).then(|| self.give_up_as_too_large(now, *short))
    }

    fn give_up_as_too_large(&mut self, now: Moment, index: usize) -> Order {
        let budget = words::memory(self.budget.memory);
        let why = format!("it needs more than the whole budget of {budget}; raise `budget.memory`");
        self.jobs[index].give_up(now, why)
    }
}

impl Job {
    /// Notes when it begins to wait for more of `all` the memory, and when it ceases to.
    fn mind_shortage(&mut self, now: Moment, is_short: bool, all: u64) -> Option<Order> {
        let was_held = self.is_held();
        let since = &mut self.attempt.growth.short_since;
        *since = is_short.then(|| since.unwrap_or(now));
        if self.is_held() {
            self.learner.interrupt();
            self.attempt.last_active = now;
        }
        let reason = match (was_held, self.is_held()) {
            (false, true) => format!(
                "waiting for memory at {}, as the jobs would outgrow {}",
                words::memory(self.memory_used()),
                words::memory(all)
            ),
            (true, false) => "going on, as memory is free".to_owned(),
            _ => return None,
        };
        Some(self.note(Notice::Held, reason))
    }
}

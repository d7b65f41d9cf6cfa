//! Divides memory between the jobs whose heaps tell what each size would cost. They need no probes.

use std::time::Duration;

use rt_core::{Bytes, Moment};

use super::Arbiter;
use crate::heap::division::{Claim, divide};
use crate::share::job::Job;
use crate::share::needs::Kind;
use crate::share::words;

/// While heaps are filling, steps come this often, so that they need not evict for want of an answer.
const QUICK_TICK: Duration = Duration::from_millis(200);

/// For so long after its start a job may be about to make a heap, and for so long that heap may be filling.
const STARTING: Duration = Duration::from_secs(2);
const FILLING: Duration = Duration::from_mins(1);

/// With more jobs than this, quick steps would cost more than they gain.
const FEW: usize = 16;

/// Dividing takes some 20 µs for each job, and more when they are many. It rests this long for each.
const REST: Duration = Duration::from_millis(10);

impl Arbiter {
    /// How long after this step the next is due: [`Self::tick`], or less while heaps are filling.
    pub fn pause(&self) -> Duration {
        let running = Vec::from_iter(self.jobs.iter().filter(|job| job.is_active()));
        let is_filling = |job: &&Job| {
            let age = self.now.unwrap_or_default().saturating_since(job.attempt.began);
            let slot = job.attempt.slots.heap;
            match job.trades(Kind::Heap) {
                true => age < FILLING && (job.forecast.is_moving() || slot.given < slot.aim),
                false => age < STARTING,
            }
        };
        let is_quick = running.len() <= FEW && running.iter().any(is_filling);
        if is_quick { self.tick().min(QUICK_TICK) } else { self.tick() }
    }

    /// Whether every job that has heaps tells their curve.
    pub(super) fn has_all_curves(&self) -> bool {
        self.jobs.iter().filter(|job| job.trades(Kind::Heap)).all(|job| job.outlook().is_some())
    }

    /// Moves memory in one step to where it raises the weighted geometric mean of the rates most.
    /// Beside jobs that must be probed, those with curves divide what they have between them.
    pub(super) fn divide_by_curves(&mut self, now: Moment) {
        let mut members = Vec::from_iter(0..self.jobs.len());
        members.retain(|at| {
            let job = &self.jobs[*at];
            job.trades(Kind::Heap)
                && job.outlook().is_some()
                && job.attempt.slots.heap.home.is_none()
        });
        if members.len() < 2 || now < self.rounds.next_division {
            return;
        }
        self.rounds.next_division = now + REST * members.len() as u32;
        let claims = Vec::from_iter(members.iter().filter_map(|at| self.jobs[*at].claim()));
        let pool = claims.iter().map(|claim| claim.limit).sum();
        let youngest = members.iter().map(|at| self.jobs[*at].attempt.began).max();
        let age = now.saturating_since(youngest.unwrap_or(now));
        let Some(amounts) = divide(&claims, pool, age, f64::ln) else { return };
        let speedup = |((at, claim), amount): ((&usize, &Claim<'_>), &Bytes)| {
            let given = Bytes::mib(self.jobs[*at].attempt.slots.heap.given);
            claim.outlook.curve.time(given) / claim.outlook.curve.time(*amount) - 1.0
        };
        let speedups = Vec::from_iter(members.iter().zip(&claims).zip(&amounts).map(speedup));
        let by_speedup = |a: &usize, b: &usize| speedups[*a].total_cmp(&speedups[*b]);
        let ends = [(0..members.len()).min_by(by_speedup), (0..members.len()).max_by(by_speedup)];
        for (at, amount) in amounts.into_iter().enumerate() {
            let amount = amount.get() >> 20;
            let is_taker = amount > self.jobs[members[at]].attempt.slots.heap.given;
            let other = ends[usize::from(!is_taker)].filter(|other| *other != at);
            let other = other.and_then(|other| {
                Some((&self.jobs[members[other]].name, words::speed(speedups[other])?))
            });
            let why = match (words::speed(speedups[at]), other) {
                (Some(own), Some((name, theirs))) => {
                    format!("by the curves, that makes it {own}, and `{name}` {theirs}")
                }
                (Some(own), None) => format!("by its curve, that makes it {own}"),
                (None, _) if is_taker => "that is room to grow".to_owned(),
                (None, Some((name, theirs))) => {
                    format!("by the curves, that costs it nothing, and makes `{name}` {theirs}")
                }
                (None, None) => "by its curve, it has no use for more".to_owned(),
            };
            self.jobs[members[at]].shift(Kind::Heap, amount, || why);
        }
    }
}

impl Job {
    fn claim(&self) -> Option<Claim<'_>> {
        let (floor, max, _) = self.bounds(Kind::Heap);
        let limit = self.attempt.slots.heap.aim;
        Some(Claim {
            outlook: self.outlook()?,
            weight: self.needs.class.weight(),
            // An amount that is a little out of its bounds is left so, since they move with every page.
            bounds: Bytes::mib(floor.min(limit))..=Bytes::mib(max.max(limit).min(1 << 40)),
            limit: Bytes::mib(limit),
            held: Bytes::mib(self.attempt.gauge.heap?),
        })
    }
}

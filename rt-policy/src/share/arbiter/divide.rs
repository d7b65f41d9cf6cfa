//! Keeps the running jobs within the budget and their bounds, with nothing left idle.

use rt_core::Moment;

use super::Arbiter;
use crate::share::job::Job;
use crate::share::load::HEADROOM;
use crate::share::market::Market;
use crate::share::needs::{Kind, scaled};
use crate::share::words;

/// The share of the memory that heaps leave free, so that small swings in the rest move nothing.
const SLACK: f64 = 0.01;

/// A [`Market`], and which jobs its traders are.
pub(super) struct Floor {
    pub(super) kind: Kind,
    pub(super) members: Vec<usize>,
    pub(super) market: Market,
    /// What there is to divide.
    pub(super) pool: u64,
}

impl Job {
    /// Changes what it is to have.
    pub(super) fn shift(&mut self, kind: Kind, amount: u64, why: impl FnOnce() -> String) {
        let slot = &mut self.attempt.slots[kind];
        if amount != slot.aim {
            slot.is_probed = false;
            slot.aim = amount;
            self.attempt.why[kind] = Some(why());
        }
    }
}

impl Arbiter {
    /// What the jobs that trade `kind` may have together: at the most, and as aimed at.
    fn pool(&self, kind: Kind, now: Moment) -> (u64, u64) {
        let room = self.room(now);
        if kind == Kind::Cpu {
            let leaving = self.jobs.iter().filter(|job| job.is_stopping());
            let pool = room.cpu.saturating_sub(leaving.map(|job| job.limits().cpu).sum());
            return (pool, pool);
        }
        let fixed = |job: &Job| {
            if job.trades(kind) {
                job.attempt.gauge.rigid
            } else {
                job.memory_claim(HEADROOM).max(job.attempt.gauge.resident)
            }
        };
        let fixed: u64 = self.jobs.iter().filter(|job| job.holds_memory()).map(fixed).sum();
        let most = room.memory.saturating_sub(fixed);
        (most, most.saturating_sub(scaled(room.memory, SLACK)))
    }

    pub(super) fn floor(&self, kind: Kind, now: Moment) -> Floor {
        let mut members: Vec<usize> = (0..self.jobs.len()).collect();
        members.retain(|index| self.jobs[*index].trades(kind));
        let traders = members.iter().map(|index| self.jobs[*index].trader(kind, self.window));
        let (mut market, pool) = (Market(traders.collect()), self.pool(kind, now).1);
        for (trader, floor) in market.0.iter_mut().zip(self.floors(kind, &members, pool)) {
            (trader.floor, trader.want) = (floor, trader.want.max(floor));
        }
        Floor { kind, members, market, pool }
    }

    /// The least for each of `members`. What the minimums leave goes to deadlines, the earliest first.
    fn floors(&self, kind: Kind, members: &[usize], pool: u64) -> Vec<u64> {
        let job = |position: usize| &self.jobs[members[position]];
        let mut floors: Vec<u64> = (0..members.len()).map(|at| job(at).bounds(kind).0).collect();
        let mut urgent: Vec<usize> = (0..members.len()).collect();
        urgent.retain(|at| kind == Kind::Cpu && job(*at).attempt.urgent > floors[*at]);
        urgent.sort_by_key(|at| job(*at).needs.deadline);
        let mut left = pool.saturating_sub(floors.iter().sum());
        for at in urgent {
            let extra = (job(at).attempt.urgent.min(job(at).cpu_max()) - floors[at]).min(left);
            (floors[at], left) = (floors[at] + extra, left - extra);
        }
        floors
    }

    /// Whether the amounts of `kind` need mending. This runs at every step, and so fits no curve.
    fn needs_dividing(&self, kind: Kind, now: Moment) -> bool {
        let mut members: Vec<usize> = (0..self.jobs.len()).collect();
        members.retain(|index| self.jobs[*index].trades(kind));
        let (most, pool) = self.pool(kind, now);
        let (mut total, mut can_take, mut can_give) = (0, false, false);
        let (mut is_hungry, mut is_idle) = (false, false);
        for (index, floor) in members.iter().zip(self.floors(kind, &members, pool)) {
            let job = &self.jobs[*index];
            let ((_, max, want), slot) = (job.bounds(kind), job.attempt.slots[kind]);
            // The bounds of a heap move with every page of the rest.
            let play = if kind == Kind::Heap { scaled(slot.aim, 0.02) + 1 } else { 0 };
            if slot.is_fresh || slot.aim + play < floor || slot.aim > max + play {
                return true;
            }
            total += slot.aim;
            can_take |= slot.aim + play < max;
            can_give |= slot.aim > floor;
            is_hungry |= slot.aim + play < want;
            is_idle |= slot.aim > want.max(floor) + play;
        }
        total > most && can_give || total + (most - pool) < pool && can_take || is_hungry && is_idle
    }

    /// Does at once what cannot wait for a measurement.
    pub(super) fn mend(&mut self, now: Moment) {
        for kind in Kind::BOTH {
            if !self.needs_dividing(kind, now) {
                continue;
            }
            let Floor { members, mut market, pool, .. } = self.floor(kind, now);
            let total: u64 = market.0.iter().map(|trader| trader.amount).sum();
            market.fill(pool);
            market.settle();
            let fresh = members.iter().zip(&market.0).filter(|(_, trader)| trader.is_fresh);
            let fresh = words::names(fresh.map(|(index, _)| self.jobs[*index].name.as_str()));
            if !fresh.is_empty() {
                self.rounds.wake();
            }
            if kind == Kind::Heap {
                self.rounds.next_division = now;
            }
            for (index, trader) in members.into_iter().zip(market.0) {
                let job = &mut self.jobs[index];
                let (before, min) = (job.attempt.slots[kind].aim, job.bounds(kind).0);
                let (is_more, noun) = (trader.amount > before, words::noun(kind));
                let slot = &mut job.attempt.slots[kind];
                (slot.is_fresh, slot.home) = (false, slot.home.filter(|_| !slot.is_fresh));
                job.shift(kind, trader.amount, || match is_more {
                    true if before < min && trader.amount == min => "it needs that much".to_owned(),
                    true if trader.amount == trader.floor => "its deadline needs that".to_owned(),
                    false if before > trader.max => "that is its maximum".to_owned(),
                    false if before > trader.want && trader.amount >= trader.want => {
                        "it does not use more".to_owned()
                    }
                    _ if trader.is_fresh => "its share, for what it is doing now".to_owned(),
                    _ if !fresh.is_empty() => format!("its share, after a change in {fresh}"),
                    true if total < pool => format!("more {noun} is free"),
                    true => format!("another job does not use its {noun}"),
                    false if total > pool => format!("less {noun} is left for the jobs"),
                    false => "another job needs more".to_owned(),
                });
            }
        }
    }
}

//! Rounds of trading and probing. A round changes one resource, and waits for the new rates.

use std::cmp::Ordering;

use rt_core::Moment;
use serde::{Deserialize, Serialize};

use super::Arbiter;
use super::divide::Floor;
use crate::share::needs::{ByKind, Kind};
use crate::share::{Class, words};

/// The sizes of probes, in turn. Small ones find a knee, and large ones see past noise.
const RATIOS: [f64; 3] = [1.7, 1.4, 1.25];
/// So many probes in a row may move nothing before there is a rest between them.
const EAGER: u32 = 4;
/// The least that a move must win, and the least for which the search goes on at once, as the sum of
/// the logarithms of rates.
const WORTH_MOVING: f64 = 0.003;
const PROGRESS: f64 = 0.015;
/// The longest rest, in windows.
const LONGEST_REST: u32 = 256;
/// A round waits for a rate for so many times as long as measuring it should take.
const PATIENCE: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Search {
    probes: u32,
    /// Probes in a row that have moved nothing.
    misses: u32,
    resting_until: Moment,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rounds {
    last: Moment,
    /// The resource whose turn is over. They take turns, but one that has just won keeps its own.
    kind: Kind,
    searches: ByKind<Search>,
    /// When memory is next divided by curves.
    #[serde(default)]
    pub(super) next_division: Moment,
}

impl Rounds {
    /// There may be something new to find.
    pub(super) fn wake(&mut self) {
        for kind in Kind::BOTH {
            let search = &mut self.searches[kind];
            (search.misses, search.resting_until) = (0, Moment::ORIGIN);
        }
    }
}

impl Arbiter {
    pub(super) fn hold_round(&mut self, now: Moment) {
        let waited = now.saturating_since(self.rounds.last);
        let is_measuring = self.jobs.iter().any(|job| {
            let time =
                job.learner.span.max(self.window.as_secs_f64()) * job.learner.windows_needed();
            job.is_active()
                && job.attempt.is_awaited
                && job.learner.level().is_none()
                && waited.as_secs_f64() < PATIENCE * time
        });
        if waited < self.window || is_measuring {
            return;
        }
        self.rounds.last = now;
        self.jobs
            .iter_mut()
            .filter(|it| it.is_active())
            .for_each(|it| it.attempt.is_awaited = false);
        let is_probed = |kind| {
            self.jobs.iter().any(|job| job.trades(kind) && job.attempt.slots[kind].home.is_some())
        };
        if let Some(kind) = Kind::BOTH.into_iter().find(|kind| is_probed(*kind)) {
            self.trade(kind, now, true);
            return;
        }
        let turns = [self.rounds.kind.other(), self.rounds.kind];
        for kind in turns {
            if kind == Kind::Heap && self.has_all_curves() {
                continue;
            }
            if self.trade(kind, now, false) || self.probe(kind, now) {
                break;
            }
        }
    }

    /// Ends any probe, moves what is surely worth moving, and gives whether there was any.
    fn trade(&mut self, kind: Kind, now: Moment, ends_probe: bool) -> bool {
        let mut floor = self.floor(kind, now);
        let mut pool = floor.market.0.iter().map(|trader| trader.amount).sum();
        if ends_probe {
            for (index, trader) in floor.members.iter().zip(&mut floor.market.0) {
                let home = self.jobs[*index].attempt.slots[kind].home.take();
                trader.amount = home.unwrap_or(trader.amount);
            }
            pool = floor.pool;
        }
        floor.market.fill(pool);
        let homes: Vec<u64> = floor.market.0.iter().map(|trader| trader.amount).collect();
        floor.market.trade();
        if kind == Kind::Cpu {
            floor.market.level(1.3);
        }
        let change = |at: usize| floor.market.0[at].amount as f64 / homes[at] as f64;
        let gains = floor.market.0.iter().zip(&homes);
        let gain: f64 = gains.map(|(it, home)| it.weight * it.gain_from(*home)).sum();
        let gain = gain / Class::Medium.weight();
        let is_even = floor.market.0.iter().all(|trader| trader.belief().is_ordinary());
        let has_moved = (0..homes.len()).any(|at| change(at).ln().abs() > 0.07)
            && (gain > WORTH_MOVING || is_even);
        if !has_moved && !ends_probe {
            return false;
        }
        let by_change = |a: &usize, b: &usize| change(*a).total_cmp(&change(*b));
        let ends = ((0..homes.len()).min_by(by_change), (0..homes.len()).max_by(by_change));
        for (at, home) in homes.iter().enumerate() {
            let amount = if has_moved { floor.market.0[at].amount } else { *home };
            let partner = if amount > *home { ends.0 } else { ends.1 };
            let why = match partner.filter(|_| amount != *home) {
                Some(partner) => self.explain(&floor, &homes, [at, partner], ends_probe),
                None => "the probe is over".to_owned(),
            };
            self.change(floor.members[at], kind, (amount, amount == *home), why);
        }
        let search = &mut self.rounds.searches[kind];
        if has_moved && gain > PROGRESS {
            search.misses = search.misses.min(EAGER).saturating_sub(2);
            self.rounds.kind = kind.other();
        } else if ends_probe {
            self.rounds.kind = kind;
            search.misses = search.misses.saturating_add(1);
        }
        let rest = search.misses.checked_sub(EAGER).map_or(0, |over| 4 << over.min(16));
        search.resting_until = now + self.window * LONGEST_REST.min(rest);
        has_moved
    }

    /// Says what the same slice is worth to the two of a `pair`, of which the first is spoken to.
    fn explain(&self, floor: &Floor, homes: &[u64], pair: [usize; 2], is_probed: bool) -> String {
        let slice = pair.map(|at| homes[at].div_ceil(10)).into_iter().min().unwrap_or(1);
        let [own, other] = pair.map(|at| {
            let trader = &floor.market.0[at];
            let moved = trader.amount.abs_diff(homes[at]).max(1);
            100.0 * trader.gain_from(homes[at]).abs() * slice as f64 / moved as f64
        });
        let [job, partner] = pair.map(|at| &self.jobs[floor.members[at]]);
        let class = match partner.needs.class.cmp(&job.needs.class) {
            Ordering::Less => ", of a lower class",
            Ordering::Equal => "",
            Ordering::Greater => ", of a higher class",
        };
        format!(
            "{}a slice of {} is worth {own:.1}% of its progress, and {other:.1}% to `{}`{class}",
            if is_probed { "by the probe, " } else { "" },
            words::amount(floor.kind, slice),
            partner.name,
        )
    }

    /// Begins a probe if one is due and promising, and gives whether it has.
    fn probe(&mut self, kind: Kind, now: Moment) -> bool {
        let search = self.rounds.searches[kind];
        if now < search.resting_until {
            return false;
        }
        let Floor { members, mut market, .. } = self.floor(kind, now);
        market.fill(market.0.iter().map(|trader| trader.amount).sum());
        let ratio = |turn: usize| RATIOS[(search.probes as usize + turn) % RATIOS.len()];
        let subjects =
            (0..RATIOS.len()).map(|turn| market.probe(ratio(turn))).find(|it| !it.is_empty());
        let Some(subjects) = subjects else { return false };
        self.rounds.searches[kind].probes = search.probes.wrapping_add(1);
        let names = words::names(subjects.iter().map(|at| self.jobs[members[*at]].name.as_str()));
        for (at, (index, trader)) in members.into_iter().zip(market.0).enumerate() {
            let home = self.jobs[index].attempt.slots[kind].aim;
            let why = if subjects.contains(&at) {
                format!("a probe of what it gains from {}", words::noun(kind))
            } else {
                format!("for a probe of {names}")
            };
            self.change(index, kind, (trader.amount, true), why);
            self.jobs[index].attempt.slots[kind].home = (trader.amount != home).then_some(home);
        }
        true
    }

    fn change(&mut self, index: usize, kind: Kind, (amount, is_probe): (u64, bool), why: String) {
        let job = &mut self.jobs[index];
        job.attempt.is_awaited |=
            amount != job.attempt.slots[kind].aim && job.is_measured(self.window);
        job.shift(kind, amount, || why);
        job.attempt.slots[kind].is_probed = is_probe;
    }
}

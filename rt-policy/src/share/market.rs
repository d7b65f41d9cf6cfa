//! Dividing one resource between jobs, in slices, by what each gains: [`Market`].
//!
//! The aim is the highest weighted geometric mean of the jobs' rates. A unit is then worth
//! `weight * elasticity / amount` to a job, which rises without bound as its amount falls.

use super::curve::{Belief, Fit};
use super::needs::scaled;

/// A slice, as a share of what the smaller of the two jobs has.
const SLICE: f64 = 0.05;
/// An elasticity is averaged over this ratio of amounts, on the side to which the job would move.
const OUTLOOK: f64 = 1.15;
/// A slice moves only if it is worth this much more to the taker.
const MARGIN: f64 = 1.1;
/// How many deviations count against a trade on each side, and for a probe.
const CAUTION: f64 = 0.6;
const HOPE: f64 = 1.5;
/// The most by which one round multiplies or divides an amount.
const REACH: f64 = 2.0;
/// The least that a probe must promise, as a logarithm of a rate.
const WORTH_PROBING: f64 = 0.01;
/// What stands in for an elasticity of zero, and for one beyond what a job wants. They keep apart
/// what is of little use and what is of none, and spread each evenly.
const LITTLE: f64 = 1e-3;
const NONE: f64 = 1e-9;

/// One job.
#[derive(Clone, Debug)]
pub(super) struct Trader {
    pub(super) amount: u64,
    /// At least 1.
    pub(super) floor: u64,
    /// The most that it has a use for, from `floor` to `max`.
    pub(super) want: u64,
    pub(super) max: u64,
    pub(super) weight: f64,
    pub(super) fit: Fit,
    /// Whether its rate is known, so that a change would teach something.
    pub(super) is_measured: bool,
    /// Whether its amount dates from other circumstances, so that noise is no reason to keep it.
    pub(super) is_fresh: bool,
}

/// How an uncertain elasticity is read.
#[derive(Clone, Copy)]
enum Stance {
    Likely,
    Cautious,
}

/// What a unit more and a unit less are worth to a trader, if it can take or give one.
#[derive(Clone, Copy)]
struct Quote {
    bid: Option<f64>,
    ask: Option<f64>,
}

impl Trader {
    /// Its elasticity about its present amount.
    pub(super) fn belief(&self) -> Belief {
        let amount = self.amount.min(self.want) as f64;
        self.fit.between(amount / OUTLOOK, amount * OUTLOOK)
    }

    /// The logarithm of its likely rate, over that with `amount`.
    pub(super) fn gain_from(&self, amount: u64) -> f64 {
        let (from, to) = (amount.min(self.want) as f64, self.amount.min(self.want) as f64);
        self.fit.between(from, to).at(0.0) * (to / from).ln()
    }

    fn slice(&self) -> u64 {
        scaled(self.amount, SLICE).max(1)
    }

    /// How much it can take, and give, before the worth of a unit jumps.
    fn room_up(&self) -> u64 {
        (if self.amount < self.want { self.want } else { self.max }) - self.amount
    }

    fn room_down(&self) -> u64 {
        self.amount - if self.amount > self.want { self.want } else { self.floor }
    }

    fn quote(&self, stance: Stance) -> Quote {
        let amount = self.amount as f64;
        let worth = |side: f64, is_wanted: bool| {
            let elasticity = || {
                let belief = self.fit.between(amount, amount * OUTLOOK.powf(side));
                match stance {
                    Stance::Likely => belief.likely(),
                    Stance::Cautious => belief.at(-side * CAUTION),
                }
            };
            let elasticity = if is_wanted { elasticity().max(LITTLE) } else { NONE };
            self.weight * elasticity / (amount + 0.5 * side)
        };
        Quote {
            bid: (self.amount < self.max).then(|| worth(1.0, self.amount < self.want)),
            ask: (self.amount > self.floor).then(|| worth(-1.0, self.amount <= self.want)),
        }
    }
}

pub(super) struct Market(pub(super) Vec<Trader>);

/// The index and the value of the highest of `values`, the first on a tie.
fn highest(values: impl Iterator<Item = Option<f64>>) -> Option<(usize, f64)> {
    let values = values.enumerate().filter_map(|(index, value)| Some((index, value?)));
    values.reduce(|best, next| if next.1 > best.1 { next } else { best })
}

fn best_bid(quotes: &[Quote], may: impl Fn(usize) -> bool) -> Option<(usize, f64)> {
    highest(quotes.iter().enumerate().map(|(index, quote)| quote.bid.filter(|_| may(index))))
}

fn best_ask(quotes: &[Quote], may: impl Fn(usize) -> bool) -> Option<(usize, f64)> {
    let asks = quotes.iter().enumerate().map(|(index, it)| it.ask.filter(|_| may(index)));
    highest(asks.map(|ask| ask.map(|ask| -ask))).map(|(index, ask)| (index, -ask))
}

impl Market {
    fn total(&self) -> u64 {
        self.0.iter().map(|trader| trader.amount).sum()
    }

    fn quotes(&self, stance: Stance) -> Vec<Quote> {
        self.0.iter().map(|trader| trader.quote(stance)).collect()
    }

    /// Brings every amount within its bounds and their sum to `pool`, as far as the bounds allow.
    pub(super) fn fill(&mut self, pool: u64) {
        self.0.iter_mut().for_each(|it| it.amount = it.amount.clamp(it.floor, it.max));
        self.fill_among(pool, |_| true);
    }

    fn fill_among(&mut self, pool: u64, may: impl Fn(usize) -> bool) {
        let (mut quotes, mut total) = (self.quotes(Stance::Likely), self.total());
        while total != pool {
            let is_spare = total < pool;
            let best = if is_spare { best_bid(&quotes, &may) } else { best_ask(&quotes, &may) };
            let Some((index, _)) = best else { break };
            let trader = &mut self.0[index];
            let (slice, before) = (trader.slice().min(total.abs_diff(pool)), trader.amount);
            if is_spare {
                trader.amount += slice.min(trader.room_up());
            } else {
                trader.amount -= slice.min(trader.room_down());
            }
            total = total + trader.amount - before;
            quotes[index] = trader.quote(Stance::Likely);
        }
    }

    /// Moves what a job has no use for, and what a fresh one is likely to be owed or to owe.
    pub(super) fn settle(&mut self) {
        self.exchange(Stance::Likely, |trader, _| trader.is_fresh, |_, _| true);
        self.exchange(Stance::Likely, |_, _| true, |it, _| it.is_fresh || it.amount > it.want);
        if self.0.iter().any(|trader| trader.is_fresh) {
            self.level(f64::INFINITY);
        }
    }

    /// Moves slices from those that surely lose least to those that surely gain most.
    pub(super) fn trade(&mut self) {
        self.exchange(
            Stance::Cautious,
            |taker, start| taker.is_measured && taker.amount < scaled(start, REACH),
            |giver, start| giver.is_measured && giver.amount > scaled(start, 1.0 / REACH),
        );
    }

    /// The two tests are given a trader and the amount that it began with.
    fn exchange(
        &mut self,
        stance: Stance,
        may_take: impl Fn(&Trader, u64) -> bool,
        may_give: impl Fn(&Trader, u64) -> bool,
    ) {
        let starts: Vec<u64> = self.0.iter().map(|trader| trader.amount).collect();
        let mut quotes = self.quotes(stance);
        // Nobody both takes and gives, so this ends whatever shape the curves have.
        loop {
            let can_take =
                |at: usize| self.0[at].amount >= starts[at] && may_take(&self.0[at], starts[at]);
            let can_give =
                |at: usize| self.0[at].amount <= starts[at] && may_give(&self.0[at], starts[at]);
            // The highest bid and the lowest ask may be of one job, which cannot trade with itself.
            let from_bid = best_bid(&quotes, can_take).and_then(|taker| {
                Some((taker, best_ask(&quotes, |at| at != taker.0 && can_give(at))?))
            });
            let from_ask = best_ask(&quotes, can_give).and_then(|giver| {
                Some((best_bid(&quotes, |at| at != giver.0 && can_take(at))?, giver))
            });
            let mut pairs = from_bid.into_iter().chain(from_ask);
            let Some(((taker, _), (giver, _))) = pairs.find(|(bid, ask)| bid.1 > MARGIN * ask.1)
            else {
                return;
            };
            let (up, down) = (&self.0[taker], &self.0[giver]);
            let slice = up.slice().min(down.slice()).min(up.room_up()).min(down.room_down());
            self.0[taker].amount += slice;
            self.0[giver].amount -= slice;
            quotes[taker] = self.0[taker].quote(stance);
            quotes[giver] = self.0[giver].quote(stance);
        }
    }

    /// Lets the jobs that cannot be told apart share by weight alone, unless that would multiply or
    /// divide an amount by more than `reach`. This undoes what noise has moved.
    pub(super) fn level(&mut self, reach: f64) {
        let is_ordinary = |it: &Trader| it.amount <= it.want && it.belief().is_ordinary();
        let mut alike: Vec<usize> = (0..self.0.len()).collect();
        alike.retain(|index| is_ordinary(&self.0[*index]));
        while alike.len() > 1 {
            let even = by_weight(&alike.iter().map(|index| &self.0[*index]).collect::<Vec<_>>());
            let distance = |(index, even): (&usize, &u64)| {
                let (trader, even) = (&self.0[*index], *even as f64);
                let distance = (even / trader.amount as f64).ln().abs();
                let is_fair = distance <= reach.ln()
                    && trader.fit.between(trader.amount as f64, even).is_ordinary();
                (!is_fair).then_some(distance)
            };
            if let Some((position, _)) = highest(alike.iter().zip(&even).map(distance)) {
                alike.remove(position);
                continue;
            }
            let is_off = |(index, even): (&usize, &u64)| {
                let trader = &self.0[*index];
                trader.is_fresh || trader.amount.abs_diff(*even) > scaled(*even, 0.01).max(1)
            };
            if alike.iter().zip(&even).any(is_off) {
                alike.iter().zip(even).for_each(|(index, even)| self.0[*index].amount = even);
            }
            return;
        }
    }

    /// Multiplies or divides by `ratio` the amounts of the jobs of which there is most to learn, at the
    /// cost or to the gain of the others. Gives which they are.
    pub(super) fn probe(&mut self, ratio: f64) -> Vec<usize> {
        let quotes = self.quotes(Stance::Likely);
        let mut hopes: Vec<(f64, usize, u64)> = (0..self.0.len())
            .filter(|index| self.0[*index].is_measured && !self.0[*index].fit.is_computed())
            .filter_map(|index| self.hope(index, ratio, &quotes))
            .collect();
        hopes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (pool, mut subjects) = (self.total(), Vec::new());
        // What the others can give and take, if none of them changes by more than `ratio` either.
        let give = |it: &Trader| it.amount - scaled(it.amount, 1.0 / ratio).max(it.floor);
        let take = |it: &Trader| scaled(it.amount, ratio).min(it.want).saturating_sub(it.amount);
        let sum = |part: &dyn Fn(&Trader) -> u64| -> u64 {
            self.0.iter().filter(|trader| trader.is_measured).map(part).sum()
        };
        let (mut spare, mut room, mut net) = (sum(&give) as i64, sum(&take) as i64, 0);
        for (_, index, amount) in hopes {
            let trader = &mut self.0[index];
            let (left, open) = (spare - give(trader) as i64, room - take(trader) as i64);
            let after = (net + amount as i64 - trader.amount as i64).clamp(-open, left);
            let possible = (trader.amount as i64 + after - net).max(0) as u64;
            let is_on_the_way =
                (amount.min(trader.amount)..=amount.max(trader.amount)).contains(&possible);
            if is_on_the_way && is_measurable(trader.amount, possible) {
                (trader.amount, spare, room, net) = (possible, left, open, after);
                subjects.push(index);
            }
        }
        let may: Vec<bool> =
            (0..self.0.len()).map(|at| self.0[at].is_measured && !subjects.contains(&at)).collect();
        self.fill_among(pool, |index| may[index]);
        subjects
    }

    /// The most that probing a trader might win, the trader, and the amount to try.
    fn hope(&self, index: usize, ratio: f64, quotes: &[Quote]) -> Option<(f64, usize, u64)> {
        let trader = &self.0[index];
        let is_other = |at: usize| at != index && self.0[at].is_measured;
        let hope = |to: u64, deviations: f64, price: Option<(usize, f64)>| {
            let (from, amount) = (trader.amount as f64, to as f64);
            let gain = trader.fit.between(from, amount).at(deviations) * (amount / from).ln();
            let hope = gain - price?.1 * (amount - from) / trader.weight;
            (is_measurable(trader.amount, to) && hope > WORTH_PROBING).then_some((hope, index, to))
        };
        let more = scaled(trader.amount, ratio).min(trader.want).max(trader.amount);
        let less = scaled(trader.amount, 1.0 / ratio).max(trader.floor);
        let up = hope(more, HOPE, best_ask(quotes, is_other));
        let down = hope(less, -HOPE, best_bid(quotes, is_other));
        up.into_iter().chain(down).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

fn is_measurable(from: u64, to: u64) -> bool {
    from.max(to) as f64 >= 1.12 * from.min(to) as f64
}

/// What `traders` have together, divided by weight within their bounds.
fn by_weight(traders: &[&Trader]) -> Vec<u64> {
    let total: u64 = traders.iter().map(|trader| trader.amount).sum();
    let at = |level: f64| {
        traders.iter().map(move |it| ((level * it.weight) as u64).clamp(it.floor, it.want))
    };
    let (mut low, mut high) = (0.0, total as f64 + 1.0);
    for _ in 0..60 {
        let middle = f64::midpoint(low, high);
        if at(middle).sum::<u64>() <= total { low = middle } else { high = middle }
    }
    let mut rest = total - at(low).sum::<u64>();
    let top_up = |(least, most): (u64, u64)| {
        let extra = (most - least).min(rest);
        rest -= extra;
        least + extra
    };
    at(low).zip(at(high)).map(top_up).collect()
}

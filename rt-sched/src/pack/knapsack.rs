//! The dearest set of jobs that one machine holds, by branch and bound.

use super::problem::{Kind, Problem, Work, fits, give, take};
use super::simplex::{Pattern, TINY};

/// The most jobs on one machine that the recursion follows.
const DEEPEST: usize = 400;

/// A kind of job that could go on the machine.
#[derive(Clone, Copy)]
struct Offer<'problem> {
    kind: usize,
    need: &'problem [u64],
    price: f64,
    bulk: f64,
    count: usize,
}

pub(super) struct Found {
    /// Patterns that are worth more than a machine.
    pub(super) patterns: Vec<Pattern>,
    /// No pattern is worth more than this, if the search came to its end.
    pub(super) most: Option<f64>,
}

/// Looks for patterns that are worth more than 1 at `prices`, with no more of a kind than `demand`.
///
/// It gives up the proof, and stops, once it has some and has spent `patience`.
pub(super) fn dearest(
    problem: &Problem,
    (kinds, demand): (&[&Kind], &[usize]),
    prices: &[f64],
    patience: u64,
    work: &mut Work,
) -> Found {
    let offer = |kind: usize| {
        let (need, bulk) = (kinds[kind].need, kinds[kind].bulk);
        Offer { kind, need, price: prices[kind], bulk, count: demand[kind] }
    };
    let mut offers: Vec<_> = (0..kinds.len()).map(offer).filter(|it| it.price > 0.0).collect();
    offers.sort_by(|a, b| (b.price / b.bulk).total_cmp(&(a.price / a.bulk)));
    let (count, impatient_at) = (offers.len(), work.0.saturating_sub(patience));
    let free = problem.capacity().to_vec();
    let (chosen, best) = (Vec::new(), Vec::new());
    let mut search = Search { offers, free, chosen, best, bar: 0.0, is_whole: true, work };
    let (mut patterns, mut most) = (Vec::new(), 1.0 + TINY);
    // The best pattern that starts with each kind: many unlike patterns save many rounds.
    for first in 0..count {
        if !patterns.is_empty() && search.work.0 < impatient_at {
            search.is_whole = false;
            break;
        }
        search.bar = 1.0 + TINY;
        search.choose(first, count, 0.0, 1.0);
        if !search.best.is_empty() {
            most = search.bar.max(most);
            search.best.sort_unstable();
            let runs = search.best.chunk_by(|a, b| a == b);
            patterns.push(runs.map(|run| (run[0], run.len())).collect());
            search.best.clear();
        }
    }
    Found { patterns, most: search.is_whole.then_some(most + TINY) }
}

struct Search<'problem, 'work> {
    /// A stack of lists: at each depth, the offers that still fit, the best value first.
    offers: Vec<Offer<'problem>>,
    free: Vec<u64>,
    chosen: Vec<usize>,
    best: Vec<usize>,
    /// The worth to beat.
    bar: f64,
    is_whole: bool,
    work: &'work mut Work,
}

impl Search<'_, '_> {
    /// The most that offers `from..to` could add in `room`, if only bulk counted and jobs could be cut.
    fn promise(&mut self, from: usize, to: usize, mut room: f64) -> f64 {
        let mut sum = 0.0;
        for offer in &self.offers[from..to] {
            self.work.spend(4);
            let bulk = offer.bulk * offer.count as f64;
            if bulk > room {
                return sum + offer.price * room.max(0.0) / offer.bulk;
            }
            (sum, room) = (sum + offer.price * offer.count as f64, room - bulk);
        }
        sum
    }

    /// Adds a job of offer `at` to a machine of that `worth` and `room`, and then any of `at..to`.
    fn choose(&mut self, at: usize, to: usize, worth: f64, room: f64) {
        let offer = self.offers[at];
        let (worth, room) = (worth + offer.price, room - offer.bulk);
        self.work.spend(30);
        self.chosen.push(offer.kind);
        if worth > self.bar {
            self.bar = worth;
            self.best.clone_from(&self.chosen);
        }
        take(&mut self.free, offer.need);
        let start = self.offers.len();
        self.work.compare(to - at, self.free.len());
        for index in at..to {
            let next = &self.offers[index];
            let count = next.count - usize::from(index == at);
            if count > 0 && fits(next.need, &self.free) {
                self.offers.push(Offer { count, ..*next });
            }
        }
        let end = self.offers.len();
        for next in start..end {
            if worth + self.promise(next, end, room) <= self.bar + TINY / 2.0 {
                break;
            }
            if self.work.is_spent() || self.chosen.len() == DEEPEST {
                self.is_whole = false;
                break;
            }
            self.choose(next, end, worth, room);
        }
        self.offers.truncate(start);
        give(&mut self.free, offer.need);
        self.chosen.pop();
    }
}

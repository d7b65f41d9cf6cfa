//! Divides memory over curves, between the jobs of a machine or the heaps of a program.

use std::ops::RangeInclusive;
use std::time::Duration;

use rt_core::Bytes;

use super::Outlook;

/// What is left above the floors is cut into 8 slices for each claim, within these bounds.
const SLICES: RangeInclusive<u64> = 128..=512;

/// A smaller gain than this is noise, and moves nothing.
const WORTH_MOVING: f64 = 0.003;

/// A division is expected to last as long as the one before it, and at least this long.
const SHORTEST_STAY: Duration = Duration::from_mins(1);

/// One of those that the memory is divided between.
pub(crate) struct Claim<'a> {
    pub(crate) outlook: &'a Outlook,
    pub(crate) weight: f64,
    pub(crate) bounds: RangeInclusive<Bytes>,
    /// Its present limit.
    pub(crate) limit: Bytes,
    /// What it really holds.
    pub(crate) held: Bytes,
}

/// The amounts within `bounds`, and within `pool` if the floors allow, whose costs have the least sum.
/// Nobody gets an amount that costs no less than a smaller one.
///
/// This is dynamic programming over slices, so it is exact to a slice, also across cliffs.
pub(super) fn cheapest(
    bounds: &[RangeInclusive<u64>],
    pool: u64,
    cost: impl Fn(usize, u64) -> f64,
) -> Vec<u64> {
    let spare = pool.saturating_sub(bounds.iter().map(|it| *it.start()).sum());
    let slices = (8 * bounds.len() as u64).clamp(*SLICES.start(), *SLICES.end()).min(spare);
    let amount = |claim: usize, taken: usize| {
        let above = u128::from(spare) * taken as u128 / u128::from(slices.max(1));
        (bounds[claim].start() + above as u64).min(*bounds[claim].end())
    };
    let slices = slices as usize;
    // For each number of slices: the least sum of the claims so far, and what each claim takes of it.
    let (mut sums, mut choices) = (vec![0.0; slices + 1], Vec::new());
    for claim in 0..bounds.len() {
        let mut options =
            Vec::from_iter((0..=slices).map(|it| (it, cost(claim, amount(claim, it)))));
        options.dedup_by(|next, kept| next.1 >= kept.1);
        let best = |room: usize| {
            let fitting = options.iter().take_while(|(taken, _)| *taken <= room);
            let sums = fitting.map(|(taken, cost)| (sums[room - taken] + cost, *taken));
            sums.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
        };
        let (next, choice): (Vec<f64>, Vec<usize>) = (0..=slices).map(best).unzip();
        sums = next;
        choices.push(choice);
    }
    let (mut amounts, mut room) = (vec![0; bounds.len()], slices);
    for (claim, choice) in choices.iter().enumerate().rev() {
        amounts[claim] = amount(claim, choice[room]);
        room -= choice[room];
    }
    amounts
}

/// Raises `amounts` evenly towards `most`, until they add up to `pool`.
fn top_up(amounts: &mut [u64], most: impl Fn(usize) -> u64, pool: u64) {
    let mut order = Vec::from_iter(0..amounts.len());
    order.sort_by_key(|at| most(*at).saturating_sub(amounts[*at]));
    let mut left = pool.saturating_sub(amounts.iter().sum());
    for (rank, at) in order.iter().enumerate() {
        let more = most(*at).saturating_sub(amounts[*at]).min(left / (order.len() - rank) as u64);
        amounts[*at] += more;
        left -= more;
    }
}

/// The limits with the least sum of `weight * loss(time)`, unless the present ones should stay. They
/// stay if they fit, and the gain would not pay for making again what is given up. They have lasted for `age`.
pub(crate) fn divide(
    claims: &[Claim<'_>],
    pool: Bytes,
    age: Duration,
    loss: fn(f64) -> f64,
) -> Option<Vec<Bytes>> {
    let bounds = claims.iter().map(|it| it.bounds.start().get()..=it.bounds.end().get());
    let bounds = Vec::from_iter(bounds);
    let cost = |at: usize, amount: u64| {
        claims[at].weight * loss(claims[at].outlook.curve.time(Bytes::new(amount)))
    };
    let mut best = cheapest(&bounds, pool.get(), cost);
    // Memory that gains nobody anything stays where it is, and the rest is room to grow.
    top_up(&mut best, |at| claims[at].held.get().min(*bounds[at].end()), pool.get());
    top_up(&mut best, |at| *bounds[at].end(), pool.get());

    let (mut gain, mut refill) = (0.0, 0.0);
    for (at, claim) in claims.iter().enumerate() {
        gain += cost(at, claim.limit.get()) - cost(at, best[at]);
        let evicted = claim.held.min(claim.limit).saturating_sub(Bytes::new(best[at]));
        refill += claim.weight * claim.outlook.refill(evicted);
    }
    let weight = claims.iter().map(|claim| claim.weight).sum::<f64>() / claims.len() as f64;
    let pays = gain > WORTH_MOVING * weight && gain * age.max(SHORTEST_STAY).as_secs_f64() > refill;
    let fits = claims.iter().map(|claim| claim.limit).sum::<Bytes>() <= pool
        && claims.iter().all(|claim| claim.bounds.contains(&claim.limit));
    (pays || !fits).then(|| best.into_iter().map(Bytes::new).collect())
}

//! Divides memory over curves, between the jobs of a machine or the heaps of a program.

use std::ops::RangeInclusive;
use std::time::Duration;

use rt_core::Bytes;

use super::Outlook;

/// What is left above the floors is cut into 8 slices for each claim, within these bounds.
const SLICES: RangeInclusive<u64> = 128..=512;

/// A smaller gain than this is noise, and moves nothing.
const WORTH_MOVING: f64 = 0.003;

/// The most that may be lost by giving all heaps the same room to grow.
const ROOM_COSTS: f64 = 0.01;

/// A division is expected to last a quarter as long as the claims have been there, within these bounds.
const STAY: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(1);

/// Until the heaps hold this share of the memory, all have room to grow and none need give anything up.
const FULL: f64 = 0.9;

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

/// The limits with the least sum of `weight * loss(time)`, unless the present ones are about as good.
/// What a heap gives up may have to be made again, which counts against a move. The youngest claim has this `age`.
pub(crate) fn divide(
    claims: &[Claim<'_>],
    pool: Bytes,
    age: Duration,
    loss: fn(f64) -> f64,
) -> Option<Vec<Bytes>> {
    let bounds = claims.iter().map(|it| it.bounds.start().get()..=it.bounds.end().get());
    let bounds = Vec::from_iter(bounds);
    let held = |at: usize| {
        claims[at].held.min(claims[at].limit).get().clamp(*bounds[at].start(), *bounds[at].end())
    };
    let stay = (age / 4).clamp(*STAY.start(), *STAY.end()).as_secs_f64();
    let cost = |at: usize, amount: u64| {
        let Claim { outlook, weight, .. } = claims[at];
        let refill = outlook.refill(Bytes::new(held(at).saturating_sub(amount)));
        weight * (loss(outlook.curve.time(Bytes::new(amount))) + refill / stay)
    };
    let weight = claims.iter().map(|claim| claim.weight).sum::<f64>() / claims.len() as f64;
    let gain_of = |amounts: &[u64]| -> f64 {
        (0..claims.len()).map(|at| cost(at, claims[at].limit.get()) - cost(at, amounts[at])).sum()
    };
    let mut best = Vec::from_iter((0..claims.len()).map(held));
    let has_room = Bytes::new(best.iter().sum()) <= pool.scale(FULL);
    top_up(&mut best, |at| *bounds[at].end(), pool.get());
    // Room that a heap has a use for is not shared out only because it has yet to be filled.
    let is_shared_out = has_room && gain_of(&best) > -ROOM_COSTS * weight;
    if !is_shared_out {
        best = cheapest(&bounds, pool.get(), cost);
        // Memory that gains nobody anything stays where it is.
        top_up(&mut best, held, pool.get());
        top_up(&mut best, |at| *bounds[at].end(), pool.get());
    }

    let is_cramped = |(at, claim): (usize, &Claim<'_>)| {
        let room = |limit: u64| limit.saturating_sub(claim.held.get());
        !claim.outlook.is_settled
            && 2 * room(claim.limit.get()) + claim.limit.get() / 16 < room(best[at])
    };
    let pays = gain_of(&best) > WORTH_MOVING * weight
        || is_shared_out && claims.iter().enumerate().any(is_cramped);
    let fits = claims.iter().map(|claim| claim.limit).sum::<Bytes>() <= pool
        && claims.iter().all(|claim| claim.bounds.contains(&claim.limit));
    (pays || !fits).then(|| best.into_iter().map(Bytes::new).collect())
}

#[test]
fn room_for_crossing_a_cliff_is_not_taken_back_while_it_is_being_filled() {
    let outlook = |points: &[(u64, f32)]| {
        let points = points.iter().map(|(mib, time)| (Bytes::mib(*mib).get(), *time));
        Outlook { curve: Vec::from_iter(points).into(), refill_s_per_gib: 3.0, is_settled: false }
    };
    let (cliff, slope) = (outlook(&[(200, 9.0), (224, 1.0)]), outlook(&[(0, 2.0), (300, 1.0)]));
    let claim = |outlook, limit, held| Claim {
        outlook,
        weight: 1.0,
        bounds: Bytes::mib(8)..=Bytes::mib(300),
        limit: Bytes::mib(limit),
        held: Bytes::mib(held),
    };
    let claims = [claim(&cliff, 226, 100), claim(&slope, 54, 54)];
    assert_eq!(divide(&claims, Bytes::mib(280), Duration::from_secs(2), f64::ln), None);
}

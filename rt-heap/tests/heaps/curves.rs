//! A cache's curve, against caches that really have those sizes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use rt_heap::{Bytes, Cache, Computed, Curve, Predictor, Usage};

use crate::alone;

const COST: Duration = Duration::from_micros(100);

/// Keys of which the small ones are far more often asked for.
fn skewed(keys: u64, accesses: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..accesses).map(|_| (random.f64().powi(3) * keys as f64) as u64).collect()
}

/// The size of a value, which goes from 1 to 7 KiB.
fn size(key: u64) -> Bytes {
    Bytes::new(1024 * (1 + key % 7))
}

/// Plays `trace` to a real cache, and tells `note` of each access and of whether it missed.
fn play(trace: &[u64], limit: Bytes, mut note: impl FnMut(u64, bool)) {
    let overhead = Bytes::new(168);
    let cache = Cache::new(limit, move |key: &u64, (): &()| size(*key).saturating_sub(overhead));
    for key in trace {
        let mut is_miss = false;
        cache.get(key, || is_miss = true);
        note(*key, is_miss);
    }
}

/// The share of the accesses that compute a value again.
fn real_share(trace: &[u64], limit: Bytes) -> f64 {
    let (mut seen, mut again) = (std::collections::HashSet::new(), 0.0);
    play(trace, limit, |key, is_miss| again += f64::from(is_miss && !seen.insert(key)));
    again / trace.len() as f64
}

/// The predictor of a cache with `limit`, which is asked for its curve after `every` accesses.
fn predicted(trace: &[u64], limit: Bytes, every: usize) -> Predictor {
    let (predictor, mut count) = (Predictor::default(), 0);
    play(trace, limit, |key, is_miss| {
        let value = Computed::new(key, size(key), COST);
        if is_miss {
            predictor.miss(&value)
        } else {
            predictor.hit(&value)
        }
        count += 1;
        if count % every == 0 {
            predictor.curve();
        }
    });
    predictor
}

fn share(curve: &Curve, limit: Bytes, trace: &[u64]) -> f64 {
    curve.at(limit).div_duration_f64(COST) / trace.len() as f64
}

#[test]
fn a_sample_of_unequal_values_gives_the_misses_of_other_sizes() {
    let _turn = alone();
    let trace = skewed(30_000, 120_000);
    let predictor = predicted(&trace, Bytes::mib(20), 2000);
    let curve = predictor.curve();
    for limit in [5, 20, 50, 110].map(Bytes::mib) {
        let (real, told) = (real_share(&trace, limit), share(&curve, limit, &trace));
        assert!((real - told).abs() < 0.015, "{real} against {told} at {limit}");
    }
    let mut usage = Usage::default();
    predictor.describe(&mut usage);
    let lost = usage.collecting.div_duration_f64(COST) / trace.len() as f64;
    assert!((lost - real_share(&trace, Bytes::mib(20))).abs() < 0.015, "{usage:?}");
    let keys = std::collections::HashSet::<u64>::from_iter(trace);
    let all: Bytes = keys.iter().map(|key| size(*key)).sum();
    assert!(usage.ample.unwrap().get().abs_diff(all.get()) < all.get() / 25, "{usage:?}");
}

#[test]
fn a_cliff_shows_from_far_below_it() {
    let _turn = alone();
    let trace = Vec::from_iter((0..40_000).map(|step| step % 1011));
    let curve = predicted(&trace, Bytes::new(200_000), 1000).curve();
    assert!(share(&curve, Bytes::new(3_300_000), &trace) > 0.2, "{curve:?}");
    assert_eq!(curve.at(Bytes::new(5_000_000)), Duration::ZERO);
}

#[test]
fn hits_that_come_too_fast_to_record_are_still_counted() {
    let _turn = alone();
    let trace = skewed(2000, 200_000);
    let curve = predicted(&trace, Bytes::mib(10), 20_000).curve();
    for limit in [1, 4].map(Bytes::mib) {
        let (real, told) = (real_share(&trace, limit), share(&curve, limit, &trace));
        assert!((real - told).abs() < 0.1 * real, "{real} against {told} at {limit}");
    }
}

#[test]
fn a_frozen_computation_does_not_bend_the_curve() {
    let predictor = Predictor::default();
    let value = |key| {
        let time = if key == 77 { Duration::from_hours(1) } else { COST };
        Computed::new(key, Bytes::mib(1), time)
    };
    (0..100).for_each(|key| predictor.miss(&value(key)));
    (0..100).for_each(|key| predictor.hit(&value(key)));
    let lost = predictor.curve().at(Bytes::ZERO);
    assert!((95 * COST..105 * COST).contains(&lost), "{lost:?}");
}

/// Counts what each thread holds, and the most that it has held.
struct Counting;

thread_local!(static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) });

fn count(bytes: isize) {
    let (now, most) = HELD.get();
    HELD.set((now + bytes, most.max(now + bytes)));
}

#[allow(unsafe_code)]
// SAFETY: each call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        // SAFETY: the caller keeps to the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: the caller keeps to the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn an_endless_stream_takes_under_2_mib_and_does_not_blur_a_small_working_set() {
    let _turn = alone();
    HELD.set((0, 0));
    let predictor = Predictor::default();
    let value = |key| Computed::new(key, Bytes::new(64 << 10), COST);
    let mut before = Curve::default();
    // Each key comes back once, 1,000 keys later, and so after 125 MiB of others.
    for key in 1000..300_000 {
        predictor.miss(&value(key));
        predictor.hit(&value(key - 1000));
        if key % 3000 == 0 && key <= 210_000 {
            before = predictor.curve();
        }
    }
    let after = predictor.curve();
    assert!(HELD.get().1 < 2 << 20, "{:?}", HELD.get());
    let lost = |mib| after.at(Bytes::mib(mib)) - before.at(Bytes::mib(mib));
    assert!(lost(20) > 60_000 * COST && lost(400) < 1000 * COST, "{after:?}");
}

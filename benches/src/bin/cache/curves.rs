//! How near a curve is to caches that really have each size, and how often those miss.

use std::time::Duration;

use benches::{Row, Series};
use qoe::heap::{Bytes, Cache, Computed, Predictor};

const VALUE: u64 = 16 << 10;
const COST: Duration = Duration::from_micros(100);

/// The sizes go from all the data down, by this factor.
const STEP: f64 = 0.75;
const SIZES: i32 = 14;

/// Each is another sample of the keys.
const SEEDS: u64 = 5;

/// A run asks for the curve ten times a second, which at 5 µs for an access is after so many.
const ACCESSES_IN_A_TICK: usize = 20_000;

/// Plays `trace` to a cache with room for so many `values`, and tells `note` whether each key missed.
fn play(trace: &[u32], values: u64, mut note: impl FnMut(u32, bool)) {
    // The cache adds 164 bytes for such an entry.
    let cache = Cache::new(Bytes::new(values * VALUE), |_: &u32, ()| Bytes::new(VALUE - 164));
    for key in trace {
        let mut is_miss = false;
        cache.get(key, || is_miss = true);
        note(*key, is_miss);
    }
}

fn misses(trace: &[u32], values: u64) -> f64 {
    let mut misses = 0;
    play(trace, values, |_, is_miss| misses += u32::from(is_miss));
    misses.into()
}

fn misses_of_quick_cache(trace: &[u32], values: u64) -> f64 {
    let mut cache = quick_cache::unsync::Cache::new(values as usize);
    let is_miss = |key: &&u32| cache.get(*key).is_none().then(|| cache.insert(**key, ())).is_some();
    trace.iter().filter(is_miss).count() as f64
}

pub(crate) fn compare(name: &str) -> [Row; 3] {
    let trace = benches::trace(name);
    let keys = f64::from(trace.iter().max().map_or(0, |last| last + 1));
    let sizes = Vec::from_iter((0..SIZES).map(|step| (keys * STEP.powi(step)) as u64));
    let real = Vec::from_iter(sizes.iter().map(|values| misses(&trace, *values)));

    // The cache that feeds the predictor holds a tenth of the data.
    let predictors = Vec::from_iter((0..SEEDS).map(|_| Predictor::default()));
    let mut count = 0;
    play(&trace, (keys / 10.0) as u64, |key, is_miss| {
        count += 1;
        for (seed, predictor) in (0..).zip(&predictors) {
            let value = Computed::new(u64::from(key) + (seed << 32), Bytes::new(VALUE), COST);
            if is_miss {
                predictor.miss(&value)
            } else {
                predictor.hit(&value)
            }
            if count % ACCESSES_IN_A_TICK == 0 {
                predictor.curve();
            }
        }
    });
    let mut errors = Vec::new();
    for curve in predictors.iter().map(Predictor::curve) {
        let told = |values: u64| curve.at(Bytes::new(values * VALUE)).div_duration_f64(COST);
        let error = |(values, real): (&u64, &f64)| (told(*values) - (real - keys)).abs();
        errors.extend(sizes.iter().zip(&real).map(error).map(|it| it / trace.len() as f64));
    }
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    let worst = errors.into_iter().fold(0.0, f64::max);

    let theirs = sizes.iter().map(|values| misses_of_quick_cache(&trace, *values));
    let (ours, theirs) = (Series::new("qoe", real), Series::new("quick_cache", theirs));
    [
        Row::figure(format!("{name}: the curve's mean error, in misses an access"), mean)
            .at_most(0.01),
        Row::figure(format!("{name}: its worst error"), worst),
        Row::ratio(format!("{name}: misses, over all sizes"), &ours, &theirs),
    ]
}

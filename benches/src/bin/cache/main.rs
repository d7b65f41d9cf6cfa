//! The cache beside quick_cache, and its curve beside full simulations, on real traces.

mod curves;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use benches::{Contest, Row, Suite, per_operation};
use qoe::heap::{Bytes, Cache};

const HITS: u64 = 3_000_000;

fn main() {
    let mut suite = Suite::from_args();
    for (threads, label) in [(1, "1 thread"), (2, "2 threads")] {
        for keys in [1000, 100_000] {
            let case = format!("a hit among {keys} keys, {label}");
            if suite.wants(&case) {
                suite.report(hits(&case, threads, keys));
            }
        }
    }
    for name in ["orm-busy", "web07"] {
        if suite.wants(name) {
            curves::compare(name).into_iter().for_each(|row| suite.report(row));
        }
    }
    suite.finish();
}

/// Both caches hand out a counted reference. Ours is also asked for its curve, as often as a run does.
fn hits(case: &str, threads: usize, keys: u32) -> Row {
    let ours = Cache::new(Bytes::mib(1024), |_, value: &Vec<u8>| value.len().into());
    let theirs = quick_cache::sync::Cache::new(2 * keys as usize);
    for key in 0..keys {
        ours.get(&key, || vec![1; 64]);
        theirs.insert(key, Arc::new(vec![1_u8; 64]));
    }
    let any_key = || {
        let mut random = fastrand::Rng::new();
        move || random.u32(..keys)
    };
    let (ours, theirs, is_done) = (&ours, &theirs, AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                ours.heap().curve();
                thread::sleep(Duration::from_millis(100));
            }
        });
        let times = Contest::new()
            .enter("qoe", || {
                per_operation(threads, HITS, || {
                    let mut key = any_key();
                    move || ours.get(&key(), || unreachable!("it is kept")).len()
                })
            })
            .enter("quick_cache", || {
                per_operation(threads, HITS, || {
                    let mut key = any_key();
                    move || theirs.get(&key()).expect("it is kept").len()
                })
            })
            .warm_up()
            .run(11);
        is_done.store(true, Relaxed);
        Row::ratio(case, &times["qoe"], &times["quick_cache"]).at_most(1.3)
    })
}

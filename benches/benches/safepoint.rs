//! An idle safe point, beside the one load that it promises to be.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use criterion::Criterion;
use rt_checkpoint::{Checkpointer, Config};

fn main() {
    let dir = tempfile::tempdir().expect("a folder");
    let checkpointer = Checkpointer::open(&dir, Config::default()).expect("a new folder opens");
    let (state, mut saver) = checkpointer.resume("main", || 0_u64).expect("a new state");
    let flag = AtomicU32::new(0);
    let flag = black_box(&flag);

    let mut criterion = Criterion::default().configure_from_args();
    criterion
        .bench_function("idle safe point", |bencher| bencher.iter(|| saver.safepoint(&state)))
        .bench_function("relaxed load", |bencher| bencher.iter(|| flag.load(Ordering::Relaxed)))
        .final_summary();
}

//! A progress tick and its peers under Criterion.

use std::time::Duration;

use benches::per_operation;
use criterion::{Bencher, Criterion, criterion_group, criterion_main};
use indicatif::ProgressBar;
use prometheus::IntCounter;
use rt_progress::{meter, progress};

#[progress]
fn attribute() {}

fn on_threads(threads: usize, operation: impl Fn() + Sync) -> impl FnMut(&mut Bencher) {
    move |bencher| {
        bencher.iter_custom(|repeats| {
            let each = per_operation(threads, repeats, || &operation);
            Duration::from_secs_f64(each.0 * 1e-9 * repeats as f64)
        });
    }
}

fn ticks(criterion: &mut Criterion) {
    let counter = IntCounter::new("ticks", "ticks").expect("the name is valid");
    let bar = ProgressBar::hidden();
    for threads in [1, 2] {
        criterion
            .benchmark_group(format!("progress/threads={threads}"))
            .warm_up_time(Duration::from_millis(300))
            .measurement_time(Duration::from_secs(1))
            .sample_size(20)
            .bench_function("tick", on_threads(threads, || meter!("tick").tick()))
            .bench_function("attribute", on_threads(threads, attribute))
            .bench_function("prometheus", on_threads(threads, || counter.inc()))
            .bench_function("indicatif", on_threads(threads, || bar.inc(1)));
    }
}

criterion_group!(benches, ticks);
criterion_main!(benches);

//! Taking and giving back under Criterion: by threads, and by the number of constraints.

use std::time::Duration;

use benches::{Nanos, per_operation};
use criterion::{Criterion, criterion_group, criterion_main};
use rt_core::{Domain, DomainBuilder, HistoryMean, Rate};

const AMPLE: u64 = 1 << 30;

fn limits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("limits");
    group
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(500))
        .sample_size(10);
    let mut measure =
        |kind: &str, count: u64, threads, add: &dyn Fn(DomainBuilder, u64) -> DomainBuilder| {
            let name = format!("{kind}={count},threads={threads}");
            let domain = (0..count).fold(Domain::builder(&name), add).build();
            group.bench_function(name, |bencher| {
                bencher.iter_custom(|repeats| {
                    let Nanos(each) =
                        per_operation(threads, repeats, || move || domain.consume(1).is_ok());
                    Duration::from_secs_f64(each * 1e-9 * repeats as f64)
                });
            });
        };
    measure("limits", 1, 2, &|domain, _| domain.limit(AMPLE));
    for count in [1, 50, 250, 300] {
        measure("limits", count, 1, &|domain, n| domain.limit(AMPLE + n));
        measure("closures", count, 1, &|domain, n| {
            domain.constraint(move |_, new| new.min(AMPLE + n))
        });
        measure("rates", count, 1, &|domain, n| domain.rate(Rate::per_second(AMPLE + n)));
        measure("histories", count, 1, &|domain, n| {
            domain.history_mean(HistoryMean::new(5, AMPLE + n))
        });
    }
}

criterion_group!(benches, limits);
criterion_main!(benches);

//! Each way to count progress, beside a prometheus counter and an indicatif bar.

use std::time::Duration;

use benches::{Contest, Row, Suite, per_operation};
use indicatif::ProgressBar;
use prometheus::IntCounter;
use rt_progress::{Counted, MeteredIterator, Totals, Tracker, meter, progress};

const TICKS: u64 = 10_000_000;
const ROUNDS: usize = 21;
const WAYS: [&str; 4] = ["tick", "attribute", "iterator", "counted write"];

#[progress]
fn attribute() {}

fn main() {
    let mut suite = Suite::from_args();
    for (threads, label) in [(1, "1 thread"), (2, "2 threads")] {
        if WAYS.iter().any(|way| suite.wants(&format!("{way}, {label}"))) {
            compare_ticks(&mut suite, threads, label);
        }
    }
    for meters in [10, 100, 1000] {
        let case = format!("sample, {meters} meters");
        if suite.wants(&case) {
            let times = Contest::new().enter("tracker", || sample_cost(meters)).run(5);
            suite.report(Row::median(case, &times["tracker"]));
        }
    }
    suite.finish();
}

fn compare_ticks(suite: &mut Suite, threads: usize, label: &str) {
    // The peers in their cheapest shared forms: an integer counter, and a bar that draws nothing.
    let counter = IntCounter::new("ticks", "ticks").expect("the name is valid");
    let bar = ProgressBar::hidden();
    let times = Contest::new()
        .enter("tick", || per_operation(threads, TICKS, || || meter!("tick").tick()))
        .enter("attribute", || per_operation(threads, TICKS, || attribute))
        .enter("iterator", || {
            per_operation(threads, TICKS, || {
                let mut items = (0u64..).metered(meter!("iterator"));
                move || items.next()
            })
        })
        .enter("counted write", || {
            per_operation(threads, TICKS, || {
                let mut field: Counted<u64> = Counted::new(0);
                move || {
                    *field += 1;
                    *field
                }
            })
        })
        .enter("prometheus", || per_operation(threads, TICKS / 2, || || counter.inc()))
        // Like a meter, it counts by itself for each thread, but nobody sees that until it is flushed.
        .enter("prometheus, local", || {
            per_operation(threads, TICKS, || {
                let local = counter.local();
                move || std::hint::black_box(&local).inc()
            })
        })
        .enter("indicatif", || per_operation(threads, TICKS / 20, || || bar.inc(1)))
        .warm_up()
        .run(ROUNDS);

    let totals = Totals::now();
    let expected = (ROUNDS as u64 + 1) * threads as u64 * TICKS;
    for name in ["tick", "attribute", "iterator", "writes"] {
        assert!(totals.count(name) >= expected, "the timed loop of `{name}` did not count");
    }

    for way in WAYS {
        let case = format!("{way}, {label}");
        if !suite.wants(&case) {
            continue;
        }
        for peer in ["prometheus, local", "prometheus", "indicatif"] {
            suite.report(Row::ratio(&case, &times[way], &times[peer]));
        }
    }
}

/// Building totals and feeding them to a tracker, as a runtime does ten times a second.
fn sample_cost(meters: u64) -> benches::Nanos {
    let names: Vec<String> = (0..meters).map(|index| format!("meter {index}")).collect();
    per_operation(1, 200_000 / meters, || {
        let (mut tracker, mut step, names) = (Tracker::new(), 0, &names);
        move || {
            step += 1;
            let totals =
                names.iter().fold(Totals::default(), |all, name| all.with(name, step, 1.0));
            tracker.sample(Duration::from_millis(100 * step), &totals)
        }
    })
}

//! Taking and giving back units, beside a bare compare-and-swap, tokio's semaphore and governor.

mod constraints;
mod peers;

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering};

use benches::{Contest, Row, Suite, per_operation};
use governor::{Quota, RateLimiter};
use peers::SharedLimit;
use rt_core::{Attributes, Domain, DomainBuilder, Rate};
use tokio::sync::Semaphore;

const ROUNDS: usize = 11;
const AMPLE: u64 = 1 << 30;

fn main() {
    let mut suite = Suite::from_args();
    for (threads, label, target) in
        [(1, "1 thread", Some(1.0)), (2, "2 threads", Some(0.25)), (64, "64 threads", None)]
    {
        take(&mut suite, &format!("take and give back, {label}"), threads, AMPLE, target);
        take(
            &mut suite,
            &format!("near the limit, one unit each, {label}"),
            threads,
            threads as u64,
            None,
        );
        if threads > 1 {
            take(
                &mut suite,
                &format!("near the limit, one unit for all, {label}"),
                threads,
                1,
                None,
            );
        }
        rate(&mut suite, &format!("take under a rate, {label}"), threads);
    }
    take(&mut suite, "refusal, 1 thread", 1, 0, None);
    constraints::evaluation(&mut suite);
    constraints::drift(&mut suite);
    constraints::thread_creation(&mut suite);
    suite.finish();
}

/// Starts a domain that no other case has used, under `parent`.
fn fresh(parent: &str) -> DomainBuilder {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    Domain::builder(format!("{parent}{}", NEXT.fetch_add(1, Ordering::Relaxed)))
}

/// Many threads on few cores need several time slices each if they are to overlap.
fn repeats(threads: usize, total: u64) -> u64 {
    if threads > 2 { total / 8 } else { total }
}

fn take(suite: &mut Suite, case: &str, threads: usize, limit: u64, target: Option<f64>) {
    if !suite.wants(case) {
        return;
    }
    let domain = fresh("take").limit(limit).build();
    let (shared, semaphore) = (SharedLimit::new(limit), Semaphore::new(limit as usize));
    let refusals = limit < threads as u64;
    let ours = repeats(threads, if refusals { 100_000 } else { 4_000_000 });
    let theirs = repeats(threads, 400_000);
    let tries = if refusals { theirs } else { ours };
    let times = Contest::new()
        .enter("qoe", || per_operation(threads, tries, || move || domain.try_consume(1).is_some()))
        .enter("compare-and-swap", || per_operation(threads, theirs, || || shared.take_and_give()))
        .enter("tokio", || per_operation(threads, theirs, || || semaphore.try_acquire().is_ok()))
        .enter("qoe, with the reason", || {
            per_operation(threads, ours, || move || domain.consume(1).is_ok())
        })
        .warm_up()
        .run(if threads > 2 { 5 } else { ROUNDS });
    let consume = &times["qoe, with the reason"];
    let row = Row::ratio(case, consume, &times["compare-and-swap"]);
    suite.report(target.into_iter().fold(row, Row::at_most));
    suite.report(Row::ratio(case, consume, &times["tokio"]));
    if refusals {
        let row = Row::ratio(format!("{case}, by try_consume"), &times["qoe"], &times["tokio"]);
        suite.report(row.at_most(if limit == 0 { 2.0 } else { 1.2 }));
    }
}

/// Both limiters are set so high that they never refuse.
fn rate(suite: &mut Suite, case: &str, threads: usize) {
    if !suite.wants(case) {
        return;
    }
    let per_second = NonZeroU32::new(1_000_000_000).expect("not zero");
    let mut used_up = Attributes::default();
    used_up.disposable = false;
    let domain =
        fresh("rate").attributes(used_up).rate(Rate::per_second(per_second.get().into())).build();
    let limiter = RateLimiter::direct(Quota::per_second(per_second));
    let count = repeats(threads, 200_000);
    let times = Contest::new()
        .enter("qoe", || {
            per_operation(threads, count, || move || assert!(domain.consume(1).is_ok()))
        })
        .enter("governor", || per_operation(threads, count, || || assert!(limiter.check().is_ok())))
        .warm_up()
        .run(if threads > 2 { 5 } else { ROUNDS });
    suite.report(Row::ratio(case, &times["qoe"], &times["governor"]));
}

//! Rates and history means, under a clock that the test turns.

use std::time::Duration;

use proptest::prelude::*;

use super::model::seeded;
use crate::constraint::{Bucket, History, Rules, Terms};
use crate::{HistoryMean, Moment, Rate};

#[test]
fn a_history_mean_judges_by_the_samples_before() {
    let mut history = History::new(HistoryMean::new(3, 75));
    let mut judge = |sample| {
        let excess = history.excess();
        history.record(sample);
        excess
    };
    assert_eq!([90, 90, 90, 10, 10].map(&mut judge), [None, None, None, Some(90), None]);
}

#[test]
fn new_terms_are_no_refill() {
    let terms = |amount| Terms { rate: Some(Rate::per_second(amount)), ..Terms::default() };
    let mut rules = Rules::default();
    rules.replace(terms(100), Moment::ORIGIN);
    rules.buckets[0].spend(90);
    for (amount, left) in [(100, 10), (200, 110), (50, 0)] {
        rules.replace(terms(amount), Moment::ORIGIN);
        assert_eq!(rules.buckets.len(), 1);
        assert_eq!(rules.buckets[0].allows(u64::MAX), left);
    }
}

#[test]
fn extreme_rates_do_not_overflow() {
    for period in [Duration::ZERO, Duration::MAX] {
        let mut bucket = Bucket::new(Rate::new(u64::MAX, period));
        bucket.spend(u64::MAX);
        bucket.spend(u64::MAX);
        assert_eq!(bucket.allows(1), 0);
        assert!(bucket.time_until(u64::MAX).is_some());
        bucket.refill(Moment::ORIGIN + Duration::MAX);
    }
    assert_eq!(Bucket::new(Rate::per_second(0).burst(1)).time_until(1), None);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_stretch_of_time_gets_more_than_its_rate_and_the_burst(
        (amount, burst) in (1..1000_u64, 1..50_u64),
        steps in prop::collection::vec((0..40_000_000_u64, 1..60_u64), 1..40),
    ) {
        let mut bucket = Bucket::new(Rate::per_second(amount).burst(burst));
        let (mut nanos, mut grants) = (0, Vec::new());
        for (pause, wanted) in steps {
            nanos += pause;
            bucket.refill(Moment::ORIGIN + Duration::from_nanos(nanos));
            let granted = bucket.allows(wanted);
            bucket.spend(granted);
            grants.push((nanos, granted));
            let mut total = 0;
            for &(then, granted) in grants.iter().rev() {
                total += granted;
                prop_assert!(total <= burst + (nanos - then) * amount / 1_000_000_000);
            }
        }
    }

    #[test]
    fn the_time_to_retry_is_the_earliest(amount in 1..1_000_000_u64, wanted in 1..=50_u64) {
        let mut bucket = Bucket::new(Rate::per_second(amount).burst(50));
        bucket.spend(50);
        let wait = bucket.time_until(wanted).unwrap();
        bucket.refill(Moment::ORIGIN + (wait - Duration::from_nanos(1)));
        prop_assert_eq!(bucket.allows(wanted), wanted - 1);
        bucket.refill(Moment::ORIGIN + wait);
        prop_assert_eq!(bucket.allows(wanted), wanted);
    }
}

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rt_core::{Bytes, Fraction};
use rt_policy::{HeapReading, HeapRule, Matrix, Resizer};

use crate::heap;

fn factor(matrix: &Matrix, collecting: f64, live: f64) -> f64 {
    matrix.factor(Fraction::clamped(collecting), Fraction::clamped(live))
}

fn resizer(section: &str) -> (Resizer, HeapReading) {
    let reading = HeapReading::default();
    (Resizer::new(&heap(section), Bytes::mib(350), &reading), reading)
}

/// Adds a cycle of one second.
fn collect(reading: &mut HeapReading, millis: u64, live: Bytes) -> &HeapReading {
    reading.at = reading.at + Duration::from_secs(1);
    reading.usage.collecting += Duration::from_millis(millis);
    reading.usage.collections += 1;
    reading.usage.live = live;
    reading
}

#[test]
fn matrices_interpolate_bilinearly_up_to_their_corners() {
    for (matrix, collecting, live, expected) in [
        (Matrix::M0, 0.11, 0.45, 1.175),
        (Matrix::M1, 0.11, 0.45, 1.025),
        (Matrix::M0, 0.15, 0.8, 1.35),
        (Matrix::M2, 0.0, 0.0, 0.55),
        (Matrix::M3, 1.0, 1.0, 1.1),
    ] {
        assert!((factor(&matrix, collecting, live) - expected).abs() < 1e-12, "{expected}");
    }
}

#[test]
fn the_norms_are_those_of_the_thesis() {
    let norms = [Matrix::M0, Matrix::M1, Matrix::M2, Matrix::M3].map(|m| m.norms().to_string());
    let expected = [
        "growth 4.85, shrink 0.60, bias 8.08, aggressiveness 5.45",
        "growth 4.05, shrink 4.75, bias 0.85, aggressiveness 8.80",
        "growth 0.65, shrink 4.75, bias 0.14, aggressiveness 5.40",
        "growth 0.65, shrink 0.60, bias 1.08, aggressiveness 1.25",
    ];
    assert_eq!(norms, expected);
}

#[test]
fn a_matrix_acts_once_for_a_collection_on_the_time_since_the_last() {
    let (mut resizer, mut reading) = resizer("{ resize: m0, min: 100MiB }");
    assert_eq!(resizer.decide(collect(&mut reading, 0, Bytes::mib(60)), None), None);
    let resize = resizer.decide(collect(&mut reading, 400, Bytes::mib(80)), None).unwrap();
    assert_eq!((resize.from, resize.to), (Bytes::mib(100), Bytes::mib(150)));
    assert_eq!(resize.to_string(), "collecting took 40% of the time, with 80% of the heap live");
    assert_eq!(resizer.decide(&reading, None), None);
    // Both inputs are capped at 1.
    resizer.decide(collect(&mut reading, 5000, Bytes::mib(160)), None);
    assert_eq!(resizer.limit(), Bytes::mib(225));
}

#[test]
fn the_balancer_adds_the_square_root() {
    let (mut resizer, mut reading) = resizer("{ resize: balancer, time_price: 1MiB }");
    // L = 64 MiB, g = 400 MiB/s, s = 640 MiB/s and c = 0.01/MiB: the root is 63.2 MiB.
    reading.usage.allocated = Bytes::mib(360);
    resizer.decide(collect(&mut reading, 100, Bytes::mib(64)), None);
    assert_eq!(resizer.limit().to_string(), "127.2 MiB");
}

#[test]
fn a_ceiling_overrides_every_rule_until_it_is_lifted() {
    for rule in HeapRule::all() {
        let (mut resizer, reading) = resizer(&format!("{{ resize: {} }}", rule.name()));
        let before = resizer.limit();
        assert_eq!(before, Bytes::mib(if rule == HeapRule::Fixed { 350 } else { 50 }));
        assert_eq!(resizer.decide(&reading, Some(Bytes::mib(7))).unwrap().to, Bytes::mib(7));
        assert_eq!(resizer.decide(&reading, None).unwrap().to, before);
    }
}

#[test]
fn new_bounds_hold_at_once_and_keep_the_limit_that_the_rule_has_found() {
    let (mut resizer, mut reading) = resizer("{ resize: m0, min: 100MiB }");
    resizer.decide(collect(&mut reading, 400, Bytes::mib(80)), None);
    for (section, limit) in [
        ("{ resize: m0, max: 200MiB }", 150),
        ("{ resize: m0, max: 90MiB }", 90),
        ("{ resize: m0, min: 120MiB }", 120),
        ("{ resize: fixed, max: 30MiB }", 30),
        ("{ resize: fixed, max: 500MiB }", 500),
    ] {
        resizer.follow(&heap(section), Bytes::mib(350), &reading);
        resizer.decide(&reading, None);
        assert_eq!(resizer.limit(), Bytes::mib(limit), "{section}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn a_limit_stays_within_its_bounds_and_above_what_is_needed(
        rule in prop::sample::select(Vec::from_iter(HeapRule::all())),
        cycles in prop::collection::vec((0..1500_u64, 0..400_u64, 0..20_u64, 0..3_u8), 1..40),
    ) {
        let (mut resizer, mut reading) = resizer(&format!("{{ resize: {} }}", rule.name()));
        for (millis, live, waiting, work) in cycles {
            (reading.usage.size, reading.usage.waiting) = (resizer.limit(), Bytes::mib(waiting));
            reading.usage.allocated = reading.usage.allocated + resizer.limit();
            reading.work += f64::from(work);
            resizer.decide(collect(&mut reading, millis, Bytes::mib(live)), None);
            let least = Bytes::mib((live + waiting).clamp(50, 350));
            prop_assert!((least..=Bytes::mib(350)).contains(&resizer.limit()));
        }
    }

    #[test]
    fn a_matrix_has_no_jumps(collecting in 0..=100_u8, live in 0..=100_u8) {
        let (x, y) = (f64::from(collecting) / 100.0, f64::from(live) / 100.0);
        let jump = factor(&Matrix::M1, x + 1e-9, y + 1e-9) - factor(&Matrix::M1, x - 1e-9, y - 1e-9);
        prop_assert!(jump.abs() < 1e-6);
    }
}

use rt_policy::{Estimate, Yield, YieldKind};

fn exact(savings: f64, degradation: f64) -> Yield {
    Yield { savings: Estimate::new(savings, 0.0), degradation: Estimate::new(degradation, 0.0) }
}

fn measured(memory: &[f64], time: &[f64]) -> (Estimate, Estimate) {
    (Estimate::of(memory.to_vec()).unwrap(), Estimate::of(time.to_vec()).unwrap())
}

#[test]
fn the_examples_of_the_thesis() {
    let baseline = measured(&[1000.0], &[1000.0]);
    for (memory, time, expected) in [(543.0, 1076.0, "6.0"), (154.0, 1437.0, "1.9")] {
        let found = Yield::between(baseline, measured(&[memory], &[time])).unwrap();
        assert_eq!(format!("{:.1}", found.ratio().unwrap()), expected);
    }
}

#[test]
fn free_savings_come_first_then_trades_and_then_the_rest() {
    let best_first = [
        exact(0.5, 0.0),
        exact(0.2, -0.3),
        exact(0.2, -0.001),
        exact(0.1, 0.001),
        exact(0.9, 0.5),
        // Its raw quotient is 10.
        exact(-0.1, -0.01),
        exact(0.0, 0.0),
        exact(-0.5, 0.2),
    ];
    for (index, better) in best_first.iter().enumerate() {
        for worse in &best_first[index + 1..] {
            assert!(better.best_first(worse).is_lt() && worse.best_first(better).is_gt());
        }
    }
    assert_eq!(best_first.iter().filter_map(Yield::ratio).count(), 2);
}

#[test]
fn a_difference_within_the_noise_is_none() {
    let baseline = measured(&[100.0, 104.0, 96.0], &[10.0, 10.1, 9.9]);
    let verdict = |memory, time| Yield::between(baseline, measured(memory, time)).unwrap().kind();
    assert_eq!(verdict(&[50.0], &[10.1, 10.2, 10.3]), YieldKind::Free);
    assert_eq!(verdict(&[50.0], &[11.1, 11.2, 11.3]), YieldKind::Trade);
    assert_eq!(verdict(&[98.0], &[9.0]), YieldKind::NoSavings);
}

#[test]
fn noise_is_a_95_percent_interval_and_nothing_is_made_of_nothing() {
    // The standard error is 1 / sqrt(29), and Student's t for 29 degrees of freedom is 2.045.
    let estimate = Estimate::of([-1.0, 1.0].repeat(15)).unwrap();
    assert!((estimate.noise * 29_f64.sqrt() - 2.045).abs() < 0.01);
    assert_eq!((Estimate::of([]), Estimate::of([1.0, f64::NAN])), (None, None));
    assert_eq!(Yield::between(measured(&[0.0], &[1.0]), measured(&[1.0], &[1.0])), None);
}

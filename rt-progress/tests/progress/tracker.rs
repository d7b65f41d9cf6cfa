use std::time::Duration;

use fastrand::Rng;
use rt_progress::{Event, Report, Totals, Tracker};

/// A simulated program under a tracker.
struct Run {
    tracker: Tracker,
    interval: Duration,
    now: Duration,
    count: u64,
    last_step: f64,
    report: Report,
    events: Vec<(f64, Event)>,
}

impl Run {
    fn new(total: f64) -> Self {
        let mut tracker = Tracker::new();
        tracker.set_total(total);
        Self {
            tracker,
            interval: Duration::from_millis(100),
            now: Duration::ZERO,
            count: 0,
            last_step: 0.0,
            report: Report::default(),
            events: Vec::new(),
        }
    }

    fn sample(&mut self) {
        self.now += self.interval;
        self.report = self.tracker.sample(self.now, &Totals::default().with("a", self.count, 1.0));
        self.events.extend(self.report.events.iter().map(|event| (self.now.as_secs_f64(), *event)));
    }

    /// Takes steps whose lengths in seconds come from `length`, and shows `check` every report.
    fn watch(&mut self, steps: u64, mut length: impl FnMut() -> f64, mut check: impl FnMut(&Self)) {
        for _ in 0..steps {
            self.last_step += length();
            while (self.now + self.interval).as_secs_f64() < self.last_step {
                self.sample();
                check(self);
            }
            self.count += 1;
        }
    }

    fn work(&mut self, steps: u64, length: impl FnMut() -> f64) {
        self.watch(steps, length, |_| ());
    }

    fn idle(&mut self, seconds: f64) {
        self.last_step += seconds;
        while self.now.as_secs_f64() < self.last_step {
            self.sample();
        }
    }

    fn eta(&self) -> f64 {
        self.report.eta.unwrap().as_secs_f64()
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * expected, "{found} is not near {expected}");
}

/// Step lengths whose deviation is as large as their mean.
fn exponential(seed: u64, mean: f64) -> impl FnMut() -> f64 {
    let mut rng = Rng::with_seed(seed);
    move || -mean * (1.0 - rng.f64()).ln()
}

#[test]
fn work_is_weighted_and_each_meter_has_its_own_rates() {
    let mut tracker = Tracker::new();
    tracker.set_total(1000.0);
    let mut report = Report::default();
    for second in 1..=20 {
        let totals =
            Totals::default().with("early", 8 * second.min(10), 0.5).with("late", second, 3.0);
        report = tracker.sample(Duration::from_secs(second), &totals);
    }
    assert_eq!((report.done, report.fraction), (100.0, Some(0.1)));
    assert_eq!((report.overall_rate, report.window_rate), (5.0, 3.0));
    let rates = report.meters.iter().map(|meter| (meter.overall_rate, meter.window_rate));
    assert_eq!(rates.collect::<Vec<_>>(), [(4.0, 0.0), (1.0, 1.0)]);
}

#[test]
fn steps_of_any_length_give_a_steady_rate_and_an_eta_that_counts_down() {
    for length in [0.013f64, 0.37, 2.9, 5.03, 7.7, 61.0] {
        let steps = (60.0 / length).max(20.0) as u64;
        let mut run = Run::new(steps as f64);
        let end = steps as f64 * length;
        run.watch(
            steps,
            || length,
            |run| {
                if run.count > 0 && run.now.as_secs() >= 6 {
                    assert_near(run.report.window_rate, 1.0 / length, 0.05);
                    assert_near(run.now.as_secs_f64() + run.eta(), end, 0.02);
                }
            },
        );
        assert_eq!(run.events, [], "steps of {length} s");
    }
}

#[test]
fn noise_is_no_phase_change_and_leaves_the_eta_useful() {
    for seed in 0..10 {
        for (mean, steps) in [(0.05, 8000), (1.0, 1000), (5.0, 300), (40.0, 200)] {
            let mut run = Run::new(2.0 * steps as f64);
            run.interval = Duration::from_secs_f64((mean / 10.0f64).max(0.1));
            run.work(steps, exponential(seed, mean));
            assert_eq!(run.events, [], "seed {seed}, steps of {mean} s");
            assert_near(run.eta(), steps as f64 * mean, 0.35);
        }
    }
}

#[test]
fn a_wandering_speed_is_no_phase_change() {
    for seed in 0..5 {
        let (mut rng, mut run) = (Rng::with_seed(seed), Run::new(1e9));
        for _ in 0..100 {
            let length = 0.1 * (0.8 + 0.4 * rng.f64());
            run.work(rng.u64(10..400), || length);
        }
        assert_eq!(run.events, [], "seed {seed}");
    }
}

#[test]
fn threads_that_end_long_steps_together_are_no_phase_change() {
    let (mut rng, mut run) = (Rng::with_seed(1), Run::new(8.0 * 60.0));
    for _ in 0..30 {
        run.work(1, || 56.0);
        run.work(7, || rng.f64() * 8.0 / 7.0);
    }
    assert_eq!(run.events, []);
    assert_near(run.eta(), 30.0 * 60.0, 0.1);
}

#[test]
fn a_lasting_change_is_reported_once_and_resets_the_eta() {
    let changes = [(0.01, 0.02), (0.02, 0.01), (0.01, 30.0), (30.0, 0.01), (20.0, 60.0)];
    for (seed, (before, after)) in (0..).zip(changes) {
        let (mut rng, mut run) = (Rng::with_seed(seed), Run::new(1e6));
        let block = |length: f64| length.max(5.0);
        let steps = |length: f64| (20.5 * block(length) / length) as u64;
        run.work(steps(before), || before * (0.9 + 0.2 * rng.f64()));
        let changed = run.last_step;
        run.work(steps(after), || after * (0.9 + 0.2 * rng.f64()));

        let [(time, Event::PhaseChange { from, to })] = run.events[..] else {
            panic!("{before} s to {after} s gave {:?}", run.events);
        };
        assert!(time - changed <= 5.0 * block(after), "seen after {} s", time - changed);
        assert_near(from, 1.0 / before, 0.1);
        assert_near(to, 1.0 / after, 0.1);
        assert_near(run.eta(), (1e6 - run.count as f64) * after, 0.05);
    }
}

#[test]
fn a_change_is_found_in_noise() {
    for seed in 0..10 {
        let mut run = Run::new(1e6);
        run.work(2000, exponential(seed, 0.1));
        run.work(700, exponential(seed + 100, 0.3));
        assert!(matches!(run.events[..], [(_, Event::PhaseChange { .. })]), "{:?}", run.events);
    }
}

#[test]
fn set_up_does_not_linger_in_the_eta() {
    let mut run = Run::new(10_000.0);
    run.idle(300.0);
    run.work(1000, || 0.01);
    assert_near(run.eta(), 90.0, 0.02);
}

#[test]
fn a_stall_and_its_end_are_reported_once_and_spoil_nothing() {
    let mut run = Run::new(10_000.0);
    run.work(600, || 0.1);
    run.idle(2.5);
    assert_near(run.report.window_rate, 5.0, 0.1);
    run.idle(97.5);
    assert_eq!((run.report.stalled, run.report.window_rate), (false, 0.0));

    run.tracker.set_stall_after(Duration::from_secs(120));
    run.idle(200.0);
    assert_eq!((run.report.stalled, run.report.eta), (true, None));

    run.work(400, || 0.1);
    let [(_, Event::Stall { idle: first }), (_, Event::Recovery { idle: whole })] = run.events[..]
    else {
        panic!("{:?}", run.events);
    };
    assert_eq!(first, Duration::from_secs(120));
    assert_near(whole.as_secs_f64(), 300.0, 0.01);
    assert!(!run.report.stalled);
    assert_near(run.eta(), 900.0, 0.03);
}

#[test]
fn steps_longer_than_a_stall_still_have_an_eta() {
    let mut run = Run::new(10.0);
    run.interval = Duration::from_secs(1);
    run.work(1, || 900.0);
    run.watch(8, || 900.0, |run| assert_near(run.now.as_secs_f64() + run.eta(), 9000.0, 0.01));
}

#[test]
fn a_program_without_meters_or_with_a_heartbeat_does_not_stall() {
    let (mut silent, mut beating) = (Tracker::new(), Tracker::new());
    for minute in 1..30 {
        let now = Duration::from_secs(60 * minute);
        assert!(!silent.sample(now, &Totals::default()).stalled);
        assert!(!beating.sample(now, &Totals::default().with("beat", minute, 0.0)).stalled);
    }
}

#[test]
fn the_window_can_change_while_running() {
    let mut run = Run::new(1e6);
    run.work(600, || 0.1);
    run.tracker.set_window(Duration::from_secs(20));
    run.work(200, || 0.1);
    run.work(200, || 0.05);
    assert_near(run.report.window_rate, 15.0, 0.03);
    run.tracker.set_window(Duration::from_secs(2));
    run.work(4, || 0.05);
    assert_near(run.report.window_rate, 20.0, 0.05);
}

#[test]
fn finished_work_has_no_time_left() {
    for total in [0.0, 5.0, 10.0] {
        let mut run = Run::new(total);
        run.work(10, || 1.0);
        run.sample();
        assert_eq!((run.report.fraction, run.report.eta), (Some(1.0), Some(Duration::ZERO)));
    }
}

#[test]
fn odd_settings_and_samples_give_finite_reports() {
    let mut rng = Rng::with_seed(7);
    let spans = [Duration::ZERO, Duration::from_nanos(1), Duration::from_secs(5), Duration::MAX];
    for _ in 0..200 {
        let mut tracker = Tracker::new();
        let relevance = rng.choice([0.0, 1e-300, 1.0, 1e9, f64::NAN]).unwrap();
        for second in 0..100 {
            tracker.set_window(rng.choice(spans).unwrap());
            tracker.set_stall_after(rng.choice(spans).unwrap());
            tracker.set_total(rng.choice([-1.0, 0.0, 50.0, f64::MAX, f64::NAN]).unwrap());
            let totals = Totals::default().with("a", second + rng.u64(..4), relevance);
            let report = tracker.sample(Duration::from_secs(second + rng.u64(..3)), &totals);
            let rates = [report.overall_rate, report.window_rate, report.meters[0].window_rate];
            assert!(rates.iter().all(|rate| rate.is_finite() && *rate >= 0.0), "{report:?}");
            assert!(report.fraction.is_none_or(|fraction| (0.0..=1.0).contains(&fraction)));
        }
    }
}

#[test]
fn the_tracker_does_not_grow() {
    for window in [5, 3600] {
        let mut run = Run::new(1e9);
        run.tracker.set_window(Duration::from_secs(window));
        run.work(100_000, || 0.1);
        // The debug form lists every point and block that is kept.
        let state = format!("{:?}", run.tracker);
        assert!(state.matches("Point").count() + state.matches("Block").count() < 150);
    }
}

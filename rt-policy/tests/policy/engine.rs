use std::time::Duration;

use rt_core::{Cores, Moment};
use rt_policy::{Action, Decision, Reading, Rule, RuleEngine};

use crate::{THESIS, policy};

const TICK: Duration = Duration::from_millis(100);
const NEVER: [usize; 0] = [];

fn rule(when: &str, actions: &str) -> Rule {
    policy(&format!("rules: [{{ when: {{ {when} }}, do: {actions} }}]")).rules.remove(0)
}

/// An engine, and a clock that advances by a tick with each sample.
struct Run {
    engine: RuleEngine,
    ticks: u32,
}

impl Run {
    fn new(rules: &[Rule]) -> Self {
        let mut engine = RuleEngine::default();
        engine.replace(rules);
        Self { engine, ticks: 0 }
    }

    fn of(when: &str, actions: &str) -> Self {
        Self::new(&[rule(when, actions)])
    }

    fn sample(&mut self, cpu: Option<f64>, reading: Option<Reading>) -> Vec<Decision> {
        self.ticks += 1;
        self.engine
            .decide(Moment::ORIGIN + TICK * self.ticks, cpu.and_then(Cores::new), |_| reading)
    }

    fn used(&mut self, used: u64) -> Vec<Decision> {
        self.sample(None, Some(Reading { used, limit: Some(100) }))
    }

    /// The positions in `uses` at which something is due.
    fn fires(&mut self, uses: &[u64]) -> Vec<usize> {
        (0..uses.len()).filter(|index| !self.used(uses[*index]).is_empty()).collect()
    }

    /// Runs a job that wants a whole core and obeys suspensions. Gives its share of the core,
    /// and every decision.
    fn throttle(&mut self, ticks: u32) -> (f64, Vec<Decision>) {
        let (mut paused, mut worked, mut all) = (Duration::ZERO, 0.0, Vec::new());
        for _ in 0..ticks {
            let cpu = if paused.is_zero() { 1.0 } else { 0.0 };
            worked += cpu;
            paused = paused.saturating_sub(TICK);
            for decision in self.sample(Some(cpu), None) {
                if let Action::Suspend(time) = decision.action {
                    assert!(paused.is_zero(), "suspensions overlap");
                    paused = time;
                }
                all.push(decision);
            }
        }
        (worked / f64::from(ticks), all)
    }
}

#[test]
fn a_rule_fires_once_with_all_its_actions() {
    let mut run = Run::of("domain: a, above: 90%", "[log, checkpoint]");
    assert_eq!(run.used(90), []);
    let due = run.used(91);
    let actions: Vec<_> = due.iter().map(|decision| decision.action.clone()).collect();
    assert_eq!(actions, [Action::Log, Action::Checkpoint]);
    assert_eq!(due[0].reason, "a is at 91% of its limit, above 90%");
    assert_eq!(run.fires(&[95; 100]), NEVER);
}

#[test]
fn it_rearms_only_well_back_from_the_threshold_and_after_a_second() {
    let mut run = Run::of("domain: a, above: 90", "log");
    let hovering = [&[91][..], &[86; 30], &[91]].concat();
    assert_eq!(run.fires(&hovering), [0]);
    assert_eq!(run.fires(&[0, 100].repeat(50)), NEVER);
    assert_eq!(run.fires(&[&[85; 10][..], &[91]].concat()), NEVER);
    assert_eq!(run.fires(&[&[85; 11][..], &[91]].concat()), [11]);
}

#[test]
fn a_rule_at_the_limit_can_rearm() {
    for level in ["100%", "100"] {
        let mut run = Run::of(&format!("domain: a, below: {level}"), "log");
        assert_eq!(run.fires(&[&[99][..], &[100; 11], &[99]].concat()), [0, 12], "{level}");
    }
}

#[test]
fn an_average_waits_for_a_full_window() {
    let mut run = Run::of("domain: a, above: 75, average_over: 3 samples", "log");
    assert_eq!(run.fires(&[100, 100]), NEVER);
    assert_eq!(run.used(40)[0].reason, "a averaged 80 over 3 samples, above 75");
    assert_eq!(Run::of("domain: a, above: 75, average_over: 1s", "log").fires(&[90; 20]), [10]);
}

#[test]
fn use_that_sits_on_the_threshold_does_not_cross_it() {
    for side in ["above", "below"] {
        let mut run = Run::of(&format!("domain: a, {side}: 10%, average_over: 70s"), "log");
        assert_eq!(run.fires(&[10; 1500]), NEVER);
    }
}

#[test]
fn a_rate_is_the_change_in_use() {
    let mut run = Run::of("resource: disk_write, above: 10KiB/s", "log");
    assert_eq!(run.fires(&[1 << 30, (1 << 30) + 1000]), NEVER);
    // What was written during a gap is not charged to one tick.
    run.sample(None, None);
    assert_eq!(run.used(2 << 30), []);
    assert_eq!(run.used((2 << 30) + 2048)[0].reason, "disk_write is at 20 KiB/s, above 10KiB/s");
}

#[test]
fn a_missing_reading_is_not_zero_and_is_reported() {
    let mut run = Run::of("domain: a, below: 50%", "stop");
    let blind = |run: &Run| run.engine.blind_rules().map(|(_, why)| why).collect::<String>();
    assert_eq!(run.sample(None, None), []);
    assert!(blind(&run).contains("no reading"));
    assert_eq!(run.sample(None, Some(Reading { used: 0, limit: None })), []);
    assert!(blind(&run).contains("limit"));
    assert_eq!(run.used(0).len(), 1);
    assert_eq!(blind(&run), "");

    let mut run = Run::of("resource: cpu, above: 50%", "log");
    assert_eq!(run.sample(Some(1.0), None)[0].reason, "cpu is at 100% of a core, above 50%");
    (0..50).for_each(|_| assert_eq!(run.sample(None, None), []));
    assert_eq!(run.sample(Some(1.0), None), []);
}

#[test]
fn repeated_suspensions_hold_the_cpu_without_a_flood() {
    let mut run = Run::of("resource: cpu, above: 75%, average_over: 5s", "[log, suspend: 500ms]");
    let (share, decisions) = run.throttle(6000);
    assert!((0.65..=0.75).contains(&share), "{share}");
    assert_eq!(decisions.iter().filter(|decision| decision.action == Action::Log).count(), 1);
    assert_eq!(decisions.iter().filter(|decision| !decision.repeated).count(), 2);
}

#[test]
fn the_thesis_policy_keeps_the_cpu_under_its_level() {
    let (share, decisions) = Run::new(&policy(THESIS).rules).throttle(900);
    // Four ticks of work bring the mean of five to 80%, and five ticks of pause follow.
    assert!((share - 4.0 / 9.0).abs() < 0.01, "{share}");
    assert_eq!(decisions[0].reason, "cpu averaged 100% of a core over 5 samples, above 75%");
    assert_eq!(decisions[0].rule, 1);
}

#[test]
fn a_suspension_that_cannot_help_does_not_freeze_the_job() {
    let (share, _) = Run::of("resource: cpu, below: 200%", "{ suspend: 500ms }").throttle(600);
    assert_eq!(share, 1.0 / 6.0);
    assert_eq!(Run::of("domain: a, above: 1", "{ suspend: 200ms }").fires(&[2; 7]), [0, 3, 6]);
}

#[test]
fn a_reload_keeps_the_state_of_unchanged_rules() {
    let fired = rule("domain: a, above: 10", "log");
    let averaging = rule("domain: a, above: 10, average_over: 3 samples", "stop");
    let mut run =
        Run::new(&[fired.clone(), averaging.clone(), rule("domain: a, above: 20", "log")]);
    assert_eq!(run.fires(&[50, 50]), [0]);
    run.engine.replace(&[rule("domain: a, above: 30", "log"), averaging, fired]);
    let due: Vec<_> = run.used(50).into_iter().map(|due| (due.rule, due.action)).collect();
    assert_eq!(due, [(0, Action::Log), (1, Action::Stop)]);
}

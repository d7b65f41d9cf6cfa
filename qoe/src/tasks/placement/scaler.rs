//! Adds workers to a running program while they pay: [`Scaler`].

use std::time::Duration;

use rt_policy::RoiPolicy;

use super::roi::{Account, Observation, Outlook};

/// With fewer finished tasks than this for each thread, their rate is too coarse to compare.
const TASKS_PER_THREAD: u64 = 10;

/// How many windows a measurement waits for that many.
const PATIENCE: u32 = 3;

/// Threads that use less of a core than this mostly wait, so their CPU time is no sign of progress.
const BUSY: f64 = 0.05;

/// A stretch of time in which tasks were waiting, and the same nodes worked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::tasks) struct Stretch {
    /// Its length.
    pub(in crate::tasks) time: Duration,
    /// The nodes at work, the master's included.
    pub(in crate::tasks) nodes: usize,
    /// The threads that ran tasks on all of them.
    pub(in crate::tasks) threads: usize,
    /// The tasks that finished.
    pub(in crate::tasks) finished: u64,
    /// The CPU time that all of them used.
    pub(in crate::tasks) cpu: Duration,
}

impl Stretch {
    fn by_tasks(&self) -> Option<Observation> {
        (self.finished >= TASKS_PER_THREAD * self.threads as u64)
            .then(|| self.of(self.finished as f64))
    }

    fn by_cpu(&self) -> Option<Observation> {
        let is_busy = self.cpu > self.time.mul_f64(BUSY * self.threads as f64);
        is_busy.then(|| self.of(self.cpu.as_secs_f64()))
    }

    fn of(&self, amount: f64) -> Observation {
        Observation::new(amount / self.time.as_secs_f64(), self.nodes)
    }

    fn is_enough(&self, window: Duration) -> bool {
        let windows = if self.by_tasks().is_some() { 1 } else { PATIENCE };
        self.time >= window.saturating_mul(windows)
    }
}

/// A decision of the [`Scaler`].
#[derive(Clone, Debug, PartialEq)]
pub(in crate::tasks) struct Growth {
    /// How many nodes to add. With 0, growth ends for now.
    pub(in crate::tasks) nodes: usize,
    /// The return that decided, where 1 is 100%.
    pub(in crate::tasks) roi: Option<f64>,
    /// Why, in words.
    pub(in crate::tasks) reason: String,
}

/// Compares the progress with each number of nodes to that with the number before.
///
/// Progress is tasks per second. Where tasks are too long for that to be known soon, it is the CPU
/// that they get. A measurement that ends growth goes on, and is judged again each time that its
/// length has doubled, so that a slow moment does not decide for a week.
#[derive(Clone, Debug, Default)]
pub(in crate::tasks) struct Scaler {
    /// The returns up to `before`.
    account: Account,
    before: Option<Stretch>,
    now: Stretch,
    /// The length of `now` when it was last judged.
    judged: Duration,
    is_holding: bool,
}

impl Scaler {
    /// Adds a stretch to the measurement, which takes at least the policy's window. Gives each decision once.
    pub(in crate::tasks) fn observe(
        &mut self,
        stretch: Stretch,
        policy: &RoiPolicy,
    ) -> Option<Growth> {
        if stretch.nodes != self.now.nodes {
            if self.now.is_enough(policy.window) {
                (self.account, self.before) = (self.compare(policy).0, Some(self.now));
            }
            (self.now, self.judged, self.is_holding) = (Stretch::default(), Duration::ZERO, false);
        }
        self.now = Stretch {
            time: self.now.time + stretch.time,
            finished: self.now.finished + stretch.finished,
            cpu: self.now.cpu + stretch.cpu,
            ..stretch
        };
        if !self.now.is_enough(policy.window) || self.now.time < self.judged * 2 {
            return None;
        }
        self.judged = self.now.time;
        let growth = self.judge(policy);
        let was_holding = std::mem::replace(&mut self.is_holding, growth.nodes == 0);
        (!was_holding || !self.is_holding).then_some(growth)
    }

    /// The account with the present measurement in it, and what that has shown.
    fn compare(&self, policy: &RoiPolicy) -> (Account, String) {
        let (mut account, now) = (self.account, self.now);
        let Some(before) = self.before else { return (account, "tasks are waiting".to_owned()) };
        let by_tasks = before.by_tasks().zip(now.by_tasks());
        let Some((earlier, later)) = by_tasks.or(before.by_cpu().zip(now.by_cpu())) else {
            return (account, "the tasks are too long and too idle to show progress".to_owned());
        };
        account.record(policy, earlier, later);
        let show = |stretch: Stretch| {
            let amount = by_tasks.map_or(stretch.cpu.as_secs_f64(), |_| stretch.finished as f64);
            format!("{:.1} on {}", amount / stretch.time.as_secs_f64(), stretch.nodes)
        };
        let measure = if by_tasks.is_some() { "tasks per second" } else { "the cores in use" };
        (account, format!("{measure} went from {} to {} nodes", show(before), show(now)))
    }

    fn judge(&self, policy: &RoiPolicy) -> Growth {
        let (account, seen) = self.compare(policy);
        let percent = |share: f64| format!("{}%", (share * 1e4).round() / 100.0);
        let threshold = percent(policy.threshold.get());
        // One node among many would be lost in the noise.
        let step = (self.now.nodes / 2).max(1);
        let (nodes, roi, so) = match account.judge(policy) {
            Outlook::Trial => (step, None, "no return is known yet".to_owned()),
            Outlook::Pays(roi) => (step, Some(roi), format!("is over {threshold}")),
            Outlook::TooLow(roi) => (0, Some(roi), format!("is not over {threshold}")),
            Outlook::Flat(roi) => (0, Some(roi), "has hardly changed".to_owned()),
        };
        let subject = roi.map(|roi| format!("a return of {} for each node ", percent(roi)));
        Growth { nodes, roi, reason: format!("{seen}, and {}{so}", subject.unwrap_or_default()) }
    }
}

#[cfg(test)]
mod tests {
    use rt_core::Fraction;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Runs for 100 s on nodes of one thread, given the tasks and the CPU seconds of each second by
    /// the second and the nodes. Gives the nodes at the end, and the decisions.
    fn grow(policy: RoiPolicy, second: impl Fn(u32, usize) -> (u64, f64)) -> (usize, Vec<Growth>) {
        let (mut scaler, mut nodes, mut decisions) = (Scaler::default(), 1, Vec::new());
        for now in 0..100 {
            let (finished, cpu) = second(now, nodes);
            let cpu = Duration::from_secs_f64(cpu);
            let stretch = Stretch { time: SECOND, nodes, threads: nodes, finished, cpu };
            if let Some(growth) = scaler.observe(stretch, &policy) {
                nodes += growth.nodes;
                decisions.push(growth);
            }
        }
        (nodes, decisions)
    }

    #[test]
    fn growth_ends_one_step_after_the_gain_does_and_says_why() {
        let (nodes, decisions) =
            grow(RoiPolicy::default(), |_, nodes| (100 * nodes.min(2) as u64, 0.0));
        assert_eq!(nodes, 3);
        assert_eq!(
            Vec::from_iter(decisions.iter().map(|growth| growth.reason.as_str())),
            [
                "tasks are waiting, and no return is known yet",
                "tasks per second went from 100.0 on 1 to 200.0 on 2 nodes, and a return of 100% \
                 for each node is over 10%",
                "tasks per second went from 200.0 on 2 to 200.0 on 3 nodes, and a return of 0% \
                 for each node is not over 10%",
            ]
        );
    }

    #[test]
    fn under_perfect_scaling_the_threshold_bounds_the_nodes() {
        let nodes = |threshold| {
            grow(
                RoiPolicy { threshold: Fraction::clamped(threshold), ..RoiPolicy::default() },
                |_, nodes| (100 * nodes as u64, 0.0),
            )
            .0
        };
        assert_eq!([0.1, 0.01, 0.001].map(nodes), [19, 211, 1599]);
    }

    #[test]
    fn long_tasks_are_judged_by_the_cpu_that_they_get() {
        let (nodes, decisions) = grow(RoiPolicy::default(), |_, nodes| (0, nodes.min(3) as f64));
        assert_eq!((nodes, decisions.len()), (4, 4));
        assert!(decisions[3].reason.starts_with("the cores in use went from 3.0 on 3 to 3.0 on 4"));
    }

    #[test]
    fn a_slow_moment_does_not_end_growth_for_good() {
        let second =
            |now, nodes: usize| (if now == 1 { 90 } else { 100 * nodes.min(2) as u64 }, 0.0);
        let (_, decisions) = grow(RoiPolicy::default(), second);
        assert_eq!(Vec::from_iter(decisions.iter().map(|growth| growth.nodes)), [1, 0, 1, 1, 0]);
    }
}

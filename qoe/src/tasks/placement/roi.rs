//! Return on investment: what the last units of a resource did for a workload's rate of progress.

use rt_policy::RoiPolicy;

/// A rate of progress, and the units that gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Observation {
    progress: f64,
    units: usize,
}

impl Observation {
    /// Any rate serves, if it is the same in all observations of a workload.
    pub(super) fn new(progress: f64, units: usize) -> Self {
        Self { progress, units }
    }

    /// The return of going from the fewer units to the more, in whichever order they were seen.
    /// `None` if the units are equal, or the fewer made no progress.
    ///
    /// The net return is the relative gain in progress, for each unit added. The gross one is the paper's
    /// formula: the ratio of the two rates, for each unit added. There, one unit that brings nothing scores 100%.
    fn return_against(self, other: Self, is_gross: bool) -> Option<f64> {
        let (fewer, more) = if self.units <= other.units { (self, other) } else { (other, self) };
        let counted = if is_gross { more.progress } else { more.progress - fewer.progress };
        let roi = counted / fewer.progress / (more.units - fewer.units) as f64;
        roi.is_finite().then_some(roi)
    }
}

/// What the policy says of a workload. A figure is its last return.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outlook {
    /// It has no return yet, and gets a unit to find out.
    Trial,
    /// It may grow.
    Pays(f64),
    /// The return is not over the threshold.
    TooLow(f64),
    /// The return has hardly changed.
    Flat(f64),
}

/// A workload's last two returns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Account {
    last: Option<f64>,
    previous: Option<f64>,
}

impl Account {
    /// Takes two observations in a row. Where they give no return, the last one stays.
    pub(super) fn record(&mut self, policy: &RoiPolicy, earlier: Observation, later: Observation) {
        if let Some(roi) = earlier.return_against(later, policy.is_gross) {
            self.previous = self.last.replace(roi);
        }
    }

    /// Whether the workload should get more. Units are never taken back on these grounds.
    pub(super) fn judge(&self, policy: &RoiPolicy) -> Outlook {
        let Some(roi) = self.last else { return Outlook::Trial };
        if roi <= policy.threshold.get() {
            return Outlook::TooLow(roi);
        }
        match policy.min_change.zip(self.previous) {
            Some((least, previous)) if (roi - previous).abs() < least.get() => Outlook::Flat(roi),
            _ => Outlook::Pays(roi),
        }
    }
}

#[cfg(test)]
mod tests {
    use rt_core::Fraction;

    use super::*;

    const GROSS: bool = true;
    const NET: bool = false;

    const A: [(f64, usize); 2] = [(100.0, 1), (180.0, 2)];
    const B: [(f64, usize); 2] = [(50.0, 2), (80.0, 4)];
    const C: [(f64, usize); 2] = [(200.0, 6), (220.0, 10)];

    fn account(is_gross: bool, history: &[(f64, usize)]) -> Account {
        let mut account = Account::default();
        for pair in history.windows(2) {
            let [earlier, later] = [0, 1].map(|at| Observation::new(pair[at].0, pair[at].1));
            account.record(&RoiPolicy { is_gross, ..RoiPolicy::default() }, earlier, later);
        }
        account
    }

    #[test]
    fn both_forms_rank_alike_and_only_the_net_one_stops_a_poor_workload() {
        for (is_gross, returns, poorest) in [
            (GROSS, [0.275, 1.8, 0.8], Outlook::Pays(0.275)),
            (NET, [0.025, 0.8, 0.3], Outlook::TooLow(0.025)),
        ] {
            let accounts = [C, A, B].map(|history| account(is_gross, &history));
            assert_eq!(accounts.map(|account| account.last), returns.map(Some));
            assert_eq!(accounts[0].judge(&RoiPolicy::default()), poorest);
        }
    }

    #[test]
    fn an_undefined_return_keeps_the_last_and_a_fall_in_units_is_read_backwards() {
        let last = |history: &[_]| account(NET, history).last;
        assert_eq!(last(&[A[0], A[1], (500.0, 2)]), Some(0.8));
        assert_eq!(last(&[A[0], A[1], (0.0, 2), (90.0, 3)]), Some(0.8));
        assert_eq!(last(&[A[1], A[0]]), Some(0.8));
    }

    #[test]
    fn the_second_threshold_stops_steady_returns_only_when_it_is_set() {
        let steady = account(NET, &[(100.0, 1), (150.0, 2), (225.0, 3)]);
        assert_eq!(steady.judge(&RoiPolicy::default()), Outlook::Pays(0.5));
        let policy =
            RoiPolicy { min_change: Some(Fraction::clamped(0.05)), ..RoiPolicy::default() };
        assert_eq!(steady.judge(&policy), Outlook::Flat(0.5));
        assert_eq!(account(NET, &A).judge(&policy), Outlook::Pays(0.8));
    }
}

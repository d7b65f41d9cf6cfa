//! Return on investment: what the last units of a resource did for a workload's rate of progress.
//!
//! ```
//! use rt_sched::placement::roi::{Form, Observation};
//!
//! let (before, after) = (Observation::new(100.0, 1), Observation::new(180.0, 2));
//! assert_eq!(Form::Gross.between(before, after), Some(1.8));
//! assert_eq!(Form::Net.between(before, after), Some(0.8));
//! ```

use std::cmp::Reverse;

/// A rate of progress, and the units that gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    progress: f64,
    units: usize,
}

impl Observation {
    /// Any rate serves, if it is the same in all observations of a workload.
    pub fn new(progress: f64, units: usize) -> Self {
        Self { progress, units }
    }
}

/// How the return is reckoned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// The relative gain in progress, for each unit added.
    #[default]
    Net,
    /// The paper's formula: the ratio of the two rates, for each unit added. One unit that brings
    /// nothing scores 100%.
    Gross,
}

impl Form {
    /// The return of going from the fewer units to the more, in whichever order they were seen.
    /// `None` if the units are equal, or the fewer made no progress.
    pub fn between(self, one: Observation, other: Observation) -> Option<f64> {
        let (fewer, more) = if one.units <= other.units { (one, other) } else { (other, one) };
        let counted = match self {
            Self::Net => more.progress - fewer.progress,
            Self::Gross => more.progress,
        };
        Some(counted / fewer.progress / (more.units - fewer.units) as f64)
            .filter(|roi| roi.is_finite())
    }
}

/// When a workload stops growing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rule {
    /// How the return is reckoned.
    pub form: Form,
    /// It grows only while its return is over this.
    pub threshold: f64,
    /// It also stops when two returns in a row differ by less than this, good as they may be.
    pub min_change: Option<f64>,
}

impl Default for Rule {
    fn default() -> Self {
        Self { form: Form::Net, threshold: 0.1, min_change: None }
    }
}

/// What a [`Rule`] says of a workload. A figure is its last return.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// It has no return yet, and gets a unit to find out.
    Trial,
    /// It may grow.
    Pays(f64),
    /// The return is not over the threshold.
    TooLow(f64),
    /// The return has hardly changed.
    Flat(f64),
}

/// A workload's units, and its last two returns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    units: usize,
    last: Option<f64>,
    previous: Option<f64>,
}

impl Account {
    /// A workload that holds `units`, and has not been measured.
    pub fn new(units: usize) -> Self {
        Self { units, ..Self::default() }
    }

    /// Takes two observations in a row. Where they give no return, the last one stays.
    pub fn record(&mut self, form: Form, earlier: Observation, later: Observation) {
        self.units = later.units;
        if let Some(roi) = form.between(earlier, later) {
            self.previous = self.last.replace(roi);
        }
    }
}

impl Rule {
    /// Whether the workload should get more. Units are never taken back on these grounds.
    pub fn judge(&self, account: &Account) -> Verdict {
        let Some(roi) = account.last else { return Verdict::Trial };
        match self.min_change.zip(account.previous) {
            _ if roi <= self.threshold => Verdict::TooLow(roi),
            Some((least, previous)) if (roi - previous).abs() < least => Verdict::Flat(roi),
            _ => Verdict::Pays(roi),
        }
    }

    /// The positions of the workloads that may grow, in the order in which to offer them a unit:
    /// those on trial, and then by their last return. Ties go to the one with fewer units.
    pub fn offers(&self, accounts: &[Account]) -> Vec<usize> {
        let claim = |(position, account): (usize, &Account)| match self.judge(account) {
            Verdict::Trial => Some((f64::INFINITY, Reverse((account.units, position)))),
            Verdict::Pays(roi) => Some((roi, Reverse((account.units, position)))),
            Verdict::TooLow(_) | Verdict::Flat(_) => None,
        };
        let mut claims = Vec::from_iter(accounts.iter().enumerate().filter_map(claim));
        claims.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        claims.into_iter().map(|(_, Reverse((_, position)))| position).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: [(f64, usize); 2] = [(100.0, 1), (180.0, 2)];
    const B: [(f64, usize); 2] = [(50.0, 2), (80.0, 4)];
    const C: [(f64, usize); 2] = [(200.0, 6), (220.0, 10)];

    fn account(form: Form, history: &[(f64, usize)]) -> Account {
        let mut account = Account::default();
        for pair in history.windows(2) {
            let [earlier, later] = [0, 1].map(|at| Observation::new(pair[at].0, pair[at].1));
            account.record(form, earlier, later);
        }
        account
    }

    #[test]
    fn both_forms_rank_alike_and_only_the_net_one_stops_a_poor_workload() {
        for (form, returns, offers) in [
            (Form::Gross, [0.275, 1.8, 0.8], &[1, 2, 0][..]),
            (Form::Net, [0.025, 0.8, 0.3], &[1, 2]),
        ] {
            let accounts = [C, A, B].map(|history| account(form, &history));
            assert_eq!(accounts.map(|account| account.last), returns.map(Some));
            assert_eq!(Rule::default().offers(&accounts), offers);
            assert_eq!(Rule { threshold: 0.0, ..Rule::default() }.offers(&accounts), [1, 2, 0]);
        }
    }

    #[test]
    fn trials_come_first_and_ties_go_to_fewer_units_and_then_the_first() {
        let accounts = [account(Form::Net, &A), Account::new(3), Account::new(1), Account::new(1)];
        assert_eq!(Rule::default().offers(&accounts), [2, 3, 1, 0]);
    }

    #[test]
    fn an_undefined_return_keeps_the_last_and_a_fall_in_units_is_read_backwards() {
        let last = |history: &[_]| account(Form::Net, history).last;
        assert_eq!(last(&[A[0], A[1], (500.0, 2)]), Some(0.8));
        assert_eq!(last(&[A[0], A[1], (0.0, 2), (90.0, 3)]), Some(0.8));
        assert_eq!(last(&[A[1], A[0]]), Some(0.8));
    }

    #[test]
    fn the_second_threshold_stops_steady_returns_only_when_it_is_set() {
        let steady = account(Form::Net, &[(100.0, 1), (150.0, 2), (225.0, 3)]);
        assert_eq!(Rule::default().judge(&steady), Verdict::Pays(0.5));
        let rule = Rule { min_change: Some(0.05), ..Rule::default() };
        assert_eq!(rule.judge(&steady), Verdict::Flat(0.5));
        assert_eq!(rule.judge(&account(Form::Net, &A)), Verdict::Pays(0.8));
    }
}

//! Return on investment: what the last units of a resource did for a workload's rate of progress.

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
}

/// How the return is reckoned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    pub(super) fn between(self, one: Observation, other: Observation) -> Option<f64> {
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
pub(super) enum Verdict {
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
    pub(super) fn record(&mut self, form: Form, earlier: Observation, later: Observation) {
        if let Some(roi) = form.between(earlier, later) {
            self.previous = self.last.replace(roi);
        }
    }
}

impl Rule {
    /// Whether the workload should get more. Units are never taken back on these grounds.
    pub(super) fn judge(&self, account: &Account) -> Verdict {
        let Some(roi) = account.last else { return Verdict::Trial };
        match self.min_change.zip(account.previous) {
            _ if roi <= self.threshold => Verdict::TooLow(roi),
            Some((least, previous)) if (roi - previous).abs() < least => Verdict::Flat(roi),
            _ => Verdict::Pays(roi),
        }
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
        for (form, returns, poorest) in [
            (Form::Gross, [0.275, 1.8, 0.8], Verdict::Pays(0.275)),
            (Form::Net, [0.025, 0.8, 0.3], Verdict::TooLow(0.025)),
        ] {
            let accounts = [C, A, B].map(|history| account(form, &history));
            assert_eq!(accounts.map(|account| account.last), returns.map(Some));
            assert_eq!(Rule::default().judge(&accounts[0]), poorest);
        }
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

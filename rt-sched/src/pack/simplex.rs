//! The linear programme of Gilmore and Gomory (1961): cover the jobs with as few machines as can
//! be, where each machine holds a *pattern* of jobs and may be used in part.
//!
//! Patterns are found as they are needed, which takes the prices of the rows and a warm start.
//! Our solver crate gives neither, hence this small revised simplex. No proof rests on its
//! rounding: any prices at all give a valid bound.

use super::problem::Work;

/// Gains and pivots below this are rounding errors.
pub(super) const TINY: f64 = 1e-7;

/// The jobs on one machine: kinds in rising order, each with its count.
pub(super) type Pattern = Vec<(usize, usize)>;

pub(super) fn worth(pattern: &Pattern, prices: &[f64]) -> f64 {
    pattern.iter().map(|(kind, count)| prices[*kind] * *count as f64).sum()
}

pub(super) struct Simplex {
    pub(super) patterns: Vec<Pattern>,
    /// What covering one more job of each kind would cost, in machines.
    pub(super) prices: Vec<f64>,
    /// The pattern of each basic variable, or `None` for the surplus of a row.
    basis: Vec<Option<usize>>,
    values: Vec<f64>,
    /// The inverse of the basis, row by row.
    inverse: Vec<f64>,
}

impl Simplex {
    /// Starts with a machine for each job. `demand` is the number of jobs of each kind.
    pub(super) fn new(demand: &[usize], patterns: impl IntoIterator<Item = Pattern>) -> Self {
        let rows = demand.len();
        let mut inverse = vec![0.0; rows * rows];
        inverse.iter_mut().step_by(rows + 1).for_each(|entry| *entry = 1.0);
        // Unequal specks keep the ratio test from ties, on which the method could cycle.
        let speck = |row: usize| 1e-6 * (1.0 + (row as f64 * 0.618_033_988_7).fract());
        Self {
            patterns: (0..rows).map(|row| vec![(row, 1)]).chain(patterns).collect(),
            prices: vec![1.0; rows],
            basis: (0..rows).map(Some).collect(),
            values: (0..rows).map(|row| demand[row] as f64 + speck(row)).collect(),
            inverse,
        }
    }

    /// The patterns in use, each with its number of machines.
    pub(super) fn solution(&self) -> impl Iterator<Item = (&Pattern, f64)> {
        let used = self.basis.iter().zip(&self.values).filter(|(_, value)| **value > 1e-3);
        used.filter_map(|(pattern, value)| Some((&self.patterns[(*pattern)?], *value)))
    }

    /// Finds the best use of the known patterns, unless the work runs out.
    pub(super) fn solve(&mut self, work: &mut Work) {
        while !work.is_spent() {
            work.spend(8 * self.patterns.len());
            let surpluses = self.prices.iter().enumerate().map(|(row, price)| (-price, Err(row)));
            let gains = self.patterns.iter().map(|pattern| worth(pattern, &self.prices) - 1.0);
            let columns = surpluses.chain(gains.zip((0..).map(Ok)));
            let best = columns.filter(|(gain, _)| *gain > TINY).max_by(|a, b| a.0.total_cmp(&b.0));
            if best.and_then(|(gain, column)| self.pivot(gain, column, work)).is_none() {
                return;
            }
        }
    }

    /// Brings a pattern (`Ok`) or a row's surplus (`Err`) into the basis.
    fn pivot(&mut self, gain: f64, column: Result<usize, usize>, work: &mut Work) -> Option<()> {
        let rows = self.prices.len();
        let entry = |row: &[f64]| match column {
            Ok(pattern) => worth(&self.patterns[pattern], row),
            Err(surplus) => -row[surplus],
        };
        let direction: Vec<f64> = self.inverse.chunks(rows).map(entry).collect();
        let ratio = |row: usize| self.values[row].max(0.0) / direction[row];
        let blocking = (0..rows).filter(|row| direction[*row] > TINY);
        let leaving = blocking.min_by(|a, b| ratio(*a).total_cmp(&ratio(*b)))?;
        let step = ratio(leaving);
        let lead = &self.inverse[leaving * rows..][..rows];
        let lead: Vec<f64> = lead.iter().map(|entry| entry / direction[leaving]).collect();
        let subtract = |target: &mut [f64], times: f64| {
            target.iter_mut().zip(&lead).for_each(|(entry, lead)| *entry -= times * lead);
        };
        work.spend(16 * rows);
        for (row, entries) in self.inverse.chunks_mut(rows).enumerate() {
            if row == leaving {
                entries.copy_from_slice(&lead);
                self.values[row] = step;
            } else if direction[row].abs() > 1e-12 {
                work.spend(rows / 3);
                subtract(entries, direction[row]);
                self.values[row] -= step * direction[row];
            }
        }
        subtract(&mut self.prices, gain);
        self.basis[leaving] = column.ok();
        Some(())
    }
}

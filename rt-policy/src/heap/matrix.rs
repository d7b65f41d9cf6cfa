//! The resize matrices of the thesis: [`Matrix`].

use std::fmt;

use rt_core::Fraction;

/// The rows: the share of time spent collecting, in percent.
pub(super) const SHARES: [f64; 7] = [0.0, 1.0, 2.0, 7.0, 15.0, 40.0, 100.0];

/// The columns: the live bytes over the limit, in percent.
pub(super) const RATIOS: [f64; 6] = [0.0, 10.0, 30.0, 60.0, 80.0, 100.0];

pub(super) type Row = [f64; RATIOS.len()];

/// By how many percent a heap's limit changes after a collection (Simão, 2015).
///
/// The rows are for 0, 1, 2, 7, 15, 40 and 100% of the time spent collecting, and the columns for
/// 0, 10, 30, 60, 80 and 100% of the limit being live.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix(pub(super) [Row; SHARES.len()]);

/// How hard a [`Matrix`] pulls in each direction. It displays with their quotient, the bias, and
/// their sum, the aggressiveness.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norms {
    /// The sum of the positive entries, over 100.
    pub growth: f64,
    /// The sum of the negative entries, over -100.
    pub shrink: f64,
}

impl Matrix {
    /// The default of Jikes RVM, which grows readily.
    pub const M0: Self = Self([
        [-10.0, -10.0, -5.0, 0.0, 0.0, 0.0],
        [-10.0, -10.0, -5.0, 0.0, 0.0, 0.0],
        [-5.0, -5.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 10.0, 15.0, 20.0, 20.0],
        [0.0, 0.0, 20.0, 25.0, 35.0, 30.0],
        [0.0, 0.0, 25.0, 30.0, 50.0, 50.0],
        [0.0, 0.0, 25.0, 30.0, 50.0, 50.0],
    ]);

    /// Grows and shrinks hard.
    pub const M1: Self = Self([
        [-45.0, -45.0, -40.0, 0.0, 0.0, 0.0],
        [-45.0, -45.0, -40.0, 0.0, 0.0, 0.0],
        [-40.0, -40.0, -35.0, 0.0, 0.0, 0.0],
        [-35.0, -35.0, -30.0, 15.0, 20.0, 20.0],
        [0.0, 0.0, 0.0, 25.0, 35.0, 30.0],
        [0.0, 0.0, 0.0, 30.0, 50.0, 50.0],
        [0.0, 0.0, 0.0, 30.0, 50.0, 50.0],
    ]);

    /// Shrinks hard, and grows gently.
    pub const M2: Self = Self([
        [-45.0, -45.0, -40.0, 0.0, 0.0, 0.0],
        [-45.0, -45.0, -40.0, 0.0, 0.0, 0.0],
        [-40.0, -40.0, -35.0, 0.0, 0.0, 0.0],
        [-35.0, -35.0, -30.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 5.0, 5.0, 5.0],
        [0.0, 0.0, 0.0, 5.0, 10.0, 10.0],
        [0.0, 0.0, 0.0, 5.0, 10.0, 10.0],
    ]);

    /// Gentle in both directions.
    pub const M3: Self = Self([
        [-10.0, -10.0, -5.0, 0.0, 0.0, 0.0],
        [-10.0, -10.0, -5.0, 0.0, 0.0, 0.0],
        [-5.0, -5.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 5.0, 5.0, 5.0],
        [0.0, 0.0, 0.0, 5.0, 10.0, 10.0],
        [0.0, 0.0, 0.0, 5.0, 10.0, 10.0],
    ]);

    /// What the limit is multiplied by. It is bilinear between the grid points, so it has no jumps.
    pub fn factor(&self, collecting: Fraction, live: Fraction) -> f64 {
        let ((row, down), (column, across)) = (locate(&SHARES, collecting), locate(&RATIOS, live));
        let mix = |from: f64, to: f64, share: f64| from + (to - from) * share;
        let along = |row: &Row| mix(row[column], row[column + 1], across);
        1.0 + mix(along(&self.0[row]), along(&self.0[row + 1]), down) / 100.0
    }

    /// The matrix's norms.
    pub fn norms(&self) -> Norms {
        let sum = |sign: f64| {
            let entries = self.0.as_flattened().iter().map(|entry| entry * sign);
            entries.filter(|entry| *entry > 0.0).fold(0.0, |sum, entry| sum + entry) / 100.0
        };
        Norms { growth: sum(1.0), shrink: sum(-1.0) }
    }
}

/// The grid point at or before `value`, and how far it is from there to the next.
fn locate(grid: &[f64], value: Fraction) -> (usize, f64) {
    let percent = value.get() * 100.0;
    let index = grid[1..grid.len() - 1].partition_point(|point| *point <= percent);
    (index, (percent - grid[index]) / (grid[index + 1] - grid[index]))
}

impl Norms {
    /// Growth over shrink, or `None` for a matrix that never shrinks.
    fn bias(&self) -> Option<f64> {
        (self.shrink > 0.0).then(|| self.growth / self.shrink)
    }

    /// Growth plus shrink.
    fn aggressiveness(&self) -> f64 {
        self.growth + self.shrink
    }
}

impl fmt::Display for Norms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { growth, shrink } = self;
        let bias = self.bias().map_or_else(|| "none".to_owned(), |bias| format!("{bias:.2}"));
        let sum = self.aggressiveness();
        write!(f, "growth {growth:.2}, shrink {shrink:.2}, bias {bias}, aggressiveness {sum:.2}")
    }
}

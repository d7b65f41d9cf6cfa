//! Red-black successive over-relaxation of Laplace's equation on a square grid: [`Grid`].
//!
//! The cells are coloured as on a chess board, so that each has neighbours of the other colour only.
//! The rows of one colour can then be relaxed in any order, or at once, with the same result. All red
//! cells are stored before all black ones, which makes the inner loop one over adjacent numbers.

mod band;

use rayon::prelude::*;

pub use self::band::{Band, Side};

const OMEGA: f64 = 1.25;

/// The layout of a grid with a fixed border. The caller keeps the cells, in a `Vec` or a `qoe::Array`.
///
/// ```
/// let grid = examples::grid::Grid::new(100);
/// let mut cells = vec![0.0; grid.cells()];
/// grid.fill(&mut cells);
/// grid.sweep(&mut cells);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    size: usize,
    /// The cells of one colour in a row, with the border.
    width: usize,
}

impl Grid {
    /// A grid with `size` by `size` cells inside its border.
    pub fn new(size: usize) -> Self {
        Self { size, width: (size + 2).div_ceil(2) }
    }

    /// The length of the slice that the other methods take.
    pub fn cells(self) -> usize {
        2 * (self.size + 2) * self.width
    }

    /// Sets the starting values: noise between 0 and 1, the same every time.
    pub fn fill(self, cells: &mut [f64]) {
        for (index, cell) in (0_u64..).zip(cells) {
            *cell = noise(index);
        }
    }

    /// Relaxes every cell once, on this thread.
    pub fn sweep(self, cells: &mut [f64]) {
        self.each_colour(cells, |colour, own, other| {
            let rows = own.chunks_exact_mut(self.width).enumerate();
            rows.for_each(|(index, row)| self.relax(colour, index, row, other));
        });
    }

    /// Like [`Self::sweep`], bit for bit, on the threads of the current rayon pool.
    pub fn par_sweep(self, cells: &mut [f64]) {
        self.each_colour(cells, |colour, own, other| {
            let rows = own.par_chunks_exact_mut(self.width).enumerate();
            rows.for_each(|(index, row)| self.relax(colour, index, row, other));
        });
    }

    fn each_colour(self, cells: &mut [f64], relax: impl Fn(usize, &mut [f64], &[f64])) {
        let (red, black) = cells.split_at_mut(self.cells() / 2);
        relax(0, red, black);
        relax(1, black, red);
    }

    fn relax(self, colour: usize, index: usize, row: &mut [f64], other: &[f64]) {
        if (1..=self.size).contains(&index) {
            self.relax_between(colour, index, row, &other[(index - 1) * self.width..]);
        }
    }

    /// `other` is the other colour, from the row above on.
    fn relax_between(self, colour: usize, index: usize, row: &mut [f64], other: &[f64]) {
        // In a row of even columns, the first cell is the border's.
        let odd = (index + colour) % 2;
        let (first, count) = (1 - odd, (self.size + odd) / 2);
        let beside = |index: usize, first: usize| &other[index * self.width + first..][..count];
        let (up, down) = (beside(0, first), beside(2, first));
        let (left, right) = (beside(1, 0), beside(1, 1));
        let row = &mut row[first..][..count];
        for k in 0..count {
            row[k] = OMEGA / 4.0 * (up[k] + down[k] + left[k] + right[k]) + (1.0 - OMEGA) * row[k];
        }
    }
}

/// A number that changes with any bit of any cell.
pub fn checksum(cells: &[f64]) -> u64 {
    stir(0, cells)
}

fn stir(so_far: u64, cells: &[f64]) -> u64 {
    cells.iter().fold(so_far, |sum, cell| mix(sum ^ cell.to_bits()))
}

fn noise(index: u64) -> f64 {
    (mix(mix(index)) >> 32) as f64 / f64::from(u32::MAX)
}

fn mix(bits: u64) -> u64 {
    let product = bits.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn textbook_sweep(grid: Grid, cells: &mut [f64]) {
        let at = |i: usize, j: usize| (i + j) % 2 * grid.cells() / 2 + i * grid.width + j / 2;
        for colour in 0..2 {
            for i in 1..=grid.size {
                for j in (1..=grid.size).filter(|j| (i + j) % 2 == colour) {
                    let around = [at(i - 1, j), at(i + 1, j), at(i, j - 1), at(i, j + 1)];
                    let sum: f64 = around.iter().map(|&index| cells[index]).sum();
                    cells[at(i, j)] = OMEGA / 4.0 * sum + (1.0 - OMEGA) * cells[at(i, j)];
                }
            }
        }
    }

    #[test]
    fn both_sweeps_are_the_textbook_one_at_odd_and_even_sizes() {
        for grid in [1, 2, 3, 4, 17, 32].map(Grid::new) {
            let after = |sweep: fn(Grid, &mut [f64])| {
                let mut cells = vec![0.0; grid.cells()];
                grid.fill(&mut cells);
                (0..3).for_each(|_| sweep(grid, &mut cells));
                cells
            };
            assert_eq!(after(Grid::sweep), after(textbook_sweep));
            assert_eq!(after(Grid::par_sweep), after(textbook_sweep));
            assert_ne!(checksum(&after(Grid::sweep)), checksum(&after(|_, _| ())));
        }
    }
}

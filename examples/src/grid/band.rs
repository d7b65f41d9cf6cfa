//! The rows of a [`Grid`] that one of several processes has: [`Band`].

use super::{Grid, noise, stir};

/// Some rows, laid out like a whole grid. In the place of the border, the first and last row of each
/// colour are *halos*: copies of the neighbours' nearest rows.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    grid: Grid,
    /// The grid's numbers of the two halos.
    top: usize,
    bottom: usize,
}

/// Where a neighbour is.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    /// It has the rows before.
    Above,
    /// It has the rows after.
    Below,
}

impl Grid {
    /// Number `index` of `count` nearly equal bands, unless that is more bands than rows.
    pub fn band(self, index: usize, count: usize) -> Option<Band> {
        let (top, last) = (self.size * index / count, self.size * (index + 1) / count);
        (count <= self.size).then_some(Band { grid: self, top, bottom: last + 1 })
    }
}

impl Band {
    /// The length of the slice that the other methods take.
    pub fn cells(self) -> usize {
        2 * (self.bottom + 1 - self.top) * self.grid.width
    }

    /// Sets the starting values that [`Grid::fill`] gives these rows.
    pub fn fill(self, cells: &mut [f64]) {
        for (colour, cells) in cells.chunks_mut(self.cells() / 2).enumerate() {
            let first = colour * self.grid.cells() / 2 + self.top * self.grid.width;
            (first as u64..).zip(cells).for_each(|(index, cell)| *cell = noise(index));
        }
    }

    /// Relaxes every cell once. After each colour, `swap` gives each neighbour the row at that edge, and
    /// fills the halo with the neighbour's.
    pub fn sweep(self, cells: &mut [f64], mut swap: impl FnMut(Side, &[f64], &mut [f64])) {
        let width = self.grid.width;
        for colour in 0..2 {
            let (red, black) = cells.split_at_mut(self.cells() / 2);
            let (own, other) = if colour == 0 { (red, black) } else { (black, red) };
            let (above, rest) = own.split_at_mut(width);
            let (rows, below) = rest.split_at_mut(rest.len() - width);
            for (at, row) in rows.chunks_exact_mut(width).enumerate() {
                self.grid.relax_between(colour, self.top + 1 + at, row, &other[at * width..]);
            }
            if self.top > 0 {
                swap(Side::Above, &rows[..width], above);
            }
            if self.bottom <= self.grid.size {
                swap(Side::Below, &rows[rows.len() - width..], below);
            }
        }
    }

    /// Carries the grid's [`checksum`](super::checksum) on through this band's cells of one colour.
    pub fn checksum(self, so_far: u64, colour: usize, cells: &[f64]) -> u64 {
        let cells = &cells[colour * self.cells() / 2..][..self.cells() / 2];
        let halo = |is_halo| if is_halo { self.grid.width } else { 0 };
        stir(so_far, &cells[halo(self.top > 0)..cells.len() - halo(self.bottom <= self.grid.size)])
    }
}

//! The horizontal axis of a plot: [`Axis`], and the [`Span`]s along it. Pure.

/// A plot is about twice as many pixels wide.
const COLUMNS: f64 = 480.0;

/// A value that holds `from` one place on the axis `to` another, both from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) from: f64,
    pub(crate) to: f64,
    pub(crate) value: f64,
    /// Whether the line is broken before it, as by a restart.
    pub(crate) is_first: bool,
}

/// What a plot spans from zero, such as seconds of run time.
#[derive(Clone, Copy)]
pub(crate) struct Axis(pub(crate) f64);

impl Axis {
    pub(crate) fn place(self, at: f64) -> f64 {
        (at / self.0.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    fn column(self, at: f64) -> usize {
        (self.place(at) * COLUMNS).min(COLUMNS - 1.0) as usize
    }

    /// `items` in at most one group for each column.
    pub(crate) fn group<T>(
        self,
        items: impl IntoIterator<Item = T>,
        at: impl Fn(&T) -> f64,
    ) -> Vec<Vec<T>> {
        let mut columns = Vec::from_iter((0..COLUMNS as usize).map(|_| Vec::new()));
        for item in items {
            columns[self.column(at(&item))].push(item);
        }
        columns.retain(|column| !column.is_empty());
        columns
    }
}

//! Thins any number of samples out to the columns of a plot: [`Axis`]. Pure.

use super::history::Point;

/// A plot is about twice as many pixels wide.
const COLUMNS: f64 = 480.0;

/// A value that holds `from` one place on the axis `to` another, both from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) from: f64,
    pub(super) to: f64,
    pub(super) value: f64,
    /// Whether the line is broken before it, as by a restart.
    pub(super) is_first: bool,
}

/// What stands for all the samples in a column.
#[derive(Clone, Copy)]
pub(super) enum Summary {
    /// Over time, as for a rate.
    Mean,
    /// So that no peak is lost.
    Peak,
    Last,
}

/// The run time that a plot spans, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Axis(pub(super) f64);

impl Axis {
    pub(super) fn place(self, at: f64) -> f64 {
        (at / self.0.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    fn column(self, at: f64) -> usize {
        (self.place(at) * COLUMNS).min(COLUMNS - 1.0) as usize
    }

    /// `items` in at most one group for each column.
    pub(super) fn group<T>(
        self,
        items: impl IntoIterator<Item = T>,
        at: impl Fn(&T) -> f64,
    ) -> Vec<Vec<T>> {
        let mut columns = Vec::from_iter((0..COLUMNS as usize).map(|_| Vec::new()));
        items.into_iter().for_each(|item| columns[self.column(at(&item))].push(item));
        columns.retain(|column| !column.is_empty());
        columns
    }

    pub(super) fn thin<'a>(
        self,
        points: impl IntoIterator<Item = &'a Point>,
        summary: Summary,
        part: impl Fn(&Point) -> Option<f64>,
    ) -> Vec<Span> {
        let (mut spans, mut last_run) = (Vec::new(), None);
        for column in self.group(points, |point| point.at) {
            let known =
                |point: &&'a Point| Some((*point, part(point).filter(|it| it.is_finite())?));
            let known = Vec::from_iter(column.iter().filter_map(known));
            let (Some(&(first, _)), Some(&(last, latest))) = (known.first(), known.last()) else {
                last_run = None;
                continue;
            };
            let time: f64 = known.iter().map(|(point, _)| point.interval).sum();
            let value = match summary {
                Summary::Mean if time > 0.0 => {
                    known.iter().map(|(point, value)| value * (point.interval / time)).sum()
                }
                Summary::Peak => known.iter().map(|(_, value)| *value).fold(latest, f64::max),
                _ => latest,
            };
            let (from, to) = (self.place(first.at - first.interval), self.place(last.at));
            let is_first = last_run.replace(last.run) != Some(first.run);
            spans.push(Span { from, to, value, is_first });
        }
        spans
    }
}

//! Thins any number of samples out to the columns of a plot. Pure.

use super::history::Point;
use crate::page::axis::{Axis, Span};

/// What stands for all the samples in a column.
#[derive(Clone, Copy)]
pub(super) enum Summary {
    /// Over time, as for a rate.
    Mean,
    /// So that no peak is lost.
    Peak,
    Last,
}

impl Axis {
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

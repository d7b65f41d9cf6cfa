//! What more or less heap is worth to a job, by the curve that its heaps have computed: [`Worth`]. Pure.

use maud::{Markup, html};
use rt_core::Bytes;
use rt_policy::CostCurve;
use serde::Serialize;

use super::advice::peak;
use super::history::History;
use crate::page::axis::{Axis, Span};
use crate::page::chart::{Chart, Frame, Scale, Series, Stroke};
use crate::watch::words::bytes;

/// More memory is worth a word if it makes the job this much faster. It is enough once it leaves
/// the job within the same share of its best.
const NOTABLE: f64 = 0.03;

/// Less is named with the size at which the job takes this much longer, if that saves this share too.
const TOLERABLE: f64 = 0.1;

const POINTS: u32 = 240;

#[derive(Serialize)]
pub(super) struct Worth {
    /// The most that the heaps held in the last run, with which other sizes are compared.
    heap_bytes: u64,
    curve: CostCurve,
    pub(super) findings: Vec<String>,
    #[serde(skip)]
    enough: Bytes,
}

impl Worth {
    pub(super) fn of(history: &History) -> Option<Self> {
        let (run, curve) = history.heap_curve.clone()?;
        let points = Vec::from_iter(history.points.iter().filter(|it| it.run == run).copied());
        let held = Bytes::new(peak(&points, |it| it.heap).filter(|held| *held > 0.0)? as u64);
        let now = curve.time(held);
        let enough = curve.size_for((1.0 + NOTABLE) * curve.time(Bytes::new(u64::MAX)));
        let faster = now / curve.time(enough) - 1.0;
        let mut findings = vec![match faster >= NOTABLE {
            true => format!(
                "With {} more heap this job would be {:.0}% faster.",
                bytes(enough.saturating_sub(held).get()),
                100.0 * faster
            ),
            false => {
                format!("More than its {} of heap would hardly make it faster.", bytes(held.get()))
            }
        }];
        let least = curve.size_for((1.0 + TOLERABLE) * now);
        if least < held.scale(1.0 - TOLERABLE) {
            let (saved, longer) = (held.saturating_sub(least), curve.time(least) / now - 1.0);
            findings.push(format!(
                "With {} less it would take {:.0}% longer.",
                bytes(saved.get()),
                100.0 * longer
            ));
        }
        Some(Self { heap_bytes: held.get(), curve, findings, enough })
    }

    pub(super) fn draw(&self) -> Markup {
        let held = Bytes::new(self.heap_bytes);
        let axis = Axis(1.25 * held.max(self.enough).get() as f64);
        let span = |step: u32| {
            let to = f64::from(step) / f64::from(POINTS);
            let value = self.curve.time(held) / self.curve.time(Bytes::new((to * axis.0) as u64));
            Span { from: (to - 1.0 / f64::from(POINTS)).max(0.0), to, value, is_first: step == 0 }
        };
        let own = Span { from: 0.0, to: axis.place(held.get() as f64), value: 1.0, is_first: true };
        let series = |name: String, colour: &str, stroke, spans| Series {
            name,
            colour: colour.to_owned(),
            stroke,
            spans,
        };
        let chart = Chart {
            title: "Speed by the size of its heaps",
            scale: Scale::Plain,
            show: &|speed| format!("{:.0}%", 100.0 * speed),
            series: vec![
                series("computed".to_owned(), "c1", Stroke::Area, (0..=POINTS).map(span).collect()),
                series(
                    format!("as it ran, with {}", bytes(held.get())),
                    "limit",
                    Stroke::Limit,
                    vec![own],
                ),
            ],
        };
        html! {
            p { (self.findings.join(" ")) }
            (chart.draw(&Frame::over_bytes(axis, &|size| bytes(size as u64))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::history::Point;
    use super::*;

    #[test]
    fn it_says_what_more_would_gain_and_less_would_cost() {
        let findings = |held: u64| {
            let curve = CostCurve::from(vec![(0, 3.0), (1000 << 20, 1.0)]);
            let points = vec![Point { heap: Some((held << 20) as f64), ..Point::default() }];
            let history = History { points, heap_curve: Some((0, curve)), ..History::default() };
            Worth::of(&history).unwrap().findings.join(" ")
        };
        assert_eq!(
            findings(500),
            "With 485 MiB more heap this job would be 94% faster. With 100 MiB less it would take 10% longer."
        );
        assert_eq!(findings(1000), "More than its 1000 MiB of heap would hardly make it faster.");
    }
}

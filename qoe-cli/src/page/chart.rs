//! Plots as HTML and inline SVG, with no script: [`Chart`] and [`lane`]. Pure.
//!
//! The drawing stretches to any width. Its labels are HTML around it, and so keep their size.

use std::fmt::Write;

use maud::{Markup, html};

use super::axis::{Axis, Span};
use super::html::tidy;
use crate::watch::words;

/// The units of the drawing.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 200.0;
/// So many strips give their readings when the pointer rests on them.
const STRIPS: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stroke {
    /// From sample to sample.
    Line,
    /// The same, filled beneath.
    Area,
    /// Level over each interval, and filled beneath.
    Steps,
    /// Level and dashed.
    Limit,
    /// Level and solid, on top of the layers before it. All have the same spans.
    Layer,
}

/// What the vertical axis counts, which decides its round numbers.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    Plain,
    Bytes,
    /// From 0 to 1.
    Share,
    /// An amount per second that is shown per minute or hour, if it is small.
    Rate,
    /// Seconds that are shown as minutes, hours or days, if they are many.
    Seconds,
    /// The rungs of a ladder, each of which gets a line.
    Rungs,
}

pub(crate) struct Series {
    pub(crate) name: String,
    /// A class of the style sheet: `c0` to `c7`, or `limit`.
    pub(crate) colour: String,
    pub(crate) stroke: Stroke,
    pub(crate) spans: Vec<Span>,
}

/// What all the plots of a page share.
pub(crate) struct Frame<'a> {
    pub(crate) axis: Axis,
    /// Where runs begin, apart from the first.
    pub(crate) restarts: Vec<f64>,
    /// The places, from 0 to 1, and the labels of the grid's uprights.
    pub(crate) ticks: Vec<(f64, String)>,
    /// A value of the axis in words.
    pub(crate) describe: &'a dyn Fn(f64) -> String,
}

pub(crate) struct Chart<'a> {
    pub(crate) title: &'a str,
    pub(crate) scale: Scale,
    pub(crate) show: &'a dyn Fn(f64) -> String,
    pub(crate) series: Vec<Series>,
}

/// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10_f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|it| *it >= rough).unwrap_or(10.0 * power)
}

impl Scale {
    /// The step between grid lines, and how many steps hold `most`.
    fn grid(self, most: f64) -> (f64, usize) {
        let most = if most > 0.0 { most.clamp(1e-12, 1e30) } else { 1.0 };
        let unit = match self {
            Self::Share => return (0.25, 4),
            Self::Rungs => return (1.0, most.ceil() as usize),
            Self::Bytes => 1024_f64.powf(most.log(1024.0).floor().max(0.0)),
            Self::Rate if most < 1.0 / 60.0 => 1.0 / 3600.0,
            Self::Rate if most < 1.0 => 1.0 / 60.0,
            Self::Seconds => {
                [86_400.0, 3600.0, 60.0].into_iter().find(|unit| most > 2.5 * unit).unwrap_or(1.0)
            }
            Self::Plain | Self::Rate => 1.0,
        };
        let step = round_step(most / unit / 5.0) * unit;
        (step, (most * 1.02 / step).ceil() as usize)
    }
}

impl<'a> Frame<'a> {
    /// For an axis of seconds.
    pub(crate) fn over_time(axis: Axis, describe: &'a dyn Fn(f64) -> String) -> Self {
        const STEPS: [u32; 17] =
            [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200];
        let rough = axis.0 / 7.0;
        let step = STEPS.into_iter().map(f64::from).find(|step| *step >= rough);
        let step = step.unwrap_or_else(|| round_step((rough / 86_400.0).max(1.0)) * 86_400.0);
        Self::in_steps(axis, step, &words::time, describe)
    }

    /// For an axis of plain numbers, which `describe` also labels.
    pub(crate) fn over_numbers(axis: Axis, describe: &'a dyn Fn(f64) -> String) -> Self {
        Self::in_steps(axis, round_step(axis.0 / 7.0), describe, describe)
    }

    /// For an axis of bytes, which `describe` also labels.
    pub(crate) fn over_bytes(axis: Axis, describe: &'a dyn Fn(f64) -> String) -> Self {
        Self::in_steps(axis, Scale::Bytes.grid(axis.0).0, describe, describe)
    }

    fn in_steps(
        axis: Axis,
        step: f64,
        label: &dyn Fn(f64) -> String,
        describe: &'a dyn Fn(f64) -> String,
    ) -> Self {
        let all = (0..8).map(|n| f64::from(n) * step).take_while(|at| *at <= axis.0);
        let ticks = all.map(|at| (axis.place(at), label(at))).collect();
        Self { axis, restarts: Vec::new(), ticks, describe }
    }

    /// The labels under a plot.
    pub(crate) fn labels(&self) -> Markup {
        html! {
            div.x {
                @for (place, text) in &self.ticks {
                    span style=(format!("left:{:.2}%", place * 100.0)) { (tidy(text)) }
                }
            }
        }
    }

    /// A drawing of `data`, over a grid of so many `levels`.
    fn drawing(&self, title: &str, levels: usize, data: Markup) -> Markup {
        let upright = |place: f64| format!("M{:.1} 0V{HEIGHT}", place * WIDTH);
        let mut grid = String::from_iter(self.ticks.iter().map(|(place, _)| upright(*place)));
        grid.extend(
            (0..levels).map(|n| format!("M0 {:.1}H{WIDTH}", HEIGHT * n as f64 / levels as f64)),
        );
        let restarts = String::from_iter(self.restarts.iter().copied().map(upright));
        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(tidy(title)) {
                path.grid d=(grid) {}
                path.restart d=(restarts) {}
                (data)
            }
        }
    }
}

impl Chart<'_> {
    /// Nothing, if there is nothing to plot.
    pub(crate) fn draw(mut self, frame: &Frame<'_>) -> Markup {
        self.series.retain(|series| !series.spans.is_empty());
        if self.series.iter().all(|series| series.stroke == Stroke::Limit) {
            return Markup::default();
        }
        let drawn = self.stacked();
        let most = |is_limit: bool| {
            let of_kind = self
                .series
                .iter()
                .zip(&drawn)
                .filter(|(it, _)| (it.stroke == Stroke::Limit) == is_limit);
            of_kind.flat_map(|(_, spans)| spans).map(|span| span.value).fold(0.0, f64::max)
        };
        // A limit far above the use would flatten it. The legend gives that limit.
        let (used, limit) = (most(false), most(true));
        let (step, levels) =
            self.scale.grid(if limit <= used * 8.0 { used.max(limit) } else { used });
        let top = step * levels as f64;

        // A higher layer is drawn first, and the lower ones over it.
        let (layers, lines): (Vec<_>, Vec<_>) =
            self.series.iter().zip(&drawn).partition(|(series, _)| series.stroke == Stroke::Layer);
        let data = html! {
            @for (series, spans) in layers.into_iter().rev().chain(lines) { (trace(series, spans, top)) }
            (self.readings(frame))
        };
        html! {
            figure {
                figcaption {
                    b { (tidy(self.title)) }
                    @for series in self.series.iter().filter(|series| !series.name.is_empty()) {
                        span.key.(series.colour) {
                            (tidy(&series.name))
                            @if series.stroke == Stroke::Limit && limit > top {
                                " (up to " ((self.show)(limit)) ", off the plot)"
                            }
                        }
                    }
                }
                div.plot {
                    @for level in 0..=levels {
                        span.y style={ "bottom:" (100 * level / levels) "%" } {
                            @if level == 0 { "0" } @else { ((self.show)(step * level as f64)) }
                        }
                    }
                    (frame.drawing(self.title, levels, data))
                }
                (frame.labels())
            }
        }
    }

    /// The spans of each series, with each layer raised by those before it.
    fn stacked(&self) -> Vec<Vec<Span>> {
        let mut floor: Vec<f64> = Vec::new();
        let raise = |series: &Series| {
            let mut spans = series.spans.clone();
            if series.stroke == Stroke::Layer {
                for (span, floor) in spans.iter_mut().zip(&floor) {
                    span.value += floor;
                }
                floor = spans.iter().map(|span| span.value).collect();
            }
            spans
        };
        self.series.iter().map(raise).collect()
    }

    fn readings(&self, frame: &Frame<'_>) -> Markup {
        let width = WIDTH / STRIPS as f64;
        let reading = |place: f64| {
            let mut text = tidy(&(frame.describe)(place * frame.axis.0));
            for series in &self.series {
                let span = series.spans.iter().find(|span| (span.from..=span.to).contains(&place));
                let name = if series.name.is_empty() { self.title } else { &series.name };
                if let Some(span) = span {
                    _ = write!(text, "\n{}: {}", tidy(name), (self.show)(span.value));
                }
            }
            text
        };
        html! {
            g.readings {
                @for strip in (0..STRIPS).map(|index| index as f64) {
                    rect x=(format!("{:.1}", strip * width)) width=(format!("{width:.1}")) height=(HEIGHT) {
                        title { (reading((strip + 0.5) / STRIPS as f64)) }
                    }
                }
            }
        }
    }
}

fn trace(series: &Series, spans: &[Span], top: f64) -> Markup {
    let is_level = !matches!(series.stroke, Stroke::Line | Stroke::Area);
    let (mut line, mut area) = (String::new(), String::new());
    for piece in spans.chunk_by(|_, next| !next.is_first) {
        let mut path = String::new();
        for span in piece {
            let (x, y) = (span.to * WIDTH, HEIGHT * (1.0 - (span.value / top).clamp(-1.0, 2.0)));
            let start = if is_level { span.from * WIDTH } else { x };
            _ = match (path.is_empty(), is_level) {
                (true, _) => write!(path, "M{start:.1} {y:.1}H{x:.1}"),
                (false, true) => write!(path, "V{y:.1}H{x:.1}"),
                (false, false) => write!(path, "L{x:.1} {y:.1}"),
            };
        }
        let left = if is_level { piece[0].from } else { piece[0].to } * WIDTH;
        _ = write!(area, "{path}V{HEIGHT}H{left:.1}Z");
        line += &path;
    }
    let path = |class: &str, data: &str| html! { path.(class).(series.colour) d=(data) {} };
    match series.stroke {
        Stroke::Line | Stroke::Limit => path("line", &line),
        Stroke::Area | Stroke::Steps => html! { (path("area", &area)) (path("line", &line)) },
        Stroke::Layer => path("layer", &area),
    }
}

/// A strip with a mark for each of `items`, or for the last of those that share a column.
pub(crate) fn lane<T>(
    frame: &Frame<'_>,
    (title, colour): (&str, &str),
    items: impl IntoIterator<Item = T>,
    at: impl Fn(&T) -> f64,
    describe: impl Fn(&T) -> String,
) -> Markup {
    let groups = frame.axis.group(items, &at);
    if groups.is_empty() {
        return Markup::default();
    }
    let marks = html! {
        g.marks.(colour) {
            @for group in &groups {
                @let last = &group[group.len() - 1];
                path d=(format!("M{:.1} 40V160", frame.axis.place(at(last)) * WIDTH)) {
                    title {
                        (tidy(&(frame.describe)(at(last)))) "\n" (tidy(&describe(last)))
                        @if group.len() > 1 { "\nand " (group.len() - 1) " before it" }
                    }
                }
            }
        }
    };
    html! { div.plot.lane { span.y { (title) } (frame.drawing(title, 0, marks)) } }
}

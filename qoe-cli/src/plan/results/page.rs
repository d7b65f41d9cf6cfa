//! The page that compares schedulers. Pure.

use maud::{Markup, html};
use rt_sched::{Period, Summary};

use super::cells::{self, amount, plain, time};
use super::{Results, Row};
use crate::page::axis::{Axis, Span};
use crate::page::chart::{Chart, Frame, Scale, Series, Stroke};
use crate::page::html::{document, join, section, table, tidy};

/// There are so many colours.
const MOST_LINES: usize = 8;
const MOST_BARS: usize = 24;
/// Finer than this, the lines of several schedulers cannot be told apart.
const MOST_POINTS: usize = 100;
/// Waits differ by orders of magnitude, so their axis is a ladder of these seconds.
const RUNGS: [f64; 10] =
    [0.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, DAY, 7.0 * DAY, 60.0 * DAY, 365.0 * DAY];
const DAY: f64 = 86_400.0;

pub(super) fn render(results: &Results) -> String {
    let (cells, words) = cells::for_people(&results.rows);
    let class = |index| if index < words { "" } else { "number" };
    let headings =
        Vec::from_iter(cells[0].iter().enumerate().map(|(n, it)| (it.as_str(), class(n))));
    let notes = html! {
        @if !results.notes.is_empty() {
            ul { @for note in &results.notes { li { (tidy(note)) } } }
        }
    };
    // A long sweep has plots of its own, and its first results stand for nothing.
    let is_long = results.rows.len() > MOST_LINES && cells::is_sweep(&results.rows);
    let rows = if is_long { &[] } else { &results.rows[..] };
    let shown = &rows[..rows.len().min(MOST_LINES)];
    let cut = (shown.len() < rows.len()).then(|| format!("the first {MOST_LINES} results"));
    let body = html! {
        header { h1 { (tidy(&results.title)) } }
        main.comparison {
            (section("Results", None, table(headings, cells[1..].iter().map(|row| ("", row)))))
            (section("Notes", None, notes))
            (results.plots)
            (section("At a glance", None, bars(rows)))
            (section("Who waits, and when", cut, join([waits(shown), load(shown)])))
        }
    };
    document(&results.title, body, "")
}

fn name(row: &Row) -> String {
    let labels = row.labels.iter().map(|(name, value)| format!(", {name} {}", plain(value)));
    row.summary.scheduler.clone() + &String::from_iter(labels)
}

/// A bar for each result, of those figures in which the results differ.
fn bars(rows: &[Row]) -> Markup {
    type Bar = (&'static str, fn(&Summary) -> f64, fn(f64) -> String);
    let figures: [Bar; 5] = [
        ("Mean wait", |it| it.mean_wait_s, time),
        ("Mean turnaround", |it| it.mean_turnaround_s, time),
        ("Jobs refused", |it| it.refused as f64, amount),
        (
            "Core-hours lost or spent on overheads",
            |it| it.lost_core_hours + it.overhead_core_hours,
            amount,
        ),
        ("Revenue", |it| it.revenue, amount),
    ];
    let draw = |(title, part, show): Bar| {
        let values = Vec::from_iter(rows.iter().map(|row| part(&row.summary)));
        let most = values.iter().copied().fold(0.0, f64::max);
        if rows.len() > MOST_BARS || values.iter().all(|value| show(*value) == show(most)) {
            return Markup::default();
        }
        html! {
            figure {
                figcaption { b { (title) } }
                div.bars {
                    @for (index, (row, &value)) in rows.iter().zip(&values).enumerate() {
                        span { (tidy(&name(row))) }
                        i class={ "c" (index.min(MOST_LINES - 1)) } style=(format!("width:{:.1}%", 100.0 * value / most)) {}
                        span.number { (show(value)) }
                    }
                }
            }
        }
    };
    join(figures.map(draw))
}

/// The line number `index` of a plot, through `points` along `axis`.
pub(crate) fn line(
    name: String,
    index: usize,
    axis: Axis,
    points: impl Iterator<Item = (f64, f64)>,
) -> Series {
    let mut last = None;
    let span = |(at, value)| {
        let to = axis.place(at);
        Span { from: last.replace(to).unwrap_or(to), to, value, is_first: false }
    };
    let pattern = ["", " dashed", " dotted"][index / MOST_LINES % 3];
    let colour = format!("c{}{pattern}", index % MOST_LINES);
    Series { name, colour, stroke: Stroke::Line, spans: points.map(span).collect() }
}

/// A plot of `series` whose values are seconds of waiting.
pub(crate) fn wait_chart(title: &str, mut series: Vec<Series>, frame: &Frame<'_>) -> Markup {
    // Between two rungs the scale is that of ln(1 + seconds), and the last stretch goes on for ever.
    let stretch = |index: usize| {
        let index = index.min(RUNGS.len() - 2);
        (index as f64, RUNGS[index].ln_1p(), RUNGS[index + 1].ln_1p() - RUNGS[index].ln_1p())
    };
    for span in series.iter_mut().flat_map(|series| &mut series.spans) {
        let (rung, low, height) = stretch(RUNGS[1..].partition_point(|it| *it <= span.value));
        span.value = rung + (span.value.ln_1p() - low) / height;
    }
    let show = |level: f64| {
        let (rung, low, height) = stretch(level as usize);
        time((low + (level - rung) * height).exp_m1())
    };
    Chart { title, scale: Scale::Rungs, show: &show, series }.draw(frame)
}

fn waits(rows: &[Row]) -> Markup {
    let axis = Axis(100.0);
    let series = rows.iter().enumerate().map(|(index, row)| {
        let waits = row.summary.wait_percentiles.iter().map(|wait| wait.as_secs_f64());
        line(name(row), index, axis, (0..).map(f64::from).zip(waits))
    });
    if rows.iter().all(|row| row.summary.max_wait_s == 0.0) {
        return Markup::default();
    }
    let frame = Frame::over_numbers(axis, &|percent| format!("{percent:.0}%"));
    wait_chart("The wait that a share of the jobs did not exceed", series.collect(), &frame)
}

fn load(rows: &[Row]) -> Markup {
    let axis = Axis(rows.iter().map(|row| row.summary.makespan_s).fold(0.0, f64::max));
    let frame = Frame::over_time(axis, &time);
    let chart = |title, part: fn(&Period) -> f64| {
        let series = rows.iter().enumerate().map(|(index, row)| {
            let (timeline, end) = (&row.summary.timeline, row.summary.makespan_s);
            let width = timeline.len().div_ceil(MOST_POINTS).max(1);
            let ends =
                timeline.iter().step_by(width).skip(1).map(|it| it.from.as_secs_f64()).chain([end]);
            let points = timeline.chunks(width).zip(ends).map(|(periods, end)| {
                let mean = periods.iter().map(part).sum::<f64>() / periods.len() as f64;
                (periods[0].from.as_secs_f64().midpoint(end), mean)
            });
            line(name(row), index, axis, points)
        });
        let series = Vec::from_iter(series);
        let is_flat = series.iter().flat_map(|it| &it.spans).all(|span| span.value == 0.0);
        let chart = Chart { title, scale: Scale::Plain, show: &amount, series };
        if is_flat { Markup::default() } else { chart.draw(&frame) }
    };
    join([chart("Jobs waiting", |it| it.waiting), chart("Cores in use", |it| it.cores)])
}

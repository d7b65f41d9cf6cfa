//! Plots of a scenario's results against the first name of its sweep. Pure.

use maud::Markup;
use rt_sched::Summary;
use rt_sched::scenario::Row;

use super::results::{amount, line, percent, time};
use crate::page::axis::Axis;
use crate::page::chart::{Chart, Frame, Scale};
use crate::page::html::{join, section};

/// Each combination of the other names has a panel of plots.
const MOST_PANELS: usize = 8;
const MOST_TICKS: usize = 12;

type Figure = (&'static str, fn(&Summary) -> f64, fn(f64) -> String, Scale);

const FIGURES: [Figure; 6] = [
    ("Revenue", |it| it.revenue, amount, Scale::Plain),
    ("Requests refused", |it| it.refused as f64, amount, Scale::Plain),
    ("Mean wait", |it| it.mean_wait_s, time, Scale::Seconds),
    ("Mean turnaround", |it| it.mean_turnaround_s, time, Scale::Seconds),
    (
        "Core-hours lost or spent on overheads",
        |it| it.lost_core_hours + it.overhead_core_hours,
        amount,
        Scale::Plain,
    ),
    ("Utilisation", |it| it.utilisation, percent, Scale::Share),
];

/// `rows` has so many `schedulers` for each point, and its first name changes fastest.
pub(super) fn plots(rows: &[Row], schedulers: usize) -> Markup {
    if rows[0].values.is_empty() {
        return Markup::default();
    }
    let panels = Vec::from_iter(rows.chunk_by(|a, b| a.values[1..] == b.values[1..]));
    let draw = |(index, rows): (usize, &&[Row])| {
        let (name, others) = (&rows[0].values[0].0, &rows[0].values[1..]);
        let others =
            String::from_iter(others.iter().map(|(name, it)| format!(", with {name} {it}")));
        let is_last_shown = index + 1 == MOST_PANELS && panels.len() > MOST_PANELS;
        let cut = is_last_shown
            .then(|| format!("{} more are only in the table", panels.len() - MOST_PANELS));
        section(&format!("By {name}{others}"), cut, panel(rows.chunks(schedulers).collect()))
    };
    join(panels.iter().take(MOST_PANELS).enumerate().map(draw))
}

/// A plot of each figure that varies, with a line for each scheduler.
fn panel(points: Vec<&[Row]>) -> Markup {
    if points.len() < 2 {
        return Markup::default();
    }
    // Numbers stand at their distances, and anything else evenly in its order.
    let value = |point: &[Row]| point[0].values[0].1.clone();
    let number = |point: &&[Row]| {
        value(point).trim_end_matches('%').parse().ok().filter(|it: &f64| it.is_finite())
    };
    let numbers: Option<Vec<f64>> = points.iter().map(number).collect();
    let places = numbers.unwrap_or_else(|| (0..points.len()).map(|at| at as f64).collect());
    let least = places.iter().copied().fold(f64::INFINITY, f64::min);
    let mut points = Vec::from_iter(places.iter().map(|at| at - least).zip(points));
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let axis = Axis(points[points.len() - 1].0);

    let mut ticks =
        Vec::from_iter(points.iter().map(|(at, point)| (axis.place(*at), value(point))));
    ticks.dedup_by(|next, kept| next.0 - kept.0 < 1.0 / MOST_TICKS as f64);
    // The pointer shows the point that ends the stretch under it.
    let describe = |at: f64| {
        let (_, point) = points[points.partition_point(|it| it.0 < at).min(points.len() - 1)];
        format!("{} {}", point[0].values[0].0, value(point))
    };
    let frame = Frame { axis, restarts: Vec::new(), ticks, describe: &describe };
    let chart = |(title, of, show, scale): Figure| {
        let first = show(of(&points[0].1[0].summary));
        if points.iter().flat_map(|it| it.1).all(|row| show(of(&row.summary)) == first) {
            return Markup::default();
        }
        let series = (0..points[0].1.len()).map(|index| {
            // A scheduler can itself be swept.
            let mut names = Vec::from_iter(points.iter().map(|it| &*it.1[index].summary.scheduler));
            names.dedup();
            let figures = points.iter().map(|(at, point)| (*at, of(&point[index].summary)));
            line(names.join(", "), index, axis, figures)
        });
        Chart { title, scale, show: &show, series: series.collect() }.draw(&frame)
    };
    join(FIGURES.map(chart))
}

//! Chooses what the page plots, for a job and for a supervisor. Pure.

use maud::{Markup, html};
use rt_control::WorkUnit;

use super::history::{History, Member, Point, Remark, Save, Topic};
use super::series::Summary;
use super::{brief, clock};
use crate::page::axis::Axis;
use crate::page::chart::{Chart, Frame, Scale, Series, Stroke, lane};
use crate::page::html::join;
use crate::watch::words;

/// So many of a supervisor's jobs get a colour of their own. The last colour is for the others.
const COLOURED: usize = 7;
/// More restarts than this would hide the plot.
const MARKED_RESTARTS: usize = 60;

type Part = fn(&Point) -> Option<f64>;

fn share(point: &Point) -> Option<f64> {
    Some((point.done? / point.total?).clamp(0.0, 1.0))
}

fn size(bytes: f64) -> String {
    words::bytes(bytes as u64)
}

pub(super) fn draw(history: &History) -> Markup {
    let axis = Axis(history.span());
    let restarts = history.runs.iter().skip(1).filter(|_| history.runs.len() <= MARKED_RESTARTS);
    let describe = |at| format!("{} ({} UTC)", words::time(at), clock(history.time_at(at)));
    let frame = Frame {
        restarts: restarts.map(|run| axis.place(run.offset)).collect(),
        ..Frame::over_time(axis, &describe)
    };
    let charts =
        if history.is_supervisor() { of_jobs(history, &frame) } else { of_job(history, &frame) };
    join([charts, lanes(history, &frame)])
}

fn series(
    frame: &Frame<'_>,
    points: &[Point],
    (name, colour): (&str, &str),
    stroke: Stroke,
    summary: Summary,
    part: Part,
) -> Series {
    let spans = frame.axis.thin(points, summary, part);
    Series { name: name.to_owned(), colour: colour.to_owned(), stroke, spans }
}

fn of_job(history: &History, frame: &Frame<'_>) -> Markup {
    use Stroke::{Area, Limit, Line, Steps};
    use Summary::{Last, Mean, Peak};

    let of = |look, stroke, summary, part: Part| {
        series(frame, &history.points, look, stroke, summary, part)
    };
    let unit = history.status.progress.unit;
    let (work, pace) =
        (|amount| words::work(unit, amount), |rate| words::pace(unit, rate).replace(".0/", "/"));
    let is_io = unit == Some(WorkUnit::IoBytes);
    let progress = match history.points.last().and_then(share) {
        Some(_) => Chart {
            title: "Progress",
            scale: Scale::Share,
            show: &words::cores,
            series: vec![of(("", "c0"), Area, Last, share)],
        },
        None => Chart {
            title: if is_io { "Bytes read and written" } else { "Work done" },
            scale: if is_io { Scale::Bytes } else { Scale::Plain },
            show: &work,
            series: vec![of(("", "c0"), Area, Last, |it| it.done)],
        },
    };
    let rate = Chart {
        title: "Pace",
        scale: if is_io { Scale::Bytes } else { Scale::Rate },
        show: &pace,
        series: vec![of(("", "c0"), Steps, Mean, |it| it.rate)],
    };
    let cpu = Chart {
        title: "CPU",
        scale: Scale::Plain,
        show: &percent,
        series: vec![
            of(("used", "c2"), Steps, Mean, |it| it.cpu),
            of(("ready to use", "c7"), Line, Mean, |it| it.cpu_wanted),
            of(("limit", "limit"), Limit, Mean, |it| it.cpu_limit),
        ],
    };
    let memory = Chart {
        title: "Memory",
        scale: Scale::Bytes,
        show: &size,
        series: vec![
            of(("resident", "c3"), Area, Peak, |it| it.memory),
            of(("elastic heaps", "c1"), Line, Peak, |it| it.heap),
            of(("limit", "limit"), Limit, Peak, |it| it.memory_limit),
        ],
    };
    // Work that is counted in CPU time says nothing that the plot of CPU does not.
    let has_work =
        unit != Some(WorkUnit::CpuSeconds) && history.points.iter().any(|it| it.done > Some(0.0));
    let charts = [progress, rate, cpu, memory].into_iter().skip(if has_work { 0 } else { 2 });
    join(charts.map(|chart| chart.draw(frame)))
}

/// The plot of an idle job has steps of less than one per cent.
fn percent(cores: f64) -> String {
    if cores < 0.095 { format!("{}%", (cores * 1e4).round() / 100.0) } else { words::cores(cores) }
}

fn of_jobs(history: &History, frame: &Frame<'_>) -> Markup {
    let cost = |member: &Member| {
        member.points.iter().map(|(_, it)| it.cpu.unwrap_or(0.0) * it.interval).sum()
    };
    let mut members: Vec<(f64, &Member)> =
        history.members.iter().map(|it| (cost(it), it)).collect();
    members.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut members = Vec::from_iter(members.into_iter().map(|(_, member)| member));
    let others = members.split_off(members.len().min(COLOURED));
    members.sort_by_key(|member| &member.last.name);
    let mut groups = Vec::from_iter(members.iter().map(|it| (it.last.name.clone(), vec![*it])));
    groups.extend((!others.is_empty()).then(|| (format!("{} more", others.len()), others)));

    let stack = |title, scale, show, part: Part, budget: Part| {
        let layer = |(index, (name, group)): (usize, &(String, Vec<&Member>))| {
            // The field `cpu` carries the group's sum at each of the supervisor's samples.
            let mut sums =
                Vec::from_iter(history.points.iter().map(|it| Point { cpu: Some(0.0), ..*it }));
            for (at, point) in group.iter().flat_map(|member| &member.points) {
                sums[*at].cpu = sums[*at].cpu.map(|sum| sum + part(point).unwrap_or(0.0));
            }
            series(frame, &sums, (name, &format!("c{index}")), Stroke::Layer, Summary::Mean, |it| {
                it.cpu
            })
        };
        let mut all = Vec::from_iter(groups.iter().enumerate().map(layer));
        all.retain(|layer| layer.spans.iter().any(|span| span.value > 0.0));
        all.push(series(
            frame,
            &history.points,
            ("budget", "limit"),
            Stroke::Limit,
            Summary::Mean,
            budget,
        ));
        Chart { title, scale, show, series: all }.draw(frame)
    };
    let line = |(index, member): (usize, &&Member)| {
        let points = Vec::from_iter(member.points.iter().map(|(_, point)| *point));
        series(
            frame,
            &points,
            (&member.last.name, &format!("c{index}")),
            Stroke::Line,
            Summary::Last,
            share,
        )
    };
    let series = members.iter().enumerate().map(line).collect();
    join([
        Chart { title: "Progress", scale: Scale::Share, show: &words::cores, series }.draw(frame),
        stack("CPU allocated", Scale::Plain, &percent, |it| it.cpu_limit, |it| it.cpu_limit),
        stack("CPU used", Scale::Plain, &percent, |it| it.cpu, |it| it.cpu_limit),
        stack("Memory used", Scale::Bytes, &size, |it| it.memory, |it| it.memory_limit),
    ])
}

fn lanes(history: &History, frame: &Frame<'_>) -> Markup {
    let describe = |save: &&Save| {
        format!(
            "checkpoint {}: {}, a pause of {}, durable after {}",
            save.generation,
            words::bytes(save.bytes),
            brief(save.pause_s),
            brief(save.durable_after_s)
        )
    };
    let remarks = |look, topic: Topic| {
        let all = history.remarks.iter().filter(|remark| remark.topic == topic);
        lane(frame, look, all, |remark: &&Remark| remark.at, |remark| remark.text.clone())
    };
    let lanes = join([
        lane(frame, ("checkpoints", "c0"), &history.saves, |save| save.at, describe),
        remarks(("decisions", "c2"), Topic::Decision),
        remarks(("pace", "c7"), Topic::Pace),
        remarks(("warnings", "c1"), Topic::Warning),
    ]);
    html! {
        @if !lanes.0.is_empty() {
            figure { figcaption { b { "Events" } } (lanes) (frame.labels()) }
        }
    }
}

//! Puts the page together. Pure.

use maud::{Markup, html};
use rt_control::{Kind, State, Time};

use super::advice::{Advice, mean, peak};
use super::history::{History, Member, Remark, Run, Topic};
use super::worth::Worth;
use super::{Totals, brief, clock, plots};
use crate::page::html::{document, join, listing, section, table, tidy, tile};
use crate::watch::words::{self, UNKNOWN};

/// A table has only so many of its latest rows.
const ROWS: usize = 200;

pub(super) fn render(
    history: &History,
    totals: &Totals,
    advice: &Advice,
    worth: Option<&Worth>,
    now: Time,
) -> String {
    let status = &history.status;
    let state = words::state(status);
    let about = [history.command.as_deref(), status.identity.dir.as_deref()].into_iter().flatten();
    let axis = match history.runs.len() {
        1 => "by run time".to_owned(),
        runs => format!("by run time, over {runs} runs laid end to end"),
    };
    // Apart, so that frequent decisions do not push a rare warning out.
    let (warnings, decisions): (Vec<&Remark>, Vec<&Remark>) =
        history.remarks.iter().partition(|remark| remark.topic == Topic::Warning);
    let body = html! {
        header {
            h1 { (tidy(&status.name)) " " span.state.(state) { (state) } }
            @for text in about { p { code { (tidy(text)) } } }
        }
        div.tiles { (tiles(history, totals)) }
        (section("What to request next time", None, requests(advice)))
        (section("How it went", Some(axis), plots::draw(history)))
        (section("What memory is worth to it", None, worth.map(Worth::draw).unwrap_or_default()))
        (section("Jobs", cut(history.members.len()), members(&history.members)))
        (section("Warnings", cut(warnings.len()), remarks(&warnings)))
        (section("Decisions", cut(decisions.len()), remarks(&decisions)))
        (section("Runs", cut(history.runs.len()), runs(&history.runs)))
    };
    document(&format!("{}: a qoe report", status.name), body, &format!(" at {} UTC", clock(now)))
}

fn cut(rows: usize) -> Option<String> {
    (rows > ROWS).then(|| format!("the latest {ROWS} of {rows}"))
}

fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or_else(|| UNKNOWN.to_owned())
}

fn tiles(history: &History, totals: &Totals) -> Markup {
    let status = &history.status;
    let unit = status.progress.unit;
    let progress =
        words::progress(status).filter(|_| status.progress.done > Some(0.0)).map(|progress| {
            let share = status.progress.done.zip(status.progress.total);
            let share = share.map(|(done, total)| {
                format!("{} of {}", words::work(unit, done), words::work(unit, total))
            });
            tile(
                "progress",
                &progress,
                &words::eta(status).map(|eta| eta + " left").or(share).unwrap_or_default(),
            )
        });
    let jobs = history.is_supervisor().then(|| {
        let count = history.members.len().max(status.jobs.len());
        tile("jobs", &count.to_string(), &words::census(&status.jobs))
    });
    let runs = match (history.runs.len(), totals.lost_s) {
        (1, _) => "in one run".to_owned(),
        (runs, ..1.0) => format!("in {runs} runs"),
        (runs, lost) => format!("in {runs} runs; {} lost", words::time(lost)),
    };
    let cpu = totals.mean_cpu_cores.zip(totals.cpu_s).map(|(mean, all)| {
        tile("mean CPU", &words::cores(mean), &format!("{} in all", words::time(all)))
    });
    let memory = totals.peak_memory_bytes.map(|most| {
        let usual =
            mean(&history.points, |it| it.memory).map(|it| words::bytes(it as u64) + " on average");
        tile("peak memory", &words::bytes(most), &usual.unwrap_or_default())
    });
    let saves = (status.kind == Kind::Linked).then(|| {
        let last = history.saves.last();
        let note = last
            .map(|last| format!("{}; paused {}", words::bytes(last.bytes), brief(totals.pause_s)));
        tile("checkpoints", &totals.checkpoints.to_string(), &note.unwrap_or_default())
    });
    let time = Some(tile("run time", &words::time(totals.elapsed_s), &runs));
    join([progress, jobs, time, cpu, memory, saves].into_iter().flatten())
}

fn requests(advice: &Advice) -> Markup {
    let rows = advice
        .reasons
        .iter()
        .map(|it| ("", [it.resource.to_owned(), it.request.clone(), it.why.clone()]));
    html! {
        (table([("", "tight"), ("request", "tight strong"), ("why", "")], rows))
        @if advice.policy.is_some() || advice.sbatch.is_some() {
            div.listings {
                @if let Some(policy) = &advice.policy { (listing("in a policy file", policy)) }
                @if let Some(options) = &advice.sbatch { (listing("for sbatch", options)) }
            }
        }
    }
}

fn members(members: &[Member]) -> Markup {
    let row = |member: &Member| {
        let points = Vec::from_iter(member.points.iter().map(|(_, point)| *point));
        let texts = [
            member.last.name.clone(),
            words::state(&member.last).to_owned(),
            or_unknown(words::progress(&member.last)),
            or_unknown(mean(&points, |it| it.cpu_limit).map(words::cores)),
            or_unknown(mean(&points, |it| it.cpu).map(words::cores)),
            or_unknown(peak(&points, |it| it.memory).map(|it| words::bytes(it as u64))),
        ];
        (trouble(member.last.state), texts)
    };
    let headings = [
        ("job", ""),
        ("last seen", ""),
        ("progress", "number"),
        ("mean CPU allocated", "number"),
        ("mean CPU used", "number"),
        ("peak memory", "number"),
    ];
    table(headings, members[members.len().saturating_sub(ROWS)..].iter().map(row))
}

fn remarks(remarks: &[&Remark]) -> Markup {
    let row = |remark: &&Remark| {
        let class = if remark.topic == Topic::Warning { "trouble" } else { "" };
        (class, [clock(remark.time), words::time(remark.at), remark.text.clone()])
    };
    let headings = [("time (UTC)", "tight"), ("run time", "tight number"), ("what, and why", "")];
    table(headings, remarks.iter().rev().take(ROWS).map(row))
}

fn trouble(state: State) -> &'static str {
    if matches!(state, State::Killed | State::Failed | State::Silent) { "trouble" } else { "" }
}

fn runs(runs: &[Run]) -> Markup {
    let row = |(index, run): (usize, &Run)| {
        let ending = match (&run.message, run.exit_status) {
            (Some(message), _) => message.clone(),
            (None, Some(status @ 1..)) => {
                format!("{}, with exit status {status}", run.state.name())
            }
            _ if run.lost_s >= 1.0 => {
                format!("{}, which lost {} of work", run.state.name(), words::time(run.lost_s))
            }
            _ => run.state.name().to_owned(),
        };
        let from = run.resumed_from.map_or("the start".to_owned(), |it| format!("checkpoint {it}"));
        let (host, length) = (or_unknown(run.host.clone()), words::time(run.elapsed_s));
        (
            trouble(run.state),
            [(index + 1).to_string(), clock(run.started), host, from, length, ending],
        )
    };
    let headings = [
        ("run", "tight number"),
        ("started (UTC)", "tight"),
        ("host", "tight"),
        ("from", "tight"),
        ("ran for", "tight number"),
        ("outcome", ""),
    ];
    table(headings, runs.iter().enumerate().rev().take(ROWS).map(row))
}

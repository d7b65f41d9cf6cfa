//! What the fields of a job mean in Slurm's logs, and the file of `jobcomp/filetxt`.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::dates::{Dates, Reading};
use super::tally::{Entry, Row};
use crate::input::{Error, clock, out_of_memory, quoted};
use crate::model::Span;

pub(super) const COMMAND: &str = "run `sacct --allusers --allocations --duplicates --parsable2 --starttime DATE \
    --format JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NNodes,AllocCPUS,ReqMem`";
/// Slurm gives this limit to a job that had none, when it backfills it.
const NO_LIMIT: Span = Span::secs(365 * 86_400);
const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Id,
    State,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    Limit,
    /// What it was given, and what it asked for, as `cpu=4,mem=2G`.
    Given,
    Asked,
    Cpus,
    Nodes,
    Memory,
}

/// What `sacct` calls each [`Field`], the best name first.
pub(super) const NAMES: [&[&str]; 13] = [
    &["JobID", "JobIDRaw"],
    &["State"],
    &["Submit"],
    &["Eligible"],
    &["Start"],
    &["End"],
    &["Elapsed", "ElapsedRaw"],
    &["Timelimit", "TimelimitRaw"],
    &["AllocTRES"],
    &["ReqTRES"],
    &["AllocCPUS", "NCPUS", "ReqCPUS"],
    &["NNodes", "AllocNodes", "ReqNodes"],
    &["ReqMem"],
];

/// What the completion file calls those that it has.
const KEYS: [(&str, Field); 10] = [
    ("JobId", Field::Id),
    ("JobState", Field::State),
    ("SubmitTime", Field::Submit),
    ("EligibleTime", Field::Eligible),
    ("StartTime", Field::Start),
    ("EndTime", Field::End),
    ("TimeLimit", Field::Limit),
    ("Tres", Field::Asked),
    ("ProcCnt", Field::Cpus),
    ("NodeCnt", Field::Nodes),
];

/// The text of each [`Field`]: empty if it is missing.
pub(super) type Texts<'a> = [&'a str; NAMES.len()];

/// What the rows so far have told.
pub(super) struct Seen {
    pub(super) dates: Dates,
    /// The runs, so that dumps of overlapping times can be joined.
    runs: HashSet<u64>,
    /// The jobs that changed their size, and go on in a later row.
    resized: HashSet<String>,
}

impl Seen {
    pub(super) fn new(dates: Dates) -> Self {
        Self { dates, runs: HashSet::new(), resized: HashSet::new() }
    }
}

/// What a log with these fields lacks, if anything.
pub(super) fn lack(has: [bool; NAMES.len()]) -> Option<&'static str> {
    let has = |field| has[field as usize];
    let needs = [
        (has(Field::Id), "JobID"),
        (has(Field::Submit), "Submit"),
        (has(Field::Elapsed) || (has(Field::Start) && has(Field::End)), "Elapsed"),
        (has(Field::Cpus) || has(Field::Given) || has(Field::Asked), "AllocCPUS"),
    ];
    needs.into_iter().find(|(is_met, _)| !is_met).map(|(_, name)| name)
}

pub(super) fn is_unknown(text: &str) -> bool {
    let words = ["", "Unknown", "None", "N/A", "UNLIMITED", "Partition_Limit", "INVALID"];
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The value of `text`, or `None` if Slurm has none.
fn value<T>(
    field: Field,
    text: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let refuse = || {
        let cause = format!("{} is no value of {}", quoted(text), NAMES[field as usize][0]);
        let remedy = match field {
            Field::Submit | Field::Eligible | Field::Start | Field::End => {
                "write times as in 2026-03-02T09:00:00, as sacct does without SLURM_TIME_FORMAT"
            }
            _ => "mend or remove the line",
        };
        Error::new(cause, remedy)
    };
    if is_unknown(text) { Ok(None) } else { parse(text).map(Some).ok_or_else(refuse) }
}

/// A number whose K, M, G, T or P is a power of 1024. A bare one counts in units of `bare`.
fn scaled(text: &str, bare: f64) -> Option<f64> {
    let power = "KMGTP".find(text.chars().next_back()?.to_ascii_uppercase());
    let (number, unit) = match power {
        Some(power) => (&text[..text.len() - 1], 1024_f64.powi(power as i32 + 1)),
        None => (text, bare),
    };
    number.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0).map(|it| it * unit)
}

/// A time limit that sacct's table has cut, as in `14-00:00:+`. Limits are whole minutes, so only
/// zeros are lost.
pub(super) fn cut_limit(text: &str) -> Option<Span> {
    let text = text.strip_suffix('+')?;
    if text == "Partition" {
        return Some(NO_LIMIT);
    }
    let (hours, rest) = text.split_once(':')?;
    clock(&format!("{hours}:{}:00", rest.get(..2)?))
}

/// The job in one row of either log.
pub(super) fn row(texts: Texts, seen: &mut Seen) -> Result<Row, Error> {
    let text = |field| texts[field as usize];
    let state = text(Field::State).split([' ', '+']).next().unwrap_or_default();
    let is_in = |states: &[&str]| states.iter().any(|it| it.eq_ignore_ascii_case(state));
    if NAMES[0].iter().any(|name| name.eq_ignore_ascii_case(text(Field::Id))) {
        return Ok(Row::Skip("a repeated header"));
    }
    if text(Field::Id).contains('.') {
        return Ok(Row::Skip("a step of a job"));
    }
    if is_in(&["REVOKED"]) {
        return Ok(Row::Skip("ran on another cluster"));
    }
    let mut time = |field| match text(field).parse() {
        // As with `SLURM_TIME_FORMAT=%s`.
        Ok(seconds) => Ok(Some(Reading::since_1970(seconds))),
        Err(_) if is_unknown(text(field)) => Ok(None),
        Err(_) => seen.dates.read(text(field)).and_then(|it| value(field, text(field), |_| it)),
    };
    let (submit, start, end) = (time(Field::Submit)?, time(Field::Start)?, time(Field::End)?);
    let says_unknown = |field| !text(field).is_empty() && is_unknown(text(field));
    // The completion file calls a run that was requeued PENDING, and gives its end.
    if says_unknown(Field::Start) || (is_in(&["PENDING"]) && end.is_none()) {
        return Ok(Row::Skip("never started"));
    }
    if says_unknown(Field::End) || is_in(&["RUNNING", "SUSPENDED"]) {
        return Ok(Row::Skip("still running"));
    }
    // A bare run time is in seconds, and a bare limit in minutes.
    let span = |field, unit| {
        let bare = |text: &str| text.parse().ok().map(|count| Span::secs(count) * unit);
        value(field, text(field), |it| clock(it).or_else(|| bare(it)).or_else(|| cut_limit(it)))
    };
    let (eligible, elapsed) = (time(Field::Eligible)?, span(Field::Elapsed, 1)?);
    let [submit, eligible, start, end] = seen.dates.settle([submit, eligible, start, end], elapsed);
    let Some(submit) = submit else { return Ok(Row::Skip("no time of submission")) };
    // A job that is held, or waits for another, is not yet the scheduler's to start.
    let eligible = eligible.filter(|&eligible| start.is_none_or(|it| eligible <= it));
    let submit = eligible.map_or(submit, |eligible| eligible.max(submit));
    // What is left of a job after a change of size did not wait.
    let goes_on = seen.resized.remove(text(Field::Id));
    let submit = start.filter(|_| goes_on).unwrap_or(submit);
    if is_in(&["RESIZING"]) {
        seen.resized.insert(text(Field::Id).to_owned());
    }
    let work = elapsed.or(start.zip(end).map(|(start, end)| end - start));
    // A job holds what it was given, which on nodes of its own is more than it asked for.
    let amount = |name: &str, field, own: &str, bare, times: f64| {
        let listed = |list: Field| {
            let mut pairs = texts[list as usize].split(',').filter_map(|pair| pair.split_once('='));
            let found = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name));
            value(list, found.map_or("", |(_, it)| it), |it| scaled(it, bare))
        };
        let own = value(field, own, |it| scaled(it, bare))?.map(|each| each * times);
        let amounts = [listed(Field::Given)?, own, listed(Field::Asked)?];
        Ok::<_, Error>(amounts.into_iter().flatten().find(|it| *it > 0.0))
    };
    let cores = amount("cpu", Field::Cpus, text(Field::Cpus), 1.0, 1.0)?.unwrap_or(0.0).round();
    // A range of nodes is a request, and says nothing of where the job ran.
    let nodes = if text(Field::Nodes).contains('-') { "" } else { text(Field::Nodes) };
    let nodes = amount("node", Field::Nodes, nodes, 1.0, 1.0)?;
    // Before 21.08, ReqMem ends in `c` for each CPU or `n` for each node. `0?` is no request.
    let (memory, times) = match text(Field::Memory) {
        all if is_unknown(all) => (all, 1.0),
        each if each.ends_with('c') => (each.trim_end_matches('c'), cores),
        each if each.ends_with('n') => (each.trim_end_matches('n'), nodes.unwrap_or(1.0)),
        all => (all.trim_end_matches('?'), 1.0),
    };
    let memory = amount("mem", Field::Memory, memory, MIB, times)?.unwrap_or(0.0);
    let entry = Entry {
        submit,
        work: work.unwrap_or_default(),
        estimate: span(Field::Limit, 60)?.filter(|&limit| Span::ZERO < limit && limit < NO_LIMIT),
        cores,
        memory: memory as u64,
        nodes: nodes.map(|nodes| nodes.round() as u64),
        wait: start.map(|start| start - submit),
        is_interrupted: is_in(&["TIMEOUT", "PREEMPTED", "NODE_FAIL", "REQUEUED", "PENDING"]),
        terms: None,
    };
    let run = (text(Field::Id), start.unwrap_or(submit), entry.work);
    seen.runs.try_reserve(1).map_err(out_of_memory)?;
    let is_new = seen.runs.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(run));
    Ok(if is_new { Row::Job(entry) } else { Row::Skip("the same as an earlier row") })
}

pub(super) fn is_completion(line: &str) -> bool {
    line.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("JobId="))
}

/// The job in a line of `Name=value` pairs.
pub(super) fn completion(line: &str, seen: &mut Seen) -> Result<Row, Error> {
    let mut texts = [""; NAMES.len()];
    // A job's name may hold spaces and pairs. It stands before every field that counts but the id.
    for (key, text) in line.split(' ').filter_map(|pair| pair.split_once('=')) {
        match KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
            Some((_, Field::Id)) if !texts[Field::Id as usize].is_empty() => {}
            Some(&(_, field)) => texts[field as usize] = text,
            None => {}
        }
    }
    let Some(name) = lack(texts.map(|text| !text.is_empty())) else { return row(texts, seen) };
    let cause = match name {
        "JobID" => "the line has no JobId",
        "Submit" => "the line has no SubmitTime: it is cut short, or from a Slurm that is too old",
        "Elapsed" => "the line lacks StartTime or EndTime",
        _ => "the line has no ProcCnt",
    };
    Err(Error::new(cause, "mend or remove the line"))
}

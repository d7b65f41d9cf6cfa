//! All the runs of a folder, laid end to end on one axis of run time: [`History`].
//!
//! The time between runs is left out. A week in a queue would otherwise dwarf an hour's work.

use std::collections::HashMap;
use std::path::Path;

use rt_control::{
    Entry, Error, Event, JobSample, Kind, Sample, State, Status, Time, WorkUnit,
    event::{Problem, Started},
    logs,
};
use rt_policy::CostCurve;
use serde::Serialize;

use crate::watch::words;

/// A last sample can follow the one before it too closely to give a rate.
const SHORTEST_INTERVAL_S: f64 = 0.2;

/// One start of the program.
#[derive(Clone, Default, Serialize)]
pub(super) struct Run {
    pub(super) started: Time,
    pub(super) elapsed_s: f64,
    pub(super) host: Option<String>,
    /// The checkpoint that it went on from.
    pub(super) resumed_from: Option<u64>,
    pub(super) state: State,
    pub(super) exit_status: Option<u8>,
    pub(super) message: Option<String>,
    #[serde(skip)]
    pub(super) out_of_memory: bool,
    /// The time after its last checkpoint, if it ended without one.
    pub(super) lost_s: f64,
    #[serde(skip)]
    pub(super) offset: f64,
}

/// A sample, with the rates over the interval that it ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    pub(super) run: usize,
    pub(super) at: f64,
    pub(super) interval: f64,
    pub(super) done: Option<f64>,
    pub(super) total: Option<f64>,
    pub(super) rate: Option<f64>,
    pub(super) cpu: Option<f64>,
    /// What it would have used, had no other program wanted the cores.
    pub(super) cpu_wanted: Option<f64>,
    pub(super) cpu_limit: Option<f64>,
    pub(super) memory: Option<f64>,
    pub(super) memory_limit: Option<f64>,
    pub(super) heap: Option<f64>,
}

pub(super) struct Save {
    pub(super) run: usize,
    pub(super) at: f64,
    pub(super) generation: u64,
    pub(super) bytes: u64,
    pub(super) pause_s: f64,
    pub(super) durable_after_s: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    Decision,
    Pace,
    Warning,
}

pub(super) struct Remark {
    pub(super) run: usize,
    pub(super) at: f64,
    pub(super) time: Time,
    pub(super) topic: Topic,
    pub(super) text: String,
}

/// One of a supervisor's jobs.
pub(super) struct Member {
    /// As it was last seen.
    pub(super) last: Status,
    /// Each with the index of the supervisor's point. Its limits are its allocation.
    pub(super) points: Vec<(usize, Point)>,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) status: Status,
    /// The program and its arguments.
    pub(super) command: Option<String>,
    pub(super) runs: Vec<Run>,
    pub(super) points: Vec<Point>,
    pub(super) saves: Vec<Save>,
    pub(super) remarks: Vec<Remark>,
    pub(super) members: Vec<Member>,
    /// The latest curve of its heaps, and the run that has computed it.
    pub(super) heap_curve: Option<(usize, CostCurve)>,
    /// Work that was counted before this time was in another unit.
    pub(super) unit_since: Time,
}

impl History {
    /// `status` is that of the last run.
    pub(super) fn read(dir: &Path, status: Status) -> Result<Self, Error> {
        let mut history = Self { status, ..Self::default() };
        let mut told = Status::default();
        let mut unit = None;
        logs::events(dir, |entry| {
            told.absorb(&entry);
            if let Event::ProgressSource { source } = entry.event
                && unit.replace(source).is_some_and(|before| before != source)
            {
                history.unit_since = entry.time;
            }
            history.note(entry, &told);
        })?;
        let (mut before, mut names) = (None, HashMap::new());
        logs::samples(dir, u64::MAX, |sample| history.sample(sample, &mut before, &mut names))?;
        // Samples have only the jobs that run, and so miss how each has ended.
        for job in history.status.jobs.iter().filter(|job| job.state.has_ended()) {
            if let Some(&index) = names.get(&job.name) {
                history.members[index].last = job.clone();
            }
        }
        history.lay_out();
        Ok(history)
    }

    /// The run time of all runs.
    pub(super) fn span(&self) -> f64 {
        self.runs.last().map_or(0.0, |last| last.offset + last.elapsed_s)
    }

    pub(super) fn is_supervisor(&self) -> bool {
        self.status.kind == Kind::Supervisor
    }

    /// The time of day at a place on the axis.
    pub(super) fn time_at(&self, at: f64) -> Time {
        let run = &self.runs[self.runs.partition_point(|run| run.offset < at).saturating_sub(1)];
        Time::at(run.started.seconds() + at - run.offset)
    }

    /// The first of the runs that have worked on the present attempt at the problem.
    pub(super) fn first_of_series(&self) -> usize {
        let after_a_finish =
            self.runs.windows(2).rposition(|pair| pair[0].state == State::Finished);
        after_a_finish.map_or(0, |index| index + 1)
    }

    /// Until [`Self::lay_out`], places are counted from the start of their own run.
    fn place(&mut self, run: usize, time: Time) -> f64 {
        let run = &mut self.runs[run];
        let at = time.since(run.started).as_secs_f64();
        run.elapsed_s = run.elapsed_s.max(at);
        at
    }

    /// `told` is what the events up to this one add up to.
    fn note(&mut self, Entry { time, event }: Entry, told: &Status) {
        // The start of the oldest run may have left the logs.
        if matches!(event, Event::Started(_)) || self.runs.is_empty() {
            let host = told.identity.host.clone();
            self.runs.push(Run { started: time, host, state: State::Killed, ..Run::default() });
        }
        let run = self.runs.len() - 1;
        let at = self.place(run, time);
        match event {
            Event::Started(started) => self.command = command(started),
            Event::Resumed { generation, .. } => self.runs[run].resumed_from = Some(generation),
            Event::Ended(ended) => {
                let run = &mut self.runs[run];
                run.state = ended.outcome.state();
                run.exit_status = Some(ended.status);
                run.message = ended.message;
                run.out_of_memory = ended.out_of_memory;
            }
            Event::Checkpoint(saved) => self.saves.push(Save {
                run,
                at,
                generation: saved.generation,
                bytes: saved.bytes.unwrap_or(0),
                pause_s: saved.pause_s.unwrap_or(0.0),
                durable_after_s: saved.durable_after_s.unwrap_or(0.0),
            }),
            other => {
                if let Some((topic, text)) = remark(other, told.progress.unit) {
                    self.remarks.push(Remark { run, at, time, topic, text });
                }
            }
        }
    }

    fn sample(
        &mut self,
        sample: Sample,
        before: &mut Option<(usize, f64, Sample)>,
        names: &mut HashMap<String, usize>,
    ) {
        let time = sample.time;
        let Some(run) = self.runs.partition_point(|run| run.started <= time).checked_sub(1) else {
            return;
        };
        let at = self.place(run, time);
        let jobs = Vec::from_iter(sample.jobs().iter().map(JobSample::status));
        let earlier = before.as_ref().filter(|(earlier, ..)| *earlier == run);
        let interval = earlier.map_or(0.0, |(_, then, _)| (at - then).max(0.0));
        let pace = |counter| {
            let (.., earlier) = earlier?;
            let is_long_enough = sample.elapsed_s? - earlier.elapsed_s? >= SHORTEST_INTERVAL_S;
            let pace = sample.pace(earlier, counter)?;
            (is_long_enough && pace >= 0.0 && pace.is_finite()).then_some(pace)
        };
        let mut point = Point {
            run,
            at,
            interval,
            done: sample.done,
            total: sample.total,
            rate: pace(|it| it.done),
            cpu: pace(|it| it.cpu_s),
            cpu_wanted: pace(|it| it.cpu_s).and(earlier).and_then(|it| sample.cpu_wanted(&it.2)),
            cpu_limit: sample.cpu_limit_cores,
            memory: size(sample.resident_bytes),
            memory_limit: size(sample.memory_limit_bytes),
            heap: size(sample.heap_bytes),
        };
        if let Some(curve) = &sample.heap_curve {
            self.heap_curve = Some((run, curve.clone()));
        }
        if time < self.unit_since {
            point.done = None;
            point.total = None;
            point.rate = None;
        }
        if self.is_supervisor() {
            let sum = |part: fn(Point) -> Option<f64>| {
                Some(jobs.iter().map(figures).filter_map(part).fold(0.0, |sum, it| sum + it))
            };
            point.cpu = sum(|it| it.cpu);
            point.memory = sum(|it| it.memory);
        }
        for job in jobs {
            let own = (self.points.len(), Point { run, at, interval, ..figures(&job) });
            let index = *names.entry(job.name.clone()).or_insert_with(|| {
                self.members.push(Member { last: Status::default(), points: Vec::new() });
                self.members.len() - 1
            });
            self.members[index].points.push(own);
            self.members[index].last = job;
        }
        self.points.push(point);
        *before = Some((run, at, sample));
    }

    fn lay_out(&mut self) {
        if let Some(last) = self.runs.last_mut() {
            last.state = self.status.state;
        }
        let mut offset = 0.0;
        for run in &mut self.runs {
            run.offset = offset;
            offset += run.elapsed_s;
            let has_lost = matches!(run.state, State::Killed | State::Failed);
            run.lost_s =
                if has_lost && self.status.kind == Kind::Linked { run.elapsed_s } else { 0.0 };
        }
        for save in &mut self.saves {
            let run = &mut self.runs[save.run];
            run.lost_s = run.lost_s.min(run.elapsed_s - save.at + save.durable_after_s.max(0.0));
            save.at += run.offset;
        }
        let of_members = self.members.iter_mut().flat_map(|it| &mut it.points).map(|(_, it)| it);
        for point in self.points.iter_mut().chain(of_members) {
            point.at += self.runs[point.run].offset;
        }
        for remark in &mut self.remarks {
            remark.at += self.runs[remark.run].offset;
        }
    }
}

/// The program and its arguments.
fn command(started: Started) -> Option<String> {
    let Problem { arguments, parameters, .. } = started.problem.unwrap_or_default();
    let parameters = parameters.iter().map(|(name, value)| format!("{name}={value}"));
    let words = started.program.into_iter().chain(arguments).chain(parameters);
    Some(Vec::from_iter(words).join(" ")).filter(|text| !text.is_empty())
}

fn remark(event: Event, unit: Option<WorkUnit>) -> Option<(Topic, String)> {
    Some(match event {
        Event::Warning { message, .. } => (Topic::Warning, message),
        Event::Stall { idle_s } => {
            (Topic::Warning, format!("stalled, with no progress for {}", words::time(idle_s)))
        }
        Event::Recovery { idle_s } => {
            (Topic::Pace, format!("making progress again after {}", words::time(idle_s)))
        }
        Event::PhaseChange { from_per_s, to_per_s } => {
            let [from, to] = [from_per_s, to_per_s].map(|pace| words::pace(unit, pace));
            (Topic::Pace, format!("the pace has changed from {from} to {to}"))
        }
        other => (Topic::Decision, other.decision()?),
    })
}

fn size(bytes: Option<u64>) -> Option<f64> {
    bytes.map(|bytes| bytes as f64)
}

/// Those of a supervisor's job, whose limits are its allocation.
fn figures(job: &Status) -> Point {
    let ((cpu, cpu_limit), (memory, memory_limit)) = (words::cpu(job), words::memory(job));
    Point {
        done: job.progress.done,
        total: job.progress.total,
        rate: job.progress.rate_per_s,
        cpu,
        cpu_limit,
        memory: size(memory),
        memory_limit: size(memory_limit),
        ..Point::default()
    }
}

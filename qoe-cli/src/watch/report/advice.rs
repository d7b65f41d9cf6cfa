//! What to request next time, from what a job has used: [`Advice`]. Pure.

use rt_control::{Kind, State};
use serde::Serialize;

use super::history::{History, Point, Run};
use crate::watch::words::{bytes, cores, time};

/// Samples miss short peaks, and the next machine may be slower.
const MARGIN: f64 = 1.25;
/// A job that uses this share of its CPU limit is held by it.
const HELD: f64 = 0.9;
/// A job that was ready to use this many times the CPU that it got was on a busy machine.
const KEPT_WAITING: f64 = 1.15;
/// Checkpoints should not hold a job for more of its time than this.
const FAIR_PAUSE: f64 = 0.01;
const MIB: f64 = (1 << 20) as f64;
/// Samples leave out code and file cache, and a save needs buffers.
const LEAST_HEADROOM: f64 = 32.0 * MIB;

#[derive(Default, Serialize)]
pub(super) struct Advice {
    pub(super) cpu_cores: Option<f64>,
    pub(super) memory_bytes: Option<u64>,
    /// For the rest of the work if the job can go on from a checkpoint, and else for all of it.
    pub(super) time_s: Option<u64>,
    pub(super) checkpoint_every_s: Option<u64>,
    pub(super) reasons: Vec<Reason>,
    /// The same as a policy file, and as options of `sbatch`.
    pub(super) policy: Option<String>,
    pub(super) sbatch: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Reason {
    pub(super) resource: &'static str,
    pub(super) request: String,
    pub(super) why: String,
}

/// The mean of `part` over time.
pub(super) fn mean(points: &[Point], part: impl Fn(&Point) -> Option<f64>) -> Option<f64> {
    let known = points.iter().filter_map(|point| Some((part(point)?, point.interval)));
    let (sum, time) =
        known.fold((0.0, 0.0), |(sum, time), (it, span)| (sum + it * span, time + span));
    (time > 0.0).then(|| sum / time)
}

pub(super) fn peak(points: &[Point], part: impl Fn(&Point) -> Option<f64>) -> Option<f64> {
    points.iter().filter_map(part).reduce(f64::max)
}

/// The least amount with two significant digits that is at least `amount`.
fn round_up(amount: f64) -> f64 {
    let step = 10_f64.powf(amount.log10().floor() - 1.0).max(1.0);
    (amount / step).ceil() * step
}

/// In whole minutes up to an hour, and then in quarters of an hour.
fn round_time(seconds: f64) -> u64 {
    let step = if seconds < 3600.0 { 60.0 } else { 900.0 };
    ((seconds / step).ceil().max(1.0) * step) as u64
}

impl Advice {
    /// From the runs since the last one that finished.
    pub(super) fn of(history: &History) -> Self {
        let first = history.first_of_series();
        let points = Vec::from_iter(history.points.iter().filter(|it| it.run >= first).copied());
        let runs = &history.runs[first..];
        let mut advice = Self::default();
        advice.cpu(&points, history.is_supervisor());
        advice.memory(&points, runs);
        if !history.is_supervisor() {
            advice.time(history, &points, runs);
            advice.checkpoints(history, runs, first);
            advice.write_out();
        }
        advice
    }

    fn give(&mut self, resource: &'static str, request: String, why: String) {
        self.reasons.push(Reason { resource, request, why });
    }

    fn cpu(&mut self, points: &[Point], is_supervisor: bool) -> Option<()> {
        let used = mean(points, |it| it.cpu)?;
        let wanted = |point: &Point| point.cpu_wanted.or(point.cpu);
        let was_kept_waiting = mean(points, wanted)? > KEPT_WAITING * used;
        let need = |point: &Point| if was_kept_waiting { wanted(point) } else { point.cpu };
        let mut uses =
            Vec::from_iter(points.iter().filter_map(|it| Some((need(it)?, it.interval))));
        uses.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut left = 0.95 * uses.iter().map(|(_, interval)| interval).sum::<f64>();
        let &(high, _) = uses.iter().find(|(_, interval)| {
            left -= interval;
            left <= 0.0
        })?;
        let (used, most) = (cores(used), cores(high));
        let mut why = match was_kept_waiting {
            true => format!(
                "It used {used} on average, but the machine was busy and kept it waiting. It was \
                 ready to use at most {most} for 95% of the time."
            ),
            false => format!("It used {used} on average, and at most {most} for 95% of the time."),
        };
        let is_held =
            |it: &Point| Some(f64::from(it.cpu? >= HELD * it.cpu_limit.unwrap_or(f64::MAX)));
        let held = mean(points, is_held).filter(|held| *held >= 0.25);
        if let Some(held) = held {
            why += &format!(
                " It was at its limit for {} of the time, so it may gain from more",
                cores(held)
            );
            why += if is_supervisor { "." } else { "; qoe profile measures that." };
        }
        // Just over a whole number of cores is noise, or qoe's own threads.
        let whole = (high - 0.05).ceil().max(1.0);
        // In steps of 5%, which a rounding error must not add one to.
        let enough = (high * 1.1 * 20.0 - 1e-6).ceil().max(1.0) / 20.0;
        let wanted = if held.is_some() { whole } else { enough.min(whole) };
        self.cpu_cores = Some(wanted);
        self.give("cpu", cores(wanted), why);
        Some(())
    }

    fn memory(&mut self, points: &[Point], runs: &[Run]) -> Option<()> {
        let (most, last) = (peak(points, |it| it.memory)?, runs.last()?);
        let mut why =
            format!("Its peak was {}; this is at least a quarter more.", bytes(most as u64));
        let mut wanted = (most * MARGIN).max(most + LEAST_HEADROOM);
        let earlier = peak(&points[..points.len() * 3 / 4], |it| it.memory).unwrap_or(most);
        if last.out_of_memory {
            wanted = wanted.max(2.0 * points.last()?.memory_limit.unwrap_or(most).max(most));
            why = "It ran out of memory, so its need is not known; this is at least twice what it had."
                .to_owned();
        } else if last.state != State::Finished && points.len() >= 8 && most > earlier * 1.1 {
            why += " It was still growing, so it may need more.";
        }
        if let Some(heap) = peak(points, |it| it.heap).filter(|heap| *heap > most / 4.0) {
            why +=
                &format!(" Up to {} was elastic heap, which can do with less.", bytes(heap as u64));
        }
        let unit = if wanted < 10_000.0 * MIB { MIB } else { 1024.0 * MIB };
        let wanted = (round_up((wanted / unit).max(1.0)) * unit) as u64;
        self.memory_bytes = Some(wanted);
        self.give("memory", bytes(wanted), why);
        Some(())
    }

    fn time(&mut self, history: &History, points: &[Point], runs: &[Run]) -> Option<()> {
        let (needed, why) = if runs.last()?.state == State::Finished {
            // A run that began afresh has made those before it worthless.
            let fresh = runs.iter().rposition(|run| run.resumed_from.is_none()).unwrap_or(0);
            let spent: f64 = runs[fresh..].iter().map(|run| run.elapsed_s - run.lost_s).sum();
            (spent, format!("The whole work took {}", time(spent)))
        } else {
            let (last, rate) = (points.last()?, mean(points, |it| it.rate).filter(|it| *it > 0.0)?);
            let whole = last.total? / rate;
            let rest = (last.total? - last.done?).max(0.0) / rate + runs.last()?.lost_s;
            match history.status.checkpoints.newest.filter(|_| history.status.kind == Kind::Linked)
            {
                Some(_) => (
                    rest,
                    format!(
                        "At its mean pace all the work takes {}, and the rest {}",
                        time(whole),
                        time(rest)
                    ),
                ),
                None => (whole, format!("At its mean pace all the work takes {}", time(whole))),
            }
        };
        let wanted = round_time(needed * MARGIN);
        self.time_s = Some(wanted);
        self.give("time", time(wanted as f64), format!("{why}; this is at least a quarter more."));
        Some(())
    }

    fn checkpoints(&mut self, history: &History, runs: &[Run], first: usize) -> Option<()> {
        let saves = Vec::from_iter(history.saves.iter().filter(|save| save.run >= first));
        let paused: f64 = saves.iter().map(|save| save.pause_s).sum();
        let durable: f64 = saves.iter().map(|save| save.durable_after_s).sum();
        let count = Some(saves.len() as f64).filter(|count| *count > 0.0)?;
        let span: f64 = runs.iter().map(|run| run.elapsed_s).sum();
        let kills = runs.iter().filter(|run| run.state == State::Killed).count();
        let (interval, why) = if kills > 0 {
            // Young's first-order optimum (1974). A save in the background costs at most its length.
            let (cost, between) = (paused.max(durable) / count, span / kills as f64);
            let lost = time(runs.iter().map(|run| run.lost_s).sum());
            let often = if kills == 1 { "once".to_owned() } else { format!("{kills} times") };
            let why = format!(
                "It was killed {often} in {}, which lost {lost}, and a save takes {}. This balances the two.",
                time(span),
                super::brief(cost)
            );
            ((2.0 * cost * between).sqrt(), why)
        } else if paused > 2.0 * FAIR_PAUSE * span {
            let why = format!(
                "Saves held it for {} of its time. This makes that 1%.",
                cores(paused / span)
            );
            (paused / count / FAIR_PAUSE, why)
        } else {
            return None;
        };
        let every =
            if interval < 60.0 { interval.ceil().max(1.0) as u64 } else { round_time(interval) };
        self.checkpoint_every_s = Some(every);
        self.give("checkpoints", format!("every {}", time(every as f64)), why);
        Some(())
    }

    fn write_out(&mut self) {
        let size = self.memory_bytes.map(|bytes| match bytes >> 20 {
            mib if mib % 1024 == 0 => (mib / 1024, 'G'),
            mib => (mib, 'M'),
        });
        let resources = [
            self.cpu_cores.map(|it| format!("  cpu: {{ limit: {} }}\n", cores(it))),
            size.map(|(amount, unit)| format!("  memory: {{ limit: {amount}{unit}iB }}\n")),
        ];
        let resources = String::from_iter(resources.into_iter().flatten());
        let every = self.checkpoint_every_s.map(|seconds| match seconds % 60 {
            0 => format!("checkpoint: {{ every: {}min }}\n", seconds / 60),
            _ => format!("checkpoint: {{ every: {seconds}s }}\n"),
        });
        if resources.is_empty() {
            return;
        }
        self.policy = Some(format!("resources:\n{resources}{}", every.unwrap_or_default()));
        let options = [
            self.cpu_cores.map(|it| format!("--cpus-per-task={}", it.ceil())),
            size.map(|(amount, unit)| format!("--mem={amount}{unit}")),
            self.time_s.map(|it| {
                format!("--time={}-{:02}:{:02}:00", it / 86_400, it / 3600 % 24, it / 60 % 60)
            }),
        ];
        self.sbatch = Some(Vec::from_iter(options.into_iter().flatten()).join(" "));
    }
}

//! Takes in what has been seen: samples, stalls, deadlines and endings.

use std::collections::HashMap;
use std::time::Duration;

use rt_core::Moment;

use super::Arbiter;
use crate::share::curve::computed_gain;
use crate::share::growth::LONGEST_SIZING;
use crate::share::job::{Job, State};
use crate::share::needs::{Kind, mib, scaled};
use crate::share::{Action, Ending, NO_WAY_TO_RESUME, Notice, Observation, Order, Sample, words};
use crate::units::print_time;

/// The least time that a job has to obey an order to stop.
const PATIENCE: Duration = Duration::from_mins(1);
/// The share of its time by which a job is aimed to end before its deadline.
const RESERVE: f64 = 0.07;

impl Arbiter {
    /// How much longer each job may run that has a process and a time limit.
    pub fn times_left(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.jobs.iter().filter(|job| job.has_process()).filter_map(|job| {
            Some((job.name.as_str(), job.needs.time_limit?.saturating_sub(job.ran)))
        })
    }

    pub(super) fn observe(
        &mut self,
        now: Moment,
        mut seen: HashMap<&str, Observation>,
        orders: &mut Vec<Order>,
    ) {
        let mut has_changed = false;
        for job in &mut self.jobs {
            let before = (job.state, job.is_sized);
            if matches!(job.state, State::BackingOff { until } if until <= now) {
                job.enter(State::Queued, now);
            } else if job.has_process() {
                match seen.remove(job.name.as_str()).unwrap_or(Observation::Ended(Ending::Lost)) {
                    Observation::Ended(ending) => orders.push(job.end(now, ending)),
                    Observation::Running(sample) => {
                        let sample = sample.sane();
                        job.count(now, &sample, self.budget.cpu);
                        if job.state == State::Running && job.learn(&sample, self.window) {
                            job.tally(self.budget.cpu);
                            orders.extend(job.mind_deadline(now, self.budget.cpu));
                        }
                        job.measure_size(&sample, self.window);
                    }
                    Observation::Silent => {}
                }
                job.is_sized |= now >= job.attempt.began + LONGEST_SIZING * self.window;
                orders.extend(job.watch(now));
            }
            has_changed |= (job.state, job.is_sized) != before;
        }
        if has_changed {
            self.review_queue();
        }
    }
}

impl Job {
    /// Keeps its account and the record of its progress.
    fn count(&mut self, now: Moment, sample: &Sample, capacity: u64) {
        let counters = self.attempt.counters.replace((sample.elapsed, sample.cpu_time));
        let (period, used) = match counters {
            Some((elapsed, cpu_time)) => {
                (sample.elapsed.saturating_sub(elapsed), sample.cpu_time.saturating_sub(cpu_time))
            }
            None => (now.saturating_since(self.attempt.began), sample.cpu_time),
        };
        let mut tenant = self.as_charged(capacity);
        if self.state == State::Frozen {
            tenant.power = 0.0;
        }
        if self.state == State::Running && !self.is_held() {
            self.ran = self.ran.saturating_add(period);
        }
        self.account.charge(period, used, sample.memory, tenant);

        // A script may run an unlinked step after a linked one. At its start, it has run neither.
        if sample.is_linked || self.attempt.gauge.windows > 0 {
            self.is_linked = sample.is_linked;
        }
        self.save_cost = sample.save_cost.or(self.save_cost);
        let attempt = &mut self.attempt;
        attempt.grace = sample.grace;
        if sample.done.is_none() || sample.done != attempt.done {
            if attempt.done.is_some() && !attempt.is_stalled {
                let gap = now.saturating_since(attempt.last_active).min(Duration::from_hours(1));
                attempt.step = gap.max(attempt.step.mul_f64(0.98));
            }
            attempt.last_active = now;
        }
        (attempt.done, attempt.total) = (sample.done, sample.total);
        if let Some(done) = sample.done {
            self.tries.see(done);
        }
    }

    fn measure_size(&mut self, sample: &Sample, window: Duration) {
        let has_settled = self.attempt.growth.feed(mib(sample.memory), sample.elapsed, window);
        // A heap grows until we stop it, so it is no use to wait for that.
        let has_shown = has_settled || self.attempt.gauge.heap.is_some();
        self.is_sized |= has_shown && self.state == State::Running && !self.is_held();
        self.peak = self.peak.max(self.memory_used());
    }

    /// Gives whether `sample` has ended a window.
    fn learn(&mut self, sample: &Sample, window: Duration) -> bool {
        let (limits, gauge) = (self.limits(), &mut self.attempt.gauge);
        let (wanted, had_heap) = (gauge.want, gauge.heap.is_some());
        let has_ended = gauge.feed(sample, limits, window);
        let (is_new_phase, heap_move) = self.learner.feed(sample, limits, window);
        self.forecast.hear(sample.outlook.as_ref(), gauge.windows);
        if let Some((seen, outlook)) = heap_move.zip(self.forecast.outlook()) {
            let expected = computed_gain(&outlook.curve, seen.low.exp(), seen.high.exp());
            self.forecast.test(expected, seen.gain, self.learner.noise() * seen.spread.sqrt());
        }
        if is_new_phase {
            self.forecast.trust_again();
        }
        for kind in Kind::BOTH {
            gauge.want[kind].take_if(|want| is_new_phase && *want > limits[kind]);
            let is_hungry_again = wanted[kind].is_some()
                && gauge.want[kind].is_none()
                && (kind == Kind::Cpu || self.forecast.outlook().is_none());
            let is_first = match kind {
                Kind::Cpu => has_ended && gauge.windows == 1,
                Kind::Heap => gauge.heap.is_some() && !had_heap,
            };
            // A heap keeps its size in a new phase, until probes show a better one.
            let is_reset = is_new_phase && kind == Kind::Cpu;
            self.attempt.slots[kind].is_fresh |= is_reset || is_hungry_again || is_first;
        }
        if has_ended {
            self.memory_seen = self.memory_seen.max(self.memory_needed());
        }
        has_ended
    }

    /// Counts the window that has ended. A job that its quota held back wanted all that it may have.
    fn tally(&mut self, capacity: u64) {
        let cpu = self.attempt.gauge.cpu_wanted().unwrap_or(self.cpu_max().min(capacity));
        self.usage.cpu.count(cpu);
        self.usage.memory.count(self.memory_needed());
    }

    /// Works out the CPU that ends its work in time, and warns once if no amount would.
    fn mind_deadline(&mut self, now: Moment, capacity: u64) -> Option<Order> {
        let left = self.needs.deadline.map(|deadline| deadline.saturating_since(now));
        let work = self.attempt.total.zip(self.attempt.done).map(|(total, done)| total - done);
        let Some((left, work)) = left.zip(work).filter(|it| !it.0.is_zero() && it.1 > 0.0) else {
            self.attempt.urgent = 0;
            return match left? {
                Duration::ZERO => self.warn("its deadline has passed".to_owned()),
                _ if work.is_none() && self.attempt.gauge.windows > 20 => self.warn(
                    "its deadline cannot be steered for: it does not tell its total work"
                        .to_owned(),
                ),
                _ => None,
            };
        };
        let level = self.learner.level()?;
        let reserve = (left + now.saturating_since(self.attempt.began)).mul_f64(RESERVE);
        let pace = work / left.saturating_sub(reserve).max(left / 2).as_secs_f64().max(1e-3);
        let mut behind = pace.ln() - level.log_rate;
        let most = self.bounds(Kind::Cpu).2.min(capacity) as f64;
        let (fit, mut cpu) = (self.learner.fit(Kind::Cpu), level.used.cpu);
        while behind < 0.0 && cpu > 1.0 {
            behind += 0.05 * fit.between(cpu / 1.05, cpu).likely();
            cpu /= 1.05;
        }
        while behind > 0.0 && cpu < most {
            let gain = fit.between(cpu, cpu * 1.05).likely();
            if gain < 0.15 {
                break;
            }
            (behind, cpu) = (behind - 0.05 * gain, cpu * 1.05);
        }
        let urgent = scaled(1, cpu.min(most));
        if urgent.abs_diff(self.attempt.urgent) > scaled(urgent, 0.05) {
            self.attempt.urgent = urgent;
        }
        let needed = Duration::from_secs_f64((work / pace * behind.exp()).min(1e9));
        if needed <= left.mul_f64(1.1) {
            return None;
        }
        let (needed, left) = (words::time(needed), words::time(left));
        self.warn(format!("likely to miss its deadline in {left}: it needs {needed} at the best"))
    }

    /// Notes trouble with its deadline, once for each attempt.
    fn warn(&mut self, reason: String) -> Option<Order> {
        let is_first = !std::mem::replace(&mut self.attempt.is_late, true);
        is_first.then(|| self.note(Notice::Late, reason))
    }

    /// Looks for the end of its time, for a stall, and for an order to stop that is not obeyed.
    fn watch(&mut self, now: Moment) -> Option<Order> {
        let waited = now.saturating_since(self.since);
        let is_overdue = || waited >= PATIENCE.max(10 * self.lead());
        match self.state {
            State::Running if self.needs.time_limit.is_some_and(|limit| self.ran >= limit) => {
                let limit = print_time(self.needs.time_limit?);
                Some(self.give_up(now, format!("it has reached its time limit of {limit}")))
            }
            State::Running => {
                let quiet = now.saturating_since(self.attempt.last_active);
                let is_stalled = self.needs.stall_after.is_some_and(|limit| quiet >= limit);
                if is_stalled == std::mem::replace(&mut self.attempt.is_stalled, is_stalled) {
                    return None;
                }
                self.learner.interrupt();
                Some(if is_stalled {
                    let reason = format!("stalled: no progress for {}", words::time(quiet));
                    self.note(Notice::Stalled, reason)
                } else {
                    self.note(Notice::Recovered, "making progress again".to_owned())
                })
            }
            // To kill it would lose work, so it is from now on one that cannot save itself.
            State::Suspending if is_overdue() => {
                self.enter(State::Running, now);
                (self.attempt.ignores_stop, self.attempt.sent) = (true, None);
                let waited = words::time(waited);
                Some(
                    self.note(
                        Notice::Late,
                        format!("left running: it has not stopped in {waited}"),
                    ),
                )
            }
            State::Cancelling
                if is_overdue() && self.attempt.grace.is_none_or(|it| waited > it) =>
            {
                self.since = now;
                let reason = format!("killed: it has not stopped in {}", words::time(waited));
                Some(self.order(Action::Kill, reason))
            }
            _ => None,
        }
    }

    fn end(&mut self, now: Moment, ending: Ending) -> Order {
        let (was, waited) = (self.state, now.saturating_since(self.since));
        let lasted = now.saturating_since(self.attempt.began);
        let was_asked = was == State::Suspending || self.attempt.ignores_stop;
        self.learner.interrupt();
        self.has_saved |= ending == Ending::Saved;
        let is_last =
            self.attempt.would_start_over && !self.has_saved && !self.needs.may_start_over;
        // A job that has failed at once says nothing of what its program needs.
        self.is_sized |= ending == Ending::Finished;
        if was_asked || self.attempt.verdict.is_some() {
            self.memory_seen = self.memory_seen.max(self.memory_used());
        }
        if let Some(why) = self.attempt.verdict.take().filter(|_| ending != Ending::Finished) {
            self.enter(State::GivenUp, now);
            let notice = if is_last { Notice::GivenUpUnsaved } else { Notice::GivenUp };
            return self.note(notice, format!("given up: {why}"));
        }
        let (state, notice, reason) = match ending {
            Ending::Finished => (State::Finished, Notice::Finished, "finished".to_owned()),
            _ if was == State::Cancelling || ending == Ending::Stopped && !was_asked => {
                let notice = if is_last { Notice::CancelledUnsaved } else { Notice::Cancelled };
                (State::Cancelled, notice, "stopped by its owner".to_owned())
            }
            Ending::Unusable(why) => {
                let notice = if is_last { Notice::GivenUpUnsaved } else { Notice::GivenUp };
                (State::GivenUp, notice, format!("given up: {why}"))
            }
            Ending::Lost | Ending::Failed(_) if is_last => {
                let how = match ending {
                    Ending::Failed(how) => format!("failed ({how})"),
                    _ if was_asked => "was stopped".to_owned(),
                    _ => "disappeared".to_owned(),
                };
                let reason = format!("given up: it {how}, and {NO_WAY_TO_RESUME}");
                (State::GivenUp, Notice::GivenUpUnsaved, reason)
            }
            Ending::Saved | Ending::Stopped if was_asked => {
                if was == State::Suspending {
                    self.save_cost = Some(waited.min(Duration::from_hours(1)));
                }
                self.tries.close(true);
                let reason = format!("suspended, with a checkpoint, after {}", words::time(waited));
                (State::Suspended, Notice::Suspended, reason)
            }
            Ending::Lost | Ending::Failed(_) if was_asked || self.attempt.outlasts_drain => {
                self.tries.close(true);
                let reason = match self.is_linked {
                    true => "ended without saving; it will go on from its last checkpoint",
                    false => "ended, as it cannot checkpoint; it will be started again",
                };
                (State::Suspended, Notice::Suspended, reason.to_owned())
            }
            crash => {
                let how = match crash {
                    Ending::Failed(how) => format!("failed ({how})"),
                    Ending::Saved | Ending::Stopped => "saved itself and ended".to_owned(),
                    _ => "disappeared".to_owned(),
                };
                match self.tries.crash(lasted, self.needs.tries) {
                    Some(pause) => (
                        State::BackingOff { until: now + pause },
                        Notice::Retrying,
                        format!("{how}; the next try is in {}", words::time(pause)),
                    ),
                    None => {
                        let tries = match self.needs.tries {
                            0 | 1 => "this try".to_owned(),
                            tries => format!("{tries} tries in a row"),
                        };
                        let reason = format!("given up: it {how}, and {tries} made no progress");
                        (State::GivenUp, Notice::GivenUp, reason)
                    }
                }
            }
        };
        self.enter(state, now);
        self.note(notice, reason)
    }
}

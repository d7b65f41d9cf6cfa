//! A running job: [`Job`].

mod batch;
mod control;
mod ending;
mod kept;
mod launchers;
mod signals;

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::time::ClockId;
use procfs::process::Process;
use rt_control::event::{Problem, Started};
use rt_control::{Controlled, CpuGauge, Entry, Kind, LivePolicy, Sample, Server, Status};
use rt_host::cgroup::Cgroups;
use rt_progress::Report;

pub use self::ending::Ending;
use crate::limits::Limits;
use crate::linked::Linked;
use crate::logbook::{self, Logbook};
use crate::measure::{self, Counters};
use crate::output::Output;
use crate::steering::Steering;
use crate::{Error, Event, Launch, TICK, idle, relay, sys};

/// A job in which no linked program has called by now is taken to have none, until one does.
const SETTLING: Duration = Duration::from_secs(2);
/// Reading the counters of many processes gets one part in so many of a core.
const READING_SHARE: u32 = 100;

/// What a look at a job has found.
#[derive(Debug, Default)]
pub struct Update {
    /// The time since the start.
    pub elapsed: Duration,
    /// What has happened since the last look. It is in the log already.
    pub events: Vec<Event>,
    /// The job's progress, unless a linked program shows its own or there is nothing new.
    pub progress: Option<Report>,
}

/// A program and its children, from [`Launch::start`] until [`Relay::attend`](crate::Relay::attend) returns.
///
/// Dropping it lets them run on without limits.
pub struct Job {
    first: Child,
    /// The file name of its program.
    program: String,
    /// If it is a Slurm job of ours.
    batch: Option<batch::Batch>,
    start: Instant,
    /// When the first process was seen to have ended.
    end: Option<Duration>,
    // Before `output`, so that a frozen job is thawed before its output is waited for.
    limits: Limits,
    output: Option<Output>,
    linked: Linked,
    live: LivePolicy,
    steering: Steering,
    /// The control socket while it is wanted, unless it could not be had.
    server: Option<Option<Server>>,
    /// What the events so far add up to, and the allocation.
    told: Status,
    gauge: CpuGauge,
    /// Why a stop was asked for through the socket.
    stopped_because: Option<String>,
    counters: Counters,
    logbook: Logbook,
    news: Vec<Event>,
    /// Limits that could not be set, which matter only if the program turns out not to be linked.
    unenforced: Vec<String>,
    is_settled: bool,
    settling: Duration,
    next_look: Duration,
    next_sample: Duration,
    thaw_at: Option<Duration>,
    kill_at: Option<Duration>,
    /// The last signal that asked the job to end, and the processes that were sent it.
    stop: Option<(Signal, BTreeSet<u32>)>,
    /// The processes that the job had then. Without a cgroup, nothing else knows an orphan.
    followers: Vec<Process>,
}

impl Job {
    pub(crate) fn start(launch: Launch, cgroups: &Cgroups) -> Result<Self, Error> {
        let Launch { mut command, policy, file, dir, pattern, total } = launch;
        let program = logbook::program(&command);
        let logbook = Logbook::new(dir.as_deref(), &command)?;
        let linked = Linked::listen_for(&mut command).map_err(Error::of("open a socket"))?;
        let limits = Limits::around(&mut command, &program, cgroups);
        let steering = Steering::new(policy.clone(), total);
        let unenforced = limits.enforce(&steering.policy, steering.quota());
        let output = pattern.map(|(pattern, sink)| Output::watch(&mut command, pattern, sink));
        let output =
            output.transpose().map_err(Error::of("prepare to read the program's output"))?;
        sys::unblock_in_child(&mut command, relay::watched());
        let start = Instant::now();
        let first = command.spawn();
        let arguments =
            Vec::from_iter(command.get_args().map(|it| it.to_string_lossy().into_owned()));
        let name = command.get_program().to_owned();
        // It holds the pipes' inlets.
        drop(command);
        let first = first.map_err(|source| Error::Spawn { program: name, source })?;

        let started = Started {
            process: Some(first.id()),
            problem: Some(Problem { arguments, ..Problem::default() }),
            policy: file.as_ref().map(|file| file.name().to_owned()),
            ..Started::here(Kind::Unlinked, program.clone())
        };
        Ok(Self {
            news: vec![Event::Started(started)],
            first,
            program,
            batch: None,
            start,
            end: None,
            limits,
            output,
            linked,
            live: LivePolicy::new(policy, file),
            steering,
            server: None,
            told: Status::here(Kind::Unlinked, Path::new("")),
            gauge: CpuGauge::default(),
            stopped_because: None,
            counters: Counters::default(),
            logbook,
            unenforced,
            is_settled: false,
            settling: SETTLING,
            next_look: TICK / 2,
            next_sample: Duration::ZERO,
            thaw_at: None,
            kill_at: None,
            stop: None,
            followers: Vec::new(),
        })
    }

    /// Samples the job, and acts on its policy. Call it about every [`TICK`]; more often does no harm.
    pub(crate) fn tick(&mut self) -> Update {
        let now = self.start.elapsed();
        self.meet_linked_programs();
        self.mind_deadlines(now);
        self.follow_edits();
        self.notice_end(now);
        let is_due = now >= self.next_look && self.end.is_none() && !self.linked.is_running();
        let progress = if is_due { self.look(now) } else { None };
        let mut update = self.update(now, progress);
        self.serve();
        update.events.extend(self.update(now, None).events);
        update
    }

    /// It is readable when a linked program calls, and so a tick is due at once.
    pub(crate) fn calls(&self) -> BorrowedFd<'_> {
        self.linked.socket()
    }

    fn update(&mut self, elapsed: Duration, progress: Option<Report>) -> Update {
        let mut events = std::mem::take(&mut self.news);
        for entry in events.clone().into_iter().map(Entry::now) {
            self.told.absorb(&entry);
            events.extend(self.logbook.record(&entry));
        }
        Update { elapsed, events, progress }
    }

    fn warn(&mut self, messages: impl IntoIterator<Item = impl std::fmt::Display>) {
        self.news.extend(messages.into_iter().map(Event::warning));
    }

    fn processes(&self) -> BTreeSet<u32> {
        measure::processes(self.first.id(), self.limits.cgroup())
    }

    /// Steps back for the first that starts, and puts the limits back after the last.
    fn meet_linked_programs(&mut self) {
        let was_running = self.linked.is_running();
        let (first, cgroup) = (self.first.id(), self.limits.cgroup());
        let alive = self.end.is_none().then_some(first);
        let is_rank = |id| self.batch.as_ref().is_some_and(|batch| batch.owns(id));
        let waiting =
            self.linked.answer(alive, |id| measure::belongs(id, first, cgroup) || is_rank(id));
        waiting.iter().for_each(|call| self.greet(call));
        match (was_running, self.linked.is_running()) {
            (false, true) => {
                self.server = None;
                self.thaw();
                self.steering.lift_balloon();
                self.logbook.yield_to_program();
                let failure = self.limits.hand_over(&self.steering.policy).err();
                self.warn(failure);
            }
            // The program has told of what cannot be had.
            (true, false) => _ = self.enforce(),
            _ => {}
        }
    }

    fn enforce(&self) -> Vec<String> {
        self.limits.enforce(&self.steering.policy, self.steering.quota())
    }

    fn follow_edits(&mut self) {
        if let Some(unenforced) = self.reload().filter(|_| !self.linked.is_running()) {
            self.unenforced = unenforced;
            if self.is_settled {
                self.tell_of_idle_settings();
            }
        }
    }

    /// Puts the layers into force after a change in any of them, and says what has no effect.
    fn settle(&mut self) -> Vec<String> {
        let policy = self.live.layers.in_force();
        if policy.rules != self.steering.policy.rules {
            self.thaw();
        }
        self.steering.configure(policy);
        if self.linked.was_seen || self.stop.is_some() {
            self.steering.lift_balloon();
        }
        if self.linked.is_running() { Vec::new() } else { self.enforce() }
    }

    fn tell_of_idle_settings(&mut self) {
        let mut idle = std::mem::take(&mut self.unenforced);
        idle.extend(idle::settings(&self.steering.policy, self.steering.can_migrate));
        idle.extend(self.steering.idle_settings(self.output.is_some()));
        self.warn(idle);
    }

    fn look(&mut self, now: Duration) -> Option<Report> {
        let spent =
            || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from);
        let before = spent();
        let with_io = self.output.is_none() && self.steering.may_count_io();
        self.counters.update(self.first.id(), &self.limits, with_io);
        self.next_look = now + (spent().saturating_sub(before) * READING_SHARE).max(TICK / 2);

        self.gauge.tick(now, || self.counters.cpu_time);
        let orders = self.steering.judge(now, &self.counters, &mut self.news);
        self.obey(&orders, now);
        if self.linked.was_seen || now < self.settling && self.output.is_none() {
            return None;
        }
        self.track(now, now >= self.settling);
        if self.steering.has_balloon()
            && let Some(available) = self.limits.available(&self.steering.policy)
        {
            let before = self.steering.quota();
            self.steering.inflate(now, available, &mut self.news);
            let changed = Some(self.steering.quota()).filter(|quota| *quota != before);
            self.warn(changed.and_then(|quota| self.limits.set_quota(quota).err()));
        }
        Some(self.steering.report.clone())
    }

    /// Counts and samples the work of a job that `is_unlinked`, or may yet prove linked.
    fn track(&mut self, now: Duration, is_unlinked: bool) {
        let tally = self.output.as_mut().map(Output::tally);
        self.steering.track(now, &self.counters, tally, &mut self.news);
        if is_unlinked && !std::mem::replace(&mut self.is_settled, true) {
            self.news.extend(self.logbook.open());
            self.tell_of_idle_settings();
        }
        if is_unlinked && (now >= self.next_sample || self.end.is_some()) {
            self.next_sample = Sample::next_due(now, TICK * 10);
            let mut sample = Sample::of(&self.measure());
            sample.elapsed_s = Some(now.as_secs_f64());
            sample.cpu_s = Some(self.counters.cpu_time.as_secs_f64());
            sample.used.extend(sample.resident_bytes.map(|bytes| (idle::MEMORY.to_owned(), bytes)));
            (sample.done, sample.total) =
                (Some(self.steering.report.done), self.steering.report.total);
            sample.rate_per_s = Some(self.steering.report.window_rate);
            sample.eta_s = self.steering.report.eta.as_ref().map(Duration::as_secs_f64);
            self.news.extend(self.logbook.sample(&sample));
        }
    }
}

//! The loop of `sor` in a process of its own, which sweeps when it is told to: [`Subject`].

use std::io::{BufRead, BufReader, Write, stdin};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use benches::time;
use examples::Outcome;
use examples::grid::Grid;
use qoe::Array;
use tempfile::TempDir;

/// Holds the size of the grid and, for a run under qoe, the total of sweeps.
const ROLE: &str = "QOE_BENCH_SOR";

pub(crate) struct Subject {
    process: Child,
    replies: BufReader<ChildStdout>,
    dir: TempDir,
    started: Instant,
}

impl Subject {
    pub(crate) fn plain(size: usize) -> Self {
        Self::start(size.to_string(), "")
    }

    pub(crate) fn with_qoe(size: usize, total: u64, policy: &str) -> Self {
        Self::start(format!("{size} {total}"), policy)
    }

    fn start(role: String, policy: &str) -> Self {
        let dir = tempfile::tempdir().expect("a folder for the run");
        fs::write(dir.path().join("policy.yaml"), policy).expect("the policy is written");
        let mut process = Command::new(env::current_exe().expect("this program has a path"))
            .env(ROLE, role)
            .env("QOE_POLICY", dir.path().join("policy.yaml"))
            .env("QOE_DIR", dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(dir.path().join("stderr")).expect("a file for its messages"))
            .spawn()
            .expect("this program starts again");
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut subject = Self { process, replies, dir, started: Instant::now() };
        // Its set-up must not run beside another's turn.
        subject.turn(0);
        subject
    }

    /// How many sweeps take at least about this long.
    pub(crate) fn sweeps_in(size: usize, time: Duration) -> u64 {
        let (mut subject, sweeps) = (Self::plain(size), 1 + 100_000_000 / (size * size) as u64);
        let fastest = (0..5).map(|_| subject.turn(sweeps)).min().expect("there are turns");
        (time.div_duration_f64(fastest) * sweeps as f64).ceil() as u64
    }

    pub(crate) fn turn(&mut self, sweeps: u64) -> Duration {
        writeln!(self.process.stdin.as_mut().expect("it is piped"), "{sweeps}")
            .expect("it listens");
        let mut reply = String::new();
        self.replies.read_line(&mut reply).expect("it replies");
        Duration::from_nanos(reply.trim().parse().expect("it replies with a time"))
    }

    /// The share of a core that all threads but the main one have used.
    pub(crate) fn background_share(&self) -> f64 {
        let process = procfs::process::Process::new(self.process.id() as i32).expect("it is alive");
        let others =
            process.tasks().expect("it has threads").flatten().filter(|task| task.tid != task.pid);
        let used: u64 =
            others.map(|task| task.schedstat().expect("it is alive").sum_exec_runtime).sum();
        Duration::from_nanos(used).div_duration_f64(self.started.elapsed())
    }

    /// The pause of each checkpoint so far.
    pub(crate) fn pauses(&self) -> Vec<Duration> {
        let log = fs::read_to_string(self.dir.path().join("events.jsonl")).expect("it has a log");
        let events =
            log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).expect("JSON"));
        events.filter_map(|event| event["pause_s"].as_f64()).map(Duration::from_secs_f64).collect()
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        // This closes its input, at which it ends.
        self.process.wait().expect("it is our child");
    }
}

pub(crate) fn serve_if_asked() -> Option<ExitCode> {
    let role: Vec<u64> =
        env::var(ROLE).ok()?.split(' ').map(|word| word.parse().expect("a number")).collect();
    let grid = Grid::new(role[0] as usize);
    // Without qoe the cells get huge pages too, or their gain would hide the overhead.
    let init = || {
        let mut cells = Array::zeroed(grid.cells());
        grid.fill(&mut cells);
        cells
    };
    let Some(&total) = role.get(1) else {
        let mut cells = init();
        take_turns(|| {
            plain_sweep(grid, &mut cells);
            Ok(())
        })
        .expect("the driver speaks in numbers");
        return Some(ExitCode::SUCCESS);
    };
    Some(qoe::run(|rt| {
        let (mut cells, mut saver) = rt.resume("grid", init)?;
        rt.set_total(total);
        take_turns(|| {
            counted_sweep(grid, &mut cells);
            Ok(saver.safepoint(&cells)?)
        })
    }))
}

/// Both contenders run this one copy of the kernel, so that its alignment favours neither.
#[inline(never)]
fn plain_sweep(grid: Grid, cells: &mut [f64]) {
    grid.sweep(cells);
}

#[qoe::progress]
fn counted_sweep(grid: Grid, cells: &mut [f64]) {
    plain_sweep(grid, cells);
}

fn take_turns(mut step: impl FnMut() -> Outcome) -> Outcome {
    for line in stdin().lines() {
        let (sweeps, mut outcome): (u64, Outcome) = (line?.parse()?, Ok(()));
        let taken = time(|| outcome = (0..sweeps).try_for_each(|_| step()));
        outcome?;
        println!("{}", taken.as_nanos());
    }
    Ok(())
}

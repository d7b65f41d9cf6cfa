//! qoe as a daily queue, beside pueue, task-spooler and `xargs`. It needs `pueue`, `pueued` and `tsp` on the path.
//!
//! Each queue has a folder of its own, and is running before the clock starts.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use benches::{Contest, Row, Series, Suite, time};
use procfs::process::Process;
use rt_core::Bytes;
use serde_json::json;
use tempfile::TempDir;

const JOBS: usize = 1000;
const ROUNDS: usize = 3;
/// A round of a thousand jobs is an average already.
const LONG_ROUNDS: usize = 2;
/// About a second and a half of one core.
const BUSY: &str = "BEGIN { for (i = 0; i < 6e7; i++) sum += i }";

fn main() {
    let mut suite = Suite::from_args();
    let qoe = &benches::build_programs(&["qoe"]).join("qoe");
    let cores = &std::thread::available_parallelism().unwrap().to_string();

    if suite.wants("trivial") {
        let results = Contest::new()
            .enter("qoe", || Queue::qoe(qoe).pass(&["add", "true"], &["wait"]))
            .enter("pueue", || Queue::pueue().pass(&["add", "true"], &["wait", "--quiet"]))
            .enter("task-spooler", || Queue::spooler(cores).pass(&["true"], &["-w"]))
            .run(LONG_ROUNDS);
        let (all, one) = (results.map(|it| it.all), results.map(|it| it.add));
        suite.report(Row::ratio("trivial: 1000 jobs", &all["qoe"], &all["pueue"]).at_most(1.0));
        suite.report(Row::ratio("trivial: 1000 jobs", &all["qoe"], &all["task-spooler"]));
        suite.report(Row::ratio("trivial: one add", &one["qoe"], &one["pueue"]).at_most(1.5));
        suite.report(Row::ratio("trivial: one add", &one["qoe"], &one["task-spooler"]));
    }
    if suite.wants("first adds") {
        let add = |queue: &Queue| time(|| queue.ask(&["add", "true"]));
        let (ours, theirs) = (Queue::qoe(qoe), Queue::pueue());
        let rested = |queue| {
            std::thread::sleep(Duration::from_millis(100));
            add(queue)
        };
        let times =
            Contest::new().enter("qoe", || rested(&ours)).enter("pueue", || rested(&theirs));
        let times = times.warm_up().run(41);
        suite
            .report(Row::ratio("first adds, at rest", &times["qoe"], &times["pueue"]).at_most(1.5));
    }
    if suite.wants("written") {
        let [few, many] = [JOBS, 5 * JOBS]
            .map(|count| Series::new(format!("{count} jobs"), [written(qoe, count)]));
        suite.report(Row::ratio("written: for 5000 jobs", &many, &few).at_most(5.5));
    }
    if suite.wants("sweep") {
        let dir = tempfile::tempdir().unwrap();
        let file =
            json!({ "jobs": [{ "name": "busy", "array": "1-30", "command": ["awk", BUSY] }] });
        fs::write(dir.path().join("jobs.yaml"), file.to_string()).unwrap();
        let share = || {
            // With nothing that an earlier round has taught.
            _ = fs::remove_dir_all(dir.path().join(".qoe"));
            time(|| run(command(qoe, &dir).args(["share", "jobs.yaml"])))
        };
        let line = r#"seq 30 | xargs -P "$0" -I{} awk "$1""#;
        let xargs = || time(|| run(command("sh".as_ref(), &dir).args(["-c", line, cores, BUSY])));
        let times = Contest::new().enter("qoe", share).enter("xargs", xargs).run(ROUNDS);
        suite.report(
            Row::ratio("sweep: 30 busy jobs", &times["qoe"], &times["xargs"]).at_most(1.05),
        );
    }
    suite.finish();
}

/// A quiet command, for which each queue has its state in `dir`.
fn command(program: &Path, dir: &TempDir) -> Command {
    let mut command = Command::new(program);
    for name in [
        "XDG_STATE_HOME",
        "XDG_DATA_HOME",
        "XDG_CONFIG_HOME",
        "XDG_RUNTIME_DIR",
        "TMPDIR",
        "QOE_GROUP",
    ] {
        command.env(name, dir.path());
    }
    command.env("TS_SOCKET", dir.path().join("socket")).current_dir(dir);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn run(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} has failed");
}

/// The bytes that a supervisor itself has written by the end of so many trivial jobs.
fn written(qoe: &Path, count: usize) -> Bytes {
    let queue = Queue::qoe(qoe);
    queue.ask(&["add", "--array", &format!("1-{count}"), "true"]);
    queue.ask(&["wait"]);
    let status = command(qoe, &queue.dir)
        .args(["status", "queue", "--json"])
        .stdout(Stdio::piped())
        .output();
    let status: serde_json::Value = serde_json::from_slice(&status.unwrap().stdout).unwrap();
    let supervisor = Process::new(status["process"].as_i64().unwrap() as i32).unwrap();
    Bytes::new(supervisor.task_main_thread().unwrap().io().unwrap().wchar)
}

struct Pass {
    /// From the first add until the last job has ended.
    all: Duration,
    /// The median of the adds.
    add: Duration,
}

struct Queue<'a> {
    client: &'a Path,
    dir: TempDir,
    daemon: Option<Child>,
    /// The words that end it.
    end: &'a [&'a str],
}

impl<'a> Queue<'a> {
    fn new(client: &'a Path, end: &'a [&'a str]) -> Self {
        Self { client, dir: tempfile::tempdir().unwrap(), daemon: None, end }
    }

    fn qoe(qoe: &'a Path) -> Self {
        let queue = Self::new(qoe, &["stop", "queue"]);
        queue.ask(&["add", "true"]);
        queue.ask(&["wait"]);
        queue
    }

    /// With no limit on how many run, which is its fastest: it looks for free slots only a few times a second.
    fn pueue() -> Self {
        let mut queue = Self::new("pueue".as_ref(), &["shutdown"]);
        queue.daemon =
            Some(command("pueued".as_ref(), &queue.dir).spawn().expect("pueue is installed"));
        let is_ready = |_| {
            std::thread::sleep(Duration::from_millis(100));
            command(queue.client, &queue.dir).args(["parallel", "0"]).status().unwrap().success()
        };
        assert!((0..100).any(is_ready), "pueued does not answer");
        queue
    }

    fn spooler(slots: &str) -> Self {
        let queue = Self::new("tsp".as_ref(), &["-K"]);
        queue.ask(&["-S", slots]);
        queue
    }

    fn ask(&self, words: &[&str]) {
        run(command(self.client, &self.dir).args(words));
    }

    fn pass(&self, add: &[&str], wait: &[&str]) -> Pass {
        let mut adds = Vec::new();
        let all = time(|| {
            adds.extend((0..JOBS).map(|_| time(|| self.ask(add))));
            self.ask(wait);
        });
        adds.sort();
        Pass { all, add: adds[JOBS / 2] }
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        _ = command(self.client, &self.dir).args(self.end).status();
        self.daemon.iter_mut().for_each(|daemon| _ = daemon.kill().and_then(|()| daemon.wait()));
    }
}

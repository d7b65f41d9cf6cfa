//! One program in a scratch folder of its own: [`Job`].

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rt_node::verify::{Part, Verdict, Verifier};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const SOR: &str = env!("CARGO_BIN_EXE_sor");
pub(crate) const ALIGN: &str = env!("CARGO_BIN_EXE_align");
pub(crate) const PIPELINE: &str = env!("CARGO_BIN_EXE_pipeline");

/// A run that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Job {
    program: &'static str,
    dir: TempDir,
    is_forced: bool,
}

impl Job {
    pub(crate) fn new(program: &'static str) -> Self {
        Self { program, dir: tempfile::tempdir().unwrap(), is_forced: false }.with_policy("")
    }

    pub(crate) fn with_policy(self, policy: &str) -> Self {
        self.with_file("policy.yaml", policy)
    }

    pub(crate) fn with_file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Its further runs have `QOE_RESUME=force`.
    pub(crate) fn forced(self) -> Self {
        Self { is_forced: true, ..self }
    }

    /// Moves a job that has not run yet to a file system where a save does not wait for a disk.
    pub(crate) fn in_memory(self) -> Self {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        for entry in fs::read_dir(&self.dir).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), dir.path().join(entry.file_name())).unwrap();
        }
        Self { dir, ..self }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ended {
        self.start(args).wait()
    }

    /// Checks that stops, and kills in every mode, change no result. Only the order of rows may be left
    /// out. Then runs the job undisturbed, for the caller to check its answer.
    #[track_caller]
    pub(crate) fn verify(&self, args: &[&str]) -> Ended {
        let mut verifier = Verifier::new(self.program, args);
        verifier.folder = self.dir.path().to_owned();
        verifier.seed = crate::setting("QOE_TEST_SEED", 1);
        let report = verifier.verify(&|| false, &|_| {}).unwrap();
        assert_eq!(report.verdict, Verdict::Agree, "{report:#?}");
        assert!(report.record.left_out.iter().all(|it| it.part == Part::Order), "{report:#?}");
        self.run(args)
    }

    pub(crate) fn start(&self, args: &[&str]) -> Running<'_> {
        let log_start = self.log().len();
        // Files, since a forked child that outlives a kill would keep a pipe open.
        let child = Command::new(self.program)
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .envs([("QOE_DIR", "run"), ("QOE_POLICY", "policy.yaml")])
            .envs(self.is_forced.then_some(("QOE_RESUME", "force")))
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap())
            .spawn()
            .unwrap();
        Running { job: self, child, log_start, since: Instant::now() }
    }

    /// Runs until a checkpoint is saved, and kills the program, which must have far more to do.
    pub(crate) fn leave_a_checkpoint(&self, args: &[&str]) {
        let mut running = self.start(args);
        running.wait_for_checkpoints(1);
        running.signal(Signal::SIGKILL);
        let ended = running.wait();
        assert_eq!(ended.status.code(), None, "{ended:?}");
    }

    fn log(&self) -> Vec<u8> {
        fs::read(self.path("run/events.jsonl")).unwrap_or_default()
    }
}

pub(crate) struct Running<'a> {
    job: &'a Job,
    child: Child,
    log_start: usize,
    since: Instant,
}

impl Running<'_> {
    /// Returns when this run has saved this many checkpoints, or has ended.
    pub(crate) fn wait_for_checkpoints(&mut self, count: usize) {
        self.wait_until(|running| {
            running.events().iter().filter(|event| event["event"] == "checkpoint").count() >= count
        });
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        // The id of a child that has been reaped may be another process's by now.
        if self.child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
        }
    }

    pub(crate) fn wait(mut self) -> Ended {
        self.wait_until(|_| false);
        Ended {
            status: self.child.wait().unwrap(),
            stdout: self.job.read("stdout"),
            stderr: self.job.read("stderr"),
            events: self.events(),
        }
    }

    fn wait_until(&mut self, condition: impl Fn(&Self) -> bool) {
        while self.child.try_wait().unwrap().is_none() && !condition(self) {
            assert!(self.since.elapsed() < PATIENCE, "it hangs: {}", self.job.read("stderr"));
            sleep(Duration::from_micros(500));
        }
    }

    /// This run's events, without a line that is still being written.
    fn events(&self) -> Vec<Value> {
        let log = self.job.log();
        let lines = log.get(self.log_start..).unwrap_or_default().split(|&byte| byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    events: Vec<Value>,
}

impl Ended {
    pub(crate) fn events(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["event"] == kind)
    }

    /// The value of a `name: value` line of a run that finished.
    #[track_caller]
    pub(crate) fn answer(&self, name: &str) -> &str {
        let value =
            self.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.filter(|_| self.status.success()).unwrap_or_else(|| panic!("no {name}: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn assert_failed(&self, status: i32, message: &str) {
        assert_eq!((self.status.code(), self.stdout.as_str()), (Some(status), ""), "{self:?}");
        assert!(self.stderr.contains(message), "no {message:?} in: {}", self.stderr);
    }
}

//! A user at the login node of a cluster of their own: [`Site`].

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cluster::Cluster;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_mins(4);

/// `nobody`, since Slurm lets root do more to a job than its owner.
const USER: u32 = 65534;

pub(super) struct Site {
    pub(super) cluster: Cluster,
    home: PathBuf,
}

impl Site {
    /// `None` if there can be no cluster here. `settings` are more lines for `slurm.conf`.
    pub(super) fn start(settings: &str) -> Option<Self> {
        let cluster = Cluster::with_settings(settings)?;
        let site = Self { home: cluster.dir().join("home"), cluster };
        fs::create_dir(&site.home).unwrap();
        chown(&site.home, Some(USER), Some(USER)).unwrap();
        site.install(env!("CARGO_BIN_EXE_qoe").as_ref(), "qoe");
        site.install(&std::env::current_exe().unwrap(), "subject");
        // The subject runs while this is there.
        site.write("err", "");
        Some(site)
    }

    /// The user may not be let into the checkout.
    pub(super) fn install(&self, program: &Path, name: &str) {
        // A file that this process has written would be busy while another thread forks.
        let copy = || Command::new("cp").arg(program).arg(self.path(name)).status().map(drop);
        fs::hard_link(program, self.path(name)).or_else(|_| copy()).unwrap();
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    /// The file and its folder become the user's.
    pub(super) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        chown(self.path(name).parent().unwrap(), Some(USER), Some(USER)).unwrap();
    }

    /// A file that is not there is empty.
    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn attempt(&self, program: &str, args: &[&str]) -> Result<String, String> {
        let mut command = self.cluster.command("setpriv");
        command.args([format!("--reuid={USER}"), format!("--regid={USER}")]).arg("--clear-groups");
        command.args(["env", "-u", "XDG_CACHE_HOME", program]).args(args).current_dir(&self.home);
        let output = command.env("HOME", &self.home).env("SUBJECT", self.path("subject")).output();
        let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        match output.status.success() {
            true => Ok(text(output.stdout).trim_end().to_owned()),
            false => Err(text(output.stderr)),
        }
    }

    #[track_caller]
    pub(super) fn run(&self, words: &[&str]) -> String {
        self.attempt(words[0], &words[1..]).unwrap()
    }

    #[track_caller]
    pub(super) fn qoe(&self, args: &[&str]) -> String {
        self.attempt("./qoe", args).unwrap()
    }

    #[track_caller]
    pub(super) fn refusal(&self, args: &[&str]) -> String {
        self.attempt("./qoe", args).unwrap_err()
    }

    #[track_caller]
    pub(super) fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.qoe(args)).unwrap()
    }

    /// Submits a line for the shell, with the folder `dir` and the output `dir.out`. Gives its id.
    #[track_caller]
    pub(super) fn submit(&self, dir: &str, options: &[&str], line: &str) -> String {
        let own = ["submit", "--parsable", "--dir", dir, "--output", &format!("{dir}.out")];
        self.qoe(&[&own[..], options, &["--", "sh", "-c", line]].concat())
    }

    #[track_caller]
    pub(super) fn status(&self, run: &str) -> Value {
        self.json(&["status", run, "--json"])
    }

    #[track_caller]
    pub(super) fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < PATIENCE, "never: {what}");
            std::thread::sleep((start.elapsed() / 4).clamp(PATIENCE / 2400, PATIENCE / 240));
        }
    }

    /// For what holds only briefly.
    #[track_caller]
    pub(super) fn wait_closely(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.wait_until(what, || {
            (0..1000).any(|_| {
                std::thread::sleep(Duration::from_millis(10));
                holds()
            })
        });
    }

    #[track_caller]
    pub(super) fn wait_for(&self, name: &str, text: &str) {
        self.wait_until(&format!("{text:?} in {name}"), || self.read(name).contains(text));
    }

    #[track_caller]
    pub(super) fn wait_for_state(&self, run: &str, state: &str) -> Value {
        self.wait_until(&format!("{run} is {state}"), || self.status(run)["state"] == state);
        self.status(run)
    }

    /// Waits until the job is at work after so many `restarts`, or more.
    #[track_caller]
    pub(super) fn wait_for_try(&self, run: &str, restarts: u64) -> Value {
        let mut status = Value::Null;
        self.wait_until(&format!("try {restarts} of {run}"), || {
            status = self.status(run);
            let is_at_work =
                status["state"] == "running" && status["elapsed_s"].as_f64() > Some(0.5);
            is_at_work && status["slurm"]["restarts"].as_u64() >= Some(restarts)
        });
        status
    }

    #[track_caller]
    pub(super) fn wait_for_slurm(&self, job: &str, state: &str) {
        let ask = ["squeue", "--noheader", "--states=all", "--format=%T", &format!("--jobs={job}")];
        self.wait_until(&format!("job {job} is {state}"), || self.run(&ask) == state);
    }

    /// How often the controller has been asked about jobs.
    pub(super) fn questions(&self) -> u64 {
        let counts = self.cluster.run(&["sdiag"]);
        let of_jobs =
            counts.lines().filter(|line| line.contains("REQUEST_JOB_") && line.contains("_INFO"));
        let count =
            |line: &str| line.split("count:").nth(1)?.split(' ').next()?.parse::<u64>().ok();
        of_jobs.map(|line| count(line).unwrap()).reduce(|a, b| a + b).unwrap()
    }

    /// For each restart, the work that was last seen done less the work that was resumed.
    pub(super) fn steps_lost(&self, dir: &str) -> Vec<f64> {
        let log = |name| -> Vec<Value> {
            self.read(&format!("{dir}/{name}.jsonl"))
                .lines()
                .flat_map(serde_json::from_str)
                .collect()
        };
        let samples = log("samples");
        let lost = |resumed: &Value| {
            let last = samples.iter().rfind(|it| it["time"].as_str() < resumed["time"].as_str());
            last.unwrap()["done"].as_f64().unwrap() - resumed["done"].as_f64().unwrap()
        };
        log("events").iter().filter(|event| event["event"] == "resumed").map(lost).collect()
    }
}

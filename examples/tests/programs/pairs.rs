use std::fs::{self, File};
use std::path::Path;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::job::Job;

const PAIRS: &str = env!("CARGO_BIN_EXE_pairs");

#[test]
fn every_pair_is_printed_in_order_and_a_bad_record_is_named() {
    let run = |text: &str| Job::new(PAIRS).with_file("a.fa", text).run(&["a.fa"]);
    let ended = run("\u{feff}>cat one\r\nkitten\r\n\r\n>\r\nSIT\r\nTING\r\n>\x1b[m\r\nmitten");
    assert_eq!(ended.stdout, "cat 2: 3\ncat \\u{1b}[m: 1\n2 \\u{1b}[m: 3\n", "{ended:?}");
    run(">a\nACGT\n").assert_failed(1, "from 2 to 10000 records");
    run(">a\nACGT\n>b\n").assert_failed(1, "record 2 has no sequence");
    run(">a\nACGT\n>b\nAC1\n").assert_failed(1, "record 2 has '1' at 3");
}

fn random_records(count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let record = |number| {
        let letters =
            (0..random.usize(600..900)).map(|_| random.choice("ACGT".as_bytes()).unwrap());
        format!(">r{number}\n{}\n", String::from_iter(letters.map(|&letter| letter as char)))
    };
    (0..count).map(record).collect()
}

#[test]
fn finished_pairs_survive_stops_and_kills() {
    let ended = Job::new(PAIRS).with_file("a.fa", random_records(30)).verify(&["a.fa"]);
    assert_eq!(ended.stdout.lines().count(), 30 * 29 / 2);
}

/// The job of [`PAIRS`] on both nodes, with one thread on each.
struct Spread<'a> {
    cluster: &'a Cluster,
    salloc: Child,
    expected: String,
}

impl<'a> Spread<'a> {
    fn start(cluster: &'a Cluster, records: usize) -> Self {
        let fasta = random_records(records);
        let expected = Job::new(PAIRS).with_file("a.fa", &fasta).run(&["a.fa"]).stdout;
        assert_eq!(expected.lines().count(), records * (records - 1) / 2);

        fs::write(cluster.dir().join("a.fa"), fasta).unwrap();
        set_policy(cluster, "resources: { cpu: { limit: 5% } }");
        let file = |name| File::create(cluster.dir().join(name)).unwrap();
        let mut salloc = cluster.command("salloc");
        salloc.args(["--nodes=2", "--ntasks-per-node=2", "--no-kill"]);
        salloc.args(["srun", "--nodes=1", "--ntasks=1", "--nodelist=n1", PAIRS, "a.fa"]);
        // These would spoil the streams if they reached a worker's `srun`.
        salloc.envs([
            ("QOE_DIR", "run"),
            ("QOE_POLICY", "policy.yaml"),
            ("SLURM_UNBUFFEREDIO", "1"),
        ]);
        let salloc = salloc.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Self { cluster, salloc, expected }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.cluster.dir().join(name)).unwrap_or_default()
    }

    fn events(&self, action: &str) -> Vec<Value> {
        let log = self.read("run/events.jsonl");
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["action"] == action).collect()
    }

    #[track_caller]
    fn until<T>(&self, mut probe: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            match probe() {
                Some(found) => return found,
                None => assert!(start.elapsed().as_secs() < 120, "{}", self.read("stderr")),
            }
            sleep(Duration::from_millis(5));
        }
    }

    /// The worker of this cluster, once it runs tasks.
    fn busy_worker(&self) -> Pid {
        let is_it = |process: &Path| {
            let names = fs::read_dir(process.join("task")).ok()?.flatten();
            let mut names = names.filter_map(|thread| fs::read(thread.path().join("comm")).ok());
            let is_here = fs::read_link(process.join("cwd")).ok()? == self.cluster.dir();
            let is_worker =
                fs::read(process.join("cmdline")).ok()?.ends_with(b"--qoe-task-worker\0");
            Some(is_here && is_worker && names.any(|name| name == b"task\n"))
        };
        self.until(|| {
            let mut processes = fs::read_dir("/proc").unwrap().flatten();
            let found = processes.find(|process| is_it(&process.path()) == Some(true))?;
            found.file_name().to_str()?.parse().ok().map(Pid::from_raw)
        })
    }

    /// Lets the master run at full speed, and checks its answers.
    fn finish(&mut self) {
        set_policy(self.cluster, "");
        let status = self.salloc.wait().unwrap();
        let printed = self.read("stdout").replace("\r\n", "\n");
        assert!(status.success() && printed == self.expected, "{}", self.read("stderr"));
    }
}

/// A CPU limit holds only the master, and keeps it from doing all the work.
fn set_policy(cluster: &Cluster, more: &str) {
    let policy = format!("tasks: {{ threads: 1, roi: off, lost_after: 10s }}\n{more}");
    fs::write(cluster.dir().join("policy.yaml"), policy).unwrap();
}

#[test]
fn two_nodes_give_the_answers_of_one_though_a_worker_is_killed() {
    let Some(cluster) = Cluster::start() else { return };
    let mut job = Spread::start(&cluster, 50);
    kill(job.busy_worker(), Signal::SIGKILL).unwrap();
    job.until(|| (job.events("start").len() == 2).then_some(()));
    job.busy_worker();
    job.finish();
    let (lost, done) = (job.events("lost"), job.events("done"));
    assert!(lost.len() == 1 && lost[0]["node"] == "n2", "{lost:?}");
    assert!(["n1", "n2"].iter().all(|node| done[0]["finished"][node].is_u64()), "{done:?}");
}

#[test]
#[ignore = "it waits for silent workers"]
fn soak_the_answers_outlast_a_frozen_worker_and_then_its_node() {
    let Some(cluster) = Cluster::start() else { return };
    let mut job = Spread::start(&cluster, 150);
    let frozen = job.busy_worker();
    kill(frozen, Signal::SIGSTOP).unwrap();
    job.until(|| kill(frozen, None).err());
    job.busy_worker();
    cluster.node("unplug", "n2");
    job.until(|| job.events("lost").get(1).cloned());
    job.finish();
}

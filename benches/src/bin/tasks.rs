//! What it costs to hand out a task: beside one `srun` for each on a real cluster, and beside rayon
//! on this machine. The cluster is that of `.ci/slurm`, which needs root.

#[path = "../../../.ci/cluster.rs"]
mod cluster;

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs};

use benches::{Contest, Nanos, Row, Suite, time};
use qoe::tasks::{self, Task};
use rayon::prelude::*;
use rt_core::Bytes;

use self::cluster::Cluster;

/// Makes this program the one that is measured.
const SUBJECT: &str = "--subject";

type Echo = Task<Option<u32>, u64, u64>;

/// It does nothing, so all its time is dispatch. But in the process that the context names, the
/// first task waits while the file `hold` exists, which leaves all the others to the worker.
fn echo(master: &Option<u32>, input: u64) -> u64 {
    while master.is_some_and(|id| id == std::process::id()) && fs::exists("hold").unwrap() {
        std::thread::sleep(Duration::from_millis(1));
    }
    input
}

fn main() -> ExitCode {
    let task = Task::new("echo", echo);
    tasks::serve(&[&task]);
    if let [_, flag, count] = &Vec::from_iter(env::args())[..]
        && flag == SUBJECT
    {
        return subject(&task, count.parse().unwrap());
    }
    let mut suite = Suite::from_args();
    let program = env::current_exe().unwrap().to_str().unwrap().to_owned();
    for count in [1_000_000, 10_000_000] {
        if suite.wants(&format!("this machine, {count} tasks")) {
            on_this_machine(&mut suite, &program, count);
        }
    }
    if suite.wants("another node")
        && let Some(cluster) = Cluster::start()
    {
        on_another_node(&mut suite, &program, &cluster);
    }
    suite.finish();
    ExitCode::SUCCESS
}

/// Prints the nanoseconds for each task of one map, and its peak of memory.
fn subject(task: &Echo, count: u64) -> ExitCode {
    qoe::run(|rt| {
        let master = fs::exists("hold")?.then(std::process::id);
        let (inputs, start) = (Vec::from_iter(0..count), Instant::now());
        let results = std::thread::scope(|scope| {
            if master.is_some() {
                scope.spawn(|| {
                    while rt_progress::Totals::now().count("tasks") + 1 < count {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    fs::remove_file("hold").unwrap();
                });
            }
            rt.map(task, &master, &inputs)
        })?;
        let nanos = start.elapsed().as_nanos() as f64 / count as f64;
        assert!(results == inputs);
        let peak = procfs::process::Process::myself()?.status()?.vmhwm.unwrap_or(0);
        println!("{nanos} {peak}");
        Ok(())
    })
}

fn measure(command: &mut Command) -> (Nanos, Bytes) {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let (nanos, peak) = printed.trim().split_once(' ').unwrap_or_else(|| panic!("{output:?}"));
    (Nanos(nanos.parse().unwrap()), Bytes::new(1024 * peak.parse::<u64>().unwrap()))
}

fn on_this_machine(suite: &mut Suite, program: &str, count: u64) {
    let dir = tempfile::tempdir().unwrap();
    let inputs = Vec::from_iter(0..count);
    let runs = Contest::new()
        .enter("qoe", || {
            measure(Command::new(program).args([SUBJECT, &count.to_string()]).current_dir(&dir))
        })
        .enter("rayon, unsaved", || {
            let taken = time(|| {
                inputs
                    .par_iter()
                    .map(|&input| echo(std::hint::black_box(&None), input))
                    .collect::<Vec<_>>()
            });
            (Nanos(taken.as_nanos() as f64 / count as f64), Bytes::ZERO)
        })
        .run(5);
    let (ours, case) = (&runs["qoe"], format!("this machine, {count} tasks"));
    suite.report(Row::ratio(
        &case,
        &ours.map(|run| run.0),
        &runs["rayon, unsaved"].map(|run| run.0),
    ));
    suite.report(Row::median(format!("{case}: peak memory"), &ours.map(|run| run.1)));
}

/// Both contenders are timed from within a job of two nodes. Ours pays for starting its worker within the time.
fn on_another_node(suite: &mut Suite, program: &str, cluster: &Cluster) {
    /// Each takes long, and as long as any other.
    const SRUNS: u32 = 10;

    fs::write(cluster.dir().join("policy.yaml"), "tasks: { threads: 1, roi: off }").unwrap();
    let on_first = || {
        let mut job = cluster.command("salloc");
        job.args(["--nodes=2", "--ntasks-per-node=2"]).env("QOE_POLICY", "policy.yaml");
        job.args(["srun", "--nodes=1", "--ntasks=1", "--nodelist=n1"]);
        job
    };
    let one_each = format!(
        "start=$(date +%s%N); for _ in $(seq {SRUNS}); do srun --overlap -N1 -n1 -w n2 true || exit; done
         echo $(( ($(date +%s%N) - start) / {SRUNS} )) 0"
    );
    for count in [1000, 10_000, 1_000_000] {
        let runs = Contest::new()
            .enter("qoe", || {
                fs::write(cluster.dir().join("hold"), "").unwrap();
                measure(on_first().args([program, SUBJECT, &count.to_string()])).0
            })
            .enter("one srun each", || measure(on_first().args(["sh", "-c", &one_each])).0)
            .run(5);
        let case = format!("another node, {count} tasks");
        suite.report(Row::ratio(case, &runs["qoe"], &runs["one srun each"]).at_most(0.01));
    }
}

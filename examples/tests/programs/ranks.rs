//! `sor-mpi` over real MPI, with a rank on each node of a real Slurm cluster.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::job::{Job, SOR};

const SOR_MPI: Option<&str> = option_env!("CARGO_BIN_EXE_sor-mpi");
const PATIENCE: Duration = Duration::from_secs(180);

const SRUN: &[&str] = &["srun", "--mpi=pmi2", "--nodes=2", "--ntasks=2"];
/// This can also kill a rank that is about to exit with 75, and so change the status.
const SRUN_KILLING: &[&str] =
    &["srun", "--mpi=pmi2", "--nodes=2", "--ntasks=2", "--kill-on-bad-exit"];
const MPIEXEC: &[&str] = &["mpiexec.hydra", "-launcher", "fork", "-n", "2"];

struct Lab {
    cluster: Cluster,
    problem: [String; 4],
}

impl Lab {
    fn new(size: &str, sweeps: &str) -> Option<Self> {
        Some(Self {
            cluster: Cluster::start()?,
            problem: ["--size", size, "--sweeps", sweeps].map(String::from),
        })
    }

    fn path(&self, rank: u32, name: &str) -> PathBuf {
        self.cluster.dir().join(if rank == 0 { "run" } else { "run/ranks/1" }).join(name)
    }

    fn events(&self, rank: u32, kind: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.path(rank, "events.jsonl")).unwrap_or_default();
        let all = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        all.filter(|event| event["event"] == kind).collect()
    }

    /// The highest generation of which `rank` has a file with this extension.
    fn newest(&self, rank: u32, extension: &str) -> u64 {
        let entries = fs::read_dir(self.path(rank, "checkpoints")).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name().into_string().unwrap());
        names
            .filter(|it| it.ends_with(extension))
            .map(|it| it[..8].parse().unwrap())
            .max()
            .unwrap_or(0)
    }

    /// `checkpoint` has the further keys of that section of the policy.
    fn start(&self, launcher: &[&str], checkpoint: &str) -> Attempt<'_> {
        let file = |name: &str| self.cluster.dir().join(name);
        fs::write(file("policy.yaml"), format!("checkpoint: {{ every: 1ms, {checkpoint} }}"))
            .unwrap();
        let starts = [0, 1].map(|rank| self.events(rank, "started").len());
        let program = SOR_MPI.expect("this test needs `--features examples/mpi`");
        let mut command = self.cluster.command(launcher[0]);
        command.args(&launcher[1..]).arg(program).args(&self.problem).stdin(Stdio::null());
        command.envs([("QOE_DIR", "run"), ("QOE_POLICY", "policy.yaml")]);
        let id = starts[0];
        command.stdout(File::create(file(&format!("stdout-{id}"))).unwrap());
        let child =
            command.stderr(File::create(file(&format!("stderr-{id}"))).unwrap()).spawn().unwrap();
        Attempt { lab: self, child, starts, since: Instant::now() }
    }

    #[track_caller]
    fn assert_undisturbed(&self, (status, stdout, stderr): &Ended) {
        let expected = Job::new(SOR).run(&self.problem.each_ref().map(String::as_str)).stdout;
        assert!(expected.starts_with("checksum: "));
        assert_eq!((status, stdout), (&Some(0), &expected), "{stderr}");
    }
}

/// The status, standard output and standard error.
type Ended = (Option<i32>, String, String);

struct Attempt<'a> {
    lab: &'a Lab,
    child: Child,
    /// How often each rank had started before.
    starts: [usize; 2],
    since: Instant,
}

impl Attempt<'_> {
    /// Says whether the condition came true before the end.
    fn until(&mut self, mut condition: impl FnMut(&Self) -> bool) -> bool {
        while self.child.try_wait().unwrap().is_none() {
            if condition(self) {
                return true;
            }
            assert!(self.since.elapsed() < PATIENCE, "it hangs: {}", self.read("stderr"));
            sleep(Duration::from_millis(1));
        }
        false
    }

    fn process(&self, rank: u32) -> Option<Pid> {
        let started =
            self.lab.events(rank, "started").into_iter().nth(self.starts[rank as usize])?;
        Some(Pid::from_raw(started["process"].as_i64()? as i32))
    }

    fn await_checkpoints(&mut self, more: usize) -> bool {
        let before = self.lab.events(0, "checkpoint").len();
        self.until(|it| it.lab.events(0, "checkpoint").len() >= before + more)
    }

    fn signal(&self, rank: u32, signal: Signal) {
        let process = self.process(rank).unwrap();
        // The id of a rank that has ended may be another process's by now.
        if fs::read_link(format!("/proc/{process}/exe")).is_ok_and(|exe| exe.ends_with("sor-mpi")) {
            let _ = kill(process, signal);
        }
    }

    /// Freezes `victim` with a part begun and not committed, and waits until the other rank has
    /// committed its own. Gives that generation.
    fn catch_in_a_save(&mut self, victim: u32) -> u64 {
        let lab = self.lab;
        let is_saving = || lab.newest(victim, "pack") > lab.newest(victim, "manifest");
        loop {
            assert!(self.until(|_| is_saving()), "it has ended: {}", self.read("stderr"));
            self.signal(victim, SIGSTOP);
            let threads = format!("/proc/{}/task", self.process(victim).unwrap());
            self.until(|_| {
                let mut all = fs::read_dir(&threads).into_iter().flatten().flatten();
                all.all(|it| {
                    fs::read_to_string(it.path().join("stat")).is_ok_and(|it| it.contains(") T "))
                })
            });
            if is_saving() {
                let generation = lab.newest(victim, "pack");
                assert!(self.until(|_| lab.newest(1 - victim, "manifest") == generation));
                return generation;
            }
            self.signal(victim, SIGCONT);
        }
    }

    fn end_with(self, victim: u32, signal: Signal) -> Ended {
        self.signal(victim, signal);
        self.wait()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.lab.cluster.dir().join(format!("{name}-{}", self.starts[0])))
            .unwrap()
    }

    fn wait(mut self) -> Ended {
        self.until(|_| false);
        (self.child.wait().unwrap().code(), self.read("stdout"), self.read("stderr"))
    }
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs `--features examples/mpi`")]
fn a_rank_is_killed_in_a_save_and_another_is_stopped_and_the_checksum_is_that_of_sor() {
    let Some(mut lab) = Lab::new("301", "1000000000") else { return };
    let mut first = lab.start(SRUN_KILLING, "keep: 1, mode: serial");
    assert!(first.await_checkpoints(1), "{}", first.read("stderr"));
    let torn = first.catch_in_a_save(1);
    first.end_with(1, SIGKILL);

    let mut second = lab.start(SRUN, "keep: 1, mode: serial");
    assert!(second.await_checkpoints(1), "{}", second.read("stderr"));
    let (status, _, stderr) = second.end_with(1, SIGTERM);
    assert_eq!((status, stderr.matches("resumed").count()), (Some(75), 1), "{stderr}");
    for told in [
        format!("checkpoint {torn} is not used, because rank 1 has not saved its part"),
        format!("resumed from checkpoint {}", torn - 1),
        "stopped because a signal arrived at rank 1".to_owned(),
    ] {
        assert!(stderr.contains(&told), "no {told:?} in: {stderr}");
    }

    let (status, _, stderr) =
        lab.start(&["mpiexec.hydra", "-launcher", "fork", "-n", "3"], "").wait();
    // The launcher may lose a message in an abort, so only the log is sure to have it.
    let (told, ended) = ("2 rank(s), and this one has 3", lab.events(0, "ended").pop().unwrap());
    assert!(ended["message"].as_str().unwrap().contains(told), "{ended}");
    assert!(status == Some(1) && stderr.matches(told).count() <= 1, "{status:?}: {stderr}");

    // Only now is the end set, so that it could not come too early on a fast machine.
    let log = fs::read_to_string(lab.path(0, "samples.jsonl")).unwrap();
    let last: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    let done = last["done"].as_f64().unwrap();
    lab.problem[3] = (done + 20.0).to_string();
    lab.assert_undisturbed(
        &lab.start(&[&["env", "QOE_RESUME=force"], MPIEXEC].concat(), "").wait(),
    );
    for rank in [0, 1] {
        assert_eq!(lab.events(rank, "resumed").pop().unwrap()["done"], done, "no step is lost");
    }
}

#[test]
#[ignore = "the ghosts take a quarter of a minute to end"]
fn soak_the_frozen_ranks_of_an_earlier_attempt_are_fenced_off_and_end() {
    let Some(lab) = Lab::new("301", "1000000000") else { return };
    let attempt = |restarts| [&["env", "QOE_JOB_ID=7", restarts], MPIEXEC].concat();
    let mut ghosts = lab.start(&attempt("QOE_RESTART_COUNT=0"), "keep: 1");
    assert!(ghosts.await_checkpoints(1));
    let signal = |ghosts: &Attempt<'_>, signal| (0..2).for_each(|rank| ghosts.signal(rank, signal));
    signal(&ghosts, SIGSTOP);
    let mut heirs = lab.start(&attempt("QOE_RESTART_COUNT=1"), "keep: 1");
    assert!(heirs.await_checkpoints(1));
    assert_eq!(heirs.end_with(0, SIGTERM).0, Some(75));

    let saved =
        || [0, 1].map(|rank| (lab.newest(rank, "manifest"), lab.events(rank, "ended").len()));
    let before = saved();
    signal(&ghosts, SIGCONT);
    let (status, _, stderr) = ghosts.wait();
    assert!(![Some(0), Some(75)].contains(&status) && stderr.contains("another run"), "{stderr}");
    assert_eq!(saved(), before);
    let mut next = lab.start(MPIEXEC, "keep: 1");
    assert!(next.await_checkpoints(1));
    assert!(
        next.end_with(1, SIGTERM).2.contains(&format!("resumed from checkpoint {}", before[0].0))
    );
}

#[test]
#[ignore = "it takes minutes"]
fn soak_random_kills_and_stops_of_either_rank() {
    let Some(lab) = Lab::new("700", "1500") else { return };
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (mut random, mut blows) = (fastrand::Rng::with_seed(number("QOE_TEST_SEED", 1)), 0);
    let scratch = format!("scratch: {}", lab.cluster.local().display());
    let mut is_fresh = true;
    while blows < number("QOE_TEST_KILLS", 30) || !is_fresh {
        let mode = ["auto", "serial", "copy", "fork"][random.usize(..4)];
        let more = ["keep: 1", "keep: 2", &scratch][random.usize(..3)];
        let kills = random.u8(..4) > 0;
        let launcher = if kills { SRUN_KILLING } else { SRUN };
        let mut attempt = lab.start(launcher, &format!("mode: {mode}, {more}"));
        let (victim, strikes) = (random.u32(..2), blows < number("QOE_TEST_KILLS", 30));
        let ended = if strikes && attempt.await_checkpoints(random.usize(1..3)) {
            sleep(Duration::from_micros(random.u64(..30_000)));
            blows += 1;
            if kills {
                attempt.end_with(victim, SIGKILL)
            } else {
                let ended = attempt.end_with(victim, SIGTERM);
                assert!(ended.0 == Some(75) || ended.1.contains("checksum"), "{ended:?}");
                ended
            }
        } else {
            let ended = attempt.wait();
            assert_eq!(ended.0, Some(0), "{ended:?}");
            ended
        };
        assert_eq!(ended.2.contains("resumed"), !is_fresh, "{ended:?}");
        assert!(!ended.2.contains("damaged") && !ended.2.contains("scratch"), "{ended:?}");
        is_fresh = fs::read_to_string(lab.path(0, "run.json")).unwrap().contains("true");
        if ended.0 == Some(0) {
            lab.assert_undisturbed(&ended);
        }
    }
    for node in ["n1", "n2"] {
        assert_eq!(fs::read_dir(lab.cluster.dir().join(node).join("local")).unwrap().count(), 0);
    }
}

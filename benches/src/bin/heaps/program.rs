//! Runs an example program under several heap rules at once, and measures it from outside: [`Program`].
//!
//! A shared machine's speed wanders by more than the rules differ, within seconds. So the runs of a
//! round share one core, where the kernel alternates them every few milliseconds, and a run's time
//! is its CPU time. The programs have one busy thread and wait for nothing.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, mem};

use benches::Series;
use rt_core::Bytes;
use tempfile::TempDir;

/// The bounds of the thesis.
const BOUNDS: &str = "min: 50MiB, max: 350MiB";

/// How many rounds run at the same time, each on its own core. A round takes up to 2 GiB.
const LANES: usize = 2;

pub(crate) struct Program {
    path: String,
    args: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// The kernel's high-water mark of the whole process.
    pub(crate) peak: Bytes,
    pub(crate) time: Duration,
}

/// The runs under each rule, round by round.
pub(crate) type Runs<'a> = BTreeMap<&'a str, Series<Run>>;

impl Program {
    pub(crate) fn build(name: &str, args: &'static [&'static str]) -> Self {
        Self { path: benches::build(&["-p", "examples", "--bin", name]), args }
    }

    /// Runs it with `resize: {rule}` for each rule. Panics unless all runs print the same.
    pub(crate) fn race<'a>(&self, rules: &[&'a str], rounds: usize) -> Runs<'a> {
        let cores = rt_host::allowed_cores().expect("the affinity can be read");
        let cores: Vec<usize> = cores.into_iter().take(LANES).collect();
        let mut ended = Vec::new();
        for lanes in Vec::from_iter(0..rounds).chunks(cores.len()) {
            let entries = cores[..lanes.len()]
                .iter()
                .flat_map(|&core| rules.iter().map(move |&rule| (rule, self.start(rule, core))));
            for (rule, (child, _folder)) in entries.collect::<Vec<_>>() {
                ended.push((rule, finish(child)));
            }
        }
        let (_, (checksum, _)) = &ended[0];
        ended.iter().for_each(|(rule, (output, _))| assert_eq!(output, checksum, "under {rule}"));
        let of = |rule| ended.iter().filter(move |each| each.0 == rule).map(|(_, (_, run))| *run);
        rules.iter().map(|&rule| (rule, Series::new(rule, of(rule)))).collect()
    }

    fn start(&self, rule: &str, core: usize) -> (Child, TempDir) {
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let policy = folder.path().join("policy.yaml");
        let text = format!("heap: {{ {BOUNDS}, resize: {rule} }}");
        fs::write(&policy, text).expect("it is writable");
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &core.to_string(), &self.path]).args(self.args);
        command.env("QOE_DIR", folder.path().join("run")).env("QOE_POLICY", policy);
        (command.stdout(Stdio::piped()).spawn().expect("`taskset` is installed"), folder)
    }
}

/// Waits for `child` to succeed, and gives its output. `std` does not pass on its use of resources.
fn finish(mut child: Child) -> (String, Run) {
    let (mut output, mut status) = (String::new(), 0);
    child.stdout.take().expect("it is piped").read_to_string(&mut output).expect("it is text");
    // SAFETY: zero is valid for each field of `rusage`, and both pointers are to live locals.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage), usage)
    };
    assert!(reaped > 0, "cannot wait for the program: {}", io::Error::last_os_error());
    assert_eq!(status, 0, "the program failed");
    let time = |of: libc::timeval| Duration::new(of.tv_sec as u64, of.tv_usec as u32 * 1000);
    let peak = Bytes::new(usage.ru_maxrss as u64 * 1024);
    (output, Run { peak, time: time(usage.ru_utime) + time(usage.ru_stime) })
}

//! Where the tests start `qoe`: a [`Lab`], which leaves no process and no cgroup behind.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use nix::sys::signal::{self, Signal, killpg};
use nix::unistd::Pid;
use rt_host::cgroup::{Cgroup, Cgroups, Control, probe};
use serde_json::Value;
use tempfile::TempDir;

use crate::Outcome;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A working directory, and perhaps a cgroup in which `qoe` starts alone, as in a scope from systemd.
pub(crate) struct Lab {
    dir: TempDir,
    scope: Option<(Cgroup, Vec<PathBuf>)>,
    patience: Duration,
}

impl Lab {
    pub(crate) fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), scope: None, patience: PATIENCE }
    }

    /// For real programs, which share the machine with the rest of the soak.
    pub(crate) fn patient() -> Self {
        let mut lab = Self::new();
        lab.patience *= 15;
        lab
    }

    /// `None` if this machine has no cgroups to give. In CI, that is a failure.
    pub(crate) fn with_cgroups() -> Option<Self> {
        let capabilities = probe();
        if let Some(obstacle) = capabilities.iter().find_map(|it| it.obstacle.as_ref()) {
            assert!(std::env::var_os("CI").is_none(), "CI needs cgroups: {obstacle}");
            eprintln!("skipped: {obstacle}");
            return None;
        }
        let scope = Cgroups::open(Control::ALL).create("lab").unwrap();
        let dirs = capabilities.into_iter().map(|it| it.cgroup.unwrap().1.join(scope.name()));
        let dirs = dirs.collect();
        Some(Self {
            dir: tempfile::tempdir().unwrap(),
            scope: Some((scope, dirs)),
            patience: PATIENCE,
        })
    }

    /// The cgroup in which `qoe` starts.
    pub(crate) fn scope(&self) -> &Cgroup {
        &self.scope.as_ref().unwrap().0
    }

    /// The cgroups that `qoe` has made.
    pub(crate) fn cgroups(&self) -> Vec<PathBuf> {
        let (mut all, mut unvisited) = (Vec::new(), self.scope.as_ref().unwrap().1.clone());
        while let Some(dir) = unvisited.pop() {
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            let children = Vec::from_iter(entries.map(|it| it.path()).filter(|it| it.is_dir()));
            all.extend(children.clone());
            unvisited.extend(children);
        }
        all
    }

    /// A control file of the job called `label`, by its name on v1 or on v2.
    pub(crate) fn control(&self, label: &str, names: [&str; 2]) -> String {
        let mut dirs = self.cgroups();
        dirs.retain(|dir| dir.to_string_lossy().ends_with(&format!("-{label}")));
        let mut files = dirs.iter().flat_map(|dir| names.map(|name| dir.join(name)));
        files.find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default().trim().to_owned()
    }

    /// The quota of the job called `label`, in percent of a core.
    pub(crate) fn quota(&self, label: &str) -> Option<u64> {
        let text = self.control(label, ["cpu.cfs_quota_us", "cpu.max"]);
        text.split(' ').next()?.parse::<u64>().ok().map(|microseconds| microseconds / 1000)
    }

    pub(crate) fn is_frozen(&self, label: &str) -> bool {
        matches!(&*self.control(label, ["freezer.state", "cgroup.freeze"]), "FROZEN" | "1")
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// A file that is not there is empty.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The lines of a log.
    pub(crate) fn log(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().flat_map(serde_json::from_str).collect()
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < self.patience, "never: {what}\n{}", self.read("err"));
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, name: &str, text: &str) {
        self.wait_until(&format!("{text:?} in {name}"), || self.read(name).contains(text));
    }

    /// `qoe` in a process group of its own, with the files `out` and `err` as its output.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.elsewhere(args);
        self.scope.iter().for_each(|(scope, _)| scope.enclose(&mut command).unwrap());
        command
    }

    /// The same, outside the lab's cgroup.
    pub(crate) fn elsewhere(&self, args: &[&str]) -> Command {
        let mut command = self.outsider(args);
        let file = |name| File::create(self.path(name)).unwrap();
        command.process_group(0).stdout(file("out")).stderr(file("err"));
        command
    }

    /// `qoe` as from another terminal.
    pub(crate) fn outsider(&self, args: &[&str]) -> Command {
        // Tests that a script runs in the background ignore SIGINT, and so would their children.
        // A handler is not inherited.
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            let always = Arc::new(true.into());
            signal_hook::flag::register_conditional_default(Signal::SIGINT as i32, always).unwrap();
        });
        let mut command = Command::new(env!("CARGO_BIN_EXE_qoe"));
        command.args(args).current_dir(self.dir.path()).stdin(Stdio::null());
        command.env_remove("QOE_POLICY").env_remove("QOE_DIR");
        // No test sees the jobs of another, or those of whoever runs the tests.
        command.env("QOE_GROUP", self.dir.path());
        command.env("SUBJECT", std::env::current_exe().unwrap());
        command
    }

    pub(crate) fn start(&self, args: &[&str]) -> Running<'_> {
        self.spawn(&mut self.command(args))
    }

    pub(crate) fn spawn(&self, command: &mut Command) -> Running<'_> {
        Running { lab: self, child: command.spawn().unwrap(), has_ended: false }
    }

    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        self.start(args).finish()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let Some((scope, _)) = &self.scope else { return };
        let start = Instant::now();
        while let Some(all) = scope.processes().ok().filter(|all| !all.is_empty())
            && start.elapsed() < PATIENCE
        {
            all.into_iter()
                .for_each(|id| _ = signal::kill(Pid::from_raw(id as i32), Signal::SIGKILL));
            // On v1, a frozen process does not die.
            self.cgroups()
                .iter()
                .for_each(|dir| _ = fs::write(dir.join("freezer.state"), "THAWED"));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

pub(crate) struct Running<'a> {
    lab: &'a Lab,
    child: Child,
    has_ended: bool,
}

impl Running<'_> {
    pub(crate) fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        signal::kill(self.id(), signal).unwrap();
    }

    /// As a terminal does for Ctrl-C.
    pub(crate) fn signal_group(&self, signal: Signal) {
        killpg(self.id(), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> ExitStatus {
        self.lab.wait_until("the end of qoe", || self.child.try_wait().unwrap().is_some());
        self.has_ended = true;
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub(crate) fn finish(self) -> Outcome {
        let lab = self.lab;
        Outcome { status: self.wait().code(), stdout: lab.read("out"), stderr: lab.read("err") }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            _ = killpg(self.id(), Signal::SIGKILL);
            _ = self.child.wait();
        }
    }
}

/// Signals the process whose id is in `text`.
pub(crate) fn kill(text: &str, signal: Signal) {
    signal::kill(Pid::from_raw(text.trim().parse().unwrap()), signal).unwrap();
}

/// Whether the process whose id is in `text` runs. One that nobody has waited for does not.
pub(crate) fn is_alive(text: &str) -> bool {
    let id: u32 = text.trim().parse().unwrap();
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

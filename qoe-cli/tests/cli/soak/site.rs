//! Where a soak runs: [`Site`], with a small disk, a cap on its CPU, and one supervisor.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rt_core::Cores;

use super::subjects;
use crate::Outcome;
use crate::lab::Lab;

/// The supervisor's folder, which is on the small disk.
pub(super) const SHARE: &str = "disk/share";
/// Where the programs are that are not in Rust. In `bin`, the command has the name of the Python module.
pub(super) const SUBJECTS: &str = "bin/subjects";
const BALLAST: &str = "disk/ballast";
const PROGRAMS: [&str; 7] = ["qoe", "sor", "align", "trees", "tiles", "pipeline", "pairs"];

pub(super) struct Site {
    pub(super) lab: Lab,
    supervisor: Option<Child>,
}

impl Site {
    /// `None` if this machine cannot give one. In CI, that is a failure.
    pub(super) fn new() -> Option<Self> {
        let lab = Lab::with_cgroups()?;
        // On v2, a second supervisor could not join the cgroup that the first has divided.
        let is_v2 = Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
        // The mounts are those of this thread and its children alone.
        if is_v2 || unshare(CloneFlags::CLONE_NEWNS).is_err() {
            assert!(std::env::var_os("CI").is_none(), "the soak needs root and cgroup v1");
            eprintln!("skipped: it needs root and cgroup v1");
            return None;
        }
        let none = None::<&str>;
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
        ["disk", "bin", SUBJECTS, "policies"]
            .iter()
            .for_each(|dir| fs::create_dir(lab.path(dir)).unwrap());
        mount(Some("tmpfs"), &lab.path("disk"), Some("tmpfs"), MsFlags::empty(), Some("size=192m"))
            .unwrap();
        lab.scope().set_quota(Cores::new(0.4)).unwrap();

        // Copies, so that a build can go on meanwhile.
        let from = match std::env::var_os("QOE_TEST_PROGRAMS") {
            Some(dir) => Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(dir),
            None => Path::new(env!("CARGO_BIN_EXE_qoe")).with_file_name(""),
        };
        let mut copy = Command::new("cp");
        copy.args(PROGRAMS.map(|name| from.join(name))).arg(lab.path("bin"));
        assert!(copy.status().unwrap().success(), "build the whole workspace first");
        subjects::install(&from, &lab.path(SUBJECTS));
        Some(Self { lab, supervisor: None })
    }

    fn qoe(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.lab.path("bin/qoe"));
        command.args(args).current_dir(self.lab.path("")).stdin(Stdio::null());
        command.env_remove("QOE_POLICY").env_remove("QOE_DIR").env("QOE_GROUP", self.lab.path(""));
        command
    }

    /// Runs `qoe` as from another terminal.
    pub(super) fn ask(&self, args: &[&str]) -> Outcome {
        let output = self.qoe(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        Outcome { status: output.status.code(), stdout, stderr }
    }

    /// Waits until it answers. If it ends instead, gives what it has said.
    pub(super) fn start_supervisor(&mut self) -> Result<(), String> {
        let before = self.lab.read("err").len();
        let log = || File::options().create(true).append(true).open(self.lab.path("err")).unwrap();
        let mut command = self.qoe(&["share", "jobs.yaml", "--dir", SHARE, "--stay"]);
        self.lab.scope().enclose(&mut command).unwrap();
        let mut child = command.process_group(0).stdout(log()).stderr(log()).spawn().unwrap();
        let said = || self.lab.read("err").split_off(before);
        let has_begun = || said().contains("each job's output is in");
        self.lab.wait_until("a supervisor", || has_begun() || child.try_wait().unwrap().is_some());
        let outcome = if has_begun() { Ok(()) } else { Err(said()) };
        self.supervisor = Some(child);
        outcome
    }

    pub(super) fn supervisor(&self) -> u32 {
        self.supervisor.as_ref().unwrap().id()
    }

    pub(super) fn kill_supervisor(&mut self) {
        let mut child = self.supervisor.take().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
    }

    pub(super) fn stop_supervisor(&mut self) {
        self.signal(self.supervisor(), Signal::SIGTERM);
        let mut child = self.supervisor.take().unwrap();
        self.lab.wait_until("the supervisor's end", || child.try_wait().unwrap().is_some());
    }

    /// The supervisor, the keepers, the jobs and their children.
    pub(super) fn processes(&self) -> BTreeSet<u32> {
        self.lab.scope().processes().unwrap()
    }

    /// Says whether the process was there. An id that has passed to a stranger is left alone.
    pub(super) fn signal(&self, id: u32, signal: Signal) -> bool {
        self.processes().contains(&id) && kill(Pid::from_raw(id as i32), signal).is_ok()
    }

    /// Takes whatever room there is.
    pub(super) fn fill_disk(&self) {
        let mut file = File::options().create(true).append(true).open(self.lab.path(BALLAST));
        let (file, block) = (file.as_mut().unwrap(), vec![0; 1 << 20]);
        let error = std::iter::repeat_with(|| file.write_all(&block)).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    pub(super) fn empty_disk(&self) {
        _ = fs::remove_file(self.lab.path(BALLAST));
    }

    /// Copies what explains a fault to a folder that outlasts the test.
    pub(super) fn keep_logs(&self) -> PathBuf {
        let kept = tempfile::Builder::new().prefix("qoe-soak-").tempdir().unwrap().keep();
        let parts = [SHARE, "policies", "err"].map(|name| self.lab.path(name));
        Command::new("cp").arg("-a").args(parts).arg(&kept).status().unwrap();
        kept
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        _ = umount2(&self.lab.path("disk"), MntFlags::MNT_DETACH);
    }
}

/// A file of `/proc/ID`, which is empty once the process has gone.
pub(super) fn proc_file(id: u32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{id}/{name}")).unwrap_or_default()
}

/// The number in the line that begins with `name` and a colon.
pub(super) fn figure(text: &str, name: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The parent of a job's process, unless the job has lost its keeper.
pub(super) fn keeper_of(id: u32) -> Option<u32> {
    let parent = figure(&proc_file(id, "status"), "PPid")? as u32;
    (proc_file(parent, "comm") == "qoe-keeper\n").then_some(parent)
}

/// The children of all its threads, zombies too.
pub(super) fn children(id: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    String::from_iter(lists).split_whitespace().flat_map(str::parse).collect()
}

//! A test's own working directory, and how to start a subject in it: [`Lab`], [`Launch`].
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use nix::sys::signal::{SigHandler, Signal, signal};
use serde_json::Value;
use tempfile::TempDir;

use super::{Ended, Run, SUBJECT, allocator};

const POLICY: &str = "policy.yaml";

/// Subjects run here, with the folder `run` and the policy that the test has set, if any.
pub(crate) struct Lab(TempDir);

impl Lab {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with_policy(yaml: &str) -> Self {
        let lab = Self::new();
        lab.set_policy(yaml);
        lab
    }

    /// Replaces the policy file in one step.
    pub(crate) fn set_policy(&self, yaml: &str) {
        fs::write(self.path("policy.new"), yaml).unwrap();
        fs::rename(self.path("policy.new"), self.path(POLICY)).unwrap();
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn subject<F: Fn() -> ExitCode>(&self, subject: F) -> Launch<'_> {
        self.subject_in(&env::current_exe().unwrap(), subject)
    }

    /// Like [`Self::subject`], from a copy of this binary or a link to it.
    pub(crate) fn subject_in<F: Fn() -> ExitCode>(&self, binary: &Path, _subject: F) -> Launch<'_> {
        let mut command = Command::new(binary);
        command.env_clear().current_dir(self.0.path());
        command.env(SUBJECT, std::any::type_name::<F>()).env("QOE_DIR", "run");
        command.envs(self.path(POLICY).exists().then_some(("QOE_POLICY", POLICY)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe { command.pre_exec(inherit_only_the_streams) };
        // The tests themselves may run under `nohup`, or in the background of a script.
        let launch = Launch { lab: self, command };
        [Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT]
            .into_iter()
            .fold(launch, |launch, which| launch.disposition(which, SigHandler::SigDfl))
    }

    /// The whole lines of `events.jsonl` or `samples.jsonl`.
    pub(crate) fn log(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path("run").join(name)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The events of one kind, from all runs so far.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        self.log("events.jsonl").into_iter().filter(|event| event["event"] == kind).collect()
    }

    /// The checkpoints' files with this extension, oldest first.
    pub(crate) fn stored(&self, extension: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("run/checkpoints")).unwrap();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|found| found == extension));
        paths.sort();
        paths
    }
}

/// A subject that is about to start.
#[must_use]
pub(crate) struct Launch<'a> {
    lab: &'a Lab,
    pub(crate) command: Command,
}

impl<'a> Launch<'a> {
    pub(crate) fn args(mut self, line: &str) -> Self {
        self.command.args(line.split_whitespace());
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Gives the subject `qoe::Allocator`.
    pub(crate) fn counted(mut self) -> Self {
        self.command.env(OsStr::from_bytes(allocator::COUNTED.to_bytes()), "1");
        self
    }

    /// Starts the subject with a signal ignored.
    pub(crate) fn ignoring(self, which: Signal) -> Self {
        self.disposition(which, SigHandler::SigIgn)
    }

    fn disposition(mut self, which: Signal, action: SigHandler) -> Self {
        // SAFETY: `signal` is async-signal-safe, and both actions that are passed run no code.
        unsafe { self.command.pre_exec(move || Ok(signal(which, action).map(drop)?)) };
        self
    }

    pub(crate) fn start(mut self) -> Run<'a> {
        Run::new(self.lab, self.command.spawn().unwrap())
    }

    /// Starts a subject that [works](super::subject::work), and waits until it has its state.
    #[track_caller]
    pub(crate) fn working(self) -> Run<'a> {
        let mut run = self.start();
        let first = run.line();
        assert!(first.starts_with("from "), "the first line is {first:?}");
        run
    }

    /// Runs the subject with nothing on its standard input.
    #[track_caller]
    pub(crate) fn finish(self) -> Ended {
        self.start().finish()
    }
}

/// What the test runner left open, such as a jobserver's pipes, would count among the subject's files.
fn inherit_only_the_streams() -> std::io::Result<()> {
    for descriptor in 3..256 {
        // SAFETY: this sets a flag, or fails on a descriptor that is not open.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

//! A job before it starts: [`Launch`].

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rt_control::{
    Event, Kind, LivePolicy, Mailbox, PolicyFile, Screen,
    event::{Problem, Started},
};
use rt_host::cgroup::{self, Cgroups, Obstacle};
use rt_policy::Policy;

use super::buffering;
use super::control::Socket;
use super::limits::{self, Limits};
use super::log::JobLog;
use super::output::{Output, Sink};
use super::processes::Processes;
use super::saving::{Linked, Unaided};
use super::steering::Steering;
use super::stopping::Stop;
use super::watching::Watching;
use crate::linked::LinkedPrograms;
use crate::{Error, Job, Pattern, relay, run_folder, sys};

/// How long a linked program has to answer. One under a CPU limit stands still for a few of its periods
/// at a time.
const PATIENCE: Duration = Duration::from_secs(1);

/// A command, and how it is to be supervised.
pub struct Launch {
    command: Command,
    policy: Policy,
    file: Option<PolicyFile>,
    dir: Option<PathBuf>,
    pattern: Option<(Pattern, Sink)>,
    total: Option<f64>,
    mailbox: Option<Mailbox>,
    patience: Duration,
}

impl Launch {
    /// A job with no limits, whose progress is its I/O or its CPU time.
    pub fn new(command: Command) -> Self {
        Self {
            command,
            policy: Policy::default(),
            file: None,
            dir: None,
            pattern: None,
            total: None,
            mailbox: None,
            patience: PATIENCE,
        }
    }

    /// Puts it under the policy in this file, which is read again after each edit.
    ///
    /// # Errors
    /// [`Error::Invalid`], if it is no valid policy, or is a pipe, which a linked program could not
    /// read a second time.
    pub fn policy(mut self, path: &Path) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|facts| !facts.is_file()) {
            return Err(Error::Invalid(format!(
                "cannot use the policy {path:?}: it is no regular file, and is read more than once\n  \
                 help: name a YAML file"
            )));
        }
        let (file, policy) = PolicyFile::open(path).map_err(Error::Invalid)?;
        self.command.env("QOE_POLICY", absolute(path)?);
        Ok(Self { policy, file: Some(file), ..self })
    }

    /// Puts it under a policy that has no file yet. A linked program needs one, so it is written to `path`.
    pub(crate) fn policy_text(self, text: &str, path: &Path) -> Result<Self, Error> {
        fs::write(path, text).map_err(Error::of(format!("write {path:?}")))?;
        self.policy(path)
    }

    /// Names the run's folder. Without one, a linked program uses the same as when it runs alone.
    ///
    /// # Errors
    /// If the path is empty, or is relative and there is no working directory.
    pub fn dir(mut self, dir: &Path) -> Result<Self, Error> {
        self.command.env("QOE_DIR", absolute(dir)?);
        Ok(Self { dir: Some(dir.to_owned()), ..self })
    }

    /// Reads progress from the job's standard output and error, which then go to this process's.
    /// `total` is the work that there is in all, for a pattern that does not give it. The bar of
    /// `screen` gives way to that output.
    #[must_use]
    pub fn progress(self, pattern: Pattern, total: Option<f64>, screen: Arc<Screen>) -> Self {
        Self { pattern: Some((pattern, Sink::Ours(screen))), total, ..self }
    }

    /// Reads progress from the files that the job's output goes to.
    pub(crate) fn progress_in(
        self,
        pattern: Pattern,
        total: Option<f64>,
        files: Vec<PathBuf>,
    ) -> Self {
        Self { pattern: Some((pattern, Sink::Files(files))), total, ..self }
    }

    /// Makes it a Slurm job that has this `mailbox`. The ranks on this node then count as the job's, their
    /// launchers are spared its signals, and its rules can ask for a move.
    pub(crate) fn in_batch(mut self, mailbox: &Mailbox) -> Self {
        self.command.env(Mailbox::VARIABLE, mailbox.path());
        Self { mailbox: Some(mailbox.clone()), ..self }
    }

    /// Waits only so long for each answer of a linked program.
    pub(crate) fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// What keeps this process from enforcing the policy, if a
    /// [delegated scope](cgroup::delegated_scope) could remove it.
    pub fn obstacle_worth_a_scope(&self) -> Option<Obstacle> {
        let needs = limits::needs(&self.policy);
        let is_needed = |control| needs.iter().any(|(_, needed)| *needed == control);
        let needed = cgroup::probe().into_iter().filter(|it| is_needed(it.control));
        needed.filter_map(|capability| capability.obstacle).find(Obstacle::is_worth_a_scope)
    }

    /// Starts the job, in a cgroup of its own if one can be had.
    ///
    /// # Errors
    /// If the program cannot be started, or the folder that was named cannot be used.
    pub fn start(self, cgroups: &Cgroups) -> Result<Job, Error> {
        let Self { mut command, policy, file, dir, pattern, total, mailbox, patience } = self;
        let (program, in_batch) = (run_folder::program(&command), mailbox.is_some());
        let mut log = JobLog::new(dir.as_deref(), &command)?;
        let programs =
            LinkedPrograms::listen_for(&mut command).map_err(Error::of("open a socket"))?;
        let mut linked = Linked::new(programs, dir.as_deref(), patience);
        linked.spans_nodes = in_batch;
        let limits = Limits::around(&mut command, &program, cgroups);
        let steering = Steering::new(policy.clone(), total, in_batch);
        let unenforced = limits.enforce(&steering.policy, steering.quota());
        log.warn(pattern.as_ref().and_then(|_| buffering::by_lines(&mut command)));
        let output = pattern.map(|(pattern, sink)| Output::watch(&mut command, pattern, sink));
        let output =
            output.transpose().map_err(Error::of("prepare to read the program's output"))?;
        let arguments = command.get_args().map(|it| it.to_string_lossy().into_owned()).collect();
        let processes = spawn(command, mailbox.as_ref())?;

        log.record(Event::Started(Started {
            process: Some(processes.first()),
            problem: Some(Problem { arguments, ..Problem::default() }),
            policy: file.as_ref().map(|file| file.name().to_owned()),
            ..Started::here(Kind::Unlinked, program.clone())
        }));
        Ok(Job {
            processes,
            limits,
            own_saving: Box::new(Unaided { has_pattern: output.is_some() }),
            output,
            live: LivePolicy::new(policy, file),
            steering,
            watching: Watching::new(&program, in_batch, unenforced),
            linked,
            stop: Stop::default(),
            socket: Socket::Closed,
            log,
        })
    }
}

/// It takes the command, which holds the inlets of the pipes to its output until it is dropped.
fn spawn(mut command: Command, mailbox: Option<&Mailbox>) -> Result<Processes, Error> {
    sys::unblock_in_child(&mut command, relay::watched());
    let start = Instant::now();
    match command.spawn() {
        Ok(first) => Ok(Processes::new(first, start, mailbox)),
        Err(source) => Err(Error::Spawn { program: command.get_program().to_owned(), source }),
    }
}

/// A script may change its directory before it starts a linked program.
fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(Error::of(format!("resolve {path:?}")))
}

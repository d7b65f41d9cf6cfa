//! A run from its start to its exit status: [`run`], and [`Job`] to describe it first.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rt_checkpoint::{Checkpointer, Ranks};
use rt_control::PolicyFile;
use rt_core::operator::{self, unaccounted};
use rt_host::shielded;
use rt_policy::Policy;

use crate::ending::Ending;
use crate::environment::Environment;
use crate::exit::{Exit, Returned, Status};
use crate::inputs::{Ignored, Inputs};
use crate::journal::Journal;
use crate::monitor::Monitor;
use crate::problem::{Problem, defining_arguments};
use crate::signals::Handlers;
use crate::startup::{self, NewFolder, Started};
use crate::{Runtime, limits, observe, outputs, ranks, suspension};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// Runs a program under the policy that `QOE_POLICY` names, in the folder that `QOE_DIR` names, and
/// gives its exit status, which `main` should return.
///
/// | status | meaning |
/// |---|---|
/// | 0 | finished |
/// | 75 | stopped and saved: the same command goes on |
/// | 2 | a bad policy, or a bad value in the environment |
/// | 101 | a panic, which saves nothing |
/// | 1 | any other failure |
///
/// The problem is the arguments, and the variables and files that the program reads before its first safe
/// point. A checkpoint of another problem is refused. [`Job`] can add to that, and leave things out.
pub fn run(program: impl FnOnce(&Runtime) -> Outcome) -> ExitCode {
    Job::new().run(program)
}

/// Adds to what defines a program's problem, or leaves things out. A checkpoint of another problem is
/// refused.
///
/// ```no_run
/// # let (size, mesh) = (1000, "wing.msh");
/// # let _ =
/// qoe::Job::new().parameter("size", size).input(mesh).ignore_option("--threads").run(|rt| {
///     // `--threads` may change between runs. The size, the mesh and the other arguments may not.
///     Ok(())
/// })
/// # ;
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing runs until `run`"]
pub struct Job {
    parameters: BTreeMap<String, String>,
    inputs: Vec<PathBuf>,
    ignored_flags: Vec<String>,
    ignored_options: Vec<String>,
    ignores_arguments: bool,
    ignored: Ignored,
    left_signals: Vec<i32>,
    ranks: Ranks,
}

impl Job {
    /// A job that is defined by its arguments, and by what it reads.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names a value that defines the problem. It is stored and shown as it is. Parameters name the
    /// default folder in the place of the arguments, which still count.
    pub fn parameter(mut self, name: &str, value: impl Display) -> Self {
        self.parameters.insert(name.to_owned(), value.to_string());
        self
    }

    /// Names a file whose contents define the problem, such as one that only a child process reads.
    pub fn input(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(path.into());
        self
    }

    /// Leaves out an argument that stands alone, such as `--verbose`.
    pub fn ignore_flag(mut self, flag: &str) -> Self {
        self.ignored_flags.push(flag.to_owned());
        self
    }

    /// Leaves out an argument and its value, such as `--threads 4` or `--threads=4`.
    pub fn ignore_option(mut self, option: &str) -> Self {
        self.ignored_options.push(option.to_owned());
        self
    }

    /// Leaves out all arguments, where the [parameters](Self::parameter) say all that they do.
    pub fn ignore_arguments(mut self) -> Self {
        self.ignores_arguments = true;
        self
    }

    /// Leaves out a variable that the program reads, and that does not bear on its results.
    pub fn ignore_variable(mut self, name: &str) -> Self {
        self.ignored.variables.push(name.to_owned());
        self
    }

    /// Leaves out a file that the program reads, or all in a folder. `/dev/stdin` is standard input.
    pub fn ignore_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ignored.files.push(path.into());
        self
    }

    /// Leaves a signal to the program, such as `libc::SIGHUP` where that means "reopen the log". It then
    /// neither saves nor stops the job. qoe handles only SIGTERM, SIGINT, SIGHUP and SIGUSR1, so any
    /// other is the program's already.
    pub fn leave_signal(mut self, signal: i32) -> Self {
        self.left_signals.push(signal);
        self
    }

    /// Makes this process number `rank`, from 0, of `count` that save and resume as one.
    ///
    /// `sum` must replace each number by its sum over all ranks, as `MPI_Allreduce` does. It is called
    /// only on the thread that calls [`Self::run`]: at the start, at the end, and at some of that
    /// thread's safe points. So every rank must call `safepoint` there equally often, at points where no
    /// message is under way.
    ///
    /// ```no_run
    /// # let (rank, count) = (0, 1);
    /// # fn all_reduce_sum(_: &mut [u64]) {}
    /// # let _ =
    /// qoe::Job::new().ranks(rank, count, all_reduce_sum).run(|rt| {
    ///     let (mut step, mut saver) = rt.resume("step", || 0_u64)?;
    ///     while step < 1000 {
    ///         step += 1; // Compute, and exchange with the other ranks.
    ///         saver.safepoint(&step)?;
    ///     }
    ///     Ok(())
    /// })
    /// # ;
    /// ```
    pub fn ranks(
        mut self,
        rank: u32,
        count: u32,
        sum: impl Fn(&mut [u64]) + Send + Sync + 'static,
    ) -> Self {
        self.ranks = Ranks::new(rank, count, sum);
        self
    }

    /// Like [`run`], for this job.
    pub fn run(self, program: impl FnOnce(&Runtime) -> Outcome) -> ExitCode {
        /// Signals, limits and meters are the process's, so it runs one job at a time.
        static RUNNING: AtomicBool = AtomicBool::new(false);

        let ranks = self.ranks.clone();
        let journal = Arc::new(Journal::new(ranks.rank()));
        let ended = if RUNNING.swap(true, Ordering::AcqRel) {
            Err(Exit::new(
                Status::Usage,
                "a job is already running in this process; share its `Runtime`",
            ))
        } else {
            let ended =
                self.supervise(program, &journal).inspect_err(|_| unaccounted(outputs::put_back));
            RUNNING.store(false, Ordering::Release);
            ended
        };
        let (exit, needless) = ended.unwrap_or_else(|exit| (exit, NewFolder::default()));
        let status = unaccounted(|| journal.end(&exit));
        unaccounted(|| needless.remove());
        ranks::leave(&ranks, &exit);
        ExitCode::from(status)
    }

    fn supervise(
        self,
        program: impl FnOnce(&Runtime) -> Outcome,
        journal: &Arc<Journal>,
    ) -> Result<(Exit, NewFolder), Exit> {
        let (signals, start) = (Handlers::install(&self.left_signals), Instant::now());
        observe::adopt();
        if !observe::is_working() {
            journal.warn("qoe cannot see what this executable reads, so a resume compares only the arguments and their files");
        }
        let allotment = journal.take_over_from_parent();
        let ranks = self.ranks.clone();
        ranks.check().map_err(|error| Exit::new(Status::Usage, error))?;
        let read = || {
            let env = Environment::read()?;
            let opened = env.policy.as_deref().map(PolicyFile::open).transpose();
            let opened = opened.map_err(|cause| Exit::new(Status::Usage, cause))?;
            Ok((self.problem(&env, journal)?, env, opened))
        };
        let ((problem, inputs), env, opened) = ranks::agree(&ranks, unaccounted(read))?;
        let (file, policy) = opened.unzip();
        let policy = policy.unwrap_or_default();
        let runtime = unaccounted(|| {
            let Started { dir, new_folder, record, restored, outputs, ties, after_a_limit } =
                shielded(|| startup::start(&env, &problem, inputs, &ranks, journal))?;
            let config = limits::checkpoint_config(&policy.checkpoint);
            let started =
                Checkpointer::start(restored, config, Arc::clone(&ties) as _).and_then(|it| {
                    self.inputs.iter().try_for_each(|input| it.protect(input)).map(|()| it)
                });
            let checkpointer = ranks::agree(&ranks, started.map_err(Exit::from))?;
            outputs.start(
                env.resume,
                Arc::clone(journal),
                Arc::clone(&ties.refusal),
                checkpointer.repetition(),
            );
            ranks::agree(&ranks, ties.refusal.exit().map_or(Ok(()), Err))?;
            let runtime = Arc::new(Runtime::new(checkpointer, ties, dir, signals, after_a_limit));
            let has_ranks = ranks.count() > 1;
            Ending { runtime: Arc::clone(&runtime), record, new_folder, has_ranks, start }.arm();
            Ok::<_, Exit>(runtime)
        })?;

        operator::allow_waits();
        let ended = Monitor::new(&runtime, policy, file, allotment).beside(|| {
            let returned = match catch_unwind(AssertUnwindSafe(|| program(&runtime))) {
                Ok(Ok(())) => Returned::Ok,
                Ok(Err(error)) => Returned::of_error(&*error),
                Err(_) => Returned::Panicked,
            };
            let ending = Ending::take();
            let returned = match unaccounted(|| ending.settle(returned)) {
                Returned::Ok
                    if runtime.stop().is_none() && runtime.ties.refusal.message().is_none() =>
                {
                    runtime
                        .checkpointer
                        .conclude()
                        .map_or_else(|error| Returned::of_error(&error), |()| Returned::Ok)
                }
                returned => returned,
            };
            (ending, returned)
        });
        let (ending, returned) = ended.inspect_err(|_| drop(Ending::take()))?;
        suspension::lift(runtime.checkpointer.alarm());
        limits::enforce(&Policy::default());
        let exit = unaccounted(|| ending.conclude(returned));
        let is_needless = env.asks_for_help() && !ending.is_used();
        Ok((exit, if is_needless { ending.new_folder } else { NewFolder::default() }))
    }

    fn problem(&self, env: &Environment, journal: &Journal) -> Result<(Problem, Inputs), Exit> {
        for path in &self.inputs {
            let facts = path.metadata().map_err(|error| {
                Exit::new(Status::Failed, format!("cannot read the input {path:?}: {error}"))
            })?;
            if !facts.is_file() {
                journal.warn_anew(format_args!(
                    "{path:?} is no regular file, so only what the program reads of it before its first safe point counts"
                ));
            }
        }
        let arguments = if self.ignores_arguments { &[] } else { env.arguments.as_slice() };
        let arguments = defining_arguments(arguments, &self.ignored_flags, &self.ignored_options);
        let problem = Problem::new(&arguments, self.parameters.clone(), &self.inputs);
        Ok((problem, Inputs::new(&arguments, &self.inputs, self.ignored.clone())))
    }
}

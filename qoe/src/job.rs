//! What a program says of its job before it starts: [`Job`], and [`run`] for the usual case.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;

use rt_checkpoint::Ranks;

use crate::Runtime;
use crate::environment::{Environment, Program};
use crate::exit::{Exit, Returned, Status};
use crate::inputs::{Ignored, Inputs};
use crate::journal::Journal;
use crate::problem::{Problem, defining_arguments};
use crate::signals::HostRules;

pub(crate) type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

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
/// The problem is the arguments, and the variables and files that the program reads.
/// A checkpoint of another problem is refused. [`Job`] can add to that, and leave things out.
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
#[must_use = "nothing runs until `run` or `Runtime::start`"]
pub struct Job {
    parameters: BTreeMap<String, String>,
    pub(crate) inputs: Vec<PathBuf>,
    ignored_flags: Vec<String>,
    ignored_options: Vec<String>,
    ignores_arguments: bool,
    ignored: Ignored,
    pub(crate) program: Option<Program>,
    pub(crate) host: HostRules,
    pub(crate) ranks: Ranks,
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
        self.host.left_signals.push(signal);
        self
    }

    /// Says what is running, where that is not the executable with its arguments, as under an interpreter.
    /// The file names the default folder, and may change between runs as a binary may, with a warning.
    pub fn program(
        mut self,
        file: impl Into<PathBuf>,
        arguments: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        self.program = Some(Program { file: file.into(), arguments });
        self
    }

    /// Keeps a signal that saves or stops the job from the handler that the process had for it. That
    /// one still gets those that qoe cannot serve, as when there is no saver.
    pub fn replace_handlers(mut self) -> Self {
        self.host.replaces_handlers = true;
        self
    }

    /// Forbids qoe to end the process or to change its status, for a host that goes on after the run.
    /// A stop then waits for the program however long that takes, and the host gets its signals back.
    pub fn keep_process(mut self) -> Self {
        self.host.keeps_process = true;
        self
    }

    /// Makes this process number `rank`, from 0, of `count` that save and resume as one.
    ///
    /// `sum` must replace each number by its sum over all ranks, as `MPI_Allreduce` does. It is called
    /// only on the thread that starts the run: at the start, at the end, and at some of that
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
        let runtime = match Runtime::start(self) {
            Ok(runtime) => runtime,
            Err(exit) => return exit.into(),
        };
        match catch_unwind(AssertUnwindSafe(|| program(&runtime))) {
            Ok(outcome) => runtime.finish(outcome).into(),
            Err(_) => runtime.end(Returned::Panicked).into(),
        }
    }

    pub(crate) fn problem(
        &self,
        env: &Environment,
        journal: &Journal,
    ) -> Result<(Problem, Inputs), Exit> {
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
        let mut ignored = self.ignored.clone();
        ignored.files.extend(self.program.iter().map(|program| program.file.clone()));
        Ok((problem, Inputs::new(&arguments, &self.inputs, ignored)))
    }
}

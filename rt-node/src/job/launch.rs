//! A job before it starts: [`Launch`].

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rt_control::{
    Kind, LivePolicy, Mailbox, PolicyFile, Screen,
    event::{Problem, Started},
};
use rt_core::Cores;
use rt_host::cgroup::{self, Cgroups, Obstacle};
use rt_policy::Policy;

use super::buffering;
use super::control::Socket;
use super::file_record::FileRecord;
use super::launchers;
use super::limits::{self, Limits};
use super::log::JobLog;
use super::output::{Output, Sink};
use super::processes::Processes;
use super::recipe_try::RecipeTry;
use super::saving::{Linked, Saving, Unaided};
use super::steering::Steering;
use super::stopping::Stop;
use super::threads;
use super::watching::Watching;
use crate::linked::LinkedPrograms;
use crate::recipe::Choice;
use crate::{Error, Job, Pattern, relay, run_folder, stdin, sys};

/// How long a linked program has to answer. One under a CPU limit stands still for a few of its periods
/// at a time.
const PATIENCE: Duration = Duration::from_secs(1);

/// A command, and how it is to be supervised.
pub struct Launch {
    command: Command,
    policy: Policy,
    file: Option<PolicyFile>,
    dir: Option<PathBuf>,
    pattern: Option<Pattern>,
    total: Option<f64>,
    recipe: Choice,
    sink: Option<Sink>,
    /// Whether it is apart from this process's input and group, and the file that it then reads.
    is_apart: bool,
    stdin: Option<PathBuf>,
    mailbox: Option<Mailbox>,
    patience: Duration,
    /// The CPU that a supervisor expects it to have.
    share: Option<Cores>,
    traits: Option<sys::Traits>,
    records_files: bool,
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
            recipe: Choice::None,
            sink: None,
            is_apart: false,
            stdin: None,
            mailbox: None,
            patience: PATIENCE,
            share: None,
            traits: None,
            records_files: false,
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
        Self { pattern: Some(pattern), sink: Some(Sink::Ours(screen)), total, ..self }
    }

    /// Reads progress from the files that the job's output goes to.
    pub(crate) fn progress_in(
        self,
        pattern: Pattern,
        total: Option<f64>,
        files: Vec<PathBuf>,
    ) -> Self {
        Self { pattern: Some(pattern), sink: Some(Sink::Files(files)), total, ..self }
    }

    /// Has it save and resume by a recipe, which may read its output as [`Self::progress`] does.
    #[must_use]
    pub fn recipe(self, recipe: Choice, screen: Arc<Screen>) -> Self {
        Self { recipe, sink: Some(Sink::Ours(screen)), ..self }
    }

    /// The same for a job whose output goes to these files.
    pub(crate) fn recipe_in(self, recipe: Choice, files: Vec<PathBuf>) -> Self {
        Self { recipe, sink: Some(Sink::Files(files)), ..self }
    }

    /// Starts it in a process group of its own, with the file `stdin` or nothing as its standard input.
    pub(crate) fn apart(self, stdin: Option<PathBuf>) -> Self {
        Self { is_apart: true, stdin, ..self }
    }

    /// Makes it a Slurm job that has this `mailbox`. The ranks on this node then count as the job's, `srun`
    /// is spared its signals, and its rules can ask for a move.
    pub(crate) fn in_batch(mut self, mailbox: &Mailbox) -> Self {
        self.command.env(Mailbox::VARIABLE, mailbox.path());
        Self { mailbox: Some(mailbox.clone()), ..self }
    }

    /// Waits only so long for each answer of a linked program.
    pub(crate) fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Has it start no more threads than this `share` of the CPU is good for.
    pub(crate) fn share(self, share: Option<Cores>) -> Self {
        Self { share, ..self }
    }

    /// Gives it these in the place of this process's.
    pub(crate) fn traits(self, traits: Option<sys::Traits>) -> Self {
        Self { traits, ..self }
    }

    /// Whether to keep a [`FileRecord`] in its folder.
    pub(crate) fn records_files(self, records_files: bool) -> Self {
        Self { records_files, ..self }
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
    /// If the program cannot be started, the folder that was named cannot be used, or its recipe refuses.
    pub fn start(mut self, cgroups: &Cgroups) -> Result<Job, Error> {
        let (program, in_batch) = (run_folder::program(&self.command), self.mailbox.is_some());
        let arguments = self.command.get_args().map(|it| it.to_string_lossy().into()).collect();
        let mut log = JobLog::new(self.dir.as_deref(), &self.command)?;
        let ceilings = [self.share, self.policy.cpu.most()].into_iter().flatten();
        if let Some(cpu) = ceilings.reduce(|a, b| if b < a { b } else { a }) {
            threads::fit(&mut self.command, cpu);
        }
        let input = if self.is_apart { self.stdin.clone() } else { stdin::unread_file() };
        let given = (&self.command, input.clone());
        let recipe = RecipeTry::prepare(&self.recipe, given, &self.policy, &mut log)?;
        let file_record = self.records_files.then(|| self.record_files(input.as_deref(), &mut log));
        if let Some(recipe) = &recipe {
            self.command = recipe.command(&self.command, in_batch);
        }
        self.place_process(recipe.as_ref(), &program)?;
        let output = self.watch_output(recipe.as_ref(), &mut log)?;

        let Self { mut command, policy, file, dir, total, mailbox, patience, traits, .. } = self;
        let programs =
            LinkedPrograms::listen_for(&mut command).map_err(Error::of("open a socket"))?;
        let mut linked = Linked::new(programs, dir.as_deref(), patience);
        linked.spans_nodes = in_batch;
        let limits = Limits::around(&mut command, &program, cgroups, in_batch);
        let steering = Steering::new(policy.clone(), total, in_batch);
        let unenforced = limits.enforce(&steering.policy, steering.quota());
        let mut watching = Watching::new(&program, in_batch, recipe.is_some(), unenforced);
        watching.takes_interval = recipe.as_ref().is_some_and(RecipeTry::takes_interval);
        let by_recipe = recipe.map(|recipe| recipe.into_saving(&program));
        if let Some(traits) = traits {
            log.warn(traits.unattainable());
            traits.give_to(&mut command);
        }
        let processes = spawn(command, mailbox.as_ref())?;

        log.begin(Started {
            process: Some(processes.first()),
            problem: Some(Problem { arguments, ..Problem::default() }),
            policy: file.as_ref().map(|file| file.name().to_owned()),
            ..Started::here(Kind::Unlinked, program)
        });
        let own_saving: Box<dyn Saving> = match by_recipe {
            Some(mut saving) => {
                saving.note_process(processes.first());
                Box::new(saving)
            }
            None => Box::new(Unaided { has_pattern: output.has_pattern }),
        };
        Ok(Job {
            processes,
            limits,
            own_saving,
            file_record,
            output,
            live: LivePolicy::new(policy, file),
            steering,
            watching,
            linked,
            stop: Stop::default(),
            socket: Socket::Closed,
            log,
        })
    }

    fn record_files(&self, stdin: Option<&Path>, log: &mut JobLog) -> FileRecord {
        let (record, edited) = FileRecord::begin(log.path(), &self.command, stdin);
        log.warn(edited.iter().map(|path| {
            format!("{path:?} has changed since the last try, and this try takes it as it is now")
        }));
        log.warn(record.write(log.path()).err());
        record
    }

    /// Gives the first process its standard input, and its place among the process groups.
    fn place_process(&mut self, recipe: Option<&RecipeTry>, program: &str) -> Result<(), Error> {
        if let Some(path) = recipe.and_then(RecipeTry::stdin).or(self.stdin.as_deref()) {
            let file = File::open(path).map_err(|error| {
                Error::Invalid(format!("cannot read its standard input {path:?}: {error}"))
            });
            self.command.stdin(file?);
        } else if self.is_apart {
            self.command.stdin(Stdio::null());
        }
        // Ctrl-C would end such a program unsaved, and have `mpirun` kill its ranks.
        let needs_shelter = recipe.is_some() || launchers::is_one(program) && program != "srun";
        if self.is_apart {
            self.command.process_group(0);
        } else if needs_shelter && self.mailbox.is_none() {
            sys::leave_terminal(&mut self.command);
        }
        Ok(())
    }

    /// The user's pattern and total take the place of the recipe's.
    fn watch_output(
        &mut self,
        recipe: Option<&RecipeTry>,
        log: &mut JobLog,
    ) -> Result<Output, Error> {
        let (mut pattern, mut printed_total) = (self.pattern.take(), None);
        let is_pattern_ours = pattern.is_none() && recipe.is_some_and(RecipeTry::ships);
        if let Some(recipe) = recipe.filter(|_| pattern.is_none()) {
            (pattern, (self.total, printed_total)) = (recipe.pattern()?, recipe.total());
        }
        let is_read = pattern.is_some() || recipe.is_some_and(RecipeTry::reads_output);
        log.warn(is_read.then(|| buffering::by_lines(&mut self.command)).flatten());
        let watch = || -> std::io::Result<Output> {
            let files = recipe.map(RecipeTry::make_logs).transpose()?.unwrap_or_default();
            let mut output = match self.sink.take().filter(|_| is_read) {
                Some(sink) => Output::watch(&mut self.command, pattern, sink, files)?,
                None => Output::default(),
            };
            (output.total, output.is_pattern_ours) = (printed_total, is_pattern_ours);
            recipe.map_or(Ok(()), |recipe| recipe.redirect(&mut self.command))?;
            Ok(output)
        };
        watch().map_err(Error::of("prepare to read the program's output"))
    }
}

/// It takes the command, which holds the inlets of the pipes to its output until it is dropped.
fn spawn(mut command: Command, mailbox: Option<&Mailbox>) -> Result<Processes, Error> {
    // An attendant blocks Slurm's warning too.
    sys::unblock_in_child(&mut command, relay::watched() | Signal::SIGURG);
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

//! The start and the end of a run: [`Runtime::start`] and [`Runtime::finish`].

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rt_checkpoint::{Checkpointer, Ranks};
use rt_control::PolicyFile;
use rt_core::operator::{self, unaccounted};
use rt_host::{Origin, shielded};
use rt_policy::Policy;

use crate::ending::Ending;
use crate::environment::Environment;
use crate::exit::{Exit, Returned, Status};
use crate::job::Outcome;
use crate::journal::Journal;
use crate::monitor::MonitorThread;
use crate::services::Services;
use crate::signals::Handlers;
use crate::startup::{self, NewFolder, Started};
use crate::{Job, Runtime, library, limits, observe, outputs, ranks, suspension};

/// Signals, limits and meters are the process's, so it runs one job at a time.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Ends the run, also if the program drops its [`Runtime`].
pub(crate) struct Running {
    process: Origin,
    journal: Arc<Journal>,
    pub(crate) ranks: Ranks,
    /// Whether the program is only asked about itself.
    is_help: bool,
    /// It is taken when the run ends.
    monitor: Option<MonitorThread>,
}

impl Runtime {
    /// Starts a run that lasts until [`Self::finish`], for a program that cannot be one closure for
    /// [`run`](crate::run), such as a library.
    ///
    /// ```no_run
    /// fn main() -> std::process::ExitCode {
    ///     let rt = match qoe::Runtime::start(qoe::Job::new()) {
    ///         Ok(rt) => rt,
    ///         Err(exit) => return exit.into(),
    ///     };
    ///     let outcome = rt.resume("main", || 0_u64).map(|(step, saver)| saver.finish(&step));
    ///     rt.finish(outcome.map_err(Into::into)).into()
    /// }
    /// ```
    ///
    /// # Errors
    /// How the run has ended instead, which has been told on standard error. Its status is 0 if an
    /// earlier try of the same batch job has finished this step.
    pub fn start(job: Job) -> Result<Self, Exit> {
        let (journal, ranks) = (Arc::new(Journal::new(job.ranks.rank())), job.ranks.clone());
        let started = if IS_RUNNING.swap(true, Ordering::AcqRel) {
            let message = "a job is already running in this process; share its `Runtime`";
            Err(Exit::new(Status::Usage, message))
        } else {
            begin(job, &journal).inspect_err(|_| {
                unaccounted(outputs::put_back);
                IS_RUNNING.store(false, Ordering::Release);
            })
        };
        started.inspect_err(|exit| {
            unaccounted(|| journal.end(exit));
            ranks::leave(&ranks, exit);
        })
    }

    /// Ends the run, given how the program's work has gone. A stop decides alone, whatever that was.
    ///
    /// End the savers first. With [`Job::ranks`], call it on the thread that has started the run. A
    /// runtime that is just dropped ends as a failure.
    pub fn finish(self, outcome: Outcome) -> Exit {
        self.end(outcome.map_or_else(|error| Returned::of_error(&*error), |()| Returned::Ok))
    }

    pub(crate) fn end(self, returned: Returned) -> Exit {
        let Self { services, mut running } = self;
        drop(services);
        running.end(returned)
    }
}

fn begin(job: Job, journal: &Arc<Journal>) -> Result<Runtime, Exit> {
    library::keep_loaded();
    let (signals, start) = (Handlers::install(job.host.clone()), Instant::now());
    observe::adopt();
    if !observe::is_working() && !observe::reported::has_begun() {
        // Before glibc 2.34, libpthread has an `open` of its own.
        let help =
            if crate::foreign::is_in_use() { "; link -lqoe before -lpthread and -lc" } else { "" };
        journal.warn(format_args!(
            "qoe cannot see what this executable reads, so a resume compares only the arguments and their files{help}"
        ));
    }
    let allotment = journal.take_over_from_parent();
    let ranks = job.ranks.clone();
    ranks.check().map_err(|error| Exit::new(Status::Usage, error))?;
    let mut env = ranks::agree(&ranks, unaccounted(|| Environment::read(job.program.as_ref())))?;
    unaccounted(|| ranks::share_settings(&ranks, &mut env));
    let read = || {
        let opened = env.policy.as_deref().map(PolicyFile::open).transpose();
        let opened = opened.map_err(|cause| Exit::new(Status::Usage, cause))?;
        Ok((job.problem(&env, journal)?, opened))
    };
    let ((problem, inputs), opened) = ranks::agree(&ranks, unaccounted(read))?;
    let (file, policy) = opened.unzip();
    let policy = policy.unwrap_or_default();
    let services = unaccounted(|| {
        let Started { dir, new_folder, record, restored, outputs, context, after_a_limit } =
            shielded(|| startup::start(&env, &problem, inputs, &ranks, journal))?;
        let config = limits::checkpoint_config(&policy.checkpoint);
        let started = Checkpointer::start(restored, config, Arc::clone(&context) as _)
            .and_then(|it| job.inputs.iter().try_for_each(|input| it.protect(input)).map(|()| it));
        let checkpointer = ranks::agree(&ranks, started.map_err(Exit::from))?;
        let refusal = Arc::clone(&context.refusal);
        outputs.start(env.resume, Arc::clone(journal), refusal, checkpointer.repetition());
        ranks::agree(&ranks, context.refusal.exit().map_or(Ok(()), Err))?;
        let services = Arc::new(Services::new(checkpointer, context, dir, signals, after_a_limit));
        let (has_ranks, has_met) = (ranks.count() > 1, false);
        Ending { services: Arc::clone(&services), record, new_folder, has_ranks, has_met, start }
            .arm();
        Ok::<_, Exit>(services)
    })?;

    operator::allow_waits();
    let monitor = MonitorThread::start(Arc::clone(&services), policy, file, allotment)
        .inspect_err(|_| drop(Ending::take()))?;
    let running = Running {
        process: Origin::here(),
        journal: Arc::clone(journal),
        ranks,
        is_help: env.asks_for_help(),
        monitor: Some(monitor),
    };
    Ok(Runtime { services, running })
}

impl Running {
    /// Whether this is a child that the program has forked, in which the run is not.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process.is_inherited()
    }

    fn end(&mut self, returned: Returned) -> Exit {
        let monitor = self.monitor.take();
        if self.is_inherited() {
            // Its thread and its socket are the parent's.
            std::mem::forget(monitor);
            let exit = Exit::of(returned, None);
            if let Some(message) = exit.message() {
                _ = writeln!(std::io::stderr(), "qoe: error: {message}");
            }
            return exit;
        }
        let ending = Ending::take();
        let returned = ending.await_ranks(unaccounted(|| ending.settle(returned)));
        drop(monitor);
        suspension::lift(ending.services.checkpointer.alarm());
        limits::enforce(&Policy::default());
        let exit = unaccounted(|| ending.conclude(returned));
        let is_needless = self.is_help && !ending.is_used();
        let new_folder = ending.release();
        IS_RUNNING.store(false, Ordering::Release);
        unaccounted(|| {
            self.journal.end(&exit);
            if is_needless { new_folder } else { NewFolder::default() }.remove();
        });
        ranks::leave(&self.ranks, &exit);
        exit
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.monitor.is_some() {
            _ = self.end(match std::thread::panicking() {
                true => Returned::Panicked,
                false => {
                    Returned::Err("the program has dropped its `Runtime` without `finish`".into())
                }
            });
        }
    }
}

//! What a program calls, and how a map takes part in checkpoints: [`Runtime::map`].

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_checkpoint::{Every, value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backlog::Backlog;
use super::dispatch::{Dispatch, TURN, Turn, Values};
use super::engine::TASKS;
use super::error::Error;
use super::ledger::Ledger;
use super::pool::Pool;
use super::task::Task;
use super::wire;
use crate::{Runtime, Saver, checkpoint};

/// The size to which the inputs of a batch are kept, unless one alone is larger.
const BATCH_BYTES: usize = 1 << 20;

/// A map that takes less than this is worth neither a checkpoint nor, in a loop, a line in the log.
const BRIEF: Duration = Duration::from_secs(1);

/// What the maps of a run share.
#[derive(Default)]
pub(crate) struct Maps {
    /// Locked by the map that is running.
    pool: Mutex<Option<Pool>>,
    /// How often each state's name has been wanted.
    names: Mutex<HashMap<String, u32>>,
    /// The tasks that have been mapped.
    mapped: Mutex<HashSet<&'static str>>,
}

impl Runtime {
    /// Runs `task` on each input, and gives the results in the order of the inputs.
    ///
    /// The context is sent to each node once. Finished tasks are in every checkpoint from now on,
    /// and count as progress. The thread must have no live [`Saver`]: see [`Self::map_within`].
    ///
    /// # Errors
    /// If the job is stopped, or a task fails. What has finished is saved in both cases.
    pub fn map<C, I, R>(
        &self,
        task: &Task<C, I, R>,
        context: &C,
        inputs: &[I],
    ) -> Result<Vec<R>, Error>
    where
        C: Serialize,
        I: Serialize,
        R: Serialize + DeserializeOwned,
    {
        let (call, start) = (Call::new(self, task, context, inputs)?, Instant::now());
        let (mut ledger, mut saver) = call.resume(&self.name_for(call.task, call.problem))?;
        let outcome = call.run(&mut ledger, &mut saver, true);
        // Once the saver is gone, a signal ends the job unsaved.
        let is_wanted = outcome.is_ok()
            && start.elapsed() >= BRIEF
            && self.services.checkpointer.config().every != Every::Never;
        let saved = if is_wanted { save(&mut saver, &ledger) } else { Ok(()) };
        if self.services.checkpointer.stopped().is_none() {
            saver.finish(&ledger);
        }
        outcome.and(saved).map(|()| ledger.into_results())
    }

    /// Like [`Self::map`], as one step of a loop that has a `saver` of its own.
    ///
    /// `state` must lead back to this call. Checkpoints hold the finished tasks only until it returns,
    /// so the state at the next safe point must have all that is needed of the results.
    ///
    /// # Errors
    /// As for [`Self::map`].
    pub fn map_within<S, C, I, R>(
        &self,
        saver: &mut Saver<S>,
        state: &S,
        task: &Task<C, I, R>,
        context: &C,
        inputs: &[I],
    ) -> Result<Vec<R>, Error>
    where
        S: Serialize + Sync,
        C: Serialize,
        I: Serialize,
        R: Serialize + DeserializeOwned,
    {
        let call = Call::new(self, task, context, inputs)?;
        // This saver is there before the other is blocked, and after, so that no cut lacks the ledger.
        let (mut ledger, inner) = call.resume(&format!("{}/tasks/{}", saver.name(), call.task))?;
        let outcome = self
            .services
            .checkpointer
            .nest(saver, state, inner, |inner| call.run(&mut ledger, inner, false));
        outcome?.map(|()| ledger.into_results())
    }

    /// A map's state is named for its problem, so maps may be skipped or come in another order.
    fn name_for(&self, task: &'static str, problem: u64) -> String {
        let (family, problem) = (format!("tasks/{task}/"), format!("{problem:016x}"));
        if self.services.maps.mapped.lock().insert(task) {
            let saved = self.services.checkpointer.unclaimed();
            let saved = Vec::from_iter(saved.iter().filter_map(|name| name.strip_prefix(&family)));
            if !saved.is_empty() && !saved.contains(&problem.as_str()) {
                self.warn_of_other_inputs(task);
            }
        }
        let name = family + &problem;
        let mut names = self.services.maps.names.lock();
        let uses = names.entry(name.clone()).or_default();
        *uses += 1;
        if *uses == 1 { name } else { format!("{name}/{uses}") }
    }

    fn warn_of_other_inputs(&self, task: &str) {
        self.services.context.journal.warn(format_args!(
            "the saved results of {task:?} are of another context or other inputs, so all its tasks \
             run again; make those the same in each run, without a `HashSet` or an unseeded generator"
        ));
    }
}

/// A checkpoint that fails has been warned of, and is no reason to withhold results.
fn save<R: Serialize>(saver: &mut Saver<Ledger<R>>, ledger: &Ledger<R>) -> Result<(), Error> {
    match saver.checkpoint(ledger) {
        Err(checkpoint::Error::Stopped(stopped)) => Err(stopped.into()),
        _ => Ok(()),
    }
}

struct Call<'a, C, I> {
    runtime: &'a Runtime,
    task: &'static str,
    context: &'a C,
    inputs: &'a [I],
    problem: u64,
}

impl<'a, C: Serialize, I: Serialize> Call<'a, C, I> {
    fn new<R>(
        runtime: &'a Runtime,
        task: &Task<C, I, R>,
        context: &'a C,
        inputs: &'a [I],
    ) -> Result<Self, Error> {
        let refuse = |cause| Error::Refused { task: task.name(), cause };
        if runtime.own_services().is_none() {
            return Err(refuse(checkpoint::Error::Inherited.to_string()));
        }
        runtime.services.has_mapped.store(true, Relaxed);
        // Ranks save and stop only at steps that all of them make, and a map has none.
        if runtime.services.checkpointer.is_in_step() {
            return Err(refuse("ranks that checkpoint together cannot save within a map; use `Job::ranks` or tasks, and not both".to_owned()));
        }
        if !task.is_served() {
            return Err(refuse(
                "workers would not know it; pass it to `qoe::tasks::serve`, first in `main`"
                    .to_owned(),
            ));
        }
        let problem = value::fingerprint(&(context, inputs))
            .map_err(|cause| refuse(format!("its context or inputs cannot be encoded: {cause}")))?;
        Ok(Self { runtime, task: task.name(), context, inputs, problem })
    }

    fn resume<R: Serialize + DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<(Ledger<R>, Saver<Ledger<R>>), Error> {
        let (mut ledger, saver) = self.runtime.resume(name, || Ledger::new(self.problem))?;
        match ledger.is_of(self.problem) {
            Ok(true) => {}
            Ok(false) => {
                self.runtime.warn_of_other_inputs(self.task);
                ledger = Ledger::new(self.problem);
            }
            Err(cause) => {
                // The program may go on, and its checkpoints must not lose these.
                saver.finish(&ledger);
                return Err(Error::Refused { task: self.task, cause });
            }
        }
        Ok((ledger, saver))
    }

    /// Fills the ledger. A map that `stands_alone` is no step of the program's own loop.
    fn run<R>(
        &self,
        ledger: &mut Ledger<R>,
        saver: &mut Saver<Ledger<R>>,
        stands_alone: bool,
    ) -> Result<(), Error>
    where
        R: Serialize + DeserializeOwned,
    {
        let (runtime, task, start) = (self.runtime, self.task, Instant::now());
        let backlog = Backlog::new(ledger.missing(self.inputs.len()));
        let mut values = Typed { inputs: self.inputs, ledger, left: backlog.waiting() };
        let count =
            |left: usize| stands_alone.then(|| runtime.services.context.expect(Some(left as u64)));
        count(values.left);
        if values.left == 0 {
            return Ok(());
        }
        let refuse = |cause| Error::Refused { task, cause };
        let context = wire::encode(self.context)
            .map_err(|cause| refuse(format!("its context cannot be sent: {cause}")))?;
        let mut pool = loop {
            match runtime.services.maps.pool.try_lock_for(TURN) {
                Some(pool) => break pool,
                None => saver.safepoint(values.ledger)?,
            }
        };
        let pool = match &mut *pool {
            Some(pool) => pool,
            none => none.insert(
                Pool::open(&runtime.services.context.journal)
                    .map_err(|error| refuse(format!("cannot start a thread: {error}")))?,
            ),
        };
        let mut dispatch = Dispatch::new(runtime, pool, task, context, backlog);
        let mut counted = start;
        let outcome = loop {
            match dispatch.turn(&mut values) {
                Turn::Going => saver.safepoint(values.ledger)?,
                Turn::Draining => {}
                Turn::Over(outcome) => break outcome,
            }
            // The tasks may tick meters of their own.
            if counted.elapsed() >= TURN {
                counted = Instant::now();
                count(values.left);
            }
        };
        count(values.left);
        if outcome.is_err() {
            save(saver, values.ledger)?;
        } else if stands_alone || start.elapsed() >= BRIEF {
            dispatch.sum_up();
        }
        outcome?;
        Ok(saver.safepoint(values.ledger)?)
    }
}

struct Typed<'a, I, R> {
    inputs: &'a [I],
    ledger: &'a mut Ledger<R>,
    left: usize,
}

impl<I: Serialize, R: DeserializeOwned> Values for Typed<'_, I, R> {
    fn inputs(&self, tasks: Range<usize>) -> Result<(usize, Vec<u8>), String> {
        wire::encode_some(&self.inputs[tasks], BATCH_BYTES)
    }

    fn accept(&mut self, tasks: Range<usize>, results: &[u8]) -> Result<(), String> {
        self.ledger
            .add(tasks.start, value::from_bytes(results).map_err(|error| error.to_string())?);
        self.left -= tasks.len();
        TASKS.add(tasks.len() as u64);
        Ok(())
    }
}

//! The adapter for argmin's `Checkpoint` and `Observe` traits: [`Runtime::run_argmin`].

mod solve;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use argmin::core::checkpointing::{Checkpoint, CheckpointingFrequency};
use argmin::core::observers::{Observe, ObserverMode};
use argmin::core::{Error, Executor, KV, OptimizationResult, Solver, State};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::solve::{Parts, Solve};
use crate::notes::Context;
use crate::{Runtime, Saver};

/// How often the total is worked out again, since the problem may tick meters of its own.
const RECOUNT: Duration = Duration::from_millis(100);

impl Runtime {
    /// Runs an executor of argmin 0.11, in the place of its own `run`, and saves its solver and state
    /// under `name`. It needs the feature `argmin`.
    ///
    /// Each iteration ends in a safe point, and ticks the meter `iterations`. `max_iters` gives the
    /// total, unless the program has set one. A solve that has ended stays in later checkpoints, and
    /// returns at once after a restore. The thread must have no live [`Saver`].
    ///
    /// qoe takes the place of the executor's own checkpointing and Ctrl-C handling. argmin's timer and
    /// its counts of evaluations start anew with each run.
    ///
    /// ```no_run
    /// use argmin::core::{CostFunction, Error, Executor};
    /// use argmin::solver::brent::BrentOpt;
    ///
    /// struct Parabola;
    ///
    /// impl CostFunction for Parabola {
    ///     type Param = f64;
    ///     type Output = f64;
    ///
    ///     fn cost(&self, x: &f64) -> Result<f64, Error> {
    ///         Ok((x - 1.0).powi(2))
    ///     }
    /// }
    ///
    /// # let _ =
    /// qoe::run(|rt| {
    ///     let executor = Executor::new(Parabola, BrentOpt::new(-10.0, 10.0));
    ///     let result = rt.run_argmin("fit", executor)?;
    ///     println!("{:?}", result.state.best_param);
    ///     Ok(())
    /// })
    /// # ;
    /// ```
    ///
    /// # Errors
    /// Those of the solver and of [`Self::resume`], or [`Stopped`](crate::Stopped). A solve that was saved
    /// with another `max_iters` is refused.
    pub fn run_argmin<O, S, I>(
        &self,
        name: &str,
        executor: Executor<O, S, I>,
    ) -> Result<OptimizationResult<O, S, I>, Error>
    where
        S: Solver<O, I> + Serialize + DeserializeOwned + 'static,
        I: State + Serialize + DeserializeOwned + 'static,
    {
        let (Solve(restored), saver) = self.resume(name, || Solve::<S, I>(None))?;
        let mut asked = 0;
        let executor = executor.configure(|state| {
            asked = state.get_max_iters();
            state
        });
        let saved = restored.as_ref().map(|parts| parts.state.get_max_iters());
        // argmin takes the limit from the restored state, and has no way to set it there.
        if let Some(saved) = saved.filter(|saved| *saved != asked) {
            return Err(Error::msg(self.services.context.refusal.because(format!(
                "the solve {name:?} was saved with `max_iters` of {saved}, and cannot go on with {asked}\n  \
                 to start afresh:  {}",
                self.services.context.refusal.afresh()
            ))));
        }
        let saver = Rc::new(RefCell::new(saver));
        // With its feature `ctrlc`, argmin would replace our handlers, and end the solve as if done.
        let result = executor
            .ctrlc(false)
            .checkpointing(Saving { restored: Cell::new(restored), saver: Rc::clone(&saver) })
            .add_observer(
                Counting { context: Arc::clone(&self.services.context), counted: None },
                ObserverMode::Always,
            )
            .run();
        let saver = Rc::into_inner(saver).expect("`run` has dropped the executor").into_inner();
        match &result {
            Ok(ended) => saver.finish_with(&Parts { solver: &ended.solver, state: &ended.state }),
            Err(_) => saver.discard(),
        }
        result
    }
}

struct Saving<S, I> {
    restored: Cell<Option<Parts<S, I>>>,
    saver: Rc<RefCell<Saver<Solve<S, I>>>>,
}

impl<S: Serialize, I: Serialize> Checkpoint<S, I> for Saving<S, I> {
    fn save(&self, solver: &S, state: &I) -> Result<(), Error> {
        Ok(self.saver.borrow_mut().safepoint_with(|| Parts { solver, state })?)
    }

    fn load(&self) -> Result<Option<(S, I)>, Error> {
        Ok(self.restored.take().map(|Parts { solver, state }| (solver, state)))
    }

    /// The policy says at which of these safe points a checkpoint is taken.
    fn frequency(&self) -> CheckpointingFrequency {
        CheckpointingFrequency::Always
    }
}

struct Counting {
    context: Arc<Context>,
    counted: Option<Instant>,
}

impl<I: State> Observe<I> for Counting {
    /// argmin calls this before it counts the iteration, and before it saves.
    fn observe_iter(&mut self, state: &I, _: &KV) -> Result<(), Error> {
        rt_progress::meter!("iterations").tick();
        if self.counted.is_none_or(|counted| counted.elapsed() >= RECOUNT) {
            self.counted = Some(Instant::now());
            let most = Some(state.get_max_iters()).filter(|&most| most < u64::MAX);
            self.context.expect(most.map(|most| most.saturating_sub(state.get_iter() + 1)));
        }
        Ok(())
    }

    /// A solve that has converged leaves none of its `max_iters` to do.
    fn observe_final(&mut self, _: &I) -> Result<(), Error> {
        self.context.expect(Some(0));
        Ok(())
    }
}

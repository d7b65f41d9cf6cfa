//! A thread's handle on the checkpointer: [`Saver`].

use std::cell::{Cell, OnceCell};
use std::marker::PhantomData;
use std::sync::Arc;

use rt_core::Bytes;
use rt_core::operator::unaccounted;
use serde::Serialize;

use crate::alarm::Look;
use crate::copy::Copier;
use crate::cut::{Coordinator, Leaving, Until};
use crate::part::{Deferred, Kind, Label, LiveState, Rehearsal, Unprepared};
use crate::snapshot::surroundings;
use crate::stage::{SaverId, Use};
use crate::{Alarm, CheckpointEvent, Checkpointer, Error, Every, Stopped};

/// The share of the room for snapshots that a copy may take which nobody has asked for.
const SPARINGLY: f64 = 0.25;

/// Saves one named state, at the safe points of the thread that has it.
///
/// A checkpoint is one consistent cut through all threads: it is made when each that has a saver is at a
/// [`safepoint`](Self::safepoint) or in [`blocking`](Self::blocking). End a saver with
/// [`finish`](Self::finish) if the program goes on. A thread may begin a second stage within a step of
/// the first, as a sweep begins a solve.
pub struct Saver<T> {
    alarm: Alarm,
    look: Look,
    /// What the alarm had counted of looks when this saver last saw to its own.
    looks_seen: u64,
    coordinator: Arc<Coordinator>,
    id: SaverId,
    name: String,
    label: Label,
    leaving: Leaving,
    state: PhantomData<fn(&T)>,
}

impl<T> Saver<T> {
    pub(crate) fn join(
        coordinator: &Arc<Coordinator>,
        which: Use,
        name: &str,
        rehearsal: Rehearsal,
    ) -> Self {
        let label = Label::new(Kind::State, which.part());
        let (id, look) = unaccounted(|| coordinator.join(which, rehearsal));
        Self {
            alarm: coordinator.alarm.clone(),
            look,
            looks_seen: u64::MAX,
            coordinator: Arc::clone(coordinator),
            id,
            name: name.to_owned(),
            label,
            leaving: Leaving::Dropped,
            state: PhantomData,
        }
    }

    pub(crate) fn begin(self) -> Self {
        self.coordinator.begin(self.id);
        self
    }

    pub(crate) fn give_back(mut self) {
        self.leaving = Leaving::Unused;
    }

    pub(crate) fn coordinator(&self) -> Arc<Coordinator> {
        Arc::clone(&self.coordinator)
    }

    /// Whether a safe point would do nothing now. A caller that must let go of a lock before it may wait,
    /// as an interpreter must, asks this first.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.alarm.is_idle_since(self.looks_seen)
    }

    #[inline]
    fn look(&mut self, state: &dyn LiveState) -> Result<(), Stopped> {
        // The count is read first, so that no request for a look is missed.
        self.looks_seen = self.alarm.looks();
        if self.look.is_wanted() { self.coordinator.look_at(self.id, state) } else { Ok(()) }
    }

    #[cold]
    fn attend(&mut self, state: &dyn LiveState) -> Result<(), Stopped> {
        if self.coordinator.process.is_inherited() {
            return Ok(());
        }
        self.look(state)?;
        if self.alarm.is_raised() { self.coordinator.step(self.id, state) } else { Ok(()) }
    }

    /// Like [`Self::safepoint`], for a state that must be put together first, or lies in several places.
    ///
    /// `hook` runs on this thread, and only when the state is needed: just before a save, and at the
    /// first safe point. What it gives may borrow, and must serialize as a `T` does.
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop.
    #[inline(always)]
    pub fn safepoint_with<V: Serialize>(
        &mut self,
        hook: impl FnOnce() -> V,
    ) -> Result<(), Stopped> {
        if self.is_idle() {
            return Ok(());
        }
        let (value, hook) = (OnceCell::new(), Cell::new(Some(hook)));
        let run = || {
            if let Some(hook) = hook.take() {
                value.get_or_init(hook);
            }
        };
        self.attend(&Deferred { value: &value, hook: &run })
    }

    pub(crate) fn idle_mark(&self) -> (&Alarm, u64) {
        (&self.alarm, self.looks_seen)
    }

    /// Passes a safe point without its state. Says whether a cut waits for [`Self::take_part`].
    pub(crate) fn is_due(&mut self) -> Result<bool, Stopped> {
        if self.is_idle() || self.coordinator.process.is_inherited() {
            return Ok(false);
        }
        self.attend(&Unprepared)?;
        Ok(self.alarm.has_business() && self.coordinator.is_gathering())
    }

    pub(crate) fn take_part(&mut self, state: &dyn LiveState) -> Result<(), Stopped> {
        self.coordinator.join_cut(self.id, state);
        self.coordinator.arrive(self.id, &Unprepared)
    }

    pub(crate) fn checkpoint_of(&mut self, state: &dyn LiveState) -> Result<u64, Error> {
        self.coordinator.check_process()?;
        self.look(state)?;
        self.coordinator.checkpoint(self.id, state)
    }

    /// Like [`Self::finish`], for a value that serializes as a `T` does.
    pub fn finish_with(mut self, state: &impl Serialize) {
        if self.coordinator.process.is_inherited() {
            return;
        }
        unaccounted(|| {
            let copier = Copier::new(surroundings::room(&*self.coordinator.host), None);
            match copier.copy(&self.label, state) {
                Ok(part) => self.leaving = Leaving::Finished(part),
                Err(failure) => self.coordinator.host.report(&CheckpointEvent::Fallback(format!(
                    "the last state of {:?} is not kept: {}",
                    self.label.name,
                    failure.into_cause()
                ))),
            }
        });
    }

    /// Like [`Self::finish_with`], for a program that has not asked for the copy. If the state's `size` is much
    /// of the memory that is free, it is saved now if it `has_news`, and a later cut reads it back.
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop.
    #[doc(hidden)]
    pub fn finish_sparingly(
        mut self,
        state: &impl Serialize,
        size: Bytes,
        has_news: bool,
    ) -> Result<(), Stopped> {
        let coordinator = self.coordinator();
        if coordinator.process.is_inherited()
            || !coordinator.has_one_saver()
            || size <= unaccounted(|| surroundings::room(&*coordinator.host)).scale(SPARINGLY)
        {
            self.finish_with(state);
        } else if has_news && coordinator.config().every != Every::Never {
            // Any other failure has been reported.
            if let Err(Error::Stopped(stopped)) = self.checkpoint_of(state) {
                return Err(stopped);
            }
        }
        Ok(())
    }

    /// Ends this saver, and leaves its state out of later checkpoints: after a restart it starts afresh.
    ///
    /// A saver that is just dropped leaves its state as of the last checkpoint, and a restart does the
    /// rest of its stage again. Beside the savers of other threads, or channels, or in a panic, it ends
    /// all checkpoints instead, since they would not be consistent.
    pub fn discard(mut self) {
        self.leaving = Leaving::Discarded;
    }

    /// The name of the state.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<T: Serialize> Saver<T> {
    /// Says that the program could resume from `state`. Checkpoints if one is due, and otherwise
    /// reads one word. A checkpoint that fails is reported as a warning, and the program goes on.
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop. Pass it up with `?`.
    #[inline(always)]
    pub fn safepoint(&mut self, state: &T) -> Result<(), Stopped> {
        if self.is_idle() { Ok(()) } else { self.attend(state) }
    }

    /// A safe point that other ranks need not pass too.
    #[inline(always)]
    pub(crate) fn local_safepoint(&mut self, state: &T) -> Result<(), Stopped> {
        if self.is_idle() || self.coordinator.process.is_inherited() {
            return Ok(());
        }
        self.look(state)?;
        if self.alarm.has_business() { self.coordinator.arrive(self.id, state) } else { Ok(()) }
    }

    /// Takes a checkpoint now, waits until it is durable, and gives its generation. In a program of
    /// several ranks, all must call it at the same point.
    ///
    /// # Errors
    /// [`Error::NotSaved`] with the cause, or [`Error::Stopped`].
    pub fn checkpoint(&mut self, state: &T) -> Result<u64, Error> {
        self.checkpoint_of(state)
    }

    /// Runs `wait`, during which this thread counts as stopped with `state`: for a lock, a join, a
    /// sleep or a call into foreign code.
    ///
    /// A checkpoint taken meanwhile resumes *before* the wait, so `wait` must be something that can be
    /// done again. Taking a message or passing a barrier is not: for those use the checkpointer's own
    /// [`Receiver`](crate::Receiver) and [`Barrier`](crate::Barrier).
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop. That holds also for a stop that is asked for during the wait,
    /// whose result is then dropped.
    pub fn blocking<R>(&mut self, state: &T, wait: impl FnOnce() -> R) -> Result<R, Stopped>
    where
        T: Sync,
    {
        self.local_safepoint(state)?;
        let result = self.block(state, None, wait)?;
        let is_inherited = self.coordinator.process.is_inherited();
        if self.alarm.stop_reason().is_none() || is_inherited || self.coordinator.is_in_step() {
            return Ok(result);
        }
        // What asked for the stop may have spoilt the wait, as Ctrl-C ends a child process too. The
        // result goes first: it may be a lock that another thread needs on its way to a safe point.
        drop(result);
        self.local_safepoint(state)?;
        Err(Stopped)
    }

    pub(crate) fn block<R>(
        &mut self,
        state: &T,
        until: Option<Until>,
        wait: impl FnOnce() -> R,
    ) -> Result<R, Stopped>
    where
        T: Sync,
    {
        self.coordinator.block(self.id, state, until, wait)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.coordinator.is_stopped()
    }

    /// Ends this saver, and keeps a copy of `state` in every later checkpoint, so that a restart
    /// does not do its work again. If no other saver follows soon, it is saved by itself.
    pub fn finish(self, state: &T) {
        self.finish_with(state);
    }
}

impl Checkpointer {
    /// Runs one `step` of a loop, where the step is long enough to have a state of its own.
    ///
    /// Meanwhile `outer` counts as [blocked](Saver::blocking) with `state`, which must lead back to this
    /// call, and the safe points are those of `inner`. That is then [discarded](Saver::discard), and its
    /// name is free for the next step.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let checkpointer = rt_checkpoint::Checkpointer::open(&dir, Default::default())?;
    /// let (mut round, mut outer) = checkpointer.resume("rounds", || 0_u32)?;
    /// while round < 3 {
    ///     let (mut sweep, inner) = checkpointer.resume("sweeps", || 0_u32)?;
    ///     checkpointer.nest(&mut outer, &round, inner, |inner| {
    ///         while sweep < 10 {
    ///             sweep += 1;
    ///             inner.safepoint(&sweep)?;
    ///         }
    ///         Ok::<(), rt_checkpoint::Stopped>(())
    ///     })??;
    ///     round += 1;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop.
    pub fn nest<T: Serialize + Sync, U: Serialize, R>(
        &self,
        outer: &mut Saver<T>,
        state: &T,
        mut inner: Saver<U>,
        step: impl FnOnce(&mut Saver<U>) -> R,
    ) -> Result<R, Stopped> {
        // At a safe point of `outer`, this thread would wait for its own `inner`.
        self.coordinator.forget_inner(outer.id);
        let result = outer.block(state, None, || step(&mut inner));
        inner.discard();
        result
    }
}

impl<T> Drop for Saver<T> {
    fn drop(&mut self) {
        let leaving = std::mem::replace(&mut self.leaving, Leaving::Dropped);
        unaccounted(|| self.coordinator.leave(self.id, leaving));
    }
}

impl<T> std::fmt::Debug for Saver<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Saver").field(&self.name).finish()
    }
}

//! The half of a save for which the program pauses.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::choice::{self, Choice, Conditions};
use super::{InChild, InProcess, Order, Pending, SURVEY_LIFE, Snapshots, Work, fork, surroundings};
use crate::copy::Copier;
use crate::error::Failure;
use crate::part::{Collector, Label, Rehearsal, State};
use crate::registry::Extras;
use crate::store::Occasion;
use crate::store::scratch::Scratch;
use crate::store::write::{Draft, PackWriter};
use crate::{CheckpointEvent, CutKind, Mode};

/// The states of all savers, while their threads stand still.
pub(crate) trait States {
    fn rehearsals(&self) -> Vec<(Label, Rehearsal)>;
    fn thread_ids(&self) -> Vec<i32>;
    /// Gives every state to `collector`.
    fn collect(&self, collector: Arc<dyn Collector>) -> Result<(), Failure>;
    /// Visits every state on this thread. Only for a forked child.
    fn visit_in_child(
        &self,
        proof: &InChild,
        visit: &mut dyn FnMut(&Label, &dyn State) -> Result<(), Failure>,
    ) -> Result<(), Failure>;
}

impl Snapshots {
    /// Separates the states of `cut` from the program. No other save may be under way.
    pub(crate) fn take(
        &self,
        cut: &dyn States,
        extras: Extras,
        order: Order,
    ) -> Result<Pending, Failure> {
        let cut_at = Instant::now();
        self.cancel.store(false, Ordering::Relaxed);
        let kind =
            CutKind { is_stop: order.stopping, is_between_stages: cut.thread_ids().is_empty() };
        let (created, mut notes) = (SystemTime::now(), self.host.notes(kind));
        extras.stages.add_to(&mut notes);
        order.generation.inspect(|generation| self.store.lock().skip_to(generation - 1));
        let mut draft = self.store.lock().draft(order.config.compress);
        draft.scratch = self.open_scratch(&order);
        let Choice { mut mode, mut why } = self.decide(cut, &order);
        let attempt = match mode {
            Mode::Fork => fork(cut, &extras, &draft).map(|work| (work, Duration::ZERO)),
            Mode::Copy => self.copy(cut),
            Mode::Serial | Mode::Auto => Err(Failure::Redo(why.clone())),
        };
        let (work, warming) = match attempt {
            Err(Failure::Redo(cause)) => {
                let planned = order.stopping || order.redo || order.config.mode == Mode::Auto;
                if mode != Mode::Serial || !(planned || order.config.mode == Mode::Serial) {
                    self.host.report(&CheckpointEvent::Fallback(format!(
                        "saving serially, because {cause}"
                    )));
                }
                (mode, why) = (Mode::Serial, cause);
                let written = serial(cut, &extras, &draft).map_err(|failure| {
                    self.sweep();
                    Failure::Final(failure.into_cause())
                });
                (written?, Duration::ZERO)
            }
            other => other?,
        };
        Ok(Pending {
            occasion: Occasion { created, mode, reason: order.reason, notes },
            rehearsals: [cut.rehearsals(), extras.rehearsals.clone()].concat(),
            usual_pause: cut_at.elapsed().saturating_sub(warming),
            pause: Duration::ZERO,
            order,
            draft,
            why,
            work,
            extras,
            cut_at,
        })
    }

    /// A stop goes straight to the store, which is durable soonest. So does a save that has failed once.
    fn open_scratch(&self, order: &Order) -> Option<Arc<Scratch>> {
        let dir = self.scratch.lock().clone().filter(|_| !order.stopping && !order.redo)?;
        let scratch = Scratch::create_in(&dir).inspect_err(|error| {
            self.host.report(&CheckpointEvent::Fallback(format!(
                "a checkpoint goes straight to the run's folder, because the scratch folder {dir:?} \
                 cannot be used: {error}"
            )));
        });
        scratch.ok().map(Arc::new)
    }

    fn decide(&self, cut: &dyn States, order: &Order) -> Choice {
        let serial = |why: &str| Choice { mode: Mode::Serial, why: why.to_owned() };
        if order.stopping {
            return serial("a stop takes the fastest way to durable");
        }
        if order.redo {
            return serial("the last attempt failed");
        }
        let (wanted, history) = (order.config.mode, *self.history.lock());
        let ready = *self.survey.lock();
        // Only a fork is short enough for a new survey to matter.
        let (choice, survey) = ready
            .filter(|survey| survey.age() < SURVEY_LIFE)
            .map(|survey| (self.choose(wanted, &history, &survey), survey))
            .filter(|(choice, _)| choice.mode == Mode::Fork)
            .unwrap_or_else(|| {
                let survey = self.survey_now();
                (self.choose(wanted, &history, &survey), survey)
            });
        if (wanted, choice.mode) == (Mode::Auto, Mode::Fork)
            && let Some(busy) = survey.busy_thread(&cut.thread_ids())
        {
            return choice::choose(
                wanted,
                &history,
                &Conditions { hazard: Some(busy), ..survey.conditions() },
            );
        }
        choice
    }

    fn copy(&self, cut: &dyn States) -> Result<(Work, Duration), Failure> {
        let room = surroundings::room(&*self.host);
        let copier = Arc::new(Copier::new(room, Some(Arc::clone(&self.buffers))));
        let collected = cut.collect(Arc::clone(&copier) as Arc<dyn Collector>);
        let (parts, warming) = copier.take();
        collected.inspect_err(|_| self.buffers.keep_only(Vec::new()))?;
        Ok((Work::Copied(parts), warming))
    }
}

fn fork(cut: &dyn States, extras: &Extras, draft: &Draft) -> Result<Work, Failure> {
    let scratch = draft.scratch.as_ref().map(|scratch| scratch.descriptor);
    let child = fork::spawn(scratch, |in_child, overseer| {
        let mut pack = PackWriter::create(draft, overseer)?;
        cut.visit_in_child(in_child, &mut |label, state| pack.add(label, state))?;
        extras.add_to(&mut pack)?;
        Ok(pack.finish()?)
    });
    child.map(Work::Forked).map_err(|error| Failure::Redo(format!("the fork failed: {error}")))
}

fn serial(cut: &dyn States, extras: &Extras, draft: &Draft) -> Result<Work, Failure> {
    let pack = Arc::new(Mutex::new(PackWriter::create(draft, Box::new(InProcess(None)))?));
    cut.collect(Arc::clone(&pack) as Arc<dyn Collector>)?;
    let mut pack = pack.lock();
    extras.add_to(&mut pack)?;
    Ok(Work::Written(pack.finish()?))
}

impl Collector for Mutex<PackWriter> {
    fn collect(&self, label: &Label, state: &dyn State) -> Result<(), Failure> {
        self.lock().add(label, state)
    }
}

//! What the thread that completes a cut does: it leads the snapshot, or gives the cut up.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::MutexGuard;
use rt_core::Bytes;
use rt_core::operator::unaccounted;

use super::lent::Cut;
use super::roster::Phase;
use super::{Coordinator, Locked};
use crate::CheckpointEvent;
use crate::copy::Copier;
use crate::error::Failure;
use crate::event::listed;
use crate::part::{Captured, Collector, Kind};
use crate::snapshot::{Order, Pending, surroundings};
use crate::stage::{Entry, Known, Note, SaverId};
use crate::store::manifest::Part;

/// The positions of files get so much memory even from a job that stops because it is over its limit.
const LEAST_ROOM: Bytes = Bytes::mib(16);

impl Coordinator {
    /// Takes the snapshot of a gathering that is complete, and ends the cut.
    pub(super) fn lead(&self, roster: &mut Locked<'_>, leader: Option<SaverId>) {
        let Some(gathering) = roster.gathering() else { return };
        if let Some(cause) = roster.obstacle.clone().or(roster.apart.clone()) {
            return self.fail_cut(roster, cause, self.stop_reason(roster).is_some());
        }
        let paused = gathering.patience.map_or_else(Instant::now, |it| it.first_parked);
        roster.phase = Phase::Capturing;
        // Only a stop is gathered while an earlier save is being written, and it supersedes that one.
        // Ranks may also be sweeping, which is not cut short.
        if roster.writing.is_some() {
            self.snapshots.cancel();
            self.changed.wait_while(roster, |roster| roster.writing.is_some());
        }
        let stop = self.stop_reason(roster);
        let order = Order {
            reason: stop.unwrap_or(gathering.reason),
            stopping: stop.is_some(),
            redo: std::mem::take(&mut roster.redo),
            generation: roster.agreed.map(|agreed| agreed.generation),
            config: roster.config,
        };
        let reason = order.reason;
        let (note, carried) = self.carry(roster);
        roster.is_stopped_in_passing = stop.is_some() && roster.savers.is_empty();
        let cut = Cut::new(self, roster, leader);
        let taken = unlocked(roster, move || {
            let copier = || Copier::new(surroundings::room(&*self.host).max(LEAST_ROOM), None);
            let extras = self.registry.lock().capture(note, carried, copier)?;
            let mut pending: Pending = self.snapshots.take(&cut, extras, order)?;
            pending.pause = paused.elapsed();
            Ok(pending)
        });
        match taken {
            Err(failure) => self.fail_cut(roster, failure.into_cause(), stop.is_some()),
            Ok(pending) if stop.is_some() => {
                match unlocked(roster, || self.snapshots.finish(pending)) {
                    Ok(finished) => self.stop(roster, Ok(finished.generation)),
                    Err(failure) => self.fail_cut(roster, failure.into_cause(), stop.is_some()),
                }
            }
            Ok(pending) => {
                (roster.pending, roster.writing) = (Some(pending), Some((roster.cut, reason)));
                self.end_cut(roster, Phase::Idle);
            }
        }
    }

    /// What the cut is to say of each stage, and the states of those whose savers have no part in it.
    fn carry(&self, roster: &mut Locked<'_>) -> (Note, Vec<Known>) {
        let members = roster.members();
        members.iter().for_each(|&id| roster.saver(id).saved = Instant::now());
        roster.has_news = false;
        let wanted = roster.stages.stored(&members);
        if !wanted.is_empty() {
            let mut found =
                unlocked(roster, || self.read_stored(&wanted)).unwrap_or_else(|failure| {
                    let cause = failure.into_cause();
                    let text = format!("a resumed run would do {} again: {cause}", listed(&wanted));
                    self.report(roster, &CheckpointEvent::Fallback(text));
                    BTreeMap::new()
                });
            wanted.iter().for_each(|part| roster.stages.learn(part, found.remove(part)));
        }
        let read = self.registry.lock().positions(&self.course);
        roster.stages.describe(&members, &read, self.course.is_catching_up())
    }

    fn read_stored(
        &self,
        wanted: &[String],
    ) -> Result<BTreeMap<String, (Entry, Captured)>, Failure> {
        let Some((manifest, packs)) = self.snapshots.newest()? else { return Ok(BTreeMap::new()) };
        let mut note = Note::of(&manifest).map_err(|error| Failure::Final(error.to_string()))?;
        let parts = manifest.parts.iter().filter(|part| {
            part.label.kind == Kind::State && wanted.binary_search(&part.label.name).is_ok()
        });
        if parts.clone().map(Part::size).sum::<Bytes>() > surroundings::room(&*self.host) {
            return Err(Failure::Final(
                "there is not the memory to keep the saved state".to_owned(),
            ));
        }
        let load = |part: &Part| {
            let entry = note.stages.remove(&part.label.name).unwrap_or_default();
            Ok((part.label.name.clone(), (entry, packs.load(part)?)))
        };
        parts.map(load).collect()
    }

    /// Lets the threads that have arrived go on without a checkpoint.
    pub(super) fn give_up(&self, roster: &mut Locked<'_>) {
        let patience = roster.gathering().and_then(|gathering| gathering.patience);
        let cause = format!(
            "{} reached no safe point within {:.1?} of the others; wrap its waits in `blocking`, or \
             raise `wait_for_threads`",
            listed(&roster.missing()),
            patience.map(|it| it.first_parked.elapsed()).unwrap_or_default(),
        );
        self.fail_cut(roster, cause, self.stop_reason(roster).is_some());
    }

    fn fail_cut(&self, roster: &mut Locked<'_>, cause: String, stopping: bool) {
        roster.settled = (roster.cut, Err(cause.clone()));
        if stopping {
            self.stop(roster, Err(cause));
        } else {
            self.end_cut(roster, Phase::Idle);
            self.report(roster, &CheckpointEvent::Failed(cause));
        }
    }

    pub(super) fn stop(&self, roster: &mut Locked<'_>, outcome: Result<u64, String>) {
        roster.settled = (roster.cut, outcome.clone());
        self.end_cut(roster, Phase::Stopped(outcome));
        MutexGuard::unlocked(roster, || {
            let waits: Vec<_> =
                self.waits.lock().iter().filter_map(std::sync::Weak::upgrade).collect();
            waits.iter().for_each(|wait| wait.interrupt());
        });
    }

    /// Has the threads parked in `savers` give their states to `collector`, does `own` meanwhile, and
    /// waits for them.
    pub(super) fn delegate(
        &self,
        savers: impl Iterator<Item = SaverId>,
        collector: &Arc<dyn Collector>,
        own: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut roster = self.roster.lock();
        for id in savers {
            roster.saver(id).job = Some(Arc::clone(collector));
        }
        self.changed.notify_all();
        let own = unlocked(&mut roster, own);
        self.changed.wait_while(&mut roster, |roster| {
            roster.savers.values().any(|saver| saver.job.is_some())
        });
        own.and(roster.failure.take().map_or(Ok(()), Err))
    }
}

/// Does work of ours outside the lock. A panic in it must not leave the program's threads parked.
pub(super) fn unlocked<R>(
    roster: &mut Locked<'_>,
    work: impl FnOnce() -> Result<R, Failure>,
) -> Result<R, Failure> {
    MutexGuard::unlocked(roster, || {
        catch_unwind(AssertUnwindSafe(|| unaccounted(work)))
            .unwrap_or_else(|_| Err(Failure::Final("the save panicked".to_owned())))
    })
}

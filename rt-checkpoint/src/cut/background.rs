//! The checkpointer's own thread: it keeps the time, finishes snapshots, and leads a cut when every
//! saver is blocked.

use std::time::{Duration, Instant};

use super::lead::unlocked;
use super::roster::Phase;
use super::{Coordinator, Locked};
use crate::error::Failure;
use crate::lease::LOST;
use crate::snapshot::{Finished, Pending};
use crate::{CheckpointEvent, Every, Reason};

/// How often the thread looks at the alarm and at the share of work. Setting the alarm wakes nobody,
/// since that must be safe in a signal handler.
const TICK: Duration = Duration::from_millis(50);

impl Coordinator {
    /// Runs until the gate is closed, and nothing is left to write.
    pub(crate) fn serve(&self) {
        let mut roster = self.roster.lock();
        loop {
            if let Some(pending) = roster.pending.take() {
                self.finish(&mut roster, pending);
                continue;
            }
            if std::mem::take(&mut roster.must_sweep) {
                let _ = unlocked(&mut roster, || {
                    self.snapshots.sweep();
                    Ok(())
                });
                roster.writing = None;
                self.changed.notify_all();
                continue;
            }
            if roster.phase == Phase::Closed {
                return;
            }
            let is_live = roster.phase == Phase::Idle || roster.gathering().is_some();
            if is_live && self.snapshots.fence.was_lost() {
                self.alarm.stop(Reason::Command);
                self.stop(&mut roster, Err(LOST.to_owned()));
                continue;
            }
            if roster.phase == Phase::Idle {
                self.keep_time(&mut roster);
            }
            if self.alarm.stop_reason().is_some() {
                roster.stop_seen.get_or_insert_with(Instant::now);
            }
            if self.stop_after_the_last_step(&mut roster) {
                continue;
            }
            self.advance(&mut roster);
            self.await_meeting(&mut roster);
            if let Some(gathering) =
                roster.gathering().filter(|gathering| gathering.patience.is_none())
            {
                if roster.is_complete() && roster.writing.is_none() {
                    self.lead(&mut roster, None);
                } else if !gathering.told && gathering.asked.elapsed() > self.usual_wait(&roster) {
                    self.tell_of_wait(&mut roster);
                }
            }
            if roster.pending.is_none() && !roster.must_sweep && roster.phase != Phase::Closed {
                let idle =
                    roster.phase == Phase::Idle && roster.wanted.is_none() && roster.rest.is_none();
                let left =
                    roster.schedule.time_left(roster.config.every, self.now()).filter(|_| idle);
                self.changed.wait_for(&mut roster, left.map_or(TICK, |left| left.min(TICK)));
            }
        }
    }

    /// Ends all checkpointing. A save that is under way is finished by [`Self::serve`].
    pub(crate) fn close(&self) {
        self.end_cut(&mut self.between_captures(), Phase::Closed);
    }

    fn keep_time(&self, roster: &mut Locked<'_>) {
        let config = roster.config;
        let done = unlocked(roster, || {
            self.snapshots.tend(config.mode);
            Ok(self.host.done())
        })
        .unwrap_or(None);
        if roster.phase != Phase::Idle {
            return;
        }
        self.mind_the_end(roster, done);
        let share = done.filter(|_| matches!(config.every, Every::Work(_)));
        let due = roster.schedule.poll(config.every, self.now(), share);
        // With no saver, a cut would only hold again what the last one holds.
        let due = due.filter(|_| roster.rest.is_none() || roster.has_news);
        let cut = roster.cut;
        if due.is_some() && roster.wanted.is_none() {
            let is_urgent = || self.alarm.wants_checkpoint() || self.alarm.stop_reason().is_some();
            // Without the preparation, the pause is only longer.
            let _ = unlocked(roster, || {
                self.snapshots.prepare(config.mode, is_urgent);
                Ok(())
            });
        }
        if self.group.as_ref().is_some_and(|group| !group.leads()) {
            // Rank 0 keeps the time for all, or a late clock would ask for a second cut.
            return due.iter().for_each(|_| roster.schedule.restart(self.now()));
        }
        // A cut that began meanwhile serves in its place.
        roster.wanted = roster.wanted.or(due.filter(|_| roster.cut == cut));
    }

    /// While no thread has arrived, none is held up, and a long step is nothing to warn of.
    fn usual_wait(&self, roster: &Locked<'_>) -> Duration {
        let interval =
            roster.schedule.interval(roster.config.every).unwrap_or(Duration::from_secs(600));
        let interval = if self.alarm.stop_reason().is_some() { Duration::ZERO } else { interval };
        roster.config.wait_for_threads.max(interval)
    }

    fn await_meeting(&self, roster: &mut Locked<'_>) {
        let is_asked = roster.wanted.or(self.alarm.stop_reason()).is_some();
        if !is_asked || !roster.is_in_step() || roster.phase != Phase::Idle {
            return;
        }
        let patience = self.usual_wait(roster);
        let (since, told) = roster.unmet.get_or_insert((Instant::now(), false));
        if since.elapsed() > patience && !std::mem::replace(told, true) {
            let text = "a checkpoint is waiting for all ranks to call `safepoint`, each on the thread \
                        that started the job";
            self.report(roster, &CheckpointEvent::Fallback(text.to_owned()));
        }
    }

    fn tell_of_wait(&self, roster: &mut Locked<'_>) {
        if let Phase::Gathering(gathering) = &mut roster.phase {
            gathering.told = true;
        }
        let event = CheckpointEvent::Waiting(roster.missing());
        self.report(roster, &event);
    }

    fn finish(&self, roster: &mut Locked<'_>, pending: Pending) {
        let outcome = unlocked(roster, || self.snapshots.finish(pending));
        let Some((cut, reason)) = roster.writing else { return };
        let superseded =
            roster.is_save_needless || !roster.can_cut() || self.stop_reason(roster).is_some();
        match outcome {
            Ok(Finished { generation, cost }) => {
                roster.schedule.learn_cost(cost);
                roster.settled = (cut, Ok(generation));
            }
            Err(Failure::Redo(_)) if superseded => {}
            Err(Failure::Redo(cause)) => {
                self.report(
                    roster,
                    &CheckpointEvent::Fallback(format!("saving again serially, because {cause}")),
                );
                (roster.redo, roster.wanted) = (true, Some(reason));
            }
            Err(Failure::Final(cause)) => {
                if roster.refusal.is_none() {
                    self.report(roster, &CheckpointEvent::Failed(cause.clone()));
                }
                roster.settled = (cut, Err(cause));
            }
        }
        roster.writing = None;
        self.changed.notify_all();
    }

    pub(super) fn report(&self, roster: &mut Locked<'_>, event: &CheckpointEvent) {
        // A host that panics has nobody to be reported to.
        let _ = unlocked(roster, || {
            self.host.report(event);
            Ok(())
        });
    }
}

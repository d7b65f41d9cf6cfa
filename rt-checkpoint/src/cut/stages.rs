//! Savers that come and go, and the safe points at which their stages need a look.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::lead::unlocked;
use super::roster::{LiveSaver, Phase, Roster, Status};
use super::{Coordinator, Locked, SaverId, run_hook, running, thread_id};
use crate::alarm::Look;
use crate::copy::Copier;
use crate::error::Failure;
use crate::part::{Captured, Kind, Label, LiveState, Rehearsal, State};
use crate::snapshot::{surroundings, try_out};
use crate::stage::{Beginning, Bookmark, Known, Place, Role, Undecided, Use};
use crate::{CheckpointEvent, Error, Reason, Stopped};

/// A mistake that shows this early ends the run. A later one must not throw its work away.
const EARLY: Duration = Duration::from_secs(60);

/// An outer state is copied at most so often that this many times as long goes to the program.
const WORK_PER_COPY: u32 = 200;

/// So much work that a resume would repeat is worth a warning.
const MUCH_TO_REPEAT: Duration = Duration::from_secs(60);

/// How a saver leaves.
pub(crate) enum Leaving {
    Finished(Captured),
    Discarded,
    Dropped,
    /// Its state could not be given to the program, and is as if it had not been asked for.
    Unused,
}

impl Coordinator {
    pub(crate) fn reserve(&self, name: &str) -> Result<Use, Error> {
        self.check_process()?;
        self.roster.lock().stages.reserve(name, thread_id())
    }

    /// Adds a running saver. No cut is made until it stops or leaves.
    pub(crate) fn join(&self, which: Use, rehearsal: Rehearsal) -> (SaverId, Look) {
        let mut roster = self.between_captures();
        roster.next_saver += 1;
        let id = SaverId(roster.next_saver);
        let look = Look::new(&self.alarm);
        let saver = LiveSaver::new(Label::new(Kind::State, which.part()), rehearsal, look.clone());
        roster.savers.insert(id, saver);
        roster.stages.open(id, which, thread_id());
        roster.rest = None;
        self.course.set_rest(None);
        self.alarm.set_can_stop(true);
        (id, look)
    }

    /// The program is about to get the saver's state.
    pub(crate) fn begin(&self, id: SaverId) {
        let mut roster = self.roster.lock();
        roster.look_beside(id);
        let opening = |is_restored| Place::Opening { stage: id.0, is_restored };
        let (place, bookmark) = match roster.stages.begin(id) {
            Beginning::New => (opening(false), None),
            Beginning::Again => (Place::Past, None),
            Beginning::Saved(Role::Live, _) => (opening(true), Some(Bookmark::Checkpoint)),
            Beginning::Saved(Role::Behind, read) => {
                (Place::Past, Some(Bookmark::Earlier(read.into())))
            }
            Beginning::Saved(Role::Finished, read) => {
                let goes_on = Undecided::default();
                roster.saver(id).goes_on =
                    Some((Arc::clone(&goes_on), Some(self.course.held_back())));
                (Place::Finished(goes_on), Some(Bookmark::Earlier(read.into())))
            }
        };
        if !roster.stages.is_past(id) && self.course.catch_up() {
            self.host.has_caught_up();
        }
        self.course.move_to(place);
        bookmark.into_iter().for_each(|bookmark| self.course.set_bookmark(bookmark));
    }

    pub(crate) fn leave(&self, id: SaverId, leaving: Leaving) {
        if self.process.is_inherited() {
            return;
        }
        let (has_companions, has_channels, read) = {
            let mut registry = self.registry.lock();
            (registry.has_companions(), registry.has_channels(), registry.positions(&self.course))
        };
        let roster = &mut self.between_captures();
        let Some(saver) = roster.savers.remove(&id) else { return };
        saver.goes_on.iter().for_each(|(answer, _)| _ = answer.set(false));
        roster.stages.locate(id, thread_id());
        roster.look_beside(id);
        let (was_dropped, has_finished) =
            (matches!(leaving, Leaving::Dropped), matches!(leaving, Leaving::Finished(_)));
        let last = match leaving {
            Leaving::Unused => {
                roster.stages.give_back(id);
                return self.go_on_without(roster);
            }
            Leaving::Dropped => None,
            Leaving::Discarded => Some((Role::Behind, Known::Nothing, Default::default())),
            Leaving::Finished(state) => {
                Some((Role::Finished, Known::Copy(state.into(), Some(saver.rehearsal)), read))
            }
        };
        if roster.stages.is_the_last_saved(id) && self.course.catch_up() {
            self.host.has_caught_up();
        }
        roster.has_news |= !roster.stages.is_past(id) || saver.has_passed;
        let outer = roster.stages.end(id, last);
        self.course.move_to(match outer {
            Some(outer) if roster.stages.is_past(outer) => Place::Past,
            Some(_) => Place::Live,
            None => Place::After(saver.label.name.as_str().into()),
        });

        // A resumed run does a dropped stage again, which is safe only if no other thread saw it.
        let was_seen = has_channels || outer.is_none() && !roster.savers.is_empty();
        if roster.savers.is_empty() && !has_companions {
            roster.obstacle = None;
        } else if was_dropped && (was_seen || std::thread::panicking()) {
            roster.obstacle.get_or_insert(format!(
                "the saver of {:?} was dropped while other savers, channels or files were in use; \
                 end it with `finish` to keep its last state, or with `discard`",
                saver.label.name
            ));
        } else if was_dropped && outer.is_none() {
            roster.to_repeat += saver.saved.elapsed();
        }
        if roster.savers.is_empty()
            && has_finished
            && roster.obstacle.is_none()
            && self.group.is_none()
        {
            roster.rest = Some(Instant::now());
            self.course.set_rest(Some(id.0));
        }
        self.go_on_without(roster);
        MutexGuard::unlocked(roster, || self.host.stage_has_ended());
    }

    fn go_on_without(&self, roster: &mut Roster) {
        self.alarm.set_can_stop(roster.can_cut() || roster.last_step.saved_by().is_some());
        self.advance(roster);
        self.changed.notify_all();
    }

    /// An answer that the next safe point of any saver makes true.
    pub(crate) fn await_safepoint(&self) -> Undecided {
        let answer = self.course.await_safepoint();
        self.roster.lock().look_at_all();
        answer
    }

    /// Does what the saver's stage needs at this safe point.
    #[cold]
    pub(crate) fn look_at(&self, id: SaverId, state: &dyn LiveState) -> Result<(), Stopped> {
        let roster = &mut self.between_captures();
        running(roster)?;
        roster.saver(id).look.clear();
        roster.saver(id).has_passed = true;
        let Roster { stages, savers, .. } = &mut **roster;
        stages.locate(id, thread_id());
        let passing = stages.pass(id, |other| matches!(savers[&other].status, Status::Blocked(..)));
        roster.look_beside(id);
        self.course.pass();
        self.decide_on_more_steps(roster, id);
        if !roster.stages.is_past(id) {
            self.course.move_to(Place::Live);
        }
        if let Some(outer) = passing.in_turn_with {
            let inner = &roster.savers[&id].label.name;
            let cause = format!(
                "one thread has safe points of {outer:?} and of {inner:?} in turn, so it could never \
                 save both at one moment; keep them in one state, or end the first with `finish`"
            );
            if roster.obstacle.replace(cause.clone()).is_none() {
                self.object(roster, cause);
            }
        }
        if passing.is_first {
            self.look_first(roster, id, state);
        }
        if passing.wants_copy && roster.saver(id).next_copy <= Instant::now() {
            self.remember(roster, id, state);
        }
        self.look_for_the_last_step(roster, id);
        running(roster)
    }

    /// A stage that had finished goes on if it has written before this safe point, or comes to a
    /// second. One safe point alone may be that of a loop which tests its end after it.
    fn decide_on_more_steps(&self, roster: &mut Roster, id: SaverId) {
        let saver = roster.saver(id);
        let Some((answer, held_back)) = &mut saver.goes_on else { return };
        self.course.note_extension();
        if held_back.take() == Some(self.course.held_back()) {
            return saver.look.ask();
        }
        _ = answer.set(true);
        saver.goes_on = None;
        roster.stages.go_live(id);
    }

    fn look_first(&self, roster: &mut Locked<'_>, id: SaverId, state: &dyn LiveState) {
        let (label, rehearsal) = (Arc::clone(&roster.saver(id).label), roster.saver(id).rehearsal);
        let accepted = unlocked(roster, || self.host.first_safepoint().map_err(Failure::Final));
        if let Err(refusal) = accepted {
            return self.refuse_now(roster, refusal.into_cause());
        }
        run_hook(roster, state);
        let is_new_type = roster.tried.insert(state.type_name());
        let tried = unlocked(roster, || try_out(&label, state, is_new_type.then_some(rehearsal)));
        if let Err(failure) = tried.and_then(|survey| roster.note_survey(id, survey)) {
            self.object(roster, failure.into_cause());
        }
        if roster.to_repeat > MUCH_TO_REPEAT && !std::mem::replace(&mut roster.told_to_finish, true)
        {
            let text = "a resumed run would do again the stages whose savers were just dropped; end \
                        each with `saver.finish(&state)`";
            self.report(roster, &CheckpointEvent::Fallback(text.to_owned()));
        }
    }

    /// Keeps a copy of an outer state, for the cuts that are made within its inner stages.
    fn remember(&self, roster: &mut Locked<'_>, id: SaverId, state: &dyn State) {
        let (label, rehearsal) = (Arc::clone(&roster.saver(id).label), roster.saver(id).rehearsal);
        let start = Instant::now();
        run_hook(roster, state);
        let copied = unlocked(roster, || {
            let copy = Copier::new(surroundings::room(&*self.host), None).copy(&label, state)?;
            Ok((copy, self.registry.lock().positions(&self.course)))
        });
        roster.saver(id).next_copy = Instant::now() + start.elapsed() * WORK_PER_COPY;
        match copied {
            Ok((copy, read)) => {
                roster.stages.remember(id, Known::Copy(copy.into(), Some(rehearsal)), read);
            }
            Err(failure) => {
                let cause = failure.into_cause();
                let text =
                    format!("a resumed run would do more of {:?} again: {cause}", label.name);
                self.report(roster, &CheckpointEvent::Fallback(text));
            }
        }
    }

    /// Tells of a mistake in the program that keeps it from being saved.
    fn object(&self, roster: &mut Locked<'_>, cause: String) {
        if self.origin.elapsed() < EARLY {
            self.refuse_now(roster, cause);
        } else {
            self.report(
                roster,
                &CheckpointEvent::Fallback(format!("no checkpoint can be saved: {cause}")),
            );
        }
    }

    /// Ends the job at its next safe points, and saves nothing more.
    pub(crate) fn refuse(&self, cause: String) {
        self.refuse_now(&mut self.roster.lock(), cause);
    }

    fn refuse_now(&self, roster: &mut Locked<'_>, cause: String) {
        self.changed.wait_while(roster, |roster| roster.phase == Phase::Capturing);
        if matches!(roster.phase, Phase::Idle | Phase::Gathering(_)) {
            self.alarm.stop(Reason::Call);
            // The other ranks know nothing of it.
            (roster.apart, roster.agreed) = (Some(cause.clone()), None);
            roster.refusal = Some(cause.clone());
            self.stop(roster, Err(cause));
        }
    }
}

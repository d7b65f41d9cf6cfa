//! Saves a stage that has ended, so that a long call after it puts none of its work at risk.
//!
//! After `finish` the last state is at hand, and a cut needs no saver. Without it, the state can be had
//! only at the loop's last safe point, which the total of the work tells in advance: [`LastStep`].

use std::time::Duration;

use rt_core::{Bytes, Fraction};

use super::roster::{Phase, Roster};
use super::{Coordinator, Locked, SaverId};
use crate::{Every, Reason};

/// How long the next stage, or the program's end, is waited for before a cut is made without them.
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(300);

/// A save that no policy has asked for may take one part in this many of the program's time.
const WORK_PER_SAVE: u32 = 200;

/// What a save is taken to write in a second, before one has been measured.
const ASSUMED_PACE: Bytes = Bytes::mib(1024);

/// Less work than this is not worth a save of its own.
const LITTLE_WORK: Duration = Duration::from_secs(1);

/// The end is near when it is no further than this many of the last advance.
const NEAR: f64 = 4.0;

/// So many safe points take the slow path to find the last.
const MOST_LOOKS: u32 = 20_000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastStep {
    /// The share of the work at the last look, and by how much it last grew.
    done: f64,
    advance: f64,
    looks: u32,
    is_near: bool,
    /// The cut that was made at it, until another safe point is passed.
    cut: Option<u64>,
}

impl LastStep {
    pub(super) fn saved_by(&self) -> Option<u64> {
        self.cut
    }

    fn follow(&mut self, done: f64) -> bool {
        if done > self.done {
            self.advance = done - self.done;
        }
        self.done = done;
        done < 1.0 && 1.0 - done <= NEAR * self.advance && self.looks < MOST_LOOKS
    }
}

impl Coordinator {
    /// Called at each tick of the checkpointer's thread, with the share of the work that is done.
    pub(super) fn mind_the_end(&self, roster: &mut Roster, done: Option<Fraction>) {
        if roster.config.every == Every::Never || self.group.is_some() {
            return;
        }
        let unsaved = roster.schedule.since_last(self.now());
        let cost = roster.schedule.cost().unwrap_or_default();
        if roster.has_news
            && roster.rest.is_some_and(|since| since.elapsed() >= SHORT_WAIT)
            && unsaved >= cost * WORK_PER_SAVE
        {
            roster.wanted.get_or_insert(Reason::Work);
        }
        let is_near = done.is_some_and(|done| roster.last_step.follow(done.get()));
        if is_near && !roster.last_step.is_near && unsaved >= LITTLE_WORK {
            let resident = rt_host::usage().map_or(u64::MAX, |usage| usage.memory.get());
            let seconds = resident as f64 / ASSUMED_PACE.get() as f64 * f64::from(WORK_PER_SAVE);
            if self.origin.elapsed().as_secs_f64() >= seconds {
                roster.last_step.is_near = true;
                roster.look_at_all();
            }
        }
    }

    /// Asks for a checkpoint if this safe point ends the work.
    pub(super) fn look_for_the_last_step(&self, roster: &mut Locked<'_>, id: SaverId) {
        let last = &mut roster.last_step;
        last.cut = None;
        if !last.is_near {
            return;
        }
        last.looks += 1;
        last.is_near = last.looks < MOST_LOOKS;
        roster.saver(id).look.ask();
        if self.host.done().is_some_and(|done| done.get() >= 1.0) {
            roster.last_step.is_near = false;
            // Another saver may have passed its last safe point, and would be waited for in vain.
            if roster.is_complete_with(id)
                && roster.phase == Phase::Idle
                && roster.writing.is_none()
            {
                self.gather(roster, Reason::Work);
                roster.last_step.cut = Some(roster.cut);
            }
        }
    }

    /// Ends a stop that no safe point will serve, if the last one has been saved.
    pub(super) fn stop_after_the_last_step(&self, roster: &mut Locked<'_>) -> bool {
        let saved = match (&roster.settled, roster.last_step.cut) {
            ((settled, Ok(generation)), Some(cut)) if *settled == cut => *generation,
            _ => return false,
        };
        let is_waiting = roster.gathering().is_some_and(|it| it.patience.is_none());
        if self.alarm.stop_reason().is_none()
            || roster.rest.is_some()
            || !(is_waiting || roster.phase == Phase::Idle)
            || !roster.has_waited_to_stop()
        {
            return false;
        }
        roster.is_stopped_in_passing = true;
        self.stop(roster, Ok(saved));
        true
    }

    /// For the end of the program: saves the stages that have finished since the last checkpoint, or
    /// waits for the save of the last step. A failure has been reported as a warning.
    pub(crate) fn save_the_end(&self) {
        let roster = &mut self.roster.lock();
        let wants_cut =
            roster.rest.is_some() && roster.has_news && roster.config.every != Every::Never;
        if wants_cut || roster.last_step.cut.is_none() {
            // A save that is under way is of no use now.
            roster.is_save_needless = true;
            self.snapshots.cancel();
        }
        self.changed.wait_while(roster, |it| it.writing.is_some() || it.phase == Phase::Capturing);
        roster.is_save_needless = false;
        if wants_cut && matches!(roster.phase, Phase::Idle | Phase::Gathering(_)) {
            self.gather(roster, Reason::Work);
            self.lead(roster, None);
            self.changed.wait_while(roster, |roster| roster.writing.is_some());
        }
        (roster.rest, roster.last_step.cut) = (None, None);
        self.alarm.set_can_stop(roster.can_cut());
    }
}

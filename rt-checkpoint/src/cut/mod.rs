//! Stops all savers at one instant, and lets them go on: [`Coordinator`].
//!
//! This file has the savers' side. The last thread to park leads the snapshot (`lead`), and a
//! background thread keeps the time and finishes what was begun (`background`). Between ranks, a
//! cut is agreed on first (`meeting`). Savers come and go in `stages`, and `ends` saves what they leave.

mod background;
mod ends;
mod lead;
mod lent;
mod meeting;
mod patience;
mod roster;
mod stages;
mod standing;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rt_core::Moment;
use rt_core::operator::unaccounted;
use rt_host::Origin;

use self::lent::Lent;
pub(crate) use self::meeting::RankGroup;
use self::patience::Patience;
pub(crate) use self::roster::Until;
use self::roster::{Gathering, Phase, Roster, Status};
pub(crate) use self::stages::Leaving;
use crate::part::State;
use crate::registry::Registry;
use crate::snapshot::Snapshots;
use crate::stage::{Course, SaverId, Stages};
use crate::{Alarm, Config, Error, Host, Reason, Stopped};

/// Something that threads may be blocked in, and that a stop must wake them from.
pub(crate) trait Wait: Send + Sync {
    fn interrupt(&self);
}

type Locked<'a> = MutexGuard<'a, Roster>;

pub(crate) struct Coordinator {
    pub(crate) process: Origin,
    pub(crate) alarm: Alarm,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) snapshots: Snapshots,
    /// It may be locked while the roster is, and not the other way round.
    pub(crate) registry: Mutex<Registry>,
    pub(crate) course: Arc<Course>,
    group: Option<RankGroup>,
    roster: Mutex<Roster>,
    changed: Condvar,
    waits: Mutex<Vec<std::sync::Weak<dyn Wait>>>,
    origin: Instant,
}

impl Coordinator {
    pub(crate) fn new(
        config: Config,
        host: Arc<dyn Host>,
        snapshots: Snapshots,
        registry: Registry,
        stages: Option<Stages>,
        group: Option<RankGroup>,
    ) -> Self {
        let (alarm, course) = (Alarm::new(), Arc::new(Course::new(stages.is_some())));
        let roster =
            Roster::new(config, stages.unwrap_or_default(), Arc::clone(&course), group.is_some());
        group.iter().for_each(|_| alarm.set_counting());
        Self {
            process: Origin::here(),
            alarm,
            host,
            snapshots,
            registry: Mutex::new(registry),
            course,
            roster: Mutex::new(roster),
            group,
            changed: Condvar::new(),
            waits: Mutex::default(),
            origin: Instant::now(),
        }
    }

    /// Fails in a child that the program has forked.
    pub(crate) fn check_process(&self) -> Result<(), Error> {
        if self.process.is_inherited() { Err(Error::Inherited) } else { Ok(()) }
    }

    pub(crate) fn configure(&self, config: Config) {
        self.roster.lock().config = config;
        self.changed.notify_all();
    }

    pub(crate) fn config(&self) -> Config {
        self.roster.lock().config
    }

    /// Whether a cut needs no other thread or rank.
    pub(crate) fn has_one_saver(&self) -> bool {
        self.group.is_none() && self.roster.lock().savers.len() == 1
    }

    pub(crate) fn wake_on_stop(&self, wait: std::sync::Weak<dyn Wait>) {
        let mut waits = self.waits.lock();
        waits.retain(|wait| wait.strong_count() > 0);
        waits.push(wait);
    }

    /// The slow path of a safe point that all ranks pass.
    #[cold]
    pub(crate) fn step(&self, id: SaverId, state: &dyn State) -> Result<(), Stopped> {
        if let Some(group) = self.group.as_ref().filter(|group| group.step()) {
            self.meet(group, (id, state), false)?;
        }
        if self.alarm.has_business() { self.arrive(id, state) } else { Ok(()) }
    }

    /// The slow path of any safe point.
    #[cold]
    pub(crate) fn arrive(&self, id: SaverId, state: &dyn State) -> Result<(), Stopped> {
        if self.alarm.wants_pause() {
            self.host.pause();
        }
        let mut roster = self.roster.lock();
        self.advance(&mut roster);
        if roster.gathering().is_some() && !roster.stages.has_unclear_inner(id) {
            self.park(&mut roster, id, state);
        }
        running(&roster)?;
        if state.is_at_hand() || roster.gathering().is_none() {
            self.alarm.set_passed();
        }
        Ok(())
    }

    /// Asks for a checkpoint, and takes part in cuts until that one is durable or has failed.
    pub(crate) fn checkpoint(&self, id: SaverId, state: &dyn State) -> Result<u64, Error> {
        if let Some(group) = &self.group {
            return self.checkpoint_as_one(group, (id, state));
        }
        let mut roster = self.roster.lock();
        // This thread has been running, so a cut that is being gathered is not made yet.
        let ticket = roster.cut + u64::from(roster.gathering().is_none());
        if roster.gathering().is_none() {
            roster.wanted = Some(Reason::Call);
        }
        loop {
            running(&roster)?;
            if roster.phase == Phase::Closed {
                return Err(Error::NotSaved { cause: "the checkpointer is closed".to_owned() });
            }
            if roster.settled.0 >= ticket {
                return roster.settled.1.clone().map_err(|cause| Error::NotSaved { cause });
            }
            self.advance(&mut roster);
            if roster.gathering().is_some() {
                self.park(&mut roster, id, state);
            } else {
                self.changed.wait(&mut roster);
            }
        }
    }

    /// Runs `wait`, during which cuts may be made with `state` as it is.
    pub(crate) fn block<T: State + Sync, R>(
        &self,
        id: SaverId,
        state: &T,
        until: Option<Until>,
        wait: impl FnOnce() -> R,
    ) -> Result<R, Stopped> {
        /// Takes the state back, also when `wait` panics.
        struct Unblock<'a>(&'a Coordinator, SaverId);
        impl Drop for Unblock<'_> {
            fn drop(&mut self) {
                self.0.between_captures().saver(self.1).status = Status::Running;
            }
        }

        if self.process.is_inherited() {
            return Ok(wait());
        }
        let mut roster = self.roster.lock();
        running(&roster)?;
        roster.stages.locate(id, thread_id());
        let saver = roster.saver(id);
        // The guard may be of a lock in the state. A cut would wait for it, and it for the end of the cut.
        if saver.has_locks && std::any::type_name::<R>().contains("Guard<") {
            drop(roster);
            return Ok(wait());
        }
        (saver.status, saver.thread) = (Status::Blocked(Lent::new(state), until), thread_id());
        if roster.gathering().is_some() {
            self.changed.notify_all();
        }
        drop(roster);
        let unblock = Unblock(self, id);
        let result = wait();
        drop(unblock);
        running(&self.roster.lock()).map(|()| result)
    }

    /// The saver's state is about to be lent to every cut, and so accounts for its inner stages so far.
    pub(crate) fn forget_inner(&self, id: SaverId) {
        if !self.process.is_inherited() {
            self.roster.lock().stages.forget_inner(id);
        }
    }

    /// Waits at a safe point until the cut that is being gathered is over.
    fn park(&self, roster: &mut Locked<'_>, id: SaverId, state: &dyn State) {
        run_hook(roster, state);
        let Phase::Gathering(gathering) = &mut roster.phase else { return };
        // The time in which the program prepares its state is a part of the pause.
        gathering.patience.get_or_insert_with(|| Patience::new(Instant::now()));
        if !state.is_at_hand() {
            return;
        }
        roster.stages.locate(id, thread_id());
        let saver = roster.saver(id);
        (saver.status, saver.thread) = (Status::Parked(Lent::new(state)), thread_id());
        let label = Arc::clone(&saver.label);
        // Whoever ends the cut sets every parked saver running, so that a thread which is slow to wake
        // is not taken to have arrived for the next.
        while matches!(roster.saver(id).status, Status::Parked(_)) {
            if let Some(job) = roster.saver(id).job.clone() {
                let result =
                    MutexGuard::unlocked(roster, || unaccounted(|| job.collect(&label, state)));
                roster.failure = roster.failure.take().or(result.err());
                roster.saver(id).job = None;
                self.changed.notify_all();
            } else if roster.gathering().is_none() {
                self.changed.wait(roster);
            } else if roster.is_complete() {
                self.lead(roster, Some(id));
            } else if let Some(wait) = roster.next_wait(thread_id()) {
                self.changed.wait_for(roster, wait);
            } else {
                self.give_up(roster);
            }
        }
    }

    /// Starts or drops a gathering, as the requests and the savers that there are call for.
    fn advance(&self, roster: &mut Roster) {
        roster.wanted = roster.wanted.or(self.alarm.take_save());
        if !roster.can_cut() && roster.gathering().is_some() {
            self.end_cut(roster, Phase::Idle);
        }
        if roster.phase != Phase::Idle || !roster.can_cut() || roster.is_in_step() {
            return;
        }
        let save = roster.wanted.filter(|_| roster.writing.is_none());
        let stop = self.alarm.stop_reason();
        // Between two stages, the program may be about to end, or to come to a safe point.
        if stop.is_some() && roster.savers.is_empty() && !roster.has_waited_to_stop() {
            return;
        }
        if let Some(reason) = stop.or(save) {
            self.gather(roster, reason);
        }
    }

    fn gather(&self, roster: &mut Roster, reason: Reason) {
        roster.wanted = None;
        roster.cut += 1;
        let gathering = Gathering { reason, asked: Instant::now(), patience: None, told: false };
        roster.phase = Phase::Gathering(gathering);
        self.alarm.set_gathering(true);
        if roster.savers.len() > 1 {
            self.changed.notify_all();
        }
    }

    fn end_cut(&self, roster: &mut Roster, next: Phase) {
        roster.phase = next;
        roster.schedule.restart(self.now());
        for saver in
            roster.savers.values_mut().filter(|saver| matches!(saver.status, Status::Parked(_)))
        {
            saver.status = Status::Running;
        }
        self.alarm.set_gathering(false);
        self.changed.notify_all();
    }

    fn between_captures(&self) -> Locked<'_> {
        let mut roster = self.roster.lock();
        self.changed.wait_while(&mut roster, |roster| roster.phase == Phase::Capturing);
        roster
    }

    fn now(&self) -> Moment {
        Moment::ORIGIN + self.origin.elapsed()
    }
}

/// The hook is the program's own code, so it runs outside the lock.
fn run_hook(roster: &mut Locked<'_>, state: &dyn State) {
    if let Some(hook) = state.hook() {
        MutexGuard::unlocked(roster, hook);
    }
}

fn running(roster: &Roster) -> Result<(), Stopped> {
    if matches!(roster.phase, Phase::Stopped(_)) { Err(Stopped) } else { Ok(()) }
}

fn thread_id() -> i32 {
    thread_local!(static ID: i32 = nix::unistd::gettid().as_raw());
    ID.with(|id| *id)
}

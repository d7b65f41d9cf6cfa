//! Makes the cuts of several ranks at one step: [`RankGroup`].
//!
//! At certain safe points, the same on all, the ranks *meet*: each says what it has been asked for and
//! how its last save is doing, in one collective sum. Nothing else starts a cut, so a request that
//! reaches one rank, or each at another step, is served by all at the next meeting.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use rt_core::Bytes;
use rt_core::operator::unaccounted;

use super::roster::{Agreed, Phase};
use super::{Coordinator, Locked, SaverId, running, thread_id};
use crate::part::State;
use crate::ranks::pace::next_stride;
use crate::ranks::report::{GroupReport, PartStatus, RankReport};
use crate::{CheckpointEvent, Error, Ranks, Reason, Stopped};

pub(crate) struct RankGroup {
    ranks: Ranks,
    /// The thread whose safe points count. It alone touches the fields below.
    home: i32,
    passed: AtomicU64,
    /// The safe point of the next meeting.
    next: AtomicU64,
    history: Mutex<GroupHistory>,
}

struct GroupHistory {
    /// The safe point and the time of the last meeting.
    last: (u64, Instant),
    /// The highest generation that any rank has had.
    generation: u64,
    /// This rank's cut for that generation, until all know its fate.
    open: Option<u64>,
    /// The last generation whose fate is known, and why it failed if it did.
    closed: (u64, Option<String>),
}

impl RankGroup {
    /// `generation` is the highest number that any rank has used.
    pub(crate) fn new(ranks: Ranks, generation: u64) -> Self {
        let history =
            GroupHistory { last: (0, Instant::now()), generation, open: None, closed: (0, None) };
        Self { ranks, home: thread_id(), passed: 0.into(), next: 1.into(), history: history.into() }
    }

    pub(super) fn leads(&self) -> bool {
        self.ranks.rank() == 0
    }

    /// Counts a safe point, and says whether the ranks meet at it.
    pub(super) fn step(&self) -> bool {
        thread_id() == self.home && {
            let passed = self.passed.load(Relaxed) + 1;
            self.passed.store(passed, Relaxed);
            passed >= self.next.load(Relaxed)
        }
    }

    fn exchange(&self, report: &RankReport) -> GroupReport {
        let mut words = report.words();
        self.ranks.sum(&mut words);
        report.of_group(&words, self.ranks.count())
    }

    /// Why the first rank that failed did so, if any did. It is collective.
    fn first_failure(&self, own: Option<&str>) -> Option<String> {
        unaccounted(|| self.ranks.first_text(own).map(|first| self.ranks.blame(first)))
    }
}

impl Coordinator {
    /// Waits until every rank has done its work. One that is still at it learns that it is alone.
    pub(crate) fn await_all_ranks(&self) {
        let Some(group) = &self.group else { return };
        self.snapshots.cancel();
        self.changed.wait_while(&mut self.roster.lock(), |roster| roster.writing.is_some());
        // Once all have ended, rank 0 may take the gate away.
        self.snapshots.fence.retire_if(!group.leads());
        let report = RankReport { has_ended: true, ..RankReport::default() };
        while group.exchange(&report).ended < group.ranks.count().into() {}
    }

    /// Meets the other ranks, and takes part in the cut that they agree on, if they do.
    pub(super) fn meet(
        &self,
        group: &RankGroup,
        (id, state): (SaverId, &dyn State),
        is_call: bool,
    ) -> Result<(), Stopped> {
        let (history, roster) = (&mut *group.history.lock(), &mut self.roster.lock());
        running(roster)?;
        if !roster.is_in_step() || roster.phase == Phase::Closed {
            return Ok(());
        }
        self.advance(roster);
        let step = group.passed.load(Relaxed);
        let (before, then) = std::mem::replace(&mut history.last, (step, Instant::now()));
        let report = RankReport {
            at: (step, is_call),
            has_ended: false,
            stride: if group.leads() { next_stride(step - before, then.elapsed()) } else { 0 },
            part: history.open.map_or(PartStatus::default(), |cut| self.part_status(roster, cut)),
            save: roster.wanted,
            stop: self.alarm.stop_reason(),
        };
        let all = MutexGuard::unlocked(roster, || group.exchange(&report));
        roster.unmet = None;
        group.next.store(step + all.stride, Relaxed);
        if !all.is_in_step {
            self.give_up_on_ranks(group, roster, &all);
            return running(roster);
        }
        if all.whole != PartStatus::Writing && self.settle(group, history, roster, all.whole) {
            (roster.must_sweep, roster.writing) = (true, Some((roster.cut, Reason::Call)));
            self.changed.notify_all();
        }
        running(roster)?;
        let Some(reason) = all.stop.or(all.save.filter(|_| history.open.is_none())) else {
            return Ok(());
        };
        if all.stop.is_some() {
            self.spread_stop(group, roster, reason);
        }
        history.generation += 1;
        roster.agreed = Some(Agreed { generation: history.generation, stop: all.stop });
        self.gather(roster, reason);
        history.open = Some(roster.cut);
        if state.is_at_hand() {
            self.park_with_all(group, history, roster, (id, state));
        }
        running(roster)
    }

    fn park_with_all(
        &self,
        group: &RankGroup,
        history: &mut GroupHistory,
        roster: &mut Locked<'_>,
        (id, state): (SaverId, &dyn State),
    ) {
        let is_stop = roster.is_stopping();
        self.park(roster, id, state);
        if is_stop {
            self.end_stop(group, history, roster);
        }
    }

    /// Gives a state that was not at hand to the cut that has waited for it.
    pub(crate) fn join_cut(&self, id: SaverId, state: &dyn State) {
        let Some(group) = &self.group else { return self.park(&mut self.roster.lock(), id, state) };
        let history = &mut *group.history.lock();
        self.park_with_all(group, history, &mut self.roster.lock(), (id, state));
    }

    /// [`Self::checkpoint`], where every rank calls it at the same point.
    pub(super) fn checkpoint_as_one(
        &self,
        group: &RankGroup,
        saver: (SaverId, &dyn State),
    ) -> Result<u64, Error> {
        let not_saved = |cause: String| Err(Error::NotSaved { cause });
        if thread_id() != group.home {
            return not_saved(
                "only the thread that started the job can wait for other ranks".into(),
            );
        }
        let ticket = group.history.lock().generation + 1;
        loop {
            let (generation, closed) = {
                let history = group.history.lock();
                (history.generation, history.closed.clone())
            };
            let mut roster = self.roster.lock();
            if let Some(cause) = &roster.apart {
                return not_saved(cause.clone());
            } else if roster.phase == Phase::Closed {
                return not_saved("the checkpointer is closed".to_owned());
            } else if closed.0 >= ticket {
                return closed.1.map_or(Ok(closed.0), not_saved);
            }
            self.changed.wait_while(&mut roster, |roster| roster.writing.is_some());
            if generation < ticket {
                roster.wanted = Some(Reason::Call);
            }
            drop(roster);
            group.step();
            self.meet(group, saver, true)?;
        }
    }

    fn part_status(&self, roster: &Locked<'_>, cut: u64) -> PartStatus {
        match (&roster.settled, self.snapshots.unconfirmed()) {
            _ if roster.writing.is_some() => PartStatus::Writing,
            ((settled, Ok(_)), Some((size, written))) if *settled == cut => {
                PartStatus::Saved(size.get(), written.get())
            }
            _ => PartStatus::Failed,
        }
    }

    /// Records the fate of the open generation, and says whether there was one.
    fn settle(
        &self,
        group: &RankGroup,
        history: &mut GroupHistory,
        roster: &mut Locked<'_>,
        whole: PartStatus,
    ) -> bool {
        let Some(cut) = history.open.take() else { return false };
        let own = match (&roster.settled, self.part_status(roster, cut)) {
            (_, PartStatus::Saved(..)) => None,
            ((settled, Err(cause)), _) if *settled == cut => Some(cause.clone()),
            _ => Some("its save is to be done again".to_owned()),
        };
        let (generation, keep, stops) =
            (history.generation, roster.config.keep, roster.is_stopping());
        let failure = MutexGuard::unlocked(roster, || {
            unaccounted(|| {
                if let PartStatus::Saved(size, written) = whole {
                    self.snapshots.confirm(keep, Bytes::new(size), Bytes::new(written));
                    return None;
                }
                self.snapshots.abandon(generation);
                let failure = group.first_failure(own.as_deref());
                // Rank 0 speaks for the whole, unless it has told of a failure of its own.
                let news = failure.clone().filter(|_| group.leads() && own.is_none() && !stops);
                news.inspect(|cause| self.host.report(&CheckpointEvent::Failed(cause.clone())));
                failure
            })
        });
        history.closed = (generation, failure);
        true
    }

    /// Has the ranks that were not asked to stop know who was.
    fn spread_stop(&self, group: &RankGroup, roster: &mut Locked<'_>, reason: Reason) {
        let is_asked = self.alarm.stop_reason() == Some(reason);
        let asked = MutexGuard::unlocked(roster, || group.ranks.first(is_asked.then_some(&[])));
        roster.stopped_by = asked.filter(|_| !is_asked).map(|(rank, _)| (rank, reason));
        self.alarm.stop(reason);
    }

    /// No rank says that a stop is saved before all have saved it.
    fn end_stop(&self, group: &RankGroup, history: &mut GroupHistory, roster: &mut Locked<'_>) {
        // A gathering that was given up has not waited for the save before it.
        self.changed.wait_while(roster, |roster| roster.writing.is_some());
        let report =
            RankReport { part: self.part_status(roster, roster.cut), ..RankReport::default() };
        let all = MutexGuard::unlocked(roster, || group.exchange(&report));
        self.settle(group, history, roster, all.whole);
        MutexGuard::unlocked(roster, || {
            unaccounted(|| self.snapshots.sweep());
            // After this, rank 0 may take the gate away.
            self.snapshots.fence.retire_if(!group.leads());
            group.exchange(&report);
        });
        let (generation, failure) = history.closed.clone();
        (roster.phase, roster.agreed) = (Phase::Stopped(failure.map_or(Ok(generation), Err)), None);
    }

    fn give_up_on_ranks(&self, group: &RankGroup, roster: &mut Locked<'_>, all: &GroupReport) {
        let cause = match all.ended {
            0 => {
                "the ranks are out of step; each must call `safepoint` and `checkpoint` equally often"
            }
            _ => "a rank has ended before the others; each must call `safepoint` equally often",
        };
        group.next.store(u64::MAX, Relaxed);
        (roster.apart, roster.agreed) = (Some(cause.to_owned()), None);
        self.report(
            roster,
            &CheckpointEvent::Fallback(format!("no more checkpoints are saved, because {cause}")),
        );
    }
}

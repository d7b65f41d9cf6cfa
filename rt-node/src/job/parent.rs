//! The one loop around a job, and what differs between the processes that run it: [`Parent`].

use std::ops::ControlFlow;
use std::time::Duration;

use rt_control::{Interest, wait};

use super::{Ending, Job, Update};
use crate::{Relay, TICK};

/// What has started a job: `qoe run`, the keeper of a shared job, or the attendant of a Slurm job.
pub(crate) trait Parent {
    fn job(&mut self) -> &mut Job;

    /// Takes in what a tick has found.
    fn show(&mut self, update: Update);

    /// Whether to wait for the processes that the job's first one has left running.
    fn awaits_leftovers(&self) -> bool {
        false
    }

    /// Does its own work, after each tick of a job that goes on. It breaks off to abandon the job.
    fn act(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// What ends its sleep, besides a signal, and after how long the next tick is due in any case.
    fn sleep(&self) -> (Vec<Interest<'_>>, Duration);
}

/// Passes signals on to the parent's job and ticks it, until it has ended or the parent breaks off.
pub(crate) fn supervise(parent: &mut impl Parent, relay: &mut Relay) -> ControlFlow<()> {
    loop {
        relay.pass_on(parent.job());
        let update = parent.job().tick();
        parent.show(update);
        let has_ended = parent.job().has_ended();
        if has_ended && (!parent.awaits_leftovers() || parent.job().others().is_empty()) {
            // The signal that has ended the job may have come to us just after the last look.
            relay.pass_on(parent.job());
            return ControlFlow::Continue(());
        }
        parent.act()?;
        let (interests, patience) = parent.sleep();
        wait(interests.into_iter().chain([relay.interest()]), patience);
    }
}

/// A command that a user waits for.
struct Foreground<F> {
    job: Job,
    show: F,
}

impl<F: FnMut(Update)> Parent for Foreground<F> {
    fn job(&mut self) -> &mut Job {
        &mut self.job
    }

    fn show(&mut self, update: Update) {
        (self.show)(update);
    }

    /// Not the control socket, which can wait for the tick, so that no caller sets the pace.
    fn sleep(&self) -> (Vec<Interest<'_>>, Duration) {
        (vec![self.job.linked.programs.interest()], TICK)
    }
}

impl Job {
    /// Supervises it until it has ended, and gives `show` an update about ten times a second.
    pub fn run_in_foreground(self, relay: &mut Relay, show: impl FnMut(Update)) -> Ending {
        let mut parent = Foreground { job: self, show };
        relay.watch_the_group();
        _ = supervise(&mut parent, relay);
        relay.forget_the_group();
        let (ending, .., last) = parent.job.finish();
        parent.show(last);
        ending
    }
}

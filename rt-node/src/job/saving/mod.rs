//! The ways in which a job saves its work: [`Saving`].

mod by_recipe;
mod copier;
mod linked;
pub(crate) mod logged;
mod rest;

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use rt_control::{Ended, Event};
use rt_policy::recipe::Verdict;
use rt_policy::share::Saved;

pub(crate) use self::by_recipe::ByRecipe;
pub(crate) use self::linked::Linked;

/// How a job is made to save and stop, and how it is seen to have saved.
///
/// A job saves in the way of a [`Linked`] program while one runs in it, which may be only one step of a
/// script. At any other time it saves in a way of its own, which is [`ByRecipe`] or [`Unaided`].
pub(crate) trait Saving {
    /// Whether it would save its work if it were stopped now.
    fn can_save(&self) -> bool;

    /// Whether another try might go on from where this one ends.
    fn may_resume(&self) -> bool;

    /// The processes that do the saving. Each is sent the signal that asks the job to end.
    fn savers(&self) -> BTreeSet<u32>;

    /// Asks for a checkpoint, or says why there can be none. A process for which `has_signal` holds has
    /// been sent SIGUSR1 already.
    fn request_checkpoint(&mut self, has_signal: &dyn Fn(u32) -> bool) -> Result<(), String>;

    /// Prepares it for the signal that asks the job to end. `why` completes "stopped because".
    fn request_stop(&mut self, why: &str);

    /// The signal that it is to be sent now, once it has been asked to stop by `usual`.
    fn stop_signal(&self, usual: Signal) -> Option<Signal> {
        Some(usual)
    }

    /// What a stop waits for, if qoe sees to the stop. It completes "waiting for".
    fn awaited(&self) -> Option<&'static str> {
        None
    }

    /// How long a stop is likely to take, if its status does not tell.
    fn stop_time(&self) -> Option<Duration> {
        None
    }

    /// How long a stop may take, if the user has said so.
    fn grace(&self) -> Option<Duration> {
        None
    }

    /// Looks after its saves, at the job's age `now`. Gives what has happened.
    fn tick(&mut self, _now: Duration, _processes: &dyn Fn() -> BTreeSet<u32>) -> Vec<Event> {
        Vec::new()
    }

    /// What the try has come to, if the exit status does not say, and what has happened last.
    fn conclude(&mut self, _: &Exit) -> (Option<Verdict>, Vec<Event>) {
        (None, Vec::new())
    }

    /// What a try that has ended has saved, if it is known to have saved in this way.
    fn saves(&self) -> Option<Saves>;
}

/// How a try's processes have ended.
pub(crate) struct Exit<'a> {
    /// That of the first, as a shell gives it.
    pub(crate) status: u8,
    pub(crate) was_asked: bool,
    /// Whether they have ended by themselves, and so not in the middle of a save.
    pub(crate) is_orderly: bool,
    /// Whether the kernel has killed one for want of memory.
    pub(crate) has_lost_a_process: bool,
    /// The end of each stream of their output.
    pub(crate) output: &'a [Vec<u8>],
}

/// What a try has saved.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saves {
    pub(crate) saved: Saved,
    /// The linked program that speaks for the try, if the logs tell of one.
    pub(crate) program: Option<Program>,
}

/// One run of a linked program, in its own words.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub(crate) process: Option<u32>,
    /// How it has ended, unless it was killed.
    pub(crate) ended: Option<Ended>,
    /// The number of its newest checkpoint.
    pub(crate) checkpoint: Option<u64>,
}

/// A program that qoe does not help to save. If it saves by itself, only a pattern can show that.
pub(crate) struct Unaided {
    pub(crate) has_pattern: bool,
}

impl Saving for Unaided {
    fn can_save(&self) -> bool {
        false
    }

    fn may_resume(&self) -> bool {
        false
    }

    fn savers(&self) -> BTreeSet<u32> {
        BTreeSet::new()
    }

    /// SIGUSR1 would end it.
    fn request_checkpoint(&mut self, _: &dyn Fn(u32) -> bool) -> Result<(), String> {
        Err("the program does not link qoe, and so cannot save".to_owned())
    }

    fn request_stop(&mut self, _: &str) {}

    fn saves(&self) -> Option<Saves> {
        let saved = if self.has_pattern { Saved::Unknown } else { Saved::Nothing };
        Some(Saves { saved, program: None })
    }
}

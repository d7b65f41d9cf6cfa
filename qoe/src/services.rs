//! What the program's threads and qoe's own share of a run: [`Services`].

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use rt_checkpoint::{Checkpointer, Reason};
use rt_policy::TasksPolicy;
use rt_progress::Report;

use crate::awaiting::Sleepers;
use crate::exit::Stop;
use crate::governor::Allotment;
use crate::heap::Heaps;
use crate::limits::Crossing;
use crate::monitor::{Callbacks, Sampler};
use crate::notes::Context;
use crate::signals::Handlers;

pub(crate) struct Services {
    pub(crate) checkpointer: Checkpointer,
    pub(crate) context: Arc<Context>,
    pub(crate) dir: PathBuf,
    pub(crate) signals: Handlers,
    pub(crate) cpu: Allotment,
    pub(crate) crossing: Crossing,
    pub(crate) heaps: Arc<Heaps>,
    pub(crate) sampler: Mutex<Sampler>,
    pub(crate) callbacks: Callbacks,
    pub(crate) sleepers: Sleepers,
    pub(crate) report: Mutex<Report>,
    /// The reason of the first rule that asked for a stop.
    pub(crate) stopping_rule: Mutex<Option<String>>,
    /// Why the first request for a stop came through the control socket.
    pub(crate) stopping_command: Mutex<Option<String>>,
    pub(crate) after_a_limit: bool,
    /// Whether the program has asked for a state, a file or the folder.
    pub(crate) is_used: AtomicBool,
    pub(crate) tasks_policy: Mutex<TasksPolicy>,
    pub(crate) has_mapped: AtomicBool,
    #[cfg(feature = "tasks")]
    pub(crate) maps: crate::tasks::Maps,
}

impl Services {
    pub(crate) fn new(
        checkpointer: Checkpointer,
        context: Arc<Context>,
        dir: PathBuf,
        signals: Handlers,
        after_a_limit: bool,
    ) -> Self {
        signals.connect(checkpointer.alarm());
        let heaps = Heaps::new(Arc::clone(&context.journal));
        Self {
            cpu: Allotment::default(),
            crossing: Crossing::watch(checkpointer.alarm(), Arc::clone(&heaps.reprieve)),
            heaps,
            sampler: Mutex::default(),
            callbacks: Callbacks::new(Arc::clone(&context.journal)),
            sleepers: Sleepers::default(),
            report: Mutex::default(),
            stopping_rule: Mutex::default(),
            stopping_command: Mutex::default(),
            is_used: AtomicBool::new(false),
            tasks_policy: Mutex::default(),
            has_mapped: AtomicBool::new(false),
            #[cfg(feature = "tasks")]
            maps: Default::default(),
            checkpointer,
            context,
            dir,
            signals,
            after_a_limit,
        }
    }

    /// What asked for a stop, if anything has.
    pub(crate) fn stop_cause(&self) -> Option<String> {
        if let Some((rank, reason)) = self.checkpointer.stopped_by() {
            return Some(match reason {
                Reason::Limit => format!("rank {rank} crossed a limit"),
                Reason::Signal => format!("a signal arrived at rank {rank}"),
                _ => format!("a {reason} on rank {rank} asked for it"),
            });
        }
        let cause = match self.checkpointer.alarm().stop_reason()? {
            Reason::Limit => self.crossing.describe(),
            // What runs the job says why, and then signals it with the script around it.
            Reason::Signal => (self.stopping_command.lock().clone())
                .or_else(|| self.signals.stop_signal().map(|signal| format!("{signal} arrived"))),
            Reason::Command => self.stopping_command.lock().clone(),
            Reason::Rule => self.stopping_rule.lock().clone(),
            _ => None,
        };
        Some(cause.unwrap_or_else(|| "the program asked to".to_owned()))
    }

    /// The stop that safe points have passed on to the program, if they have.
    pub(crate) fn stop(&self) -> Option<Stop> {
        let alarm = self.checkpointer.alarm();
        let is_at_a_limit = alarm.stop_reason() == Some(Reason::Limit);
        Some(Stop {
            saved: self.checkpointer.stopped()?,
            cause: self.stop_cause()?,
            futile: self.after_a_limit && is_at_a_limit && !alarm.has_passed_a_safepoint(),
            out_of_memory: is_at_a_limit && self.crossing.is_of_memory(),
        })
    }
}

//! Sees to it that a stop which was asked for comes to an end: [`Stopping`].

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rt_checkpoint::Reason;
use rt_core::operator;

use crate::ending::Ending;
use crate::services::Services;
use crate::signals;

/// How long a stop waits for a saver to appear, as between two phases of a program.
const WITHOUT_A_SAVER: Duration = Duration::from_secs(1);

/// A stop that takes longer than this many ticks says that it is under way.
const TICKS_UNTIL_NOTICE: u32 = 5;

#[derive(Default)]
pub(super) struct Stopping {
    /// Since when a stop has been wanted with no saver to make it.
    unheard: Option<Instant>,
    told: bool,
    /// The ticks for which a stop has been waiting for a safe point.
    waited: u32,
    stopped: Option<Instant>,
    /// How far the program's serde code has got with a save, and since when.
    serde_steps: Option<(u64, Instant)>,
}

impl Stopping {
    pub(super) fn tick(&mut self, services: &Services, time_to_unwind: Duration) {
        let alarm = services.checkpointer.alarm();
        let Some(reason) = alarm.stop_reason() else { return };
        self.end_if_stuck(services);
        // The saver is read first: one that has stopped may be dropped at any moment.
        let can_stop = alarm.can_stop();
        if services.stop().is_some() {
            operator::interrupt_waits();
            if services.checkpointer.is_stopped_in_passing() {
                // The program is past its last safe point, and would never hear of the stop.
                Ending::force(None);
            } else if self.stopped.get_or_insert_with(Instant::now).elapsed() > time_to_unwind
                && signals::may_end_the_process()
            {
                // A thread in foreign code may never return, and the work is saved or cannot be.
                services.context.journal.warn(format_args!(
                    "the program has not unwound {time_to_unwind:?} after the stop, and is ended"
                ));
                Ending::force(None);
            }
        } else if can_stop {
            self.unheard = None;
            self.waited = self.waited.saturating_add(1);
            if self.waited == TICKS_UNTIL_NOTICE {
                announce(services);
            }
        } else if self.unheard.get_or_insert_with(Instant::now).elapsed() > WITHOUT_A_SAVER {
            if services.signals.stop_signal().is_some() {
                services.context.journal.screen.clear();
                services.signals.give_up_stop();
            }
            if reason == Reason::Command && !self.told && signals::may_end_the_process() {
                self.tell(services, "but the program has no saver, so it is sent SIGTERM");
                // A process may always signal itself.
                _ = kill(Pid::this(), Signal::SIGTERM);
            } else if reason != Reason::Signal {
                self.tell(
                    services,
                    "but the program has no saver, and so no safe point to stop at",
                );
            }
        }
    }

    fn end_if_stuck(&mut self, services: &Services) {
        let (steps, patience) =
            (services.checkpointer.serde_steps(), services.checkpointer.config().stuck_after);
        self.serde_steps = steps.map(|steps| {
            self.serde_steps.filter(|it| it.0 == steps).unwrap_or((steps, Instant::now()))
        });
        if self.serde_steps.is_none_or(|(_, since)| since.elapsed() <= patience) {
            return;
        }
        if !signals::may_end_the_process() {
            self.tell(services, "but a state's `Serialize` or `Deserialize` hangs");
        } else {
            Ending::force(Some(format!(
                "stopped because {}, but a state's `Serialize` or `Deserialize` has hung for {patience:?}, so it is \
                 not saved; it may be waiting for a lock",
                services.stop_cause().unwrap_or_default()
            )));
        }
    }

    /// A limit that was crossed too late to stop the program is still worth knowing of.
    pub(super) fn conclude(&mut self, services: &Services) {
        let reason = services.checkpointer.alarm().stop_reason();
        if matches!(reason, Some(Reason::Limit | Reason::Rule)) && services.stop().is_none() {
            self.tell(services, "but the program ended before its next safe point");
        } else if reason == Some(Reason::Limit)
            && services.context.journal.rank > 0
            && services.checkpointer.stopped_by().is_none()
        {
            // Rank 0, which tells of the stop, does not know the figures.
            self.tell(services, "so all ranks stop");
        }
    }

    fn tell(&mut self, services: &Services, but: &str) {
        if !std::mem::replace(&mut self.told, true)
            && let Some(cause) = services.stop_cause()
        {
            services.context.journal.warn(format_args!("{cause}, {but}"));
        }
    }
}

fn announce(services: &Services) {
    let cause = services.stop_cause().unwrap_or_default();
    let way_out = match services.signals.stop_signal() {
        Some(Signal::SIGINT) => "; a second Ctrl-C ends it at once, unsaved",
        _ => "",
    };
    let journal = &services.context.journal;
    journal
        .say(format_args!("{cause}, so the job saves and stops at its next safe point{way_out}"));
}

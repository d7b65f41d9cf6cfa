//! Tells of long waits for a domain, and ends those that would hang the job: [`Waits`].

use std::time::{Duration, Instant};

use rt_core::operator;

use crate::services::Services;

/// A look visits every domain, so there is not one at each tick.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The time that samples get to show memory as freed, and heaps to shrink, before a wait counts as futile.
const SETTLING: Duration = Duration::from_secs(1);

const TELL_EVERY: Duration = Duration::from_secs(60);

/// The threads of qoe's that run the program's code, or hold units for it.
const AT_THE_PROGRAMS_SERVICE: [&str; 4] = ["qoe-callbacks", "qoe-notify", "qoe-tasks", "qoe-link"];

#[derive(Default)]
pub(super) struct Waits {
    looked: Option<Instant>,
    told: Option<Instant>,
    /// Since when a stop has been waiting for a safe point.
    stopping: Option<Instant>,
}

impl Waits {
    /// A wait is long once it has lasted for `patience`.
    pub(super) fn tick(&mut self, services: &Services, patience: Duration) {
        let alarm = services.checkpointer.alarm();
        let is_stopping = alarm.stop_reason().is_some() && alarm.can_stop();
        self.stopping = is_stopping.then(|| self.stopping.unwrap_or_else(Instant::now));
        if self.looked.is_some_and(|looked| looked.elapsed() < LOOK_EVERY) {
            return;
        }
        self.looked = Some(Instant::now());
        let Some(longest) = operator::longest_wait() else { return };
        let journal = &services.context.journal;
        if longest.time() >= SETTLING && has_one_thread() {
            operator::refuse_futile_waits(SETTLING);
        }
        if longest.time() < patience {
            return;
        }
        // Shorter waits go on, as those for a rate do: their thread may well come to a safe point.
        if self.stopping.is_some_and(|since| since.elapsed() >= patience) {
            journal
                .warn(format_args!("a wait is interrupted, so that the job can stop: {longest}"));
            operator::interrupt_long_waits(patience);
        } else if self.told.is_none_or(|told| told.elapsed() >= TELL_EVERY) {
            self.told = Some(Instant::now());
            journal.warn(longest);
        }
    }
}

/// A guard can be dropped on any thread, so a wait is known to be futile only if there is no other.
fn has_one_thread() -> bool {
    rt_host::threads().is_some_and(|threads| {
        // A thread without a name has the program's, which may begin like those of qoe's threads.
        let program = threads.iter().find(|thread| thread.is_main()).map(|main| &main.name);
        let of_the_program = threads.iter().filter(|thread| {
            !thread.is_of_qoe()
                || Some(&thread.name) == program
                || AT_THE_PROGRAMS_SERVICE.contains(&thread.name.as_str())
        });
        of_the_program.count() == 1
    })
}

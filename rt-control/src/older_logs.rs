//! Fills in the fields that the logs of release 0.1 lack, from what those say in words.
//!
//! The words here are that release's, and stay as they are whatever the messages become.

use crate::{Ended, Event, Outcome};

pub(crate) fn complete(event: &mut Event) {
    match event {
        Event::Warning { message, checkpoint_failed } => {
            *checkpoint_failed |= message.starts_with("a checkpoint was not saved");
        }
        Event::Ended(ended) if ended.outcome == Outcome::Unknown => {
            ended.outcome = outcome(ended);
            ended.cause = ended.message.as_deref().and_then(cause);
            ended.out_of_memory = ended.message.as_deref().is_some_and(is_out_of_memory);
        }
        _ => {}
    }
}

fn outcome(ended: &Ended) -> Outcome {
    match (ended.stopped, ended.status, &ended.message) {
        (Some(true), ..) => Outcome::Stopped,
        // A linked program had a message for status 0 only when it skipped a finished step.
        (None, 0, Some(_)) => Outcome::FinishedBefore,
        (_, status, _) => Outcome::of_status(status),
    }
}

fn is_out_of_memory(message: &str) -> bool {
    let signs = ["memory is at", "memory reached", "for want of memory"];
    signs.iter().any(|sign| message.contains(sign))
}

fn cause(message: &str) -> Option<String> {
    let (cause, _) = message.lines().next()?.strip_prefix("stopped because ")?.rsplit_once("; ")?;
    Some(cause.to_owned())
}

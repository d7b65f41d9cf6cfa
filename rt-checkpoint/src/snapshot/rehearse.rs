//! Restores a state on trial, at its first safe point and before it is committed: [`Rehearsals`].
//!
//! serde can write values that it cannot read back, or reads back changed: an untagged enum with
//! overlapping variants, a field that is skipped one way only. The time to learn that is now.
//!
//! A large state is judged by a sample. Only if that lacks one of its types, or fails, is all of it
//! restored, and then only for as long as there is memory.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use rt_core::Bytes;

use crate::codec::{self, Kind, Sample, Shape, Source, Survey, no_such_array};
use crate::error::{Failure, without_panic};
use crate::mapping::Mapping;
use crate::part::{ALWAYS_TRIED, Label, LiveState, Rehearsal};
use crate::store::manifest::{Part, blob_len};
use crate::store::read::{Packs, Stream};

/// A stop has no time to try a larger body than this, unless it is known to fail.
const AT_A_STOP: Bytes = Bytes::mib(64);

/// A body up to this size is tried in full if its type refuses the sample for reasons of its own.
const QUICKLY_TRIED: Bytes = Bytes::mib(8);

/// The memory is looked at after so much of the body.
const BETWEEN_LOOKS: usize = 16 << 10;

/// A trial ends when it has taken this share of the room. A map that grows takes twice its size more.
const SHARE_OF_ROOM: f64 = 0.3;

/// Tries a state in memory, so that a mistake in its type shows at once and not at the first checkpoint.
pub(crate) fn try_out(
    label: &Label,
    state: &dyn LiveState,
    rehearsal: Option<Rehearsal>,
) -> Result<Survey, Failure> {
    without_panic(&label.name, || {
        let survey = state.survey()?;
        match survey
            .sample
            .as_ref()
            .zip(rehearsal)
            .map(|(sample, rehearsal)| (sample, rehearsal(&|| sample.open())))
        {
            Some((sample, Err(error))) if sample.is_whole() => Err(error),
            _ => Ok(survey),
        }
    })
}

/// The circumstances of one save.
pub(crate) struct Circumstances<'a> {
    pub(crate) packs: &'a Packs,
    pub(crate) room: Bytes,
    pub(crate) stopping: bool,
    pub(crate) cancel: &'a AtomicBool,
    /// Is told how much memory the trial holds.
    pub(crate) holding: &'a dyn Fn(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrialResult {
    Whole,
    Refused,
    /// There was not the memory to try.
    Untried,
}

/// The last result on each part, and the shape that it had then.
#[derive(Default)]
pub(crate) struct Rehearsals(HashMap<Label, (Shape, TrialResult)>);

impl Rehearsals {
    /// Fails if `part` would not come back. Gives the result if it is a new one.
    pub(crate) fn check(
        &mut self,
        part: &Part,
        sample: Option<&Sample>,
        rehearsal: Rehearsal,
        circumstances: &Circumstances<'_>,
    ) -> Result<Option<TrialResult>, Failure> {
        let body = Bytes::from(blob_len(&part.body));
        let earlier =
            self.0.get(&part.label).filter(|(shape, _)| *shape == part.shape).map(|e| e.1);
        if matches!(earlier, Some(TrialResult::Whole | TrialResult::Untried)) && body > ALWAYS_TRIED
        {
            return Ok(None);
        }
        let tried = sample
            .map(|sample| without_panic(&part.label.name, || Ok(rehearsal(&|| sample.open()))));
        let is_like_all = sample.is_some_and(|sample| sample.shape == part.shape)
            && earlier != Some(TrialResult::Refused);
        let outcome = match tried {
            Some(Ok(Ok(()))) if is_like_all => Some(Ok(true)),
            // As an ndarray does, which counts its elements.
            Some(Ok(Err(codec::Error::Value { kind: Kind::OfTheType, .. })))
                if is_like_all && body > QUICKLY_TRIED =>
            {
                Some(Ok(true))
            }
            Some(Ok(Ok(()))) | None
                if circumstances.stopping && body > AT_A_STOP && earlier.is_none() =>
            {
                return Ok(None);
            }
            // Arrays of zeros cost no memory, but the type may look at what they hold.
            _ => match attempt(part, rehearsal, circumstances, true) {
                Some(Err(_)) if !part.arrays.is_empty() => {
                    attempt(part, rehearsal, circumstances, false)
                }
                outcome => outcome,
            },
        };
        let outcome = outcome.or_else(|| match tried {
            Some(Ok(Err(error @ codec::Error::Value { kind: Kind::Changed, .. })))
                if part.arrays.is_empty() =>
            {
                Some(Err(Failure::of_part(&part.label.name, error)))
            }
            _ => None,
        });
        let result = match &outcome {
            Some(Ok(false)) => return Ok(None),
            Some(Ok(true)) => TrialResult::Whole,
            Some(Err(_)) => TrialResult::Refused,
            None => TrialResult::Untried,
        };
        self.0.insert(part.label.clone(), (part.shape, result));
        outcome.transpose().map_err(|failure| Failure::Final(failure.into_cause()))?;
        Ok((earlier != Some(result)).then_some(result))
    }

    /// Forgets the parts that are no longer saved.
    pub(crate) fn retain(&mut self, is_saved: impl Fn(&Label) -> bool) {
        self.0.retain(|label, _| is_saved(label));
    }
}

/// Restores all of the part. Says whether that was not cancelled, unless the memory ran short.
fn attempt(
    part: &Part,
    rehearsal: Rehearsal,
    circumstances: &Circumstances<'_>,
    hollow: bool,
) -> Option<Result<bool, Failure>> {
    let arrays = part.size().saturating_sub(blob_len(&part.body).into());
    if !hollow && arrays > circumstances.room {
        return None;
    }
    let allowed = circumstances.room.scale(SHARE_OF_ROOM).max(Bytes::mib(1))
        + if hollow { Bytes::ZERO } else { arrays };
    let (is_short, before) = (Cell::new(false), resident());
    let has_room = || {
        let taken = resident().saturating_sub(before);
        // It may take as much again before the next look.
        (circumstances.holding)((taken + taken + Bytes::mib(1)).min(allowed));
        is_short.set(is_short.get() || taken > allowed);
        !is_short.get()
    };
    let open = || -> Box<dyn Source> {
        Box::new(Trial {
            stream: circumstances.packs.stream(part),
            part,
            hollow,
            circumstances,
            has_room: &has_room,
        })
    };
    let outcome = without_panic(&part.label.name, || match rehearsal(&open) {
        Err(codec::Error::Io(_)) if circumstances.cancel.load(Ordering::Relaxed) => Ok(false),
        result => result.map(|()| true),
    });
    if Bytes::from(blob_len(&part.body)) > ALWAYS_TRIED || resident() > before + Bytes::mib(4) {
        // A trial restore must leave nothing resident.
        rt_core::operator::release_free_memory();
    }
    (circumstances.holding)(Bytes::ZERO);
    (!is_short.get()).then_some(outcome)
}

fn resident() -> Bytes {
    rt_host::usage().map_or(Bytes::ZERO, |usage| usage.memory)
}

struct Trial<'a> {
    stream: Stream<'a>,
    part: &'a Part,
    hollow: bool,
    circumstances: &'a Circumstances<'a>,
    has_room: &'a dyn Fn() -> bool,
}

impl Source for Trial<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.circumstances.cancel.load(Ordering::Relaxed) || !(self.has_room)() {
            return Err(io::Error::other("cancelled"));
        }
        let len = buffer.len().min(BETWEEN_LOOKS);
        self.stream.body(&mut buffer[..len])
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        if !self.hollow {
            return self.stream.array(index);
        }
        Mapping::zeroed(blob_len(self.part.arrays.get(index).ok_or_else(|| no_such_array(index))?))
    }
}

//! Restores a written part on trial before it is committed: [`Rehearsals`].
//!
//! serde can write values that it cannot read back, or reads back changed: an untagged enum with
//! overlapping variants, a field that is skipped one way only. The time to learn that is now.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use rt_core::Bytes;

use crate::codec::{self, Shape, Source};
use crate::error::{Failure, without_panic};
use crate::part::{Label, Rehearsal, no_such_array};
use crate::region::Region;
use crate::store::manifest::{Part, blob_len};
use crate::store::read::{Packs, Stream};

/// A body up to this size is tried at every checkpoint, and a larger one when its shape is new.
const ALWAYS: Bytes = Bytes::new(256 << 10);
/// A stop has no time to try a larger body than this, unless it is known to fail.
const AT_A_STOP: Bytes = Bytes::mib(64);
/// How much larger than its encoding a decoded value is taken to be.
const EXPANSION: f64 = 4.0;

/// The circumstances of one save.
pub(crate) struct Stage<'a> {
    pub(crate) packs: &'a Packs,
    pub(crate) room: Bytes,
    pub(crate) stopping: bool,
    pub(crate) cancel: &'a AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Whole,
    Refused,
    /// There was not the memory to try.
    Untried,
}

/// The last verdict on each part, and the shape that it had then.
#[derive(Default)]
pub(crate) struct Rehearsals(HashMap<Label, (Shape, Verdict)>);

impl Rehearsals {
    /// The memory that trying `part` takes.
    pub(crate) fn need(part: &Part) -> Bytes {
        Bytes::from(blob_len(&part.body)).scale(EXPANSION)
    }

    /// Fails if `part` would not come back. Gives the verdict if it is a new one.
    pub(crate) fn check(
        &mut self,
        part: &Part,
        rehearsal: Rehearsal,
        stage: &Stage<'_>,
    ) -> Result<Option<Verdict>, Failure> {
        let body = Bytes::from(blob_len(&part.body));
        let earlier =
            self.0.get(&part.label).filter(|(shape, _)| *shape == part.shape).map(|e| e.1);
        match earlier {
            Some(Verdict::Refused) => {}
            Some(Verdict::Whole) if body > ALWAYS => return Ok(None),
            _ if stage.stopping && body > AT_A_STOP => return Ok(None),
            _ => {}
        }
        let attempt = |hollow: bool| {
            let need = Self::need(part) + if hollow { Bytes::ZERO } else { part.size() };
            (need <= stage.room.max(ALWAYS.scale(EXPANSION))).then(|| {
                let open = || -> Box<dyn Source> {
                    Box::new(Trial { stream: stage.packs.stream(part), part, hollow, stage })
                };
                without_panic(&part.label.name, || match rehearsal(&open) {
                    Err(codec::Error::Io(_)) if stage.cancel.load(Ordering::Relaxed) => Ok(false),
                    result => result.map(|()| true),
                })
            })
        };
        // Arrays of zeros cost no memory, but the type may look at what they hold.
        let outcome = match attempt(true) {
            Some(Err(_)) if !part.arrays.is_empty() => attempt(false),
            outcome => outcome,
        };
        let verdict = match &outcome {
            Some(Ok(false)) => return Ok(None),
            Some(Ok(true)) => Verdict::Whole,
            Some(Err(_)) => Verdict::Refused,
            None => Verdict::Untried,
        };
        self.0.insert(part.label.clone(), (part.shape, verdict));
        outcome.transpose().map_err(|failure| Failure::Final(failure.into_cause()))?;
        Ok((earlier != Some(verdict)).then_some(verdict))
    }
}

struct Trial<'a> {
    stream: Stream<'a>,
    part: &'a Part,
    hollow: bool,
    stage: &'a Stage<'a>,
}

impl Source for Trial<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stage.cancel.load(Ordering::Relaxed) {
            return Err(io::Error::other("cancelled"));
        }
        self.stream.body(buffer)
    }

    fn array(&mut self, index: usize) -> io::Result<Region> {
        if !self.hollow {
            return self.stream.array(index);
        }
        Region::zeroed(blob_len(self.part.arrays.get(index).ok_or_else(|| no_such_array(index))?))
    }
}

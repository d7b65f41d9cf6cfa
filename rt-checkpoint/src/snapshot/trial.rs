//! Saves and restores a state in memory at its first safe point, so that a mistake in its type shows
//! at once, and not at the first checkpoint.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use crate::codec::{Sink, Source};
use crate::error::{Failure, without_panic};
use crate::part::{Label, LiveState, Rehearsal, no_such_array};
use crate::region::Region;

/// A larger body, not counting large arrays, is restored on trial only when it is saved.
const SMALL: usize = 1 << 20;

/// How long a large state is searched for shared values.
const PATIENCE: Duration = Duration::from_millis(50);

/// Gives the addresses of the mutable values that the state shares with something outside it.
pub(crate) fn try_out(
    label: &Label,
    state: &dyn LiveState,
    rehearsal: Option<Rehearsal>,
) -> Result<BTreeSet<usize>, Failure> {
    let mut sample = Sample { body: Some(Vec::new()), arrays: Vec::new(), start: Instant::now() };
    let survey = without_panic(&label.name, || state.survey(&mut sample))?;
    if let (Some(rehearsal), Some(body), true) = (rehearsal, &sample.body, survey.is_whole) {
        let open = || -> Box<dyn Source> { Box::new(Hollow { body, arrays: &sample.arrays }) };
        let outcome = without_panic(&label.name, || rehearsal(&open));
        // The type may look at what its large arrays hold, which only a real save can try.
        if sample.arrays.is_empty() {
            outcome?;
        }
    }
    Ok(survey.shared)
}

struct Sample {
    body: Option<Vec<u8>>,
    /// The lengths of the large arrays.
    arrays: Vec<usize>,
    start: Instant,
}

impl Sink for Sample {
    fn body(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.body.take_if(|body| body.len() + bytes.len() > SMALL);
        match &mut self.body {
            Some(body) => body.extend_from_slice(bytes),
            None if self.start.elapsed() > PATIENCE => return Err(io::ErrorKind::TimedOut.into()),
            None => {}
        }
        Ok(())
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.arrays.push(bytes.len());
        Ok(())
    }
}

struct Hollow<'a> {
    body: &'a [u8],
    arrays: &'a [usize],
}

impl Source for Hollow<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }

    fn array(&mut self, index: usize) -> io::Result<Region> {
        Region::zeroed(*self.arrays.get(index).ok_or_else(|| no_such_array(index))?)
    }
}

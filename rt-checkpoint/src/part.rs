//! The parts that a checkpoint is made of, and their encoded form in memory: [`Captured`].

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::io;

use rt_core::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Sample, Shape, Sink, Source, Survey, no_such_array};
use crate::error::Failure;
use crate::mapping::Mapping;

/// What a part of a checkpoint holds.
// The order of the variants is part of the manifest's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// The state of one thread.
    State,
    /// The messages in flight in a channel.
    Channel,
    /// The position in a file that is being read or written.
    File,
}

/// Identifies a part, from one run to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) kind: Kind,
    pub(crate) name: String,
}

impl Label {
    pub(crate) fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }
}

/// A body up to this size is restored on trial at every checkpoint. A larger one needs a sample.
pub(crate) const ALWAYS_TRIED: Bytes = Bytes::new(256 << 10);

/// A value that can be saved, with its type erased.
pub(crate) trait State {
    fn encode(&self, sink: &mut dyn Sink) -> Result<Shape, codec::Error>;
    fn sample(&self) -> Result<Option<Sample>, codec::Error>;
    /// What its owner's thread has still to run before it can be encoded.
    fn hook(&self) -> Option<&dyn Fn()> {
        None
    }
    /// Whether a cut can have it at this safe point. If not, the cut waits for the next call.
    fn is_at_hand(&self) -> bool {
        true
    }
}

impl<T: Serialize> State for T {
    fn encode(&self, sink: &mut dyn Sink) -> Result<Shape, codec::Error> {
        codec::encode_state(self, sink)
    }

    fn sample(&self) -> Result<Option<Sample>, codec::Error> {
        codec::sample(self)
    }
}

/// Takes the states of a cut, from several threads at once.
pub(crate) trait Collector: Send + Sync {
    fn collect(&self, label: &Label, state: &dyn State) -> Result<(), Failure>;
}

/// The state that a program shows at a safe point.
pub(crate) trait LiveState: State {
    fn survey(&self) -> Result<Survey, codec::Error>;
    fn type_name(&self) -> &'static str;
}

impl<T: Serialize> LiveState for T {
    fn survey(&self) -> Result<Survey, codec::Error> {
        codec::survey(self)
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<T>()
    }
}

/// A state that the program's hook makes only when it is needed. The coordinator runs the hook before it lends the state.
pub(crate) struct Deferred<'a, V> {
    pub(crate) value: &'a OnceCell<V>,
    pub(crate) hook: &'a dyn Fn(),
}

impl<V> Deferred<'_, V> {
    fn value(&self) -> &V {
        self.value.get().expect("the hook has run")
    }
}

impl<V: Serialize> State for Deferred<'_, V> {
    fn encode(&self, sink: &mut dyn Sink) -> Result<Shape, codec::Error> {
        self.value().encode(sink)
    }

    fn sample(&self) -> Result<Option<Sample>, codec::Error> {
        self.value().sample()
    }

    fn hook(&self) -> Option<&dyn Fn()> {
        self.value.get().is_none().then_some(self.hook)
    }
}

impl<V: Serialize> LiveState for Deferred<'_, V> {
    fn survey(&self) -> Result<Survey, codec::Error> {
        self.value().survey()
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<V>()
    }
}

/// Stands for a state that the program prepares only once it has heard that a cut waits for it.
pub(crate) struct Unprepared;

impl State for Unprepared {
    fn encode(&self, _: &mut dyn Sink) -> Result<Shape, codec::Error> {
        Err(codec::Error::Io(io::Error::other("the program has not prepared its state")))
    }

    fn sample(&self) -> Result<Option<Sample>, codec::Error> {
        Ok(None)
    }

    fn is_at_hand(&self) -> bool {
        false
    }
}

impl LiveState for Unprepared {
    fn survey(&self) -> Result<Survey, codec::Error> {
        ().survey()
    }

    fn type_name(&self) -> &'static str {
        ().type_name()
    }
}

/// Checks that an encoded part comes back as it was, for the type that it was made for.
pub(crate) type Rehearsal =
    for<'a> fn(&dyn Fn() -> Box<dyn Source + 'a>) -> Result<(), codec::Error>;

pub(crate) fn rehearsal<T: Serialize + DeserializeOwned>() -> Rehearsal {
    |open| codec::rehearse::<T>(open)
}

/// A stretch of an encoded body: the first `len` bytes of `mapping`.
pub(crate) struct Block {
    pub(crate) mapping: Mapping,
    pub(crate) len: usize,
}

/// An encoded part. The body is in blocks, so that it can grow without being moved, and be freed
/// as it is decoded.
pub(crate) struct Captured {
    pub(crate) label: Label,
    pub(crate) shape: Shape,
    pub(crate) body: Vec<Block>,
    pub(crate) arrays: Vec<Mapping>,
    pub(crate) sample: Option<Sample>,
    /// Whether the body is [dense](is_dense).
    pub(crate) is_dense: bool,
}

/// Whether a body of `len` bytes is almost all long `Vec`s of `numbers`. It then takes no more memory than its
/// value, and can be freed as fast as that is filled. So a restore reads it once.
pub(crate) fn is_dense(numbers: usize, len: usize) -> bool {
    numbers > len - len / 20
}

impl Captured {
    /// Gives the part up to a decoder. Its arrays are taken over as they lie.
    pub(crate) fn into_source(self) -> impl Source {
        Draining {
            body: self.body.into(),
            read: 0,
            arrays: self.arrays.into_iter().map(Some).collect(),
        }
    }
}

impl State for Captured {
    fn encode(&self, sink: &mut dyn Sink) -> Result<Shape, codec::Error> {
        let mut blocks = self.body.iter().map(|block| &block.mapping[..block.len]);
        blocks
            .try_for_each(
                |bytes| if self.is_dense { sink.numbers(&[bytes]) } else { sink.body(bytes) },
            )
            .and_then(|()| self.arrays.iter().try_for_each(|array| sink.array(array)))
            .map_err(codec::Error::Io)?;
        Ok(self.shape)
    }

    fn sample(&self) -> Result<Option<Sample>, codec::Error> {
        Ok(self.sample.clone())
    }
}

struct Draining {
    body: VecDeque<Block>,
    /// How much of the first block has been read.
    read: usize,
    arrays: Vec<Option<Mapping>>,
}

impl Source for Draining {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.body.front().is_some_and(|block| block.len == self.read) {
            self.body.pop_front();
            self.read = 0;
        }
        let Some(block) = self.body.front() else { return Ok(0) };
        let count = io::Read::read(&mut &block.mapping[self.read..block.len], buffer)?;
        self.read += count;
        Ok(count)
    }

    fn body_len(&self) -> u64 {
        self.body.iter().map(|block| block.len as u64).sum()
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        self.arrays.get_mut(index).and_then(Option::take).ok_or_else(|| no_such_array(index))
    }
}

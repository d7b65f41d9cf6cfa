//! The encoding of a program's state: a serde format that describes itself, keeps every value bit
//! for bit, and notices a changed type. `docs/state-encoding.md` gives the bytes and the rules.
//!
//! [`encode`] takes no lock and starts no thread, so a forked child may call it.
//!
//! Hot paths force inlining only in release builds. Without optimisation, inlined functions do not
//! share stack slots, and the deepest state that we accept would overflow a thread's stack.

mod access;
pub(crate) mod activity;
mod de;
mod digest;
mod error;
mod format;
pub(crate) mod handover;
mod json;
mod locks;
mod numbers;
mod presized;
mod reader;
mod regions;
mod rehearse;
mod sample;
mod ser;
mod sharing;
mod tally;
#[cfg(test)]
mod tests;
mod types;
mod writer;

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use digest::fingerprint;
pub(crate) use error::{Error, Kind};
pub(crate) use format::{ElementType, LARGE_ARRAY, Tag};
pub use json::ArrayView;
pub(crate) use json::to_json;
pub(crate) use regions::{Elements, REGIONS, decode_regions, is_start_of_regions};
pub(crate) use rehearse::rehearse;
pub(crate) use sample::{Sample, Survey, sample, survey};
use sharing::Care;

use crate::mapping::Mapping;

/// Where an encoded state goes.
pub(crate) trait Sink {
    /// The next part of the body. Most are 64 KiB or more.
    fn body(&mut self, bytes: &[u8]) -> io::Result<()>;
    /// The next parts of the body, which are almost all the memory of long `Vec`s of numbers.
    fn numbers(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        pieces.iter().try_for_each(|piece| self.body(piece))
    }
    /// A large array's own memory. Arrays are numbered from 0 in the order of these calls.
    fn array(&mut self, bytes: &[u8]) -> io::Result<()>;
}

/// Where an encoded state comes from.
pub(crate) trait Source {
    /// Reads the next part of the body, like [`io::Read::read`].
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    /// The length of the whole body, where that is certain. So much memory may be reserved on its word.
    fn body_len(&self) -> u64 {
        1 << 20
    }
    /// A large array, with its exact length. Each is asked for at most once.
    fn array(&mut self, index: usize) -> io::Result<Mapping>;
}

pub(crate) fn no_such_array(index: usize) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("array {index} is missing"))
}

/// A fingerprint of the set of names and tags in a state, whatever its values, counts and order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Shape(pub u64);

/// Writes `value` to `sink`.
pub(crate) fn encode<T: Serialize + ?Sized>(
    value: &T,
    sink: &mut dyn Sink,
) -> Result<Shape, Error> {
    let (writer, outcome) = ser::serialize(value, writer::Writer::<false>::new(sink));
    writer.finish(outcome)
}

/// Like [`encode`], for a value that must come back as it is. So it may not hold two pointers to one
/// mutable value.
pub(crate) fn encode_state<T: Serialize + ?Sized>(
    value: &T,
    sink: &mut dyn Sink,
) -> Result<Shape, Error> {
    let (writer, _, outcome) =
        ser::serialize_with(value, writer::Writer::<false>::new(sink), Care::RefuseSharing);
    writer.finish(outcome)
}

/// Reads a value that [`encode`] wrote, and makes sure that nothing follows it.
pub(crate) fn decode<T: DeserializeOwned>(source: &mut dyn Source) -> Result<T, Error> {
    let _active = handover::Active::begin();
    reader::Reader::read_whole(source, |reader, tag| T::deserialize(de::Value { reader, tag }))
}

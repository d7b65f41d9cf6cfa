//! How an array and the codec pass raw memory to each other through serde, which has no word for it.
//!
//! While the codec is [`Active`] on a thread, an array presents itself as a newtype struct named
//! [`MARKER`]. The encoder answers that name with an invitation, and an array that finds one writes
//! its memory as bytes. One that finds none is talking to some other serializer, and writes a
//! sequence.
//!
//! The decoder gives an array a *packet*: a prefix, the element type and the elements. That is plain
//! bytes, so it survives the buffer that serde uses for `flatten` and untagged enums. When no buffer
//! stands between them, a large array's packet has no elements, and its mapping is left here.

use std::cell::Cell;

use serde::{Serialize, Serializer};

use super::format::ElementType;
use crate::mapping::Mapping;

pub(crate) const MARKER: &str = "__RtCheckpointArray";

/// Not UTF-8, so that no string in an untagged enum takes a packet for itself.
const PREFIX: &[u8] = b"\xffArray";

#[derive(Clone, Copy)]
enum Invitation {
    None,
    Open,
    Accepted(ElementType),
}

thread_local! {
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
    static REHEARSING: Cell<bool> = const { Cell::new(false) };
    static INVITATION: Cell<Invitation> = const { Cell::new(Invitation::None) };
    static MAPPING: Cell<Option<Mapping>> = const { Cell::new(None) };
}

/// Marks this thread as running the codec, until it is dropped.
pub(super) struct Active {
    was_active: bool,
}

impl Active {
    pub(super) fn begin() -> Self {
        Self { was_active: ACTIVE.replace(true) }
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        ACTIVE.set(self.was_active);
        INVITATION.set(Invitation::None);
    }
}

pub(crate) fn is_active() -> bool {
    ACTIVE.get()
}

/// Marks this thread as decoding a state only to check it, until it is dropped.
pub(super) struct Rehearsal {
    was_rehearsing: bool,
}

impl Rehearsal {
    pub(super) fn begin() -> Self {
        Self { was_rehearsing: REHEARSING.replace(true) }
    }
}

impl Drop for Rehearsal {
    fn drop(&mut self) {
        REHEARSING.set(self.was_rehearsing);
    }
}

/// Whether the arrays being made are stand-ins, which must not count against the program's memory.
pub(crate) fn is_rehearsing() -> bool {
    REHEARSING.get()
}

/// Invites the array that `serialize` writes to give its raw memory.
pub(super) fn invite<R>(serialize: impl FnOnce() -> R) -> R {
    INVITATION.set(Invitation::Open);
    let outcome = serialize();
    INVITATION.set(Invitation::None);
    outcome
}

/// Whether the encoder is waiting for raw memory. If so, the next bytes are such elements.
pub(crate) fn accept_invitation(element: ElementType) -> bool {
    let is_open = matches!(INVITATION.get(), Invitation::Open);
    if is_open {
        INVITATION.set(Invitation::Accepted(element));
    }
    is_open
}

/// Elements that are only ever given to the encoder, as an array.
pub(crate) struct Memory<'a> {
    pub(crate) element: ElementType,
    pub(crate) bytes: &'a [u8],
}

impl Serialize for Memory<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match accept_invitation(self.element) {
            true => serializer.serialize_bytes(self.bytes),
            false => serializer.serialize_newtype_struct(MARKER, self),
        }
    }
}

/// The element type, if the bytes being serialized are an array's memory.
pub(super) fn accepted() -> Option<ElementType> {
    match INVITATION.get() {
        Invitation::Accepted(element) => Some(element),
        Invitation::None | Invitation::Open => None,
    }
}

/// Replaces the contents of `packet`.
pub(super) fn pack(packet: &mut Vec<u8>, element: ElementType, bytes: &[u8]) {
    packet.clear();
    packet.extend_from_slice(PREFIX);
    packet.extend_from_slice(&element.to_bytes());
    packet.extend_from_slice(bytes);
}

/// Leaves `mapping` for the array that `visit` builds.
pub(super) fn leave<R>(mapping: Mapping, visit: impl FnOnce() -> R) -> R {
    MAPPING.set(Some(mapping));
    let outcome = visit();
    MAPPING.set(None);
    outcome
}

/// A whole number of elements.
pub(crate) enum Contents<'a> {
    Bytes(&'a [u8]),
    Mapping(Mapping),
}

/// The elements that a packet stands for, or why they are not of the expected type.
pub(crate) fn unpack(packet: &[u8], expected: ElementType) -> Result<Contents<'_>, String> {
    let mismatch = |saved| format!("saved as {saved}, but the program expects Array<{expected}>");
    let (element, bytes) = packet
        .strip_prefix(PREFIX)
        .and_then(<[u8]>::split_first_chunk)
        .and_then(|(element, bytes)| Some((ElementType::from_bytes(*element)?, bytes)))
        .filter(|(element, bytes)| bytes.len().is_multiple_of(element.size()))
        .ok_or_else(|| mismatch("bytes".to_owned()))?;
    if element != expected {
        return Err(mismatch(format!("Array<{element}>")));
    }
    Ok(MAPPING.take().map_or(Contents::Bytes(bytes), Contents::Mapping))
}

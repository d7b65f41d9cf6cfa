//! An array is raw memory to the checkpoint codec, and a sequence to every other format.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Array, Element, Storage};
use crate::codec::handover::{self, Contents};

/// Borrowed numbers that are saved as an [`Array`] is, with no copy, and come back as one.
#[derive(Clone, Copy, Debug)]
pub struct ArrayRef<'a, T: Element>(pub &'a [T]);

impl<T: Element> Serialize for Array<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ArrayRef(self).serialize(serializer)
    }
}

impl<T: Element> Serialize for ArrayRef<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if handover::is_active() {
            serializer.serialize_newtype_struct(handover::MARKER, &Elements(self.0))
        } else {
            serializer.collect_seq(self.0)
        }
    }
}

struct Elements<'a, T>(&'a [T]);

impl<T: Element> Serialize for Elements<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if handover::accept_invitation(T::TYPE) {
            serializer.serialize_bytes(bytemuck::cast_slice(self.0))
        } else {
            serializer.collect_seq(self.0)
        }
    }
}

impl<'de, T: Element> Deserialize<'de> for Array<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if handover::is_active() {
            deserializer.deserialize_newtype_struct(handover::MARKER, ArrayVisitor(PhantomData))
        } else {
            Vec::deserialize(deserializer).map(Self::from)
        }
    }
}

struct ArrayVisitor<T>(PhantomData<T>);

impl<'de, T: Element> Visitor<'de> for ArrayVisitor<T> {
    type Value = Array<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an Array<{}>", T::TYPE)
    }

    /// Reached through the buffer that serde keeps for `flatten` and for untagged and internally
    /// tagged enums, or through another format that a field's own `Deserialize` runs. Only a
    /// compact format may be unable to say what comes next.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Array<T>, D::Error> {
        if inner.is_human_readable() {
            inner.deserialize_any(self)
        } else {
            inner.deserialize_seq(self)
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<Array<T>, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(elements)).map(Array::from)
    }

    fn visit_bytes<E: de::Error>(self, packet: &[u8]) -> Result<Array<T>, E> {
        match handover::unpack(packet, T::TYPE).map_err(E::custom)? {
            Contents::Mapping(mapping) => Ok(Array(Storage::from_mapping(mapping))),
            Contents::Bytes(bytes) => {
                let mut array = Array::zeroed(bytes.len() / size_of::<T>());
                bytemuck::cast_slice_mut(&mut array).copy_from_slice(bytes);
                Ok(array)
            }
        }
    }
}

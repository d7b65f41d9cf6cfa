//! Gives the items of containers to serde's visitors, and adds its step to any fault's path.

mod variant;

use serde::de::{self, DeserializeSeed, Visitor};

pub(super) use self::variant::Variant;
use super::de::Value;
use super::error::{Fault, Step};
use super::format::Tag;
use super::reader::{Cursor, NameId, Reader};
use super::{json, presized};

/// Visitors reserve memory by the hint, before the items have proved to exist.
const MAX_SIZE_HINT: u64 = 1 << 16;

/// How much of a map's key is kept to name it in an error.
const KEY_SAMPLE: usize = 48;

#[inline]
pub(super) fn visit_sequence<'de, V: Visitor<'de>>(
    reader: &mut Reader<'_>,
    visitor: V,
) -> Result<V::Value, Fault> {
    let mut cursor = reader.open(Tag::Seq)?;
    let long = presized::length_for::<V>(reader, &cursor);
    let elements = Elements { reader, cursor: &mut cursor };
    let value = match long {
        Some(len) => presized::visit_seq(elements, len, visitor),
        None => visitor.visit_seq(elements),
    }?;
    reader.close(&cursor)?;
    Ok(value)
}

#[inline]
pub(super) fn visit_list<'de, V: Visitor<'de>>(
    reader: &mut Reader<'_>,
    tag: Tag,
    visitor: V,
) -> Result<V::Value, Fault> {
    let mut cursor = reader.open(tag)?;
    let value = visitor.visit_seq(Elements { reader, cursor: &mut cursor })?;
    reader.close(&cursor)?;
    Ok(value)
}

#[inline]
pub(super) fn visit_struct<'de, V: Visitor<'de>, const AS_MAP: bool>(
    reader: &mut Reader<'_>,
    visitor: V,
) -> Result<V::Value, Fault> {
    let mut cursor = reader.open(Tag::Struct)?;
    let value = visitor.visit_map(Fields::<AS_MAP>::new(reader, &mut cursor))?;
    reader.close(&cursor)?;
    Ok(value)
}

#[inline]
pub(super) fn visit_map<'de, V: Visitor<'de>>(
    reader: &mut Reader<'_>,
    visitor: V,
) -> Result<V::Value, Fault> {
    let mut cursor = reader.open(Tag::Map)?;
    let long = presized::length_for::<V>(reader, &cursor);
    let entries = Entries { reader, cursor: &mut cursor, key: (Tag::End, [0; KEY_SAMPLE]) };
    let value = match long {
        Some(len) => presized::visit_map(entries, len, visitor),
        None => visitor.visit_map(entries),
    }?;
    reader.close(&cursor)?;
    Ok(value)
}

#[inline]
fn size_hint(cursor: &Cursor) -> Option<usize> {
    cursor.announced.map(|len| len.saturating_sub(cursor.count).min(MAX_SIZE_HINT) as usize)
}

struct Elements<'a, 's> {
    reader: &'a mut Reader<'s>,
    cursor: &'a mut Cursor,
}

impl<'de> de::SeqAccess<'de> for Elements<'_, '_> {
    type Error = Fault;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Fault> {
        let Some(tag) = self.reader.next_item(self.cursor)? else { return Ok(None) };
        match seed.deserialize(Value { reader: self.reader, tag }) {
            Ok(value) => Ok(Some(value)),
            Err(fault) => Err(fault.within(Step::Index(self.cursor.count - 1))),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>, Fault> {
        self.next_element_seed(std::marker::PhantomData)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        size_hint(self.cursor)
    }
}

struct Entries<'a, 's> {
    reader: &'a mut Reader<'s>,
    cursor: &'a mut Cursor,
    key: (Tag, [u8; KEY_SAMPLE]),
}

impl Entries<'_, '_> {
    #[cold]
    fn locate(&self, fault: Fault) -> Fault {
        let position = Step::Entry(self.cursor.count.saturating_sub(1));
        fault.within(json::sample(self.key.0, &self.key.1).map_or(position, |key| Step::key(&key)))
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Fault> {
        let Some(tag) = self.reader.next_item(self.cursor)? else { return Ok(None) };
        self.key.0 = tag;
        self.reader.peek(&mut self.key.1)?;
        let key = seed.deserialize(Value { reader: self.reader, tag });
        key.map(Some).map_err(|fault| self.locate(fault))
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        seed.deserialize(Value::next(self.reader)?).map_err(|fault| self.locate(fault))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        size_hint(self.cursor)
    }
}

/// The fields of a struct. `AS_MAP` says that the visitor asked for a map, so that it must show
/// itself to be a struct by asking for identifiers.
struct Fields<'a, 's, const AS_MAP: bool> {
    reader: &'a mut Reader<'s>,
    cursor: &'a mut Cursor,
    field: NameId,
}

impl<'a, 's, const AS_MAP: bool> Fields<'a, 's, AS_MAP> {
    #[inline]
    fn new(reader: &'a mut Reader<'s>, cursor: &'a mut Cursor) -> Self {
        Self { reader, cursor, field: NameId::default() }
    }
}

impl<'de, const AS_MAP: bool> de::MapAccess<'de> for Fields<'_, '_, AS_MAP> {
    type Error = Fault;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Fault> {
        let Some(field) = self.reader.next_field(self.cursor)? else { return Ok(None) };
        self.field = field;
        seed.deserialize(Name::<AS_MAP>(self.reader.name(field))).map(Some)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let value = seed.deserialize(Value::next(self.reader)?);
        value.map_err(|fault| within(fault, self.reader, self.field))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_key<K: de::Deserialize<'de>>(&mut self) -> Result<Option<K>, Fault> {
        self.next_key_seed(std::marker::PhantomData)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next_value<V: de::Deserialize<'de>>(&mut self) -> Result<V, Fault> {
        self.next_value_seed(std::marker::PhantomData)
    }
}

#[cold]
fn within(fault: Fault, reader: &Reader<'_>, name: NameId) -> Fault {
    fault.within_name(reader.name(name))
}

/// The name of a field or a variant.
struct Name<'a, const IDENTIFIER_ONLY: bool>(&'a str);

impl<'de, const IDENTIFIER_ONLY: bool> de::Deserializer<'de> for Name<'_, IDENTIFIER_ONLY> {
    type Error = Fault;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if IDENTIFIER_ONLY {
            return Err(Fault::new("saved as a struct, but the program expects a map"));
        }
        visitor.visit_str(self.0)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_str(self.0)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}

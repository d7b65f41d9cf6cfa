//! The serde deserializer. It gives a value only to the type that it was saved as.

use std::fmt::Display;
use std::mem;

use serde::de::{self, Visitor};

use super::access::{self, Variant};
use super::error::{Fault, UNREAD_FIELD};
use super::format::Tag;
use super::reader::Reader;
use super::{handover, numbers};

/// A value whose tag has been read.
pub(super) struct Value<'a, 's> {
    pub(super) reader: &'a mut Reader<'s>,
    pub(super) tag: Tag,
}

impl<'a, 's> Value<'a, 's> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn next(reader: &'a mut Reader<'s>) -> Result<Self, Fault> {
        let tag = reader.tag()?;
        Ok(Self { reader, tag })
    }

    /// The reader, if the value has this tag.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn expect(self, tag: Tag) -> Result<&'a mut Reader<'s>, Fault> {
        if self.tag == tag { Ok(self.reader) } else { Err(self.mismatch(tag)) }
    }

    #[cold]
    fn mismatch(self, expected: impl Display) -> Fault {
        self.refuse(format_args!("the program expects {expected}"))
    }

    #[cold]
    fn refuse(self, reason: impl Display) -> Fault {
        self.reader.mismatch(self.tag, reason)
    }

    /// Visits the one value within `Some` or a newtype struct.
    #[inline]
    fn inner<T>(self, visit: impl FnOnce(Value<'_, 's>) -> Result<T, Fault>) -> Result<T, Fault> {
        let cursor = self.reader.open(self.tag)?;
        let value = visit(Value::next(self.reader)?)?;
        self.reader.close(&cursor)?;
        Ok(value)
    }

    /// Visits an array's packet. Only the array itself can take over a mapping; anything else is
    /// serde's buffer, and gets a copy.
    fn array<'de, V: Visitor<'de>>(self, visitor: V, is_array: bool) -> Result<V::Value, Fault> {
        let reader = self.expect(Tag::Array)?;
        let heading = reader.array_heading()?;
        let mut packet = mem::take(&mut reader.packet);
        if !heading.is_large() {
            handover::pack(&mut packet, heading.element, reader.bytes(heading.size)?);
            reader.packet = packet;
            return visitor.visit_bytes(&reader.packet);
        }
        let mapping = reader.mapping(heading)?;
        if is_array {
            handover::pack(&mut packet, heading.element, &[]);
            handover::leave(mapping, || visitor.visit_bytes(&packet))
        } else {
            handover::pack(&mut packet, heading.element, &mapping);
            visitor.visit_byte_buf(packet)
        }
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ident $tag:ident,)*) => {$(
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            visitor.$visit($number::from_le_bytes(self.expect(Tag::$tag)?.take()?))
        }
    )*};
}

type Name = &'static str;

impl<'de> de::Deserializer<'de> for Value<'_, '_> {
    type Error = Fault;

    numbers! {
        deserialize_i8 visit_i8 i8 I8, deserialize_u8 visit_u8 u8 U8,
        deserialize_i16 visit_i16 i16 I16, deserialize_u16 visit_u16 u16 U16,
        deserialize_i32 visit_i32 i32 I32, deserialize_u32 visit_u32 u32 U32,
        deserialize_i64 visit_i64 i64 I64, deserialize_u64 visit_u64 u64 U64,
        deserialize_i128 visit_i128 i128 I128, deserialize_u128 visit_u128 u128 U128,
        deserialize_f32 visit_f32 f32 F32, deserialize_f64 visit_f64 f64 F64,
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        // One call through a pointer keeps this frame small in builds that do not optimise.
        let visit: fn(Self, V) -> Result<V::Value, Fault> = match self.tag {
            Tag::Bool => Self::deserialize_bool,
            Tag::I8 => Self::deserialize_i8,
            Tag::I16 => Self::deserialize_i16,
            Tag::I32 => Self::deserialize_i32,
            Tag::I64 => Self::deserialize_i64,
            Tag::I128 => Self::deserialize_i128,
            Tag::U8 => Self::deserialize_u8,
            Tag::U16 => Self::deserialize_u16,
            Tag::U32 => Self::deserialize_u32,
            Tag::U64 => Self::deserialize_u64,
            Tag::U128 => Self::deserialize_u128,
            Tag::F32 => Self::deserialize_f32,
            Tag::F64 => Self::deserialize_f64,
            Tag::Char => Self::deserialize_char,
            Tag::Str => Self::deserialize_str,
            Tag::Bytes => Self::deserialize_bytes,
            Tag::Unit => Self::deserialize_unit,
            Tag::None | Tag::Some => Self::deserialize_option,
            Tag::Seq => Self::deserialize_seq,
            Tag::Map => Self::deserialize_map,
            Tag::Tuple => |value, visitor| value.deserialize_tuple(0, visitor),
            Tag::UnitStruct => |value, visitor| value.deserialize_unit_struct("", visitor),
            Tag::NewtypeStruct => |value, visitor| value.deserialize_newtype_struct("", visitor),
            Tag::TupleStruct => |value, visitor| value.deserialize_tuple_struct("", 0, visitor),
            Tag::Struct => |value, visitor| value.deserialize_struct("", &[], visitor),
            Tag::UnitVariant | Tag::NewtypeVariant | Tag::TupleVariant | Tag::StructVariant => {
                |value, visitor| Variant::open(value.reader, value.tag)?.visit_untyped(visitor)
            }
            Tag::Array => |value, visitor| value.array(visitor, false),
            Tag::End | Tag::Run => |value, _| Err(value.reader.misplaced(value.tag)),
        };
        visit(self, visitor)
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bool(self.expect(Tag::Bool)?.bool()?)
    }

    #[inline]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_char(self.expect(Tag::Char)?.char()?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_str(self.expect(Tag::Str)?.text()?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_bytes(self.expect(Tag::Bytes)?.blob()?)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.tag {
            Tag::None => visitor.visit_none(),
            Tag::Some => self.inner(|inner| visitor.visit_some(inner)),
            _ => Err(self.mismatch("an Option")),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.expect(Tag::Unit)?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _name: Name,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let reader = self.expect(Tag::UnitStruct)?;
        let cursor = reader.open(Tag::UnitStruct)?;
        reader.close(&cursor)?;
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: Name,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.tag {
            _ if name == handover::MARKER => self.array(visitor, true),
            Tag::NewtypeStruct => self.inner(|inner| visitor.visit_newtype_struct(inner)),
            _ => Err(self.mismatch(Tag::NewtypeStruct)),
        }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let reader = self.expect(Tag::Seq)?;
        match numbers::read_for::<V, V::Value>(reader) {
            Some(numbers) => numbers,
            None => access::visit_sequence(reader, visitor),
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        access::visit_list(self.expect(Tag::Tuple)?, Tag::Tuple, visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _name: Name,
        _len: usize,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        access::visit_list(self.expect(Tag::TupleStruct)?, Tag::TupleStruct, visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.tag {
            // A struct that has gained a flattened field asks for a map.
            Tag::Struct => access::visit_struct::<V, true>(self.reader, visitor),
            _ => access::visit_map(self.expect(Tag::Map)?, visitor),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: Name,
        _fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        access::visit_struct::<V, false>(self.expect(Tag::Struct)?, visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: Name,
        _variants: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if !self.tag.is_variant() {
            return Err(self.mismatch("an enum"));
        }
        visitor.visit_enum(Variant::open(self.reader, self.tag)?)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_any(visitor)
    }

    /// A struct asks for this to pass over a field that it does not know, which would lose data.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Fault> {
        Err(self.refuse(UNREAD_FIELD))
    }

    /// As the serializer claims.
    fn is_human_readable(&self) -> bool {
        true
    }
}

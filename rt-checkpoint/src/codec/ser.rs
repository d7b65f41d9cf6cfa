//! The serde serializer. It turns a value into calls of an [`Output`], which either writes bytes
//! or takes a digest.

mod container;

use std::fmt::{Display, Write};

use serde::ser::{self, Serialize};

use super::error::Fault;
use super::format::{ElementType, Tag};
use super::numbers::Rows;
use super::sharing::{self, Care, Sharing};
use super::{handover, numbers};
use container::Container;

pub(super) type Done = Result<(), Fault>;

/// What follows the tag of a container. The tag says which parts count.
#[derive(Clone, Copy, Default)]
pub(super) struct Heading<'a> {
    pub(super) name: &'a str,
    pub(super) variant: &'a str,
    pub(super) len: Option<u64>,
}

/// Takes the parts of a value in order.
pub(super) trait Output {
    /// A scalar in little-endian bytes; `()` and `None` have none.
    fn scalar<const N: usize>(&mut self, tag: Tag, bytes: [u8; N]) -> Done;
    /// A scalar directly within a sequence. Anything else comes only after [`Self::end_run`].
    #[inline]
    fn element<const N: usize>(&mut self, tag: Tag, bytes: [u8; N]) -> Done {
        self.scalar(tag, bytes)
    }
    fn end_run(&mut self) {}
    /// Whether it takes [`Self::numbers`] and [`Self::rows`].
    const TAKES_NUMBERS: bool = false;
    /// The memory of several scalars directly within a sequence.
    fn numbers(&mut self, _tag: Tag, _bytes: &[u8]) -> Done {
        unreachable!("it takes none")
    }
    /// Several such sequences, directly within a sequence.
    fn rows(&mut self, _tag: Tag, _rows: Rows<'_>) -> Done {
        unreachable!("it takes none")
    }
    /// How many items of the next sequence or map it wants, if it has `len`.
    #[inline]
    fn most_items(&mut self, _len: Option<u64>) -> Option<u64> {
        None
    }
    /// Whether [`Self::most_items`] ever gives a number.
    const CUTS: bool = false;
    /// A string or bytes.
    fn blob(&mut self, tag: Tag, bytes: &[u8]) -> Done;
    fn array(&mut self, element: ElementType, bytes: &[u8]) -> Done;
    fn open(&mut self, tag: Tag, heading: Heading<'static>) -> Done;
    fn field(&mut self, name: &'static str) -> Done;
    fn skipped_field(&mut self, _name: &'static str) {}
    fn close(&mut self, tag: Tag) -> Done;
}

/// Feeds `value` to `output`, and gives that back.
pub(super) fn serialize<T: Serialize + ?Sized, O: Output>(value: &T, output: O) -> (O, Done) {
    let (output, _, outcome) = serialize_with(value, output, Care::None);
    (output, outcome)
}

/// Like [`serialize`], and minds shared values.
pub(super) fn serialize_with<T: Serialize + ?Sized, O: Output>(
    value: &T,
    output: O,
    care: Care,
) -> (O, Sharing, Done) {
    let _active = handover::Active::begin();
    let mut encoder =
        Encoder { output, depth: 0, text: String::new(), sharing: Sharing::new(care) };
    let mut outcome = encoder.value(value);
    if outcome.is_ok() && encoder.depth != 0 {
        outcome = Err(Fault::new("a Serialize implementation went on after an error"));
    }
    (encoder.output, encoder.sharing, outcome)
}

struct Encoder<O> {
    output: O,
    depth: usize,
    /// Reused for values that serialize through `Display`.
    text: String,
    sharing: Sharing,
}

impl<O: Output> Encoder<O> {
    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.item::<T, false>(value)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn item<T: Serialize + ?Sized, const IN_SEQ: bool>(&mut self, value: &T) -> Done {
        if !sharing::may_matter::<T>() {
            return value.serialize(Value::<O, IN_SEQ>(self));
        }
        let (entered, may_write) = self.sharing.enter(value)?;
        let serializer = Value::<O, IN_SEQ>(self);
        if may_write { value.serialize(serializer) } else { ().serialize(serializer) }?;
        self.sharing.leave(&entered)
    }
}

/// The serializer of one value. Directly within a sequence, scalars may join a run.
struct Value<'a, O, const IN_SEQ: bool>(&'a mut Encoder<O>);

impl<'a, O: Output, const IN_SEQ: bool> Value<'a, O, IN_SEQ> {
    /// The encoder, ready for anything but a member of a run.
    #[inline]
    fn encoder(self) -> &'a mut Encoder<O> {
        if IN_SEQ {
            self.0.output.end_run();
        }
        self.0
    }

    #[inline]
    fn scalar<const N: usize>(self, tag: Tag, bytes: [u8; N]) -> Done {
        if IN_SEQ { self.0.output.element(tag, bytes) } else { self.0.output.scalar(tag, bytes) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn open(self, tag: Tag, heading: Heading<'static>) -> Result<Container<'a, O>, Fault> {
        Container::open(self.encoder(), tag, heading)
    }
}

#[inline]
fn named(name: &'static str, variant: &'static str) -> Heading<'static> {
    Heading { name, variant, len: None }
}

#[inline]
fn counted(len: Option<usize>) -> Heading<'static> {
    Heading { len: len.map(|len| len as u64), ..Heading::default() }
}

#[inline]
fn exact_len(items: &impl Iterator) -> Option<usize> {
    let (least, most) = items.size_hint();
    most.filter(|&most| most == least)
}

macro_rules! numbers {
    ($($method:ident $number:ident $tag:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $number) -> Done {
            self.scalar(Tag::$tag, value.to_le_bytes())
        }
    )*};
}

type Name = &'static str;

impl<'a, O: Output, const IN_SEQ: bool> ser::Serializer for Value<'a, O, IN_SEQ> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Container<'a, O>;
    type SerializeTuple = Container<'a, O>;
    type SerializeTupleStruct = Container<'a, O>;
    type SerializeTupleVariant = Container<'a, O>;
    type SerializeMap = Container<'a, O>;
    type SerializeStruct = Container<'a, O>;
    type SerializeStructVariant = Container<'a, O>;

    numbers! {
        serialize_i8 i8 I8, serialize_i16 i16 I16, serialize_i32 i32 I32, serialize_i64 i64 I64,
        serialize_u8 u8 U8, serialize_u16 u16 U16, serialize_u32 u32 U32, serialize_u64 u64 U64,
        serialize_i128 i128 I128, serialize_u128 u128 U128,
        serialize_f32 f32 F32, serialize_f64 f64 F64,
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.scalar(Tag::Bool, [u8::from(value)])
    }

    #[inline]
    fn serialize_char(self, value: char) -> Done {
        self.scalar(Tag::Char, u32::from(value).to_le_bytes())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        self.encoder().output.blob(Tag::Str, value.as_bytes())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Done {
        let encoder = self.encoder();
        encoder.text.clear();
        write!(encoder.text, "{value}").map_err(Fault::new)?;
        encoder.output.blob(Tag::Str, encoder.text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        match handover::accepted() {
            Some(element) => self.encoder().output.array(element, bytes),
            None => self.encoder().output.blob(Tag::Bytes, bytes),
        }
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        self.encoder().output.scalar(Tag::Unit, [])
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.encoder().output.scalar(Tag::None, [])
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.open(Tag::Some, Heading::default())?.around(value)
    }

    #[inline]
    fn serialize_unit_struct(self, name: Name) -> Done {
        self.open(Tag::UnitStruct, named(name, ""))?.close()
    }

    #[inline]
    fn serialize_unit_variant(self, name: Name, _index: u32, variant: Name) -> Done {
        self.open(Tag::UnitVariant, named(name, variant))?.close()
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Done {
        if name == handover::MARKER {
            return handover::invite(|| self.encoder().value(value));
        }
        self.open(Tag::NewtypeStruct, named(name, ""))?.around(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        _index: u32,
        variant: Name,
        value: &T,
    ) -> Done {
        let container = self.open(Tag::NewtypeVariant, named(name, variant))?;
        container.around(value).map_err(|fault| fault.within_name(variant))
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::Seq, counted(len))
    }

    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        if let Some((tag, bytes)) = numbers::memory_of(&items).filter(|_| O::TAKES_NUMBERS) {
            let len = bytes.len() / tag.width().unwrap_or(1);
            return self.serialize_seq(Some(len))?.numbers(tag, bytes);
        }
        if let Some((tag, rows)) = numbers::rows_of(&items).filter(|_| O::TAKES_NUMBERS && !O::CUTS)
        {
            return self.serialize_seq(Some(rows.len()))?.rows(tag, rows);
        }
        let items = items.into_iter();
        let mut sequence = self.serialize_seq(exact_len(&items))?;
        for item in items {
            if sequence.is_full() {
                break;
            }
            ser::SerializeSeq::serialize_element(&mut sequence, &item)?;
        }
        ser::SerializeSeq::end(sequence)
    }

    #[inline]
    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Done {
        let mut entries = entries.into_iter();
        let mut map = self.serialize_map(exact_len(&entries))?;
        while let Some((key, value)) = entries.next().filter(|_| !map.is_full()) {
            ser::SerializeMap::serialize_entry(&mut map, &key, &value)?;
        }
        ser::SerializeMap::end(map)
    }

    #[inline]
    fn serialize_tuple(self, _len: usize) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::Tuple, Heading::default())
    }

    #[inline]
    fn serialize_tuple_struct(self, name: Name, _len: usize) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::TupleStruct, named(name, ""))
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        name: Name,
        _index: u32,
        variant: Name,
        _len: usize,
    ) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::TupleVariant, named(name, variant))
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::Map, counted(len))
    }

    #[inline]
    fn serialize_struct(self, name: Name, _len: usize) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::Struct, named(name, ""))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: Name,
        _index: u32,
        variant: Name,
        _len: usize,
    ) -> Result<Container<'a, O>, Fault> {
        self.open(Tag::StructVariant, named(name, variant))
    }

    /// The buffer behind `flatten` and untagged enums always claims to be human-readable. Types
    /// with two forms, such as `IpAddr`, come back through it only if we claim the same.
    fn is_human_readable(&self) -> bool {
        true
    }
}

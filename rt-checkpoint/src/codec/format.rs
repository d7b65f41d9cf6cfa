//! The vocabulary of the byte format, which the writer and the readers share.

use std::fmt;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are stored as little-endian memory");

/// The first byte of a body.
pub(super) const VERSION: u8 = 1;

/// The most containers that may enclose a value. Serde recurses, so this bounds the stack.
pub(super) const MAX_DEPTH: usize = 512;

/// From this many bytes up, an array has a mapping of its own and is stored outside the body.
pub(crate) const LARGE_ARRAY: usize = 1 << 20;

/// Where a name may stand, this code says that its text follows. Zero ends a struct.
pub(super) const NEW_NAME: u64 = 1;
/// The code that refers back to the first name of the body; later names count up from it.
pub(super) const FIRST_NAME: u64 = 2;

macro_rules! tags {
    ($($tag:ident = $byte:literal $description:literal,)*) => {
        /// The byte that says what comes next.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub(crate) enum Tag { $($tag = $byte),* }

        impl Tag {
            #[inline]
            pub(super) fn from_byte(byte: u8) -> Option<Self> {
                match byte { $($byte => Some(Self::$tag),)* _ => None }
            }
        }

        impl fmt::Display for Tag {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$tag => $description),* })
            }
        }
    };
}

tags! {
    End = 0 "the end of a container",
    Bool = 1 "bool",
    I8 = 2 "i8",
    I16 = 3 "i16",
    I32 = 4 "i32",
    I64 = 5 "i64",
    I128 = 6 "i128",
    U8 = 7 "u8",
    U16 = 8 "u16",
    U32 = 9 "u32",
    U64 = 10 "u64",
    U128 = 11 "u128",
    F32 = 12 "f32",
    F64 = 13 "f64",
    Char = 14 "char",
    Str = 15 "a string",
    Bytes = 16 "bytes",
    Unit = 17 "()",
    None = 18 "None",
    Some = 19 "Some",
    Seq = 20 "a sequence",
    Tuple = 21 "a tuple",
    Map = 22 "a map",
    UnitStruct = 23 "a unit struct",
    NewtypeStruct = 24 "a newtype struct",
    TupleStruct = 25 "a tuple struct",
    Struct = 26 "a struct",
    UnitVariant = 27 "a unit variant",
    NewtypeVariant = 28 "a newtype variant",
    TupleVariant = 29 "a tuple variant",
    StructVariant = 30 "a struct variant",
    Array = 31 "an Array",
    Run = 32 "a run of numbers",
}

impl Tag {
    pub(super) const COUNT: usize = Self::Run as usize + 1;

    /// The size of the value, for a scalar.
    #[inline]
    pub(super) const fn width(self) -> Option<usize> {
        match self {
            Self::Bool | Self::I8 | Self::U8 => Some(1),
            Self::I16 | Self::U16 => Some(2),
            Self::I32 | Self::U32 | Self::F32 | Self::Char => Some(4),
            Self::I64 | Self::U64 | Self::F64 => Some(8),
            Self::I128 | Self::U128 => Some(16),
            _ => None,
        }
    }

    /// Whether the name of a variant follows the name of the type.
    #[inline]
    pub(super) fn is_variant(self) -> bool {
        (Self::UnitVariant as u8..=Self::StructVariant as u8).contains(&(self as u8))
    }

    /// Whether the name of the type follows.
    #[inline]
    pub(super) fn is_named(self) -> bool {
        (Self::UnitStruct as u8..=Self::StructVariant as u8).contains(&(self as u8))
    }

    /// Whether the number of items follows.
    #[inline]
    pub(super) fn is_counted(self) -> bool {
        matches!(self, Self::Seq | Self::Map)
    }

    /// Whether any number of items follows, and then [`Tag::End`].
    #[inline]
    pub(super) fn has_end(self) -> bool {
        use Tag::{Map, Seq, Struct, StructVariant, Tuple, TupleStruct, TupleVariant};
        matches!(self, Seq | Tuple | Map | TupleStruct | Struct | TupleVariant | StructVariant)
    }
}

/// The element type of an array: a number's tag, then the lengths of up to four fixed-size arrays
/// around it, outermost first and padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType {
    number: Tag,
    lengths: [u8; 4],
}

impl ElementType {
    pub(crate) const fn number(number: Tag) -> Self {
        Self { number, lengths: [0; 4] }
    }

    /// The type `[Self; len]`.
    pub(crate) const fn repeated(self, len: usize) -> Self {
        let [a, b, c, spare] = self.lengths;
        assert!(len >= 1 && len <= 32, "an Array's element must have 1 to 32 items");
        assert!(spare == 0, "an Array's element may nest at most four deep");
        Self { number: self.number, lengths: [len as u8, a, b, c] }
    }

    pub(super) fn to_bytes(self) -> [u8; 5] {
        let [a, b, c, d] = self.lengths;
        [self.number as u8, a, b, c, d]
    }

    pub(super) fn from_bytes([number, lengths @ ..]: [u8; 5]) -> Option<Self> {
        let number = Tag::from_byte(number)?;
        let is_number = number.width().is_some() && !matches!(number, Tag::Bool | Tag::Char);
        let is_padded = lengths.is_sorted_by_key(|&len| len == 0);
        (is_number && is_padded && lengths.iter().all(|&len| len <= 32))
            .then_some(Self { number, lengths })
    }

    pub(crate) fn lengths(self) -> impl DoubleEndedIterator<Item = usize> {
        self.lengths.into_iter().filter(|&len| len > 0).map(usize::from)
    }

    /// The size of one element in bytes, which is never zero.
    pub(crate) fn size(self) -> usize {
        self.number.width().unwrap_or(1) * self.lengths().product::<usize>()
    }

    /// NumPy's name for the number type. It has no 128-bit integers, so those are opaque.
    pub(crate) fn dtype(self) -> &'static str {
        match self.number {
            Tag::I8 => "|i1",
            Tag::I16 => "<i2",
            Tag::I32 => "<i4",
            Tag::I64 => "<i8",
            Tag::U8 => "|u1",
            Tag::U16 => "<u2",
            Tag::U32 => "<u4",
            Tag::U64 => "<u8",
            Tag::F32 => "<f4",
            Tag::F64 => "<f8",
            _ => "|V16",
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", "[".repeat(self.lengths().count()), self.number)?;
        self.lengths().rev().try_for_each(|len| write!(f, "; {len}]"))
    }
}

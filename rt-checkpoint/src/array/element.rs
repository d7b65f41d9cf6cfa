//! The types that an array can hold.

use std::fmt::Debug;

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{ElementType, Tag};

/// A type that an [`Array`](crate::Array) can hold: a primitive integer or float, or a fixed-size
/// array of them, such as `[f64; 3]` for a position or `[f64; 2]` for a complex number.
///
/// Fixed-size arrays have 1 to 32 items, and nest up to four deep. The trait is sealed.
pub trait Element:
    Sealed + Copy + Debug + PartialEq + Send + Sync + Serialize + DeserializeOwned + 'static
{
}

pub trait Sealed: Pod {
    const TYPE: ElementType;
}

macro_rules! numbers {
    ($($number:ty => $tag:expr),* $(,)?) => {$(
        impl Element for $number {}
        impl Sealed for $number {
            const TYPE: ElementType = ElementType::number($tag);
        }
    )*};
}

numbers! {
    i8 => Tag::I8, i16 => Tag::I16, i32 => Tag::I32, i64 => Tag::I64, i128 => Tag::I128,
    u8 => Tag::U8, u16 => Tag::U16, u32 => Tag::U32, u64 => Tag::U64, u128 => Tag::U128,
    f32 => Tag::F32, f64 => Tag::F64,
    isize => if isize::BITS == 64 { Tag::I64 } else { Tag::I32 },
    usize => if usize::BITS == 64 { Tag::U64 } else { Tag::U32 },
}

impl<T: Element, const N: usize> Element for [T; N] where Self: Serialize + DeserializeOwned {}

impl<T: Element, const N: usize> Sealed for [T; N] {
    const TYPE: ElementType = T::TYPE.repeated(N);
}

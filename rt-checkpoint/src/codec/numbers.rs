//! Moves a `Vec` of numbers in bulk. serde would go through it element by element, but it hands the whole
//! `Vec` to `collect_seq`, and has its own visitor for the way back. Both can be told by their types.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};

use bytemuck::Pod;

use super::error::{Fault, Step};
use super::format::Tag;
use super::reader::Reader;
use super::types::{is, is_serdes, rename};
use crate::mapping::prepare_to_fill;

/// Calls the macro with each type of number, and its tag.
macro_rules! each_number {
    ($do:ident) => {
        $do!(f64 F64, f32 F32, u8 U8, u16 U16, u32 U32, u64 U64, i8 I8, i16 I16, i32 I32, i64 I64);
        #[cfg(target_pointer_width = "64")]
        $do!(usize U64, isize I64);
    };
}

/// The memory of each row of a table.
pub(super) type Rows<'a> = Box<dyn ExactSizeIterator<Item = &'a [u8]> + 'a>;

/// From this many bytes up, numbers go to the sink from where they lie.
pub(super) const WORTH_LENDING: usize = 4 << 10;

/// The tag and the memory of the numbers, if `items` is a reference to a `Vec` or a slice of them.
#[inline(always)]
pub(super) fn memory_of<I>(items: &I) -> Option<(Tag, &[u8])> {
    macro_rules! try_these {
        ($($number:ident $tag:ident),*) => {$(
            if is::<I, &Vec<$number>>() {
                // SAFETY: the types are the same, but for a lifetime that outlasts the borrow of `items`.
                let numbers: &Vec<$number> = unsafe { mem::transmute_copy(items) };
                return Some((Tag::$tag, bytemuck::cast_slice(numbers)));
            }
            if is::<I, &[$number]>() {
                // SAFETY: as above.
                let numbers: &[$number] = unsafe { mem::transmute_copy(items) };
                return Some((Tag::$tag, bytemuck::cast_slice(numbers)));
            }
        )*};
    }
    each_number!(try_these);
    None
}

/// The same for a reference to a `Vec` of such `Vec`s, if the first is long.
#[inline(always)]
pub(super) fn rows_of<I>(items: &I) -> Option<(Tag, Rows<'_>)> {
    macro_rules! try_these {
        ($($number:ident $tag:ident),*) => {$(
            if is::<I, &Vec<Vec<$number>>>() {
                // SAFETY: the types are the same, but for a lifetime that outlasts the borrow of `items`.
                let rows: &Vec<Vec<$number>> = unsafe { mem::transmute_copy(items) };
                return long_rows(rows).map(|rows| (Tag::$tag, rows));
            }
        )*};
    }
    each_number!(try_these);
    None
}

fn long_rows<N: Pod>(rows: &[Vec<N>]) -> Option<Rows<'_>> {
    let is_long = size_of_val(rows.first()?.as_slice()) >= WORTH_LENDING;
    is_long.then(|| Box::new(rows.iter().map(|row| bytemuck::cast_slice(row))) as Rows<'_>)
}

/// Reads the sequence whose tag has been read, if `Visitor` is serde's own for a `Vec` of numbers.
#[inline(always)]
pub(super) fn read_for<Visitor, Value>(reader: &mut Reader<'_>) -> Option<Result<Value, Fault>> {
    macro_rules! try_these {
        ($($number:ident $tag:ident),*) => {$(
            if is::<Value, Vec<$number>>() && is_serdes::<Visitor>() {
                // SAFETY: numbers borrow nothing.
                return Some(read::<$number>(reader, Tag::$tag).map(|it| unsafe { rename(it) }));
            }
        )*};
    }
    each_number!(try_these);
    None
}

fn read<N: Pod>(reader: &mut Reader<'_>, tag: Tag) -> Result<Vec<N>, Fault> {
    let mut cursor = reader.open(Tag::Seq)?;
    let mut numbers = Vec::<N>::new();
    // A length that the body cannot hold is damage, and gets no memory.
    let likely = cursor.announced.unwrap_or(0).min(reader.most_left() / size_of::<N>() as u64);
    numbers.try_reserve_exact(likely as usize).map_err(|error| reader.out_of_memory(error))?;
    prepare_to_fill(numbers.spare_capacity_mut());
    while let Some(found) = reader.next_item(&mut cursor)? {
        if found != tag {
            let fault = reader.mismatch(found, format_args!("the program expects {tag}"));
            return Err(fault.within(Step::Index(cursor.count - 1)));
        }
        let count = 1 + cursor.take_rest_of_run();
        numbers.reserve(count);
        let room = &mut numbers.spare_capacity_mut()[..count];
        // SAFETY: the bytes are those of `room`, and any bytes may be uninitialised ones.
        let mut room: &mut [MaybeUninit<u8>] =
            unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), size_of_val(room)) };
        while !room.is_empty() {
            let bytes = reader.some_bytes(room.len())?;
            let filled;
            (filled, room) = room.split_at_mut(bytes.len());
            filled.write_copy_of_slice(bytes);
        }
        // SAFETY: so many more have just been written, and any bytes are a number.
        unsafe { numbers.set_len(numbers.len() + count) };
    }
    reader.close(&cursor)?;
    Ok(numbers)
}

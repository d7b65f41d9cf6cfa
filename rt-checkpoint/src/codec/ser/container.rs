//! Serializes the items of a container, and adds its step to any fault's path.

use serde::ser::{self, Serialize};

use super::{Done, Encoder, Heading, Name, Output, Rows};
use crate::codec::error::{Fault, Step};
use crate::codec::format::{MAX_DEPTH, Tag};

pub(super) struct Container<'a, O> {
    encoder: &'a mut Encoder<O>,
    tag: Tag,
    variant: Name,
    announced: Option<u64>,
    count: u64,
    /// The count at which a sample has enough of it.
    most: u64,
}

impl<'a, O: Output> Container<'a, O> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn open(
        encoder: &'a mut Encoder<O>,
        tag: Tag,
        mut heading: Heading<'static>,
    ) -> Result<Self, Fault> {
        encoder.depth += 1;
        if encoder.depth > MAX_DEPTH {
            return Err(Fault::too_deep());
        }
        let most =
            if O::CUTS && tag.is_counted() { encoder.output.most_items(heading.len) } else { None };
        heading.len = most.or(heading.len);
        encoder.output.open(tag, heading)?;
        Ok(Self {
            encoder,
            tag,
            variant: heading.variant,
            announced: heading.len,
            count: 0,
            most: most.unwrap_or(u64::MAX),
        })
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        O::CUTS && self.count >= self.most
    }

    /// Writes all of a sequence.
    #[inline]
    pub(super) fn numbers(mut self, tag: Tag, bytes: &[u8]) -> Done {
        self.count = self.announced.unwrap_or(0);
        self.encoder
            .output
            .numbers(tag, &bytes[..self.count as usize * tag.width().unwrap_or(1)])?;
        self.close()
    }

    /// Writes all of a sequence of sequences.
    pub(super) fn rows(mut self, tag: Tag, rows: Rows<'_>) -> Done {
        if self.encoder.depth == MAX_DEPTH {
            return Err(Fault::too_deep());
        }
        self.count = rows.len() as u64;
        self.encoder.output.rows(tag, rows)?;
        self.close()
    }

    #[inline]
    pub(super) fn around<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.encoder.value(value)?;
        self.close()
    }

    #[inline]
    fn item<T: Serialize + ?Sized, const IN_SEQ: bool>(&mut self, value: &T) -> Done {
        if self.is_full() {
            return Ok(());
        }
        let (index, variant) = (self.count, self.variant);
        self.count += 1;
        let outcome = self.encoder.item::<T, IN_SEQ>(value);
        outcome.map_err(|fault| locate(fault, Step::Index(index), variant))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Done {
        let variant = self.variant;
        self.encoder.output.field(name)?;
        self.encoder.value(value).map_err(|fault| locate_field(fault, name, variant))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn close(self) -> Done {
        if let Some(announced) = self.announced.filter(|&announced| announced != self.count) {
            return Err(miscounted(announced, self.count));
        }
        self.encoder.depth -= 1;
        self.encoder.output.close(self.tag)
    }
}

#[cold]
fn miscounted(announced: u64, count: u64) -> Fault {
    Fault::new(format_args!("its Serialize announced {announced} items, but wrote {count}"))
}

#[cold]
fn locate(fault: Fault, step: Step, variant: &str) -> Fault {
    let fault = fault.within(step);
    if variant.is_empty() { fault } else { fault.within_name(variant) }
}

#[cold]
fn locate_field(fault: Fault, name: &str, variant: &str) -> Fault {
    locate(fault, Step::name(name), variant)
}

#[cold]
fn locate_key<K: Serialize + ?Sized>(fault: Fault, key: &K, position: u64) -> Fault {
    fault.within(serde_json::to_string(key).map_or(Step::Entry(position), |key| Step::key(&key)))
}

macro_rules! lists {
    ($($trait:ident $method:ident $in_seq:literal,)*) => {$(
        impl<O: Output> ser::$trait for Container<'_, O> {
            type Ok = ();
            type Error = Fault;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                self.item::<T, $in_seq>(value)
            }

            #[inline]
            fn end(self) -> Done {
                if $in_seq {
                    self.encoder.output.end_run();
                }
                self.close()
            }
        }
    )*};
}

lists! {
    SerializeSeq serialize_element true,
    SerializeTuple serialize_element false,
    SerializeTupleStruct serialize_field false,
    SerializeTupleVariant serialize_field false,
}

macro_rules! structs {
    ($($trait:ident),*) => {$(
        impl<O: Output> ser::$trait for Container<'_, O> {
            type Ok = ();
            type Error = Fault;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Done {
                self.field(name, value)
            }

            fn skip_field(&mut self, name: Name) -> Done {
                self.encoder.output.skipped_field(name);
                Ok(())
            }

            #[inline]
            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

structs!(SerializeStruct, SerializeStructVariant);

impl<O: Output> ser::SerializeMap for Container<'_, O> {
    type Ok = ();
    type Error = Fault;

    #[inline]
    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Done {
        if self.is_full() {
            return Ok(());
        }
        let position = self.count;
        self.encoder.value(key).map_err(|fault| fault.within(Step::Entry(position)))
    }

    #[inline]
    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Done {
        if self.is_full() {
            return Ok(());
        }
        let position = self.count;
        self.count += 1;
        self.encoder.value(value).map_err(|fault| fault.within(Step::Entry(position)))
    }

    #[inline]
    fn serialize_entry<K, V>(&mut self, key: &K, value: &V) -> Done
    where
        K: Serialize + ?Sized,
        V: Serialize + ?Sized,
    {
        if self.is_full() {
            return Ok(());
        }
        self.serialize_key(key)?;
        let position = self.count;
        self.count += 1;
        self.encoder.value(value).map_err(|fault| locate_key(fault, key, position))
    }

    #[inline]
    fn end(self) -> Done {
        self.close()
    }
}

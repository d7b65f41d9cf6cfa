//! Gives a long `Vec` or `HashMap` all of its memory at once.
//!
//! serde's visitors trust a length up to 1 MiB, and grow from there. A map then moves its entries at each
//! doubling, and needs half as much memory again, which a job near its limit does not have. A visitor
//! names the type of its items only when it asks for the first. At that call we read all of them into a
//! collection of our own, and tell the visitor that there are none.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::hash::Hash;

use serde::Deserialize;
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::error::Fault;
use super::reader::{Cursor, Reader};
use super::types::{is, is_serdes, rename};
use crate::mapping::prepare_to_fill;

/// Shorter collections are left to their visitors.
const SHORTEST: u64 = 1 << 14;

/// So many entries of a map are decoded before they are inserted.
const BATCH: usize = 256;

/// The length of the container, if it is worth presizing. One that the body cannot hold is damage.
#[inline(always)]
pub(super) fn length_for<Visitor>(reader: &Reader<'_>, cursor: &Cursor) -> Option<usize> {
    let len = cursor.announced.filter(|&len| len >= SHORTEST && len <= reader.most_left())?;
    is_serdes::<Visitor>().then_some(len as usize)
}

pub(super) fn visit_seq<'de, V: Visitor<'de>>(
    items: impl SeqAccess<'de, Error = Fault>,
    len: usize,
    visitor: V,
) -> Result<V::Value, Fault> {
    let mut whole = None;
    let visited = visitor.visit_seq(Presized { items, len, whole: &mut whole })?;
    Ok(whole.unwrap_or(visited))
}

pub(super) fn visit_map<'de, V: Visitor<'de>>(
    items: impl MapAccess<'de, Error = Fault>,
    len: usize,
    visitor: V,
) -> Result<V::Value, Fault> {
    let mut whole = None;
    let visited = visitor.visit_map(Presized { items, len, whole: &mut whole })?;
    Ok(whole.unwrap_or(visited))
}

/// Passes the items on, unless `Whole` is a collection that we know.
struct Presized<'a, Items, Whole> {
    items: Items,
    len: usize,
    whole: &'a mut Option<Whole>,
}

impl<'de, A: SeqAccess<'de, Error = Fault>, Whole> SeqAccess<'de> for Presized<'_, A, Whole> {
    type Error = Fault;

    #[inline]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Fault> {
        if !is::<Whole, Vec<T>>() {
            return self.items.next_element();
        }
        let mut elements = Vec::<T>::new();
        // Without that much memory in one piece, it grows as far as it can.
        _ = elements.try_reserve_exact(self.len);
        prepare_to_fill(elements.spare_capacity_mut());
        while let Some(element) = self.items.next_element()? {
            elements.push(element);
        }
        // SAFETY: serde's visitor would have put these very elements into its `Whole`.
        *self.whole = Some(unsafe { rename(elements) });
        Ok(None)
    }

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Fault> {
        self.items.next_element_seed(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        self.items.size_hint()
    }
}

impl<'de, A: MapAccess<'de, Error = Fault>, Whole> Presized<'_, A, Whole> {
    /// `Whole` is a `HashMap<K, V>`, and `V` is the type of value that its visitor has asked for.
    fn read_map<K: Deserialize<'de> + Eq + Hash + 'static, V: Deserialize<'de>>(
        &mut self,
    ) -> Result<(), Fault> {
        let mut map = HashMap::<K, V>::new();
        _ = map.try_reserve(self.len);
        let mut batch = Vec::with_capacity(BATCH);
        while let Some(entry) = self.items.next_entry()? {
            batch.push(entry);
            if batch.len() == BATCH {
                insert_all(&mut map, &mut batch);
            }
        }
        insert_all(&mut map, &mut batch);
        // SAFETY: the keys borrow nothing, and serde's visitor would have put these very values into its `Whole`.
        *self.whole = Some(unsafe { rename(map) });
        Ok(())
    }
}

/// Each insertion misses the cache. With nothing between them, the processor waits for several at once.
#[inline(never)]
fn insert_all<K: Eq + Hash, V>(map: &mut HashMap<K, V>, entries: &mut Vec<(K, V)>) {
    for (key, value) in entries.drain(..) {
        map.insert(key, value);
    }
}

impl<'de, A: MapAccess<'de, Error = Fault>, Whole> MapAccess<'de> for Presized<'_, A, Whole> {
    type Error = Fault;

    /// Nothing here says that a `K` can be hashed, so the usual keys are tried by name.
    #[inline]
    fn next_entry<K: Deserialize<'de>, V: Deserialize<'de>>(
        &mut self,
    ) -> Result<Option<(K, V)>, Fault> {
        macro_rules! try_these {
            ($($key:ty),*) => {$(
                if is::<Whole, HashMap<$key, V>>() {
                    return self.read_map::<$key, V>().map(|()| None);
                }
            )*};
        }
        try_these!(u64, usize, u32, i64, i32, String);
        self.items.next_entry()
    }

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Fault> {
        self.items.next_key_seed(seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        self.items.next_value_seed(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        self.items.size_hint()
    }
}

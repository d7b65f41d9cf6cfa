//! The memory of an array. It keeps a plain pointer and length beside the owner, so that indexing
//! costs what it does on a slice, wherever the elements live.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;

use bytemuck::Pod;
use rt_core::Bytes;
use rt_core::operator::{Charge, charge_memory};

use crate::codec::{LARGE_ARRAY, handover};
use crate::mapping::Mapping;

pub(super) struct Storage<T> {
    elements: NonNull<[T]>,
    _owner: Owner<T>,
}

#[expect(dead_code, reason = "the fields are held only to be dropped")]
enum Owner<T> {
    Heap(Vec<T>),
    Mapped(Mapping, Option<Charge>),
}

// SAFETY: `elements` points into memory that `_owner` alone owns, as in a `Vec<T>`.
unsafe impl<T: Send> Send for Storage<T> {}
// SAFETY: as above; nothing changes the elements through a shared reference.
unsafe impl<T: Sync> Sync for Storage<T> {}

impl<T: Pod> Storage<T> {
    pub(super) fn zeroed(len: usize) -> Self {
        let Ok(layout) = Layout::array::<T>(len) else {
            panic!("an Array of {len} elements is larger than the address space");
        };
        if layout.size() < LARGE_ARRAY {
            return Self::from_vec(vec![T::zeroed(); len]);
        }
        match Mapping::zeroed(layout.size()) {
            Ok(mapping) => Self::from_mapping(mapping),
            Err(_) => handle_alloc_error(layout),
        }
    }

    pub(super) fn from_vec(mut vec: Vec<T>) -> Self {
        if size_of_val(vec.as_slice()) >= LARGE_ARRAY {
            let mut storage = Self::zeroed(vec.len());
            storage.as_mut_slice().copy_from_slice(&vec);
            return storage;
        }
        vec.shrink_to_fit();
        Self { elements: NonNull::from(vec.as_mut_slice()), _owner: Owner::Heap(vec) }
    }

    /// Takes over a mapping, which must hold a whole number of elements.
    pub(super) fn from_mapping(mut mapping: Mapping) -> Self {
        let size = Bytes::new(mapping.len() as u64);
        let charge = (!handover::is_rehearsing()).then(|| charge_memory(size));
        let elements = NonNull::from(bytemuck::cast_slice_mut::<u8, T>(&mut mapping));
        Self { elements, _owner: Owner::Mapped(mapping, charge) }
    }

    #[inline]
    pub(super) fn as_slice(&self) -> &[T] {
        // SAFETY: the pointer came from a slice of the owner's memory, which does not move with
        // the owner. Nothing uses the owner again until it drops.
        unsafe { self.elements.as_ref() }
    }

    #[inline]
    pub(super) fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: as in `as_slice`; that slice was mutable, and `self` is borrowed exclusively.
        unsafe { self.elements.as_mut() }
    }
}

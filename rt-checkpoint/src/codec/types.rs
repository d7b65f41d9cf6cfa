//! Tells which types stand behind serde's generic calls, so that the usual collections can take a faster way.
#![allow(unsafe_code)]

use std::any::type_name;
use std::mem::{self, ManuallyDrop};

/// Whether the two are one type, but for their lifetimes. An optimised build knows at compile time.
#[inline(always)]
pub(super) fn is<A: ?Sized, B: ?Sized>() -> bool {
    typeid::of::<A>() == typeid::of::<B>()
}

/// Whether the visitor is serde's own. Another one that gives a collection may do more than collect it.
#[inline(always)]
pub(super) fn is_serdes<Visitor>() -> bool {
    type_name::<Visitor>().starts_with("serde_core::de::impls::")
}

/// Gives a value the other name of its type.
///
/// # Safety
/// What `value` borrows must live as long as `B` says.
#[inline(always)]
pub(super) unsafe fn rename<A, B>(value: A) -> B {
    assert!(is::<A, B>());
    // SAFETY: the types are the same, the caller answers for the lifetimes, and the original is not dropped.
    unsafe { mem::transmute_copy(&*ManuallyDrop::new(value)) }
}

//! Counts the bytes of collected values, which gc-arena does not: [`Object`].
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Deref;

use gc_arena::barrier::DerefWrite;
use gc_arena::collect::Trace;
use gc_arena::{Collect, Gc, Mutation};
use rt_core::Bytes;

thread_local! {
    /// The bytes of the objects that this thread has made or marked, in the present [`weighing`].
    static SCALE: Cell<u64> = const { Cell::new(0) };
}

/// Runs `work`, and gives the bytes of the objects that it made or marked. Calls may nest.
pub(super) fn weighing<T>(work: impl FnOnce() -> T) -> (T, Bytes) {
    let outer = SCALE.replace(0);
    let result = work();
    (result, Bytes::new(SCALE.replace(outer)))
}

/// A value that knows how much memory it owns outside itself.
pub trait Weigh {
    /// The bytes of the buffers that it owns, but not of the objects that it points to.
    fn owned(&self) -> Bytes {
        Bytes::ZERO
    }
}

impl<T> Weigh for Vec<T> {
    fn owned(&self) -> Bytes {
        Bytes::from(self.capacity() * size_of::<T>())
    }
}

impl Weigh for String {
    fn owned(&self) -> Bytes {
        Bytes::from(self.capacity())
    }
}

/// A value in an [`Arena`](crate::Arena), whose bytes count towards the limit. It derefs to the
/// value, also behind a write barrier: `Gc::write(mc, object).as_deref()`.
///
/// It is weighed when it is made and at each collection. Of a value that is made by a plain
/// `Gc::new`, only the header is counted.
#[derive(Debug)]
pub struct Object<T>(T);

impl<T: Weigh> Object<T> {
    /// Moves `value` into the arena.
    #[inline]
    pub fn new<'gc>(mc: &Mutation<'gc>, value: T) -> Gc<'gc, Self>
    where
        T: Collect<'gc>,
    {
        let object = Self(value);
        object.weigh();
        Gc::new(mc, object)
    }

    #[inline]
    fn weigh(&self) {
        SCALE.set(SCALE.get().wrapping_add(size_of::<T>() as u64 + self.0.owned().get()));
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

// SAFETY: the only field is traced, and this type has no `Drop` and no interior mutability.
unsafe impl<'gc, T: Collect<'gc> + Weigh> Collect<'gc> for Object<T> {
    #[inline]
    fn trace<C: Trace<'gc>>(&self, tracer: &mut C) {
        self.weigh();
        tracer.trace(&self.0);
    }
}

// SAFETY: the target is a field, so it is within the same allocation and behind the same barrier.
unsafe impl<T> DerefWrite for Object<T> {}

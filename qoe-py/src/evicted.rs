//! Frees what a cache has evicted, on a thread that may run Python code: [`Kept`], [`free`].
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use qoe::heap::{Bytes, release_free_memory};

/// So much that is freed at once is given back to the system.
const WORTH_RELEASING: Bytes = Bytes::mib(8);

/// A list with no lock, so that a fork cannot leave one held.
static EVICTED: AtomicPtr<Objects> = AtomicPtr::new(ptr::null_mut());

/// Whether the interpreter has been asked to call [`free`].
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

struct Objects {
    key: Py<PyAny>,
    value: Py<PyAny>,
    size: Bytes,
    next: AtomicPtr<Objects>,
}

/// An entry of a cache. Any thread may drop it, under any lock.
pub(crate) struct Kept {
    objects: Option<Box<Objects>>,
    pub(crate) size: Bytes,
}

impl Kept {
    pub(crate) fn new(key: Py<PyAny>, value: Py<PyAny>, size: Bytes) -> Self {
        Self {
            objects: Some(Box::new(Objects { key, value, size, next: AtomicPtr::default() })),
            size,
        }
    }

    pub(crate) fn key(&self) -> &Py<PyAny> {
        &self.objects().key
    }

    pub(crate) fn value(&self) -> &Py<PyAny> {
        &self.objects().value
    }

    fn objects(&self) -> &Objects {
        self.objects.as_ref().expect("only a drop takes them")
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        let Some(objects) = self.objects.take().map(Box::into_raw) else { return };
        _ = EVICTED.fetch_update(Ordering::Release, Ordering::Relaxed, |next| {
            // SAFETY: no other thread has the pointer before the update succeeds.
            unsafe { (*objects).next.store(next, Ordering::Relaxed) };
            Some(objects)
        });
        // The program may not come back to the cache, while its memory is wanted.
        if !HAS_ASKED.swap(true, Ordering::AcqRel) {
            // SAFETY: both calls may be made without the interpreter's lock, the second while it is initialised.
            let has_asked = unsafe {
                ffi::Py_IsInitialized() != 0
                    && ffi::Py_AddPendingCall(Some(pending), ptr::null_mut()) == 0
            };
            HAS_ASKED.fetch_and(has_asked, Ordering::AcqRel);
        }
    }
}

extern "C" fn pending(_: *mut c_void) -> c_int {
    HAS_ASKED.store(false, Ordering::Release);
    Python::try_attach(free);
    0
}

pub(crate) fn free(py: Python<'_>) {
    let (mut next, mut freed) = (EVICTED.swap(ptr::null_mut(), Ordering::Acquire), Bytes::ZERO);
    while !next.is_null() {
        // SAFETY: each came from `Box::into_raw`, and the swap has made the whole list ours.
        let objects = unsafe { Box::from_raw(next) };
        (next, freed) = (objects.next.load(Ordering::Relaxed), freed + objects.size);
    }
    if freed >= WORTH_RELEASING {
        py.detach(release_free_memory);
    }
}

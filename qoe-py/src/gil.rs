//! A value that the interpreter's lock guards, which spares a lock of its own: [`UnderGil`].
#![allow(unsafe_code)]

use std::cell::RefCell;

use pyo3::Python;

pub(crate) struct UnderGil<T>(RefCell<T>);

// SAFETY: the value is reached only with the interpreter's lock, which the module declares that it needs.
// A `RefCell` is not `Sync`, so no borrow of it can pass into `Python::detach`.
unsafe impl<T: Send> Sync for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub(crate) fn get<'py>(&'py self, _: Python<'py>) -> &'py RefCell<T> {
        &self.0
    }
}

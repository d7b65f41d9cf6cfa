//! Passes on what the package has seen the program read and write.

use std::path::PathBuf;

use pyo3::prelude::*;
use qoe::interpreter;

#[pyfunction]
pub(crate) fn begin_reports() {
    interpreter::begin();
}

#[pyfunction]
pub(crate) fn before_open(py: Python<'_>, path: PathBuf, flags: i32) -> bool {
    py.detach(|| interpreter::before_open(&path, flags))
}

#[pyfunction]
pub(crate) fn descriptors_to_flush(py: Python<'_>) -> Vec<i32> {
    py.detach(interpreter::descriptors_to_flush)
}

#[pyfunction]
pub(crate) fn before_change(py: Python<'_>, path: PathBuf) {
    py.detach(|| interpreter::before_change(&path));
}

#[pyfunction]
pub(crate) fn before_listing(py: Python<'_>, path: PathBuf) {
    py.detach(|| interpreter::before_listing(&path));
}

#[pyfunction]
pub(crate) fn after_asking_for(variable: &[u8]) {
    interpreter::after_asking_for(variable);
}

#[pyfunction]
pub(crate) fn after_reading_input(py: Python<'_>, bytes: &[u8]) {
    py.detach(|| interpreter::after_reading_input(bytes));
}

#[pyfunction]
pub(crate) fn is_stopping_soon(py: Python<'_>) -> bool {
    py.detach(interpreter::is_stopping_soon)
}

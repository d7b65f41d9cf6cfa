//! Memory that passes between Python and a checkpoint without a copy: [`Loan`] one way, and [`Block`] the other.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{self, NonNull};

use pyo3::ffi;
use pyo3::prelude::*;
use qoe::Array;
use xxhash_rust::xxh3::Xxh3;

/// The memory of some Python objects, which cannot be freed or resized while this lasts.
pub(crate) struct Loan {
    /// An exporter may point into its view, so they never move.
    views: Box<[ffi::Py_buffer]>,
    /// The addresses from the lowest byte of each object to its highest.
    spans: Vec<Range<usize>>,
    /// The same, with those that overlap joined, in order.
    blocks: Vec<Range<usize>>,
}

// SAFETY: the views are only used to be released, which is done with the interpreter's lock.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Loan {
    pub(crate) fn of(objects: &[Bound<'_, PyAny>]) -> PyResult<Self> {
        let views = objects.iter().map(|_| ffi::Py_buffer::new()).collect();
        let mut loan = Self { views, spans: Vec::new(), blocks: Vec::new() };
        for (object, view) in objects.iter().zip(&mut loan.views) {
            // No format is asked for, since NumPy has none for some of its types.
            // SAFETY: the object lives, and the view is ours to fill.
            if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), view, ffi::PyBUF_STRIDES) } != 0 {
                return Err(PyErr::fetch(object.py()));
            }
            loan.spans.push(span_of(view));
        }
        loan.blocks = joined(loan.spans.clone());
        Ok(loan)
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &[u8]> {
        self.blocks.iter().map(|block| self.bytes(block))
    }

    /// The memory of one object, with any gaps between its elements.
    pub(crate) fn span(&self, index: usize) -> &[u8] {
        self.bytes(&self.spans[index])
    }

    /// For each object: its block, and where in that its lowest byte is.
    pub(crate) fn places(&self) -> Vec<[u64; 2]> {
        let place = |span: &Range<usize>| {
            let index = self.blocks.partition_point(|block| block.start <= span.start) - 1;
            [index as u64, (span.start - self.blocks[index].start) as u64]
        };
        self.spans.iter().map(place).collect()
    }

    fn bytes(&self, range: &Range<usize>) -> &[u8] {
        if range.is_empty() {
            return &[];
        }
        // SAFETY: the range is a span, or several that overlap, and so lies in one allocation that the views
        // keep alive. The thread that owns the state is at a safe point, and does not write meanwhile.
        unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance(range.start), range.len())
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        Python::try_attach(|_| {
            for view in &mut self.views[..self.spans.len()] {
                // SAFETY: each view that has a span was filled, and is released once.
                unsafe { ffi::PyBuffer_Release(view) };
            }
        });
    }
}

fn span_of(view: &ffi::Py_buffer) -> Range<usize> {
    let first = view.buf.expose_provenance();
    if view.strides.is_null() || view.len == 0 {
        return first..first + view.len as usize;
    }
    let mut span = first..first + view.itemsize as usize;
    for axis in 0..view.ndim as usize {
        // SAFETY: a view that has strides has one of them, and a length, for each dimension.
        let reach = unsafe { (*view.shape.add(axis) - 1) * *view.strides.add(axis) };
        match reach {
            ..0 => span.start -= reach.unsigned_abs(),
            _ => span.end += reach.unsigned_abs(),
        }
    }
    span
}

fn joined(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, block| {
        let overlaps = next.start < block.end || next.start == block.start;
        if overlaps {
            block.end = block.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// A hash of the memory of these objects.
#[pyfunction]
pub(crate) fn digest(py: Python<'_>, objects: Vec<Bound<'_, PyAny>>) -> PyResult<u128> {
    let (loan, count) = (Loan::of(&objects)?, objects.len());
    Ok(py.detach(|| {
        let mut hasher = Xxh3::new();
        (0..count).for_each(|index| hasher.update(loan.span(index)));
        hasher.digest128()
    }))
}

/// Restored memory, on which Python builds its arrays.
#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Block {
    bytes: NonNull<[u8]>,
    _owner: Array<u8>,
}

// SAFETY: Rust never uses the bytes again, and only hands out their address.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl From<Array<u8>> for Block {
    fn from(mut owner: Array<u8>) -> Self {
        Self { bytes: NonNull::from(&mut *owner), _owner: owner }
    }
}

#[pymethods]
impl Block {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = this.get().bytes;
        let (start, len) = (bytes.as_ptr().cast(), bytes.len() as isize);
        // SAFETY: Python gives a view to fill. That keeps this object, whose elements do not move, alive.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// The memory of a tensor, which has no buffer of its own. The package vouches for the address.
#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Memory {
    address: usize,
    size: isize,
    _owner: Py<PyAny>,
}

#[pymethods]
impl Memory {
    #[new]
    fn new(address: usize, size: isize, owner: Py<PyAny>) -> Self {
        Self { address, size, _owner: owner }
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Self { address, size, .. } = *this.get();
        let start = ptr::with_exposed_provenance_mut(address);
        // SAFETY: Python gives a view to fill. That keeps this object alive, and so the owner of the memory.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, size, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

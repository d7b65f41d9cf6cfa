//! The results of a Python function, in the runtime's elastic cache: [`Cache`].
//!
//! No Python code runs under a lock of that cache. It could let go of the interpreter's lock, and
//! another thread could then wait for ours with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use qoe::heap::{self, Bytes, Heap};

use crate::evicted::{self, Kept};
use crate::gil::UnderGil;

/// The limit outside a run, where no policy sets one.
const UNSTEERED: Bytes = Bytes::mib(256);

/// Arguments are found by their hash, and then compared. Those whose hashes are equal take turns.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    hash: isize,
    turn: u32,
    form: Form,
}

/// Keeps `f((1, 2))` apart from `f(1, 2)`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    One,
    Several,
    Named,
}

type Store = heap::Cache<Slot, Kept>;

fn new_store() -> Arc<Store> {
    Arc::new(Store::new(UNSTEERED, |_, kept| kept.size))
}

#[pyclass(frozen, subclass, module = "qoe._native")]
pub(crate) struct Cache {
    store: UnderGil<Arc<Store>>,
    hits: AtomicU64,
    misses: AtomicU64,
}

/// The interpreter's lock keeps other threads from counting meanwhile.
fn count(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

impl Cache {
    pub(crate) fn heap(&self, py: Python<'_>) -> Arc<dyn Heap> {
        self.store.get(py).borrow().heap()
    }

    /// The value, or the slot for it.
    #[inline]
    fn find(&self, key: &Bound<'_, PyAny>, form: Form) -> PyResult<Result<Py<PyAny>, Slot>> {
        let (py, mut slot) = (key.py(), Slot { hash: key.hash()?, turn: 0, form });
        loop {
            let Some(kept) = self.store.get(py).borrow().find(&slot) else { return Ok(Err(slot)) };
            if kept.key().is(key) || key.eq(kept.key())? {
                count(&self.hits);
                return Ok(Ok(kept.value().clone_ref(py)));
            }
            slot.turn += 1;
        }
    }

    #[cold]
    fn compute(
        this: &Bound<'_, Self>,
        (key, slot): (&Bound<'_, PyAny>, Slot),
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let py = this.py();
        let store = Arc::clone(&this.get().store.get(py).borrow());
        count(&this.get().misses);
        let mut result = py.None();
        store.compute_alone(&slot, || {
            result = this.getattr(intern!(py, "__wrapped__"))?.call(args, kwargs)?.unbind();
            let size = this.call_method1(intern!(py, "_weigh"), (key, &result))?.extract()?;
            PyResult::Ok(Kept::new(key.clone().unbind(), result.clone_ref(py), Bytes::new(size)))
        })?;
        evicted::free(py);
        Ok(result)
    }
}

#[pymethods]
impl Cache {
    #[new]
    fn new() -> Self {
        Self { store: UnderGil::new(new_store()), hits: 0.into(), misses: 0.into() }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(
        this: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let call = |key: &Bound<'_, PyAny>, form| {
            let found = this.get().find(key, form)?;
            found.or_else(|slot| Self::compute(this, (key, slot), args, kwargs))
        };
        match kwargs {
            Some(named) if !named.is_empty() => {
                let key = (args, named.items().to_tuple()).into_pyobject(this.py())?;
                call(&key, Form::Named)
            }
            _ if args.len() == 1 => call(&*args.get_borrowed_item(0)?, Form::One),
            _ => call(args, Form::Several),
        }
    }

    fn _counts(&self, py: Python<'_>) -> (u64, u64, u64) {
        (self.hits.load(Relaxed), self.misses.load(Relaxed), self.heap(py).usage().size.get())
    }

    fn _renew(&self, py: Python<'_>, is_inherited: bool) {
        let old = self.store.get(py).replace(new_store());
        [&self.hits, &self.misses].into_iter().for_each(|counter| counter.store(0, Relaxed));
        if is_inherited {
            // A thread that the fork has left behind may hold its locks.
            std::mem::forget(old);
        } else {
            drop(old);
            evicted::free(py);
        }
    }
}

//! One saver, for the thread that has opened it: [`Stage`].

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use pyo3::prelude::*;
use qoe::Saver;
use qoe::interpreter::{MemoryCheck, PendingSaver};

use crate::errors;
use crate::meter::Meter;
use crate::pickled::{Lent, Pickled};

enum Slot {
    Pending(PendingSaver<Pickled>),
    Live(Saver<Pickled>),
    Ended,
}

#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Stage {
    /// It is held during a save, which takes the interpreter's lock. So nobody waits for it with that.
    slot: Mutex<Slot>,
    check: MemoryCheck,
    turns: AtomicU64,
}

impl Stage {
    pub(crate) fn new(saver: PendingSaver<Pickled>, check: MemoryCheck) -> Self {
        Self { slot: Mutex::new(Slot::Pending(saver)), check, turns: AtomicU64::new(0) }
    }

    fn take(&self) -> Slot {
        std::mem::replace(&mut self.slot.lock(), Slot::Ended)
    }
}

#[pymethods]
impl Stage {
    fn begin(&self, py: Python<'_>) {
        py.detach(|| {
            *self.slot.lock() = match self.take() {
                Slot::Pending(saver) => Slot::Live(saver.begin()),
                other => other,
            }
        });
    }

    #[getter]
    fn turns(&self) -> u64 {
        self.turns.load(Ordering::Relaxed)
    }

    #[setter]
    fn set_turns(&self, turns: u64) {
        self.turns.store(turns, Ordering::Relaxed);
    }

    fn is_due(&self) -> bool {
        !matches!(self.slot.try_lock().as_deref(), Some(Slot::Live(saver)) if saver.is_idle())
    }

    fn turn(&self, meter: &Meter) -> bool {
        self.set_turns(self.turns() + 1);
        meter.add(1);
        self.is_due()
    }

    fn safepoint(&self, py: Python<'_>, dump: Py<PyAny>) -> PyResult<()> {
        let hook = || Python::attach(|py| Lent::of(dump.bind(py), &self.check));
        py.detach(|| match &mut *self.slot.lock() {
            Slot::Live(saver) => saver.safepoint_with(hook).map_err(|_| errors::stopped()),
            Slot::Pending(_) | Slot::Ended => Err(errors::has_ended()),
        })
    }

    fn finish(&self, dump: &Bound<'_, PyAny>, has_news: bool) -> PyResult<()> {
        let state = Lent::of(dump, &self.check);
        dump.py().detach(|| match self.take() {
            Slot::Live(saver) => saver
                .finish_sparingly(&state, state.size(), has_news)
                .map_err(|_| errors::stopped()),
            Slot::Pending(_) | Slot::Ended => Ok(()),
        })
    }

    fn discard(&self, py: Python<'_>) {
        py.detach(|| {
            if let Slot::Live(saver) = self.take() {
                saver.discard();
            }
        });
    }

    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(self.take()));
    }
}

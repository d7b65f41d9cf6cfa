//! A counter of progress whose name is known only when the program runs: [`Meter`].

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use qoe::progress;

/// Meters last as long as the process, so each is made once, however often its function is defined.
static METERS: Mutex<Vec<(&str, f64, &progress::Meter)>> = Mutex::new(Vec::new());

#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Meter(&'static progress::Meter);

#[pymethods]
impl Meter {
    #[new]
    fn new(name: &str, relevance: f64) -> PyResult<Self> {
        if name.is_empty() || name.contains(char::is_control) {
            return Err(PyValueError::new_err(
                "a meter's name cannot be empty or hold control characters",
            ));
        }
        if !(relevance.is_finite() && relevance >= 0.0) {
            return Err(PyValueError::new_err(
                "a meter's relevance must be zero or more, and finite",
            ));
        }
        let mut meters = METERS.lock();
        if let Some(known) = meters.iter().find(|known| (known.0, known.1) == (name, relevance)) {
            return Ok(Self(known.2));
        }
        let name = &*name.to_owned().leak();
        let meter = &*Box::leak(Box::new(progress::Meter::new(name).with_relevance(relevance)));
        meters.push((name, relevance, meter));
        Ok(Self(meter))
    }

    pub(crate) fn add(&self, units: u64) {
        self.0.add(units);
    }
}

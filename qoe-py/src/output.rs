//! A file that goes back with the state: [`Output`].

use parking_lot::RwLock;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use qoe::checkpoint;

#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Output(RwLock<Option<checkpoint::Output>>);

impl From<checkpoint::Output> for Output {
    fn from(output: checkpoint::Output) -> Self {
        Self(RwLock::new(Some(output)))
    }
}

impl Output {
    fn with<R: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&checkpoint::Output) -> std::io::Result<R> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| self.0.read().as_ref().map(action));
        Ok(outcome.ok_or_else(|| PyValueError::new_err("I/O operation on closed file"))??)
    }
}

#[pymethods]
impl Output {
    fn is_fresh(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |output| Ok(output.is_fresh()))
    }

    fn write(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<()> {
        self.with(py, |output| output.write_all(bytes))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, checkpoint::Output::flush)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.0.write().take()));
    }
}

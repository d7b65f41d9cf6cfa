//! A run, from its start to its end: [`Job`], [`Runtime`].

use std::ffi::OsString;
use std::path::PathBuf;

use parking_lot::RwLock;
use pyo3::prelude::*;

use crate::cache::Cache;
use crate::errors::{self, Failed};
use crate::output::Output;
use crate::pickled::Saved;
use crate::stage::Stage;

#[pyclass(module = "qoe._native")]
pub(crate) struct Job(qoe::Job);

impl Job {
    fn change(&mut self, change: impl FnOnce(qoe::Job) -> qoe::Job) {
        self.0 = change(std::mem::take(&mut self.0));
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(file: PathBuf, arguments: Vec<OsString>) -> Self {
        Self(qoe::Job::new().program(file, arguments).replace_handlers())
    }

    fn parameter(&mut self, name: &str, value: &str) {
        self.change(|job| job.parameter(name, value));
    }

    fn input(&mut self, path: PathBuf) {
        self.change(|job| job.input(path));
    }

    fn ignore_flag(&mut self, flag: &str) {
        self.change(|job| job.ignore_flag(flag));
    }

    fn ignore_option(&mut self, option: &str) {
        self.change(|job| job.ignore_option(option));
    }

    fn ignore_variable(&mut self, name: &str) {
        self.change(|job| job.ignore_variable(name));
    }

    fn ignore_file(&mut self, path: PathBuf) {
        self.change(|job| job.ignore_file(path));
    }

    fn leave_signal(&mut self, signal: i32) {
        self.change(|job| job.leave_signal(signal));
    }

    fn keep_process(&mut self) {
        self.change(qoe::Job::keep_process);
    }

    fn ranks(&mut self, rank: u32, count: u32, sum: Py<PyAny>) {
        let add_up = move |numbers: &mut [u64]| {
            Python::attach(|py| {
                let sums =
                    sum.call1(py, (numbers.to_vec(),)).and_then(|it| it.extract::<Vec<u64>>(py));
                match sums {
                    Ok(sums) => numbers.copy_from_slice(&sums),
                    Err(error) => error.write_unraisable(py, None),
                }
            });
        };
        self.change(|job| job.ranks(rank, count, add_up));
    }

    fn start(&self, py: Python<'_>) -> PyResult<Runtime> {
        match py.detach(|| qoe::Runtime::start(self.0.clone())) {
            Ok(runtime) => Ok(Runtime(RwLock::new(Some(runtime)))),
            Err(exit) => Err(Failed::new_err((exit.code(), exit.message().map(str::to_owned)))),
        }
    }
}

#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Runtime(RwLock<Option<qoe::Runtime>>);

impl Runtime {
    pub(crate) fn with<R: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&qoe::Runtime) -> Result<R, qoe::checkpoint::Error> + Send,
    ) -> PyResult<R> {
        let outcome = py.detach(|| self.0.read().as_ref().map(action));
        outcome.ok_or_else(errors::has_ended)?.map_err(errors::of_checkpoint)
    }

    pub(crate) fn call<R: Send>(
        &self,
        py: Python<'_>,
        action: impl FnOnce(&qoe::Runtime) -> R + Send,
    ) -> PyResult<R> {
        self.with(py, |runtime| Ok(action(runtime)))
    }
}

#[pymethods]
impl Runtime {
    fn stage(&self, py: Python<'_>, name: &str) -> PyResult<(Stage, Option<Saved>)> {
        let ((state, saver), check) =
            self.with(py, |runtime| Ok((runtime.resume_pending(name)?, runtime.memory_check())))?;
        Ok((Stage::new(saver, check), state.map(|state| Saved::new(py, state)).transpose()?))
    }

    fn output(&self, py: Python<'_>, path: PathBuf, is_gzip: bool) -> PyResult<Output> {
        let open = if is_gzip { qoe::Runtime::gzip_output } else { qoe::Runtime::output };
        self.with(py, |runtime| open(runtime, path)).map(Output::from)
    }

    fn dir(&self, py: Python<'_>) -> PyResult<PathBuf> {
        self.call(py, |runtime| runtime.dir().to_owned())
    }

    fn set_total(&self, py: Python<'_>, work: u64) -> PyResult<()> {
        self.call(py, |runtime| runtime.set_total(work))
    }

    fn expect_work(&self, py: Python<'_>, left: Option<u64>) -> PyResult<()> {
        self.call(py, |runtime| runtime.expect_work(left))
    }

    fn sample_memory(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, qoe::Runtime::sample_memory)
    }

    fn request_checkpoint(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, qoe::Runtime::request_checkpoint)
    }

    fn request_stop(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, qoe::Runtime::request_stop)
    }

    fn on_call(&self, py: Python<'_>, name: &str, callback: Py<PyAny>) -> PyResult<()> {
        let call = move |reason: &str| {
            Python::try_attach(|py| {
                callback
                    .call1(py, (reason,))
                    .map_err(|error| error.write_unraisable(py, None))
                    .ok();
            });
        };
        self.call(py, |runtime| runtime.on_call(name, call))
    }

    fn add_cache(&self, py: Python<'_>, name: &str, cache: &Cache) -> PyResult<()> {
        let heap = cache.heap(py);
        self.call(py, |runtime| runtime.add_heap(name, heap))
    }

    fn warn(&self, py: Python<'_>, message: &str) -> PyResult<()> {
        self.call(py, |runtime| runtime.warn(message))
    }

    fn judge(&self, py: Python<'_>, difference: String) -> PyResult<()> {
        self.with(py, |runtime| runtime.judge(difference))
    }

    fn finish(&self, py: Python<'_>, failure: Option<String>) -> PyResult<(u8, Option<String>)> {
        let outcome = failure.map_or(Ok(()), |failure| Err(failure.into()));
        let exit = py.detach(|| {
            let runtime = self.0.write().take();
            runtime.map(|runtime| runtime.finish(outcome))
        });
        let exit = exit.ok_or_else(errors::has_ended)?;
        Ok((exit.code(), exit.message().map(str::to_owned)))
    }
}

//! Resource domains, and waits for them that a signal can end: [`Domain`], [`Guard`].

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use qoe::domain::{self, OnLimit, Rate};

use crate::errors::LimitError;

/// How often a thread that waits lets Python handle its signals.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Domain(qoe::Domain);

#[pyclass(frozen, module = "qoe._native")]
pub(crate) struct Guard(Mutex<Option<domain::Guard>>);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[pymethods]
impl Domain {
    #[new]
    fn new(name: &str, limit: Option<u64>, rate: Option<u64>, wait: bool) -> PyResult<Self> {
        let mut builder = qoe::Domain::builder(name);
        if let Some(limit) = limit {
            builder = builder.limit(limit);
        }
        if let Some(rate) = rate {
            builder = builder.rate(Rate::per_second(rate));
        }
        if wait {
            builder = builder.on_limit(OnLimit::Wait(None));
        }
        builder.try_build().map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn used(&self) -> u64 {
        self.0.used()
    }

    fn limit(&self) -> Option<u64> {
        self.0.limit()
    }

    fn consume(&self, py: Python<'_>, amount: u64, timeout: Option<f64>) -> PyResult<Guard> {
        let mut request = self.0.request(amount);
        if let Some(timeout) = timeout {
            let timeout = Duration::try_from_secs_f64(timeout)
                .map_err(|_| PyValueError::new_err("a timeout must be zero or more, and finite"))?;
            request = request.wait_for(timeout);
        }
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut consuming = pin!(request.into_future());
        loop {
            if let Poll::Ready(answer) = consuming.as_mut().poll(&mut Context::from_waker(&waker)) {
                let guard = answer.map_err(|refusal| LimitError::new_err(refusal.to_string()))?;
                return Ok(Guard(Mutex::new(Some(guard))));
            }
            py.detach(|| thread::park_timeout(BETWEEN_LOOKS));
            py.check_signals()?;
        }
    }
}

#[pymethods]
impl Guard {
    fn release(&self) {
        self.0.lock().take();
    }
}

//! The runtime's errors as the package's exceptions.

use pyo3::{PyErr, import_exception};
use qoe::checkpoint;

import_exception!(qoe._errors, Error);
import_exception!(qoe._errors, Failed);
import_exception!(qoe._errors, LimitError);
import_exception!(qoe._errors, StateError);
import_exception!(qoe._errors, Stopped);

pub(crate) fn stopped() -> PyErr {
    Stopped::new_err(())
}

pub(crate) fn has_ended() -> PyErr {
    Error::new_err("the run has ended; use it only within its `with` block")
}

pub(crate) fn of_checkpoint(error: checkpoint::Error) -> PyErr {
    match error {
        checkpoint::Error::Stopped(_) => stopped(),
        checkpoint::Error::NameTaken { name, .. } => StateError::new_err(format!(
            "the name {name:?} was already used in this run, so a resume could not tell the two \
             apart; give each its own, as in f\"{name} {{case}}\", or loop over the cases with `rt.steps`"
        )),
        checkpoint::Error::StateChanged { name, cause, .. } => StateError::new_err(format!(
            "the saved state {name:?} is not one that Python has saved ({cause}); read it with \
             `qoe.load`, or give this run another folder with QOE_DIR"
        )),
        other => Error::new_err(other.to_string()),
    }
}

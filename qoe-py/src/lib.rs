//! `qoe._native`: the runtime's calls, for the Python package beside it. `_native.pyi` describes them.
//!
//! Whatever may wait lets go of the interpreter's lock first.
#![cfg(feature = "python")]

mod cache;
mod domain;
mod errors;
mod evicted;
mod gil;
mod load;
mod memory;
mod meter;
mod output;
mod pickled;
mod reports;
mod runtime;
mod stage;
mod workers;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        cache::Cache,
        domain::{Domain, Guard},
        load::load,
        memory::{Block, Memory, digest},
        meter::Meter,
        output::Output,
        pickled::Saved,
        reports::{
            after_asking_for, after_reading_input, before_change, before_listing, before_open,
            begin_reports, descriptors_to_flush, is_stopping_soon,
        },
        runtime::{Job, Runtime},
        stage::Stage,
        workers::shield_worker,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

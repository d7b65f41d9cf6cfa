//! Reading what users give a planner: files, tables and traces of use.
//!
//! Only this and [`crate::log`] touch the file system. Every failure is an [`Error`], which names
//! the file, the line, the cause and the remedy.

mod cell;
mod error;
mod file;
mod foreign;
mod header;
mod limit;
pub(crate) mod names;
mod number;
mod pieces;
mod price;
mod records;
mod runs;
mod table;
#[cfg(test)]
mod tests;
mod usage;

pub(crate) use cell::clock;
pub use error::Error;
pub(crate) use file::{for_each_file, read_text};
pub(crate) use foreign::why_useless;
pub(crate) use header::{has_title, key};
pub(crate) use limit::{Limit, check_memory, out_of_memory};
pub(crate) use pieces::Pieces;
pub(crate) use price::{Each, PriceColumn};
pub(crate) use rt_core::text::quoted;
pub(crate) use runs::find_runs;
pub(crate) use table::{Column, Row, Table};
pub(crate) use usage::{Usage, read_usage};

/// The path of a real input, or `None` if a test must be skipped for lack of it.
#[cfg(test)]
pub(crate) fn real_input(name: &str) -> Option<std::path::PathBuf> {
    use std::io::Write;
    use std::path::{Path, PathBuf};

    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let path = std::env::var_os("QOE_TEST_DATA").map_or_else(beside, PathBuf::from).join(name);
    if !path.exists() {
        let lack = format!("{path:?} is missing; set QOE_TEST_DATA to its folder");
        assert!(std::env::var_os("CI").is_none(), "{lack}");
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(std::io::stderr(), "skipped: {lack}");
        return None;
    }
    Some(path)
}

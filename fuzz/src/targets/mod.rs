//! The targets. Each says whether its reader has accepted the bytes, and panics at a fault.

pub(crate) mod checkpoint;
pub(crate) mod control;
pub(crate) mod output;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod recipe;
pub(crate) mod regions;
pub(crate) mod share;
pub(crate) mod slurm;
pub(crate) mod state;
pub(crate) mod tasks;

use std::fs;

use tempfile::TempDir;

/// A new folder with `bytes` in a file of each of these `names`.
fn folder_with(names: &[&str], bytes: &[u8]) -> TempDir {
    let dir = TempDir::new().unwrap();
    names.iter().for_each(|name| fs::write(dir.path().join(name), bytes).unwrap());
    dir
}

/// The line is without its end.
fn first_line_and_rest(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

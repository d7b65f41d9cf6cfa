//! Finds an attempt's processes by its id in their environment, where nothing else knows them.

use std::os::unix::ffi::OsStrExt;

use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use procfs::process::{Process, all_processes};

use super::link::UniqueId;
use crate::measure;

pub(super) const VARIABLE: &str = "QOE_TICKET";

/// This user's living processes that hold `id`. It reads all of `/proc`. A handle stays with its
/// process, even if another is given the id.
pub(super) fn holders(id: UniqueId) -> impl Iterator<Item = Process> {
    let (me, id) = (geteuid().as_raw(), id.to_string());
    all_processes().into_iter().flatten().flatten().filter(move |process| {
        let environment = || process.environ().unwrap_or_default();
        process.uid().is_ok_and(|user| user == me)
            && environment()
                .iter()
                .any(|(name, value)| name == VARIABLE && value.as_bytes() == id.as_bytes())
    })
}

pub(super) fn signal(id: UniqueId, signal: Signal) {
    measure::send(signal, holders(id).map(|process| process.pid as u32));
}

//! Finds an attempt's processes by the ticket in their environment, where nothing else knows them.

use std::os::unix::ffi::OsStrExt;

use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use procfs::process::{Process, all_processes};

use super::link::Ticket;
use crate::measure;

pub(super) const VARIABLE: &str = "QOE_TICKET";

/// This user's living processes that hold `ticket`. It reads all of `/proc`. A handle stays with its
/// process, even if another is given the id.
pub(super) fn holders(ticket: Ticket) -> impl Iterator<Item = Process> {
    let (me, ticket) = (geteuid().as_raw(), ticket.to_string());
    all_processes().into_iter().flatten().flatten().filter(move |process| {
        let environment = || process.environ().unwrap_or_default();
        process.uid().is_ok_and(|user| user == me)
            && environment()
                .iter()
                .any(|(name, value)| name == VARIABLE && value.as_bytes() == ticket.as_bytes())
    })
}

pub(super) fn signal(ticket: Ticket, signal: Signal) {
    measure::send(signal, holders(ticket).map(|process| process.pid as u32));
}

//! Moves a child into cgroups between `fork` and `exec`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// `lists` are open `cgroup.procs` files, in which 0 stands for the writer.
pub(super) fn before_exec(command: &mut Command, lists: Vec<File>) {
    let join = move || lists.iter().try_for_each(|mut list| list.write_all(b"0"));
    // SAFETY: the closure only calls `write` on descriptors that it owns. That is
    // async-signal-safe, and neither it nor its error allocates or takes a lock.
    unsafe { command.pre_exec(join) };
}

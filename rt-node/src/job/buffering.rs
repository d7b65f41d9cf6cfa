//! Has a program pass on each line of its output at once. Into a pipe or a file, most keep kilobytes back.
//!
//! A pseudo-terminal would do that too, but would bring colours and progress bars into the user's files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

/// Sets the variables that do so for C, C++, Fortran and Python, but for those that the user has set. Gives a
/// warning if it cannot for all.
pub(super) fn by_lines(command: &mut Command) -> Option<String> {
    for (name, value) in [("PYTHONUNBUFFERED", "1"), ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")] {
        if variable(command, name).is_none() {
            command.env(name, value);
        }
    }
    if variable(command, "_STDBUF_O").is_some() {
        return None;
    }
    let Some(library) = library_of_stdbuf() else {
        return Some("`stdbuf` is not found, so progress from C's output may show late".to_owned());
    };
    command.env("_STDBUF_O", "L");
    append(command, "LD_PRELOAD", &library);
    // A program with the address sanitizer would refuse to start after any other library.
    append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    None
}

/// The value that the program will find.
pub(super) fn variable(command: &Command, name: &str) -> Option<OsString> {
    match command.get_envs().find(|(known, _)| *known == name) {
        Some((_, value)) => value.map(OsStr::to_owned),
        None => std::env::var_os(name),
    }
}

fn append(command: &mut Command, name: &str, item: &OsStr) {
    let before = variable(command, name).filter(|value| !value.is_empty());
    let items = Vec::from_iter(before.into_iter().chain([item.to_owned()]));
    command.env(name, items.join(OsStr::new(":")));
}

/// Its place differs between systems, so `stdbuf` is asked.
fn library_of_stdbuf() -> Option<OsString> {
    let mut ask = Command::new("stdbuf");
    ask.args(["-oL", "printenv", "LD_PRELOAD"]).env_remove("LD_PRELOAD").stdin(Stdio::null());
    let output = ask.output().ok().filter(|output| output.status.success())?;
    Some(OsStr::from_bytes(output.stdout.trim_ascii_end()).to_owned())
}

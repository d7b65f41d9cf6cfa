//! v1's `freezer` controller and v2's `cgroup.freeze`, and the [`Watchdog`] that thaws after us.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Error, Version, file};

/// The file, and the word that goes into it.
fn switch(version: Version, frozen: bool) -> (&'static str, &'static str) {
    match version {
        Version::V1 => ("freezer.state", if frozen { "FROZEN" } else { "THAWED" }),
        Version::V2 => ("cgroup.freeze", if frozen { "1" } else { "0" }),
    }
}

pub(super) fn set(version: Version, dir: &Path, frozen: bool) -> Result<(), Error> {
    let (name, word) = switch(version, frozen);
    file::write(dir, name, word)
}

pub(super) fn is_frozen(version: Version, dir: &Path) -> Result<bool, Error> {
    Ok(match version {
        Version::V1 => file::read(dir, "freezer.state")? == "FROZEN",
        Version::V2 => file::field(&file::read(dir, "cgroup.events")?, "frozen") == Some(1),
    })
}

/// A shell that thaws a cgroup when its input closes, as that does however this process ends.
#[derive(Debug)]
pub(super) struct Watchdog(Child);

impl Watchdog {
    pub(super) fn start(version: Version, dir: &Path) -> Result<Self, Error> {
        let (name, word) = switch(version, false);
        Command::new("/bin/sh")
            .args(["-c", r#"trap '' HUP INT TERM; read -r _; echo "$1" > "$2""#, "qoe-thaw", word])
            .arg(dir.join(name))
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to our process group must not reach it.
            .process_group(0)
            .spawn()
            .map(Self)
            .map_err(file::failure("start /bin/sh to watch over", dir))
    }

    pub(super) fn is_alive(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // A forked child may hold the pipe too, so closing it might not end the shell.
        if self.is_alive() {
            _ = self.0.kill();
            _ = self.0.wait();
        }
    }
}

//! v2's rule that a cgroup holds processes or gives controllers to children, but not both: [`OwnLeaf`].

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Control, Error, Obstacle, file, names};

pub(super) const SUBTREE: &str = "cgroup.subtree_control";

/// The rule does not bind the root. The top of a container's view is no root, and has this file.
pub(super) fn is_root(dir: &Path) -> bool {
    !dir.join("cgroup.type").exists()
}

fn lists(dir: &Path, name: &str, control: Control) -> Result<bool, Error> {
    Ok(file::read(dir, name)?.split(' ').any(|word| word == control.controller()))
}

/// Whether children of `dir` could have `control`, once this process has left it.
pub(super) fn check(dir: &Path, control: Control) -> Result<(), Obstacle> {
    if !lists(dir, "cgroup.controllers", control)? {
        return Err(Obstacle::Withheld(dir.to_owned()));
    }
    // The kernel would take `+cpu` all the same, and then let no process into a child.
    if !is_root(dir) && file::processes(dir)?.iter().any(|id| *id != std::process::id()) {
        return Err(Obstacle::Shared(dir.to_owned()));
    }
    Ok(())
}

/// Keeps two of us that start and end in the root cgroup from switching off each other's controllers.
/// Anyone can hold this lock, so it is waited for only briefly.
fn lock(dir: &Path) -> Option<File> {
    let lock = File::open(dir).ok()?;
    for _ in 0..100 {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            _ => break,
        }
    }
    Some(lock)
}

/// A leaf that this process has moved to, so that the cgroup `dir` that it started in can have children.
#[derive(Debug)]
pub(super) struct OwnLeaf {
    dir: PathBuf,
    pub(super) leaf: PathBuf,
    enabled: Vec<Control>,
}

impl OwnLeaf {
    pub(super) fn make(dir: &Path) -> Result<Self, Error> {
        let _lock = lock(dir);
        if !is_root(dir) && file::children(dir).is_empty() {
            // A killed run leaves controllers on. With us in `dir`, they make any child invalid.
            for controller in file::read(dir, SUBTREE)?.split_whitespace() {
                file::write(dir, SUBTREE, &format!("-{controller}"))?;
            }
        }
        let leaf = dir.join(names::fresh("supervisor", &[dir]));
        fs::create_dir(&leaf).map_err(file::failure("create", &leaf))?;
        file::write(&leaf, file::PROCS, "0").inspect_err(|_| _ = fs::remove_dir(&leaf))?;
        Ok(Self { dir: dir.to_owned(), leaf, enabled: Vec::new() })
    }

    pub(super) fn enable(&mut self, control: Control) -> Result<(), Obstacle> {
        // Another process may have arrived since the survey.
        check(&self.dir, control)?;
        if !lists(&self.dir, SUBTREE, control)? {
            file::write(&self.dir, SUBTREE, &format!("+{control}"))?;
            self.enabled.push(control);
        }
        Ok(())
    }
}

impl Drop for OwnLeaf {
    fn drop(&mut self) {
        let _lock = lock(&self.dir);
        // In the root, others may have come to rely on the controllers, and we can return regardless.
        let has_others = file::children(&self.dir).iter().any(|child| *child != self.leaf);
        if !(is_root(&self.dir) && has_others) {
            for control in &self.enabled {
                _ = file::write(&self.dir, SUBTREE, &format!("-{control}"));
            }
        }
        // What stays holds no limit, and the next run sweeps it up.
        _ = file::dissolve(&self.leaf, &self.dir);
    }
}

//! Names our cgroups after the process that made them, so that those of a killed one can be found.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::{Version, file, freezer};

const LONGEST_LABEL: usize = 40;

/// A process id means something only within its namespace.
fn namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// `qoe-NAMESPACE-PROCESS-SERIAL-LABEL`, which nothing in `parents` is called yet.
pub(super) fn fresh(label: &str, parents: &[&Path]) -> String {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let label: String = label.chars().take(LONGEST_LABEL).map(plain).collect();
    loop {
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let name = format!("qoe-{:x}-{}-{serial}-{label}", namespace(), std::process::id());
        if !parents.iter().any(|parent| parent.join(&name).exists()) {
            return name;
        }
    }
}

/// The process that made the cgroup, if that is one of ours and of this namespace.
fn maker(dir: &Path) -> Option<i32> {
    let parts = Vec::from_iter(dir.file_name()?.to_str()?.split('-'));
    let ["qoe", space, process, serial, _label] = parts[..] else { return None };
    let is_ours =
        u64::from_str_radix(space, 16) == Ok(namespace()) && serial.parse::<u64>().is_ok();
    process.parse().ok().filter(|process| is_ours && *process > 0)
}

pub(super) fn is_ours(dir: &Path) -> bool {
    maker(dir).is_some()
}

/// Thaws the cgroups in `parent` whose maker is dead, and removes those that are empty.
pub(super) fn sweep(version: Version, parent: &Path) {
    let is_dead = |process| kill(Pid::from_raw(process), None) == Err(Errno::ESRCH);
    for dir in file::children(parent).iter().filter(|dir| maker(dir).is_some_and(is_dead)) {
        sweep(version, dir);
        // The kernel refuses to remove one that is in use, and another user's is not ours to touch.
        if fs::remove_dir(dir).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
            _ = freezer::set(version, dir, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    #[test]
    fn any_label_gives_one_plain_component_that_names_its_maker() {
        let name = fresh(&"../a-b\n".repeat(99), &[]);
        assert!(
            name.len() < 80 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        );
        assert_eq!(maker(Path::new(&name)), Some(std::process::id() as i32));
    }

    #[test]
    fn only_what_a_dead_process_of_this_namespace_made_is_swept() {
        // Linux gives out no id above 2^22.
        let dead = format!("qoe-{:x}-5000000-0-job", namespace());
        let mut kept = [fresh("job", &[]), "qoe-1-5000000-0-job".into(), "qoe-lab".into()];
        let root = tree(&[]);
        for name in kept.iter().chain([&format!("{dead}/{dead}")]) {
            fs::create_dir_all(root.path().join(name)).unwrap();
        }
        sweep(Version::V2, root.path());
        let mut left = file::children(root.path());
        left.sort();
        kept.sort();
        assert_eq!(left, kept.map(|name| root.path().join(name)));
    }
}

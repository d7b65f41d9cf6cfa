//! The `cpuset` controller.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Error, file};

/// A new v1 cpuset has no cores and no memory nodes, and takes no process until it has both.
pub(super) fn inherit(parent: &Path, dir: &Path) -> Result<(), Error> {
    let mut files =
        ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|name| dir.join(name).exists());
    files.try_for_each(|name| file::write(dir, name, &file::read(parent, name)?))
}

/// v2 takes cores that the parent lacks, and then ignores them. So they are refused here.
pub(super) fn set(
    dir: &Path,
    cores: &BTreeSet<usize>,
    allowed: &BTreeSet<usize>,
) -> Result<(), Error> {
    if cores.is_empty() || !cores.is_subset(allowed) {
        return Err(Error::Cores { asked: list(cores), allowed: list(allowed) });
    }
    file::write_if_changed(dir, "cpuset.cpus", &list(cores))
}

/// As the kernel prints it: `0-3,8`.
fn list(cores: &BTreeSet<usize>) -> String {
    let cores = Vec::from_iter(cores.iter().copied());
    let runs = cores.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    #[test]
    fn only_allowed_cores_are_written() {
        let (dir, allowed) = (tree(&[("cpuset.cpus", "")]), BTreeSet::from_iter(0..10));
        set(dir.path(), &[0, 1, 2, 5, 8, 9].into(), &allowed).unwrap();
        let refusal = set(dir.path(), &[9, 10].into(), &allowed).unwrap_err();
        assert_eq!(refusal.to_string(), "cannot run on the cores [9-10]; choose from 0-9");
        assert!(set(dir.path(), &[].into(), &allowed).is_err());
        assert_eq!(file::read(dir.path(), "cpuset.cpus").unwrap(), "0-2,5,8-9");
    }
}

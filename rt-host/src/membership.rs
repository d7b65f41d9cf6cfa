//! Finds the directory of this process's [`Cgroup`], on v1, v2 and hybrid systems.

use std::io;
use std::path::{Component, Path, PathBuf};

use procfs::ProcessCGroups;
use procfs::process::{MountInfo, MountInfos};

use crate::files::{if_visible, parse};

/// The interface that a hierarchy offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// A hierarchy for each controller, or for a few.
    V1,
    /// The unified hierarchy.
    V2,
}

/// A cgroup, as this process sees it in the file system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cgroup {
    pub(crate) version: Version,
    pub(crate) dir: PathBuf,
    /// The highest visible ancestor. In a container it is not the root of the hierarchy.
    mount: PathBuf,
}

impl Cgroup {
    /// This process's cgroup for `controller`, or `None` if no mount shows it.
    ///
    /// A controller that no v1 hierarchy holds belongs to v2, where it may yet be switched off.
    /// `root` is `/`, or a directory that stands in for it.
    pub(crate) fn find(root: &Path, controller: &str) -> io::Result<Option<Self>> {
        let groups: Option<ProcessCGroups> = if_visible(parse(root.join("proc/self/cgroup")))?;
        let groups = groups.map_or_else(Vec::new, |groups| groups.0);
        let v1 = groups.iter().find(|group| group.controllers.iter().any(|c| c == controller));
        let Some(group) = v1.or_else(|| groups.iter().find(|group| group.hierarchy == 0)) else {
            return Ok(None);
        };
        let version = if v1.is_some() { Version::V1 } else { Version::V2 };
        let is_hierarchy = |mount: &MountInfo| match version {
            Version::V1 => {
                mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
            }
            Version::V2 => mount.fs_type == "cgroup2",
        };

        let MountInfos(mounts) = parse(root.join("proc/self/mountinfo"))?;
        let is_covered = |mount: &MountInfo| {
            mounts.iter().any(|top| top.pid == mount.mnt_id && top.mount_point == mount.mount_point)
        };
        Ok(mounts
            .iter()
            .filter(|mount| is_hierarchy(mount) && !is_covered(mount))
            .filter_map(|mount| Self::through(root, mount, version, Path::new(&group.pathname)))
            .max_by_key(|cgroup| cgroup.lineage().count()))
    }

    /// The cgroup at `path` in its hierarchy, if it lies in the part that `mount` shows.
    fn through(root: &Path, mount: &MountInfo, version: Version, path: &Path) -> Option<Self> {
        let below = path.strip_prefix(unescape(&mount.root)).ok()?;
        // A cgroup outside the process's cgroup namespace has a path that starts with `/..`.
        if below.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let mount = root.join(unescape(mount.mount_point.to_str()?).strip_prefix('/')?);
        let dir = mount.join(below);
        dir.is_dir().then_some(Self { version, dir, mount })
    }

    /// The directories of this cgroup and of its visible ancestors, nearest first.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.dir.ancestors().take_while(|dir| dir.starts_with(&self.mount))
    }
}

/// Undoes the octal escapes of `mountinfo`, which procfs leaves in. systemd's names have backslashes.
fn unescape(field: &str) -> String {
    field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

#[cfg(test)]
mod tests {
    use std::{fs, process};

    use super::*;
    use crate::files::tree;

    const HYBRID: &str = "\
        30 1 0:26 / /cg/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n\
        31 1 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
        32 1 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";
    const UNIFIED: &str = "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n";

    /// The version and lineage of the `cpu` cgroup, on a system that has `dirs`.
    fn found(groups: &str, mounts: &str, dirs: &[&str]) -> Option<String> {
        let root = tree(&[("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)]);
        for dir in dirs {
            fs::create_dir_all(root.path().join(dir)).unwrap();
        }
        let cgroup = Cgroup::find(root.path(), "cpu").unwrap()?;
        let names = cgroup.lineage().map(|dir| dir.strip_prefix(&root).unwrap().to_str().unwrap());
        Some(format!("{:?} {}", cgroup.version, Vec::from_iter(names).join(" < ")))
    }

    #[test]
    fn v2_shows_every_ancestor() {
        assert_eq!(
            found("0::/a/b:c\n", UNIFIED, &["cg/a/b:c"]).unwrap(),
            "V2 cg/a/b:c < cg/a < cg"
        );
        assert_eq!(found("0::/\n", UNIFIED, &["cg"]).unwrap(), "V2 cg");
    }

    #[test]
    fn on_a_hybrid_system_v1_holds_its_controllers_and_v2_the_rest() {
        let dirs = ["cg/cpu,cpuacct/a", "cg/cpuset/a", "cg/unified/b"];
        let both = "3:cpuset:/a\n2:cpu,cpuacct:/a\n0::/b\n";
        assert_eq!(found(both, HYBRID, &dirs).unwrap(), "V1 cg/cpu,cpuacct/a < cg/cpu,cpuacct");
        let without = "3:cpuset:/a\n0::/b\n";
        assert_eq!(found(without, HYBRID, &dirs).unwrap(), "V2 cg/unified/b < cg/unified");
    }

    #[test]
    fn a_container_sees_its_subtree_under_an_escaped_name() {
        let mounts = r"30 1 0:26 /pod\134x2d1 /my\040cg ro - cgroup cgroup rw,cpu";
        let dirs = ["my cg/job"];
        assert_eq!(found(r"2:cpu:/pod\x2d1/job", mounts, &dirs).unwrap(), "V1 my cg/job < my cg");
        assert_eq!(found(r"2:cpu:/pod\x2d12", mounts, &dirs), None);
    }

    #[test]
    fn the_widest_mount_that_is_not_covered_is_chosen() {
        let dirs = ["cg/a/b", "cg/b", "own/b"];
        let beside = format!("{UNIFIED}31 1 0:26 /a /own rw - cgroup2 cgroup2 rw\n");
        assert_eq!(found("0::/a/b", &beside, &dirs).unwrap(), "V2 cg/a/b < cg/a < cg");
        let above = format!("{UNIFIED}31 30 0:26 /a /cg rw - cgroup2 cgroup2 rw\n");
        assert_eq!(found("0::/a/b", &above, &dirs).unwrap(), "V2 cg/b < cg");
    }

    #[test]
    fn a_cgroup_that_no_mount_shows_is_none() {
        assert_eq!(found("0::/../other\n", UNIFIED, &["cg", "other"]), None);
        assert_eq!(found("0::/\n", &UNIFIED.replace(" / ", " /.. "), &["cg"]), None);
        assert_eq!(found("2:cpu:/\n0::/\n", UNIFIED, &["cg"]), None);
        assert_eq!(Cgroup::find(tree(&[]).path(), "cpu").unwrap(), None);
    }

    #[test]
    fn the_real_cgroup_lists_this_process() {
        let Some(cgroup) = Cgroup::find(Path::new("/"), "memory").unwrap() else {
            assert!(std::env::var_os("CI").is_none(), "CI needs a memory cgroup");
            return eprintln!("skipped: no memory cgroup is mounted");
        };
        let members = fs::read_to_string(cgroup.dir.join("cgroup.procs")).unwrap();
        assert!(members.lines().any(|member| member == process::id().to_string()));
    }
}

//! Finds out, without changing anything, where cgroups could be made: [`probe`].

use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess};

use super::{Control, Obstacle, Version, file, unified};
use crate::membership;

/// Whether this process could enforce one [`Control`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capability {
    /// What is asked about.
    pub control: Control,
    /// The hierarchy that holds the controller, and this process's directory in it.
    pub cgroup: Option<(Version, PathBuf)>,
    /// What is in the way, or `None` if nothing is.
    pub obstacle: Option<Obstacle>,
}

/// Says of every [`Control`] whether this process could enforce it, and if not, why. It only reads.
pub fn probe() -> Vec<Capability> {
    let root = Path::new("/");
    let capability = |&control: &Control| Capability {
        control,
        cgroup: find(root, control.controller()).ok().map(|place| (place.version, place.dir)),
        obstacle: survey(root, control, crate::slurm::job_id().is_some()).err(),
    };
    Control::ALL.iter().map(capability).collect()
}

/// A login that Slurm has adopted into a job lacks the job's variables, but is in its cgroups.
pub(crate) fn is_in_slurm_cgroup(root: &Path) -> bool {
    let groups = file::read(root, "proc/self/cgroup").unwrap_or_default();
    groups.lines().any(|line| {
        line.contains("slurm") && line.contains("/job_") || line.contains("slurmstepd.scope/")
    })
}

pub(super) fn find(root: &Path, controller: &str) -> Result<membership::Cgroup, Obstacle> {
    membership::Cgroup::find(root, controller)
        .map_err(|error| Obstacle::Failed(format!("cannot read /proc/self: {error}")))?
        .ok_or(Obstacle::NotMounted)
}

/// The cgroup beneath which one with `control` can be made. `root` is `/`, or stands in for it.
pub(super) fn survey(
    root: &Path,
    control: Control,
    slurm: bool,
) -> Result<membership::Cgroup, Obstacle> {
    if slurm || is_in_slurm_cgroup(root) {
        return Err(Obstacle::Slurm);
    }
    let place = find(root, control.controller())?;
    writable(&place.dir, &place.dir)?;
    // Without this, a process could not be moved back on v1, nor at all on v2.
    writable(&place.dir.join(file::PROCS), &place.dir)?;
    if place.version == Version::V2 && control != Control::Freeze {
        unified::check(&place.dir, control)?;
        writable(&place.dir.join(unified::SUBTREE), &place.dir)?;
    }
    Ok(place)
}

pub(super) fn writable(path: &Path, dir: &Path) -> Result<(), Obstacle> {
    eaccess(path, AccessFlags::W_OK).map_err(|errno| match errno {
        Errno::EROFS => Obstacle::ReadOnly(dir.to_owned()),
        Errno::EACCES | Errno::EPERM => Obstacle::NotPermitted(dir.to_owned()),
        other => Obstacle::Failed(format!("cannot write to {path:?}: {other}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    /// What is in the way of each control in the v2 cgroup `path`, which also holds `others`.
    fn obstacles(path: &str, others: &str, slurm: bool) -> Vec<&'static str> {
        let in_cgroup = |name| format!("cg/{path}/{name}");
        let root = tree(&[
            ("proc/self/cgroup", &format!("0::/{path}\n")),
            ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
            (&in_cgroup("cgroup.controllers"), "cpuset memory pids\n"),
            (&in_cgroup("cgroup.subtree_control"), "\n"),
            (&in_cgroup("cgroup.type"), "domain\n"),
            (&in_cgroup("cgroup.procs"), &format!("{}\n{others}", std::process::id())),
        ]);
        let word = |&control| match survey(root.path(), control, slurm) {
            Ok(_) => "none",
            Err(Obstacle::Slurm) => "slurm",
            Err(Obstacle::Withheld(_)) => "withheld",
            Err(Obstacle::Shared(_)) => "shared",
            Err(other) => panic!("{other}"),
        };
        Control::ALL.iter().map(word).collect()
    }

    #[test]
    fn each_control_has_its_own_obstacle() {
        assert_eq!(obstacles("a", "", false), ["withheld", "none", "none", "none"]);
        assert_eq!(obstacles("a", "1\n", false), ["withheld", "shared", "shared", "none"]);
        assert_eq!(survey(tree(&[]).path(), Control::Cpu, false), Err(Obstacle::NotMounted));
    }

    #[test]
    fn a_slurm_job_is_known_by_its_variable_or_by_its_cgroup() {
        assert_eq!(obstacles("a", "", true), ["slurm"; 4]);
        for path in ["slurm_n1/uid_7/job_12/step_0", "system.slice/slurmstepd.scope/job_12"] {
            assert_eq!(obstacles(path, "", false), ["slurm"; 4]);
        }
        assert!(!obstacles("home/slurm", "", false).contains(&"slurm"));
    }
}

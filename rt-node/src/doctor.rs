//! What this machine can enforce, and how to get the rest: [`examine`].

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rt_host::cgroup::{self, Capability, Control, Obstacle, Version};
use rt_host::lock::{Attempt, try_lock};
use serde::Serialize;

/// Whether one thing works here.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// A name that stays the same, such as `cpu` or `direct_io`.
    pub name: &'static str,
    /// What it is good for.
    pub purpose: &'static str,
    /// Whether qoe can use it.
    pub works: bool,
    /// What was found.
    pub detail: String,
    /// What happens without it, and how to get it.
    pub advice: Option<&'static str>,
    /// For a controller: the version of the cgroup hierarchy that holds it.
    pub cgroup_version: Option<u8>,
}

type Outcome = Result<String, String>;

/// The finding for a check that has given `outcome`. The `advice` is kept only if it has failed.
pub fn finding(
    name: &'static str,
    purpose: &'static str,
    outcome: Result<String, String>,
    advice: &'static str,
) -> Finding {
    let (works, detail) = (outcome.is_ok(), outcome.unwrap_or_else(|why| why));
    let advice = (!works).then_some(advice);
    Finding { name, purpose, works, detail, advice, cgroup_version: None }
}

/// Examines the kernel, and the file system of `dir`. It changes no cgroup, and leaves no file.
///
/// ```
/// let findings = rt_node::doctor::examine(".".as_ref());
/// assert!(findings.iter().all(|finding| finding.works != finding.advice.is_some()));
/// ```
pub fn examine(dir: &Path) -> Vec<Finding> {
    let capabilities = cgroup::probe();
    let mut obstacles = capabilities.iter().filter_map(|it| it.obstacle.as_ref());
    let scope = obstacles.any(Obstacle::is_worth_a_scope).then(controllers_of_a_scope);
    let mut findings = Vec::from_iter(capabilities.iter().map(|it| controller(it, scope.as_ref())));
    let delegation = match scope {
        Some(scope) => scope.map(|_| "systemd gives `qoe run` a scope of its own".to_owned()),
        None => match capabilities.iter().find(|it| it.obstacle.is_none()) {
            Some(_) => Ok("not needed: this process may make cgroups".to_owned()),
            None => Err("no scope from systemd would help here".to_owned()),
        },
    };
    let membarrier = match rt_core::operator::has_membarrier() {
        true => Ok("the kernel offers it".to_owned()),
        false => Err("the kernel lacks it, or a seccomp filter forbids it".to_owned()),
    };
    findings.extend([
        finding(
            "delegation",
            "cgroups without root",
            delegation,
            "On cgroup v2, log in through systemd, so that `systemd-run --user --scope true` works. \
             On v1, the administrator must make a cgroup that you own, and start your shell in it.",
        ),
        finding(
            "huge_pages",
            "short pauses for checkpoints",
            huge_pages(),
            "Forks and restores of large arrays are slower. The administrator can write `madvise` to \
             /sys/kernel/mm/transparent_hugepage/enabled.",
        ),
        finding(
            "direct_io",
            "checkpoints past the file cache",
            with_a_file(dir, direct_io),
            "Checkpoints go through the file cache. Set QOE_DIR to a folder on a local disk.",
        ),
        finding(
            "locks",
            "seeing at once that a run lives",
            with_a_file(dir, lock),
            "Checkpoints stay safe, but other nodes judge a run by its logs and heartbeat. Mount \
             Lustre with `flock` and NFS without `nolock`.",
        ),
        finding(
            "membarrier",
            "cheap counting of resources",
            membarrier,
            "Counting stays exact, and costs more. It needs Linux 4.14, and a container that allows it.",
        ),
    ]);
    findings
}

fn controller(capability: &Capability, scope: Option<&Outcome>) -> Finding {
    let (name, purpose, advice) = match capability.control {
        Control::Cpu => (
            "cpu",
            "CPU limit, weight and balloon",
            "A linked program throttles itself. Any other runs without a CPU limit.",
        ),
        Control::Cores => (
            "cpuset",
            "a set of cores",
            "A linked program sets its own affinity. Start any other with `taskset`.",
        ),
        Control::Memory => (
            "memory",
            "memory limit",
            "A linked program keeps its own limit. For any other, a rule on memory can `stop` it.",
        ),
        Control::Freeze => (
            "freezer",
            "the rule action `suspend`",
            "A linked program pauses itself. Any other is not suspended.",
        ),
    };
    let version = capability.cgroup.as_ref().map(|(it, _)| if *it == Version::V1 { 1 } else { 2 });
    let outcome = match (&capability.obstacle, scope, &capability.cgroup) {
        (None, _, Some((_, dir))) => Ok(format!("cgroup v{}, in {dir:?}", version.unwrap_or(2))),
        (None, _, None) => Err(Obstacle::NotMounted.to_string()),
        // On v2, freezing needs no controller.
        (Some(_), Some(Ok(given)), _)
            if name == "freezer" || given.split_whitespace().any(|word| word == name) =>
        {
            Ok("cgroup v2, in a scope that `qoe run` gets from systemd".to_owned())
        }
        (Some(_), Some(Ok(_)), _) => Err(format!(
            "systemd withholds it; the administrator can add `{name}` to `Delegate=` in user@.service"
        )),
        (Some(Obstacle::NotPermitted(dir) | Obstacle::Shared(dir)), Some(Err(_)), _) => {
            Err(format!("{dir:?} is not this process's to divide, and there is no delegation"))
        }
        (Some(obstacle), ..) => Err(obstacle.to_string()),
    };
    Finding { cgroup_version: version, ..finding(name, purpose, outcome, advice) }
}

/// Asks for a scope as `qoe run` would, and reads in it which controllers it is given. systemd mounts
/// the hierarchy in a fixed place.
fn controllers_of_a_scope() -> Outcome {
    let script =
        r#"cat "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/cgroup.controllers""#;
    let mut scope = cgroup::delegated_scope().map_err(|obstacle| obstacle.to_string())?;
    let output = scope.args(["/bin/sh", "-c", script]).output().map_err(|it| it.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn huge_pages() -> Outcome {
    let modes = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")
        .map_err(|error| format!("the kernel shows no transparent huge pages: {error}"))?;
    let mode = modes.split(['[', ']']).nth(1).unwrap_or("never");
    let detail = format!("transparent huge pages are set to `{mode}`");
    if mode == "never" { Err(detail) } else { Ok(detail) }
}

fn with_a_file(dir: &Path, test: fn(&fs::File) -> std::io::Result<()>) -> Outcome {
    let place = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let file = tempfile::tempfile_in(dir)
        .map_err(|error| format!("cannot make a file in {place:?}: {}", error.kind()))?;
    test(&file).map_err(|error| format!("refused in {place:?}: {error}"))?;
    Ok(format!("in {place:?}"))
}

/// Some file systems accept the flag and refuse the transfer.
fn direct_io(file: &fs::File) -> std::io::Result<()> {
    #[repr(align(4096))]
    struct Block([u8; 4096]);

    fcntl(file, FcntlArg::F_SETFL(OFlag::O_DIRECT))?;
    file.write_all_at(&Block([0; 4096]).0, 0)
}

/// A record lock, as a run takes on its folder.
fn lock(file: &fs::File) -> std::io::Result<()> {
    match try_lock(file)? {
        Attempt::Taken | Attempt::Held(_) | Attempt::Obstructed => Ok(()),
        Attempt::Unsupported => Err(std::io::Error::other("the file system cannot lock")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_gives_only_the_controllers_that_it_lists() {
        let works = |mut capability: Capability| {
            capability.obstacle = Some(Obstacle::Shared("/session".into()));
            controller(&capability, Some(&Ok("cpuset memory pids".to_owned()))).works
        };
        assert_eq!(
            Vec::from_iter(cgroup::probe().into_iter().map(works)),
            [false, true, true, true]
        );
    }
}

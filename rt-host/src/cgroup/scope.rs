//! Asks systemd for a cgroup that is ours to divide: [`delegated_scope`].

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{fs, thread};

use super::{Obstacle, Version, survey};

const PREFIX: &str = "qoe-scope-";
/// Where systemd mounts cgroup v2.
const MOUNT: &str = "/sys/fs/cgroup";

/// The `systemd-run` command that runs whatever is appended to it in a new, delegated scope: the
/// user's, or for root the system's. It keeps the process id, the environment and the streams, so a
/// supervisor can `exec` it with its own command line, when an obstacle
/// [is worth it](Obstacle::is_worth_a_scope), and should say so. This first tries it on `true`.
///
/// # Errors
/// In a Slurm job, on cgroup v1, without a systemd that agrees, and in a scope that this made, so
/// that a command cannot start itself again for ever.
pub fn delegated_scope() -> Result<Command, Obstacle> {
    let root = Path::new("/");
    if crate::slurm::job_id().is_some() || survey::is_in_slurm_cgroup(root) {
        return Err(Obstacle::Slurm);
    }
    let place = survey::find(root, "cpu")?;
    if place.version == Version::V1 {
        return Err(Obstacle::Failed(
            "systemd delegates only on cgroup v2, and this is v1".to_owned(),
        ));
    }
    if place.dir.to_string_lossy().contains(PREFIX) {
        return Err(Obstacle::Failed("this is a delegated scope already".to_owned()));
    }
    negotiate(|| Command::new("systemd-run"), is_scope_of_the_system())
}

/// Whether a [`delegated_scope`] would be the system's, and so would not end with a user's last session.
pub fn is_scope_of_the_system() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Waits until `process` has entered a [`delegated_scope`], and then until that has no process left. It also
/// returns if the process ends first, or enters none within a few minutes.
pub fn outlast_scope(process: u32) {
    const ENTERING: Duration = Duration::from_mins(5);
    // Its name keeps the scope of another process apart, from within which this one was started.
    let (own, start) = (format!("{PREFIX}{process}-"), Instant::now());
    let scope = loop {
        let Ok(cgroups) = fs::read_to_string(format!("/proc/{process}/cgroup")) else { return };
        let path = Path::new(cgroups.lines().find_map(|it| it.strip_prefix("0::/")).unwrap_or(""));
        let is_scope = |path: &&Path| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(own.as_bytes()))
        };
        match path.ancestors().find(is_scope) {
            Some(scope) => break Path::new(MOUNT).join(scope),
            None if start.elapsed() > ENTERING => return,
            None => thread::sleep(Duration::from_millis(20)),
        }
    };
    let events = scope.join("cgroup.events");
    while fs::read_to_string(&events).is_ok_and(|events| events.contains("populated 1")) {
        thread::sleep(Duration::from_secs(2));
    }
}

fn negotiate(systemd_run: impl Fn() -> Command, is_root: bool) -> Result<Command, Obstacle> {
    let with = |options: &[&str]| {
        let unique = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mut command = systemd_run();
        command.args((!is_root).then_some("--user"));
        command.args([
            "--scope",
            "--quiet",
            "--collect",
            "--no-ask-password",
            "-p",
            "Delegate=yes",
        ]);
        command
            .arg(format!("--unit={PREFIX}{}-{unique:x}", std::process::id()))
            .args(options)
            .arg("--");
        command
    };
    let mut answer = String::new();
    // Newer versions may expand `$NAME` in the arguments, and those before 254 lack the option.
    for options in [&["--expand-environment=no"][..], &[]] {
        let trial = with(options).arg("true").stdin(Stdio::null()).output();
        let trial = trial
            .map_err(|error| Obstacle::Failed(format!("cannot start systemd-run: {error}")))?;
        if trial.status.success() {
            return Ok(with(options));
        }
        answer = String::from_utf8_lossy(&trial.stderr).trim().to_owned();
    }
    Err(Obstacle::Failed(format!("systemd gives no scope: {answer:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The options of the command, when `script` stands in for `systemd-run`.
    fn options(script: &str, is_root: bool) -> Result<String, Obstacle> {
        let stand_in = || {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", script, "systemd-run"]);
            shell
        };
        let command = negotiate(stand_in, is_root)?;
        Ok(Vec::from_iter(command.get_args().skip(3).map(|arg| arg.to_str().unwrap())).join(" "))
    }

    #[test]
    fn expansion_is_switched_off_where_systemd_knows_of_it() {
        let new = options("true", false).unwrap();
        assert!(
            new.starts_with("--user --scope") && new.ends_with("--expand-environment=no --"),
            "{new}"
        );
        let old = options(r#"case "$*" in *--expand*) exit 1; esac"#, true).unwrap();
        assert!(old.starts_with("--scope") && !old.contains("--expand"), "{old}");
    }

    #[test]
    fn a_refusal_is_passed_on() {
        let refusal = options("echo No bus >&2; exit 1", false).unwrap_err();
        assert_eq!(refusal.to_string(), "systemd gives no scope: \"No bus\"");
    }
}

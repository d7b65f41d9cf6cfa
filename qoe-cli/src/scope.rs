//! Starts this command again in a scope from systemd, where it may make cgroups.
//!
//! A user's scope belongs to the user's own systemd, which ends with the last login session unless the user
//! lingers. A session lasts for as long as it has a process, which is how `nohup` outlives a logout. So an
//! *anchor* stays behind in the session until the scope is empty.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::{env, io};

use rt_control::Screen;
use rt_host::cgroup::{self, Control, Obstacle};

/// Enters a scope if that could give this process the CPU controller. The caller says what it lacks.
pub(crate) fn enter_for_cpu(screen: &Screen) {
    let cpu = cgroup::probe().into_iter().find(|capability| capability.control == Control::Cpu);
    if cpu.and_then(|cpu| cpu.obstacle).is_some_and(|obstacle| obstacle.is_worth_a_scope()) {
        enter(screen);
    }
}

/// Returns only if there is no scope to be had, and then gives the reason.
pub(crate) fn enter(screen: &Screen) -> Obstacle {
    let failure = match (cgroup::delegated_scope(), env::current_exe()) {
        (Err(obstacle), _) => return obstacle,
        (Ok(_), Err(error)) => error,
        (Ok(mut scope), Ok(program)) => {
            if let Err(error) = drop_anchor(&program) {
                return Obstacle::Failed(format!("a scope would end at the logout: {error}"));
            }
            screen.line("asking systemd for a delegated scope, to hold the limits");
            screen.flush();
            scope.arg(program).args(env::args_os().skip(1)).exec()
        }
    };
    Obstacle::Failed(format!("cannot start qoe in a scope: {failure}"))
}

/// Through a shell, so that it is no child of this process.
fn drop_anchor(program: &Path) -> io::Result<()> {
    if cgroup::is_scope_of_the_system() {
        return Ok(());
    }
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#""$0" anchor "$1" &"#]).arg(program).arg(std::process::id().to_string());
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    rt_node::detach(shell.current_dir("/"));
    shell.status().map(drop)
}

pub(crate) fn anchor(process: u32) -> ExitCode {
    cgroup::outlast_scope(process);
    ExitCode::SUCCESS
}

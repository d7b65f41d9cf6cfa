//! Starts this command again in a scope from systemd, where it may make cgroups.

use std::env;
use std::os::unix::process::CommandExt;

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
            screen.line("asking systemd for a delegated scope, to hold the limits");
            screen.flush();
            scope.arg(program).args(env::args_os().skip(1)).exec()
        }
    };
    Obstacle::Failed(format!("cannot start qoe in a scope: {failure}"))
}

//! Finds the settings that only a linked program can follow, and says why. Pure.

use rt_core::OnLimit;
use rt_policy::{Action, CheckpointPolicy, Policy};

/// The resources that a supervisor reads from outside, besides the CPU.
pub(crate) const MEMORY: &str = "memory";
pub(crate) const CPU_TIME: &str = "cpu_time";

pub(crate) fn settings(policy: &Policy, can_migrate: bool) -> Vec<String> {
    let (mut found, mut cannot_move) = (Vec::new(), false);
    let mut idle = |what: String, why: &str| {
        found.push(format!("{what} has no effect on a program that does not link qoe: {why}"));
    };
    for (path, terms) in &policy.resources {
        match path.as_str() {
            MEMORY if !matches!(terms.on_limit, Some(OnLimit::Stop) | None) => idle(
                "`resources.memory.on_limit`".to_owned(),
                "at the limit the kernel swaps, or kills a process",
            ),
            MEMORY | CPU_TIME => {}
            _ => idle(
                format!("`resources.{}`", path.replace('/', ".domains.")),
                "its use is counted from within the program",
            ),
        }
    }
    for (path, _) in policy.domains.iter().filter(|(path, _)| !path.contains('/')) {
        idle(format!("`domains.{path}`"), "a program declares its domains in its code");
    }
    if policy.checkpoint != CheckpointPolicy::default() {
        idle("`checkpoint`".to_owned(), "qoe does not write its saves");
    }
    if policy.heap.is_some() {
        idle("`heap`".to_owned(), "it has no heap that qoe could resize");
    }
    if policy.tasks.is_some() {
        idle("`tasks`".to_owned(), "it has no tasks that qoe could place");
    }
    for rule in &policy.rules {
        if rule.path().is_some_and(|path| path != MEMORY && path != CPU_TIME) {
            let why = "only cpu, cpu_time and memory are read from outside";
            idle(format!("the rule on \"{rule}\""), why);
            continue;
        }
        for action in rule.actions() {
            if *action == Action::Migrate {
                cannot_move |= !can_migrate;
            } else if !matches!(action, Action::Log | Action::Stop | Action::Suspend(_)) {
                let why = "from outside, a rule can only log, suspend, stop and migrate";
                idle(format!("`{action}` in the rule on \"{rule}\""), why);
            }
        }
    }
    found.extend(cannot_move.then(|| rt_control::Mailbox::CANNOT_MIGRATE.to_owned()));
    found
}

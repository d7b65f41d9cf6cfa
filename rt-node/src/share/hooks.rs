//! Runs the `on_end` commands of a supervisor's jobs, a few at a time: [`Hooks`].

use std::collections::VecDeque;
use std::process::Command;

use super::description::Description;
use super::folder::Folder;
use super::journal::Journal;
use super::rows::state_of;
use super::state::Untold;
use crate::on_end::{End, OnEnd};

/// A whole array may be stopped at once.
const AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Hooks {
    /// Each with the name of its job.
    waiting: VecDeque<(String, Command)>,
    running: Vec<(String, OnEnd)>,
}

impl Hooks {
    /// Queues the job's command, if it has one.
    pub(super) fn add(
        &mut self,
        folder: &Folder,
        name: &str,
        description: &Description,
        untold: &Untold,
    ) {
        let Some(words) = &description.spec.on_end else { return };
        let (dir, state) = (&folder.job(name), state_of(untold.end));
        let end = End { name, dir, state, exit_status: untold.exit_status, reason: &untold.reason };
        let mut command = description.command(name, words);
        end.tell(command.current_dir(&description.spec.dir));
        description.context.iter().for_each(|context| context.traits.give_to(&mut command));
        self.waiting.push_back((name.to_owned(), command));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Takes leave of those that have ended, and starts the next. They write to their job's standard error.
    /// Gives the jobs whose turn has come.
    pub(super) fn tend(&mut self, folder: &Folder, journal: &mut Journal) -> Vec<String> {
        self.running.retain_mut(|(name, hook)| match hook.poll() {
            Some(outcome) => {
                outcome.unwrap_or_else(|why| {
                    journal.warn(format!("{name}: {why}; see `qoe logs {name}`"))
                });
                false
            }
            None => true,
        });
        let mut begun = Vec::new();
        while self.running.len() < AT_ONCE
            && let Some((name, mut command)) = self.waiting.pop_front()
        {
            begun.push(name.clone());
            let log = || folder.open_output(&name).map(|[_, errors]| errors);
            // On a full disk, a message is wanted more than ever.
            if let (Ok(output), Ok(errors)) = (log(), log()) {
                command.stdout(output).stderr(errors);
            }
            match OnEnd::start(&mut command) {
                Ok(hook) => self.running.push((name, hook)),
                Err(why) => journal.warn(format!("{name}: {why}")),
            }
        }
        begun
    }
}

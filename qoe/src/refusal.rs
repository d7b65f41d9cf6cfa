//! Why a run must not go on, and the commands that would: [`Refusal`].

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rt_core::text::shell_word;

use crate::environment::Environment;
use crate::exit::{Exit, Status};
use crate::observe::name_of;

/// So many differences are named.
const MOST_NAMED: usize = 5;

/// Whoever finds the first reason leaves it here, and the run then ends with it.
pub(crate) struct Refusal {
    /// The command line, without the variables that it may have been given.
    command: String,
    /// What sets the run's folder in it, if anything does.
    dir_setting: String,
    dir: PathBuf,
    message: OnceLock<String>,
    /// Whether all ranks have agreed on it.
    is_common: AtomicBool,
}

impl Refusal {
    pub(crate) fn new(env: &Environment, dir: &Path) -> Self {
        let mut words: Vec<String> = std::env::args_os().map(shell_word).collect();
        let input = std::fs::read_link("/proc/self/fd/0").ok().filter(|path| path.is_file());
        words.extend(input.map(|path| format!("< {}", shell_word(name_of(&path)))));
        let dir_setting =
            env.dir.as_ref().map(|dir| format!("QOE_DIR={} ", shell_word(dir))).unwrap_or_default();
        let (message, is_common) = Default::default();
        Self { command: words.join(" "), dir_setting, dir: name_of(dir), message, is_common }
    }

    pub(crate) fn message(&self) -> Option<String> {
        self.message.get().cloned()
    }

    pub(crate) fn exit(&self) -> Option<Exit> {
        let is_common = self.is_common.load(Ordering::Relaxed);
        self.message().map(|message| Exit { is_common, ..Exit::new(Status::Refused, message) })
    }

    /// Every rank has one.
    pub(crate) fn share(&self) {
        self.is_common.store(true, Ordering::Relaxed);
    }

    pub(crate) fn because(&self, message: String) -> String {
        self.message.get_or_init(|| message).clone()
    }

    /// The checkpoint cannot be used, and would be with `force`.
    pub(crate) fn of_the_checkpoint(&self, cause: String) -> String {
        let (Self { command, dir, dir_setting, .. }, afresh) = (self, self.afresh());
        self.because(format!(
            "the checkpoint in {dir:?} is not used, because {cause}\n  \
             to start afresh, and set the old run aside:  {afresh}\n  \
             to go on from the checkpoint anyway:  {dir_setting}QOE_RESUME=force {command}"
        ))
    }

    pub(crate) fn of_another_problem(&self, differences: &[String]) -> String {
        let (named, command) = (summary(differences), &self.command);
        let variables = match differences.iter().any(|it| it.starts_with("the variable")) {
            true => " (give each command below its variables too)",
            false => "",
        };
        self.of_the_checkpoint(format!(
            "it is of another problem: {named}{variables}\n  \
             to run both side by side, give each a folder:  QOE_DIR=second-run {command}"
        ))
    }

    pub(crate) fn of_emptying(&self, file: &Path, run: &Path) -> String {
        self.because(format!(
            "this run would empty {file:?}, which the unfinished run in {run:?} needs; finish that one \
             first, or write to another file\n  \
             to start afresh, and set the file aside:  {}\n  \
             to go on from that run's checkpoint instead:  QOE_DIR={} QOE_RESUME=force {}",
            self.afresh(),
            shell_word(run),
            self.command
        ))
    }

    pub(crate) fn afresh(&self) -> String {
        format!("{}QOE_RESUME=never {}", self.dir_setting, self.command)
    }
}

pub(crate) fn summary(differences: &[String]) -> String {
    let named = differences[..differences.len().min(MOST_NAMED)].join("; ");
    match differences.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named}; and {more} more"),
    }
}

//! Makes the command of a try under a recipe: [`RecipeTry`].

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rt_policy::recipe::{Fit, Redirection, Stop, Total};
use rt_policy::{Every, Policy};

use super::launchers;
use super::log::JobLog;
use super::saving::ByRecipe;
use crate::recipe::start::Prepared;
use crate::recipe::{Choice, Place, command_like};
use crate::{Error, Pattern};

/// Slurm sends SIGTERM to every process of a job that it ends, and SIGKILL only after `KillWait`. A program that
/// stops in another way needs that time to save. The shell does this also behind a launcher.
const OUTLASTING_SIGTERM: [&str; 4] = ["/bin/sh", "-c", "trap '' TERM; exec \"$@\"", "sh"];

pub(super) struct RecipeTry(Prepared);

impl RecipeTry {
    /// `None` if `command` has no recipe. Otherwise the run's folder is taken, and the save is put in order.
    pub(super) fn prepare(
        choice: &Choice,
        (command, stdin): (&Command, Option<PathBuf>),
        policy: &Policy,
        log: &mut JobLog,
    ) -> Result<Option<Self>, Error> {
        let place = Place::of(command, log.path().to_owned(), stdin);
        let every = match policy.checkpoint.chosen_every() {
            Some(Every::Time(every)) => Some(every),
            _ => None,
        };
        match place.fit(choice, every)? {
            Fit::Some(fitted) => {
                log.take_folder()?;
                Prepared::new(*fitted, &place).map(|prepared| Some(Self(prepared)))
            }
            Fit::Cannot(why) => {
                log.warn([why]);
                Ok(None)
            }
            _ => {
                log.warn(place.script_warning(choice));
                Ok(None)
            }
        }
    }

    /// What takes the place of the user's `original`, and has its environment.
    pub(super) fn command(&self, original: &Command, in_batch: bool) -> Command {
        let Prepared { fitted, command: line, .. } = &self.0;
        let mut words = line.words.clone();
        let is_same_program = words.get(fitted.program) == fitted.command.words.get(fitted.program);
        if in_batch && !matches!(fitted.recipe.stop, Stop::Signal("TERM") | Stop::AfterSave("TERM"))
        {
            let at = if is_same_program { fitted.program } else { 0 };
            words.splice(at..at, OUTLASTING_SIGTERM.map(str::to_owned));
        }
        let mut command = command_like(original, &words[0]);
        command.args(&words[1..]);
        command
    }

    pub(super) fn stdin(&self) -> Option<&Path> {
        self.0.command.stdin.as_deref().map(Path::new)
    }

    pub(super) fn ships(&self) -> bool {
        self.0.fitted.name.is_some()
    }

    /// Whether it passes the policy's `checkpoint.every` on.
    pub(super) fn takes_interval(&self) -> bool {
        self.0.fitted.recipe.takes_interval()
    }

    pub(super) fn pattern(&self) -> Result<Option<Pattern>, Error> {
        self.0.fitted.recipe.progress.as_deref().map(str::parse).transpose()
    }

    /// The total, if it is known now, or else the pattern that will find it in the output.
    pub(super) fn total(&self) -> (Option<f64>, Option<regex::bytes::Regex>) {
        let fitted = &self.0.fitted;
        match &fitted.recipe.total {
            Some(Total::Given(text)) => {
                (fitted.text(text).and_then(|it| it.replace('_', "").parse().ok()), None)
            }
            Some(Total::Output(pattern)) => (None, fitted.regex(pattern)),
            None => (None, None),
        }
    }

    /// Whether the recipe has any use for the output.
    pub(super) fn reads_output(&self) -> bool {
        let recipe = &self.0.fitted.recipe;
        let mut tests = recipe.stopped.iter().chain(&recipe.finished);
        recipe.progress.is_some() || tests.any(|test| test.output.is_some())
    }

    /// Makes the files that the output goes to in the place of our streams, so that they can be followed.
    pub(super) fn make_logs(&self) -> io::Result<Vec<PathBuf>> {
        let Prepared { fitted, command, resumes, .. } = &self.0;
        if let Some(Redirection { file, appends: false, .. }) = &command.output
            && !resumes
        {
            File::create(file)?;
        }
        let log = fitted.recipe.log.as_ref().and_then(|name| fitted.text(name));
        let all = log.into_iter().chain(command.output.as_ref().map(|it| it.file.clone()));
        all.map(|name| append_to(&name).map(|_| name.into())).collect()
    }

    /// Sends the output where the user's line for the shell does. A resume adds to that file.
    pub(super) fn redirect(&self, command: &mut Command) -> io::Result<()> {
        if let Some(Redirection { file, has_errors, .. }) = &self.0.command.output {
            command.stdout(append_to(file)?);
            if *has_errors {
                command.stderr(append_to(file)?);
            }
        }
        Ok(())
    }

    pub(super) fn into_saving(self, program: &str) -> ByRecipe {
        ByRecipe::new(self.0, launchers::is_one(program))
    }
}

fn append_to(name: &str) -> io::Result<File> {
    File::options().append(true).create(true).open(name)
}

//! Verifies a program that has a recipe, by having `qoe run` run it: [`UnderRecipe`].
//!
//! That command logs saves and resumes as a linked program does, and takes its interval from the same policy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use glob::Pattern;
use rt_policy::recipe::{Fit, Stop};

use crate::recipe::files::Globs;
use crate::recipe::{Choice, Place};
use crate::{Error, recipe};

/// Among a recipe's `scratch`, it says that what the program prints is no result.
const STDOUT: &str = "/dev/stdout";

pub(super) struct UnderRecipe {
    /// What messages call the recipe.
    pub(super) title: String,
    /// The run's folder.
    pub(super) dir: PathBuf,
    /// The saves, and other files that are no results.
    pub(super) not_results: Vec<Pattern>,
    pub(super) prints_results: bool,
}

impl UnderRecipe {
    /// Puts `qoe run` before `command`, if that has a recipe. All that it writes must be within `scratch`.
    pub(super) fn wrap(
        command: &mut Command,
        choice: &Choice,
        stdin: Option<&Path>,
        scratch: &Path,
    ) -> Result<Option<Self>, Error> {
        let dir = command.get_current_dir().unwrap_or(scratch).join(".qoe/verify");
        let place = Place::of(command, dir.clone(), stdin.map(Path::to_owned));
        let fitted = match place.fit(choice, None)? {
            Fit::Some(fitted) => fitted,
            Fit::Cannot(why) => return Err(Error::Invalid(why)),
            _ => return Ok(None),
        };
        let recipe = &fitted.recipe;
        let stop_file = if let Stop::File(name) = &recipe.stop { Some(name) } else { None };
        let own =
            recipe.saves.iter().chain(&recipe.companions).chain(&recipe.scratch).chain(stop_file);
        let Globs(own) = Globs::new(&fitted, own.filter(|it| *it != STDOUT));
        let prints_results = !recipe.scratch.iter().any(|it| it == STDOUT);
        let is_outside = |it: &&String| it.starts_with('/') && !Path::new(it).starts_with(scratch);
        if let Some(outside) = own.iter().find(is_outside) {
            return Err(Error::Invalid(format!(
                "{outside:?} is outside the copy in which the runs work\n  help: have the program save \
                 to a relative path"
            )));
        }
        let path = scratch.join("recipe.yaml");
        fs::write(&path, recipe.to_string()).map_err(Error::of(format!("write {path:?}")))?;

        let mut run = recipe::command_like(command, "/proc/self/exe");
        run.args(["run", "--quiet", "--no-cgroup", "--dir"]).arg(&dir).arg("--recipe").arg(path);
        run.arg("--").args(place.words);
        *command = run;
        let not_results =
            own.iter().flat_map(|it| Pattern::new(it.trim_start_matches("./"))).collect();
        Ok(Some(Self { title: fitted.title(), dir, not_results, prints_results }))
    }
}

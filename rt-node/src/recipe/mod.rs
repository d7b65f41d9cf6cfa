//! Carries out [recipes](rt_policy::recipe), by which programs that do not link qoe save and resume.
//!
//! | module | its part |
//! |---|---|
//! | `start` | puts the save in order before a try, and gives its command |
//! | `files`, `checks` | list a save, and test whether it is whole and how a try has ended |
//! | `generations` | keeps copies of whole saves |
//! | `origin` | knows the arguments and the inputs from which a save was made |
//! | `appends` | cuts outputs back to a save |
//!
//! What happens during a try is one of the ways in which a job saves. All of it is done in the job's
//! working folder.

mod appends;
pub(crate) mod checks;
pub(crate) mod files;
pub(crate) mod generations;
pub(crate) mod origin;
pub(crate) mod start;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

pub use rt_policy::recipe::Choice;
use rt_policy::recipe::{CommandLine, Context, Fit, Recipe, Setting};
use rt_policy::share::Refusal;

use crate::{Error, run_folder};

/// No larger input is searched or derived from.
const LARGEST_INPUT: u64 = 256 << 20;
const LARGEST_SCRIPT: u64 = 64 << 10;

/// The recipe that a user means by `written`: one that ships, `none`, or a file from the folder `base`.
///
/// # Errors
/// If there is none, or it is not valid.
pub fn choose(written: &str, base: &Path) -> Result<Choice, Refusal> {
    if let Some(choice) = Choice::of_word(written) {
        return Ok(choice);
    }
    let file = File::open(base.join(written)).map_err(|error| {
        let names = Vec::from_iter(Choice::names()).join(", ");
        Refusal::new(
            format!("{written:?} is no recipe that ships, and cannot be read as a file: {error}"),
            format!("name a YAML file, `none`, or one of {names}"),
        )
    })?;
    Recipe::read(written, file).map(|recipe| Choice::Own(Box::new(recipe))).map_err(|error| {
        let line = error.line().map_or(String::new(), |line| format!(", line {line}"));
        Refusal::new(format!("in {written}{line}: {}", error.cause()), error.remedy())
    })
}

/// A job's command, and all around it that a recipe may look at.
#[derive(Debug, Default)]
pub struct Place {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// The working folder. An empty path is this process's.
    pub folder: PathBuf,
    /// The run's folder.
    pub dir: PathBuf,
    /// The file that is its standard input.
    pub stdin: Option<PathBuf>,
    /// What is added to this process's environment. An empty value unsets a variable.
    pub env: Vec<(String, String)>,
}

/// A command of `program`, with the folder and the environment of `original`.
pub(crate) fn command_like(original: &Command, program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, value) in original.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(folder) = original.get_current_dir() {
        command.current_dir(folder);
    }
    command
}

impl Place {
    pub(crate) fn of(command: &Command, dir: PathBuf, stdin: Option<PathBuf>) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let env = command.get_envs().filter_map(|(name, value)| {
            Some((name.to_str()?.to_owned(), value.unwrap_or_default().to_str()?.to_owned()))
        });
        let folder = command.get_current_dir().map(Path::to_owned).unwrap_or_default();
        Self { words: words.map(Into::into).collect(), folder, dir, stdin, env: env.collect() }
    }

    /// Gives a line for the user on how the job will save, so that a fault shows before it is queued.
    ///
    /// # Errors
    /// If the job would be refused at its start.
    pub fn preview(&self, choice: &Choice) -> Result<Option<String>, Error> {
        Ok(match self.fit(choice, None)? {
            Fit::Some(fitted) => Some(format!("it saves and resumes by {}", fitted.title())),
            Fit::Cannot(why) => Some(format!("warning: {why}")),
            _ => self.script_warning(choice).map(|why| format!("warning: {why}")),
        })
    }

    /// The warning for a command that has no recipe only because its program is within a script.
    pub(crate) fn script_warning(&self, choice: &Choice) -> Option<String> {
        let title = (*choice == Choice::Auto).then(|| self.known_program_in_script())??;
        matches!(self.fit(choice, None), Ok(Fit::None)).then(|| {
            format!(
                "{title} cannot reach a program within a script, so the job cannot be resumed\n  \
                 help: give qoe that program's command itself, or give the script a recipe of its own"
            )
        })
    }

    /// The title of the recipe that a part of the command's script, or of its line for the shell, would have.
    fn known_program_in_script(&self) -> Option<String> {
        let script = |word: &OsString| match self.folder.join(word).metadata() {
            Ok(facts) if facts.is_file() && facts.len() <= LARGEST_SCRIPT => {
                fs::read_to_string(self.folder.join(word)).ok()
            }
            _ => word.to_str().map(str::to_owned),
        };
        let (files, setting) = (self.files(), Setting::default());
        self.words.iter().take(3).filter_map(script).find_map(|text| {
            text.split(['\n', ';', '&', '|']).find_map(|part| {
                let words = part.split_whitespace().map(str::to_owned).collect();
                match Choice::Auto.fit(&CommandLine::new(words, None), &setting, &files) {
                    Fit::Some(fitted) => Some(fitted.title()),
                    _ => None,
                }
            })
        })
    }

    /// A refusal is the error.
    pub(crate) fn fit(&self, choice: &Choice, every: Option<Duration>) -> Result<Fit, Error> {
        let words = self.words.iter().map(|word| word.to_str().map(str::to_owned));
        let Some(words) = words.collect() else {
            return match choice {
                Choice::Auto | Choice::None => Ok(Fit::None),
                _ => Err(Error::invalid(
                    "a recipe needs a command in UTF-8\n  help: rename the file",
                )),
            };
        };
        let text = |path: &Path| run_folder::relative(path, &self.folder).to_string_lossy().into();
        let command = CommandLine::new(words, self.stdin.as_deref().map(text));
        let setting = Setting { dir: format!("{}/recipe-files", text(&self.dir)), every };
        let files = self.files();
        match choice.fit(&command, &setting, &files) {
            Fit::Refused(why) => Err(Error::Invalid(why)),
            Fit::None if let Some(path) = files.too_large.take() => Ok(Fit::Cannot(format!(
                "no recipe can resume this command: {path:?} is over 256 MiB\n  help: keep its data in \
                 a file of its own"
            ))),
            fit => Ok(fit),
        }
    }

    /// Each file is read once, so take them anew after any has changed.
    fn files(&self) -> Files<'_> {
        Files { place: self, known: RefCell::default(), too_large: RefCell::default() }
    }
}

struct Files<'a> {
    place: &'a Place,
    known: RefCell<HashMap<String, Option<Rc<[u8]>>>>,
    too_large: RefCell<Option<String>>,
}

impl Context for Files<'_> {
    fn file(&self, name: &str) -> Option<Rc<[u8]>> {
        let read = || {
            let path = self.place.folder.join(name);
            // To open a pipe would wait, and take what is the program's.
            if path.metadata().ok().filter(|facts| facts.is_file())?.len() > LARGEST_INPUT {
                self.too_large.replace(Some(name.to_owned()));
                return None;
            }
            let mut bytes = Vec::new();
            File::open(path).ok()?.take(LARGEST_INPUT).read_to_end(&mut bytes).ok()?;
            Some(bytes.into())
        };
        self.known.borrow_mut().entry(name.to_owned()).or_insert_with(read).clone()
    }

    fn variable(&self, name: &str) -> Option<String> {
        let added = self.place.env.iter().rfind(|(known, _)| known == name);
        let value = added.map(|(_, value)| value.clone()).or_else(|| std::env::var(name).ok());
        value.filter(|value| !value.is_empty())
    }
}

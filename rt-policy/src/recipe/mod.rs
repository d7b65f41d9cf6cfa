//! How a program that does not link qoe saves itself: [`Recipe`].
//!
//! | module | its part |
//! |---|---|
//! | `file` | reads a recipe |
//! | `command` | finds the program and its options in a command |
//! | `values`, `edit` | take names and numbers from the command and its input, and derive a copy of that input |
//! | `fitted` | a recipe with the values of one command |
//! | `decide` | what a try starts from, and what its end means |
//!
//! ```
//! use rt_policy::recipe::{Recipe, Stop};
//!
//! let recipe = Recipe::read("solver.yaml", "stop: { file: STOP }\nsaves: [state.ckp]".as_bytes())?;
//! assert_eq!(recipe.stop, Stop::File("STOP".to_owned()));
//! # Ok::<(), rt_policy::PolicyError>(())
//! ```

mod command;
mod decide;
mod edit;
mod file;
mod fitted;
mod values;

use std::fmt;
use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::command::{CommandLine, Redirection};
pub use self::decide::{End, Found, LastTry, Start, Verdict, Wish};
use self::edit::Edit;
pub(crate) use self::file::KEYS;
pub use self::fitted::{Fit, Fitted, Setting};
use self::values::Source;
pub use self::values::{Context, Regex};
use crate::PolicyError;
use crate::file::Printed;

macro_rules! shipped {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("shipped/", $name, ".yaml")))),*] };
}

/// The first that fits a command is taken.
const SHIPPED: [(&str, &str); 7] =
    shipped!["gromacs", "lammps-own", "lammps", "iqtree", "mrbayes", "quantum-espresso", "cp2k"];

/// The `programs` of a recipe that ships. To read all recipes as YAML would take a quarter of the time of `qoe add`.
fn programs_in(text: &str) -> Vec<String> {
    let list = text.lines().find_map(|line| line.strip_prefix("programs: [")?.strip_suffix(']'));
    list.unwrap_or_default().split(", ").map(str::to_owned).collect()
}

/// A recipe as it is written. A `{name}` in its texts stands for a value, which [`Fitted`] fills in.
///
/// It displays as YAML and serialises in the same shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    /// How it is asked to save and end.
    pub stop: Stop,
    /// How long that may take.
    pub grace: Option<Duration>,
    /// How long it may take to notice the request.
    pub delay: Option<Duration>,
    /// Patterns of the files that it resumes from.
    pub saves: Vec<String>,
    /// Patterns of further files that belong to a save, but are also there without one.
    pub companions: Vec<String>,
    /// Patterns of the files that are neither saves nor results.
    pub scratch: Vec<String>,
    /// How a save is known to be whole.
    pub whole: Whole,
    /// The outputs that are cut back to the save.
    pub appends: Vec<Appended>,
    /// It has stopped with work left if any of these holds.
    pub stopped: Vec<Test>,
    /// It has finished if any of these holds.
    pub finished: Vec<Test>,
    /// A file that it writes in the place of its standard output.
    pub log: Option<String>,
    /// The pattern for the lines that tell of its progress.
    pub progress: Option<String>,
    /// The work that there is in all.
    pub total: Option<Total>,
    programs: Vec<String>,
    values: Vec<(String, Vec<Source>)>,
    needs: Vec<String>,
    refuse: Vec<Objection>,
    cannot: Vec<Objection>,
    start: Form,
    resume: Form,
    written: Printed,
}

/// How a program is asked to save and end.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// By the signal of this name, which is without `SIG`.
    Signal(&'static str),
    /// By making this file.
    File(String),
    /// By running this command.
    Command(Vec<String>),
    /// It cannot be asked, so it is ended by this signal just after its next save.
    AfterSave(&'static str),
}

impl Default for Stop {
    fn default() -> Self {
        Self::Signal("TERM")
    }
}

/// How a save is known to be whole, beyond that no process has it open and it has ceased to change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whole {
    /// Only a stop leaves a whole one.
    pub is_at_stop: bool,
    /// Files, each with a pattern that its last bytes must match.
    pub ends: Vec<(String, String)>,
    /// A command that must succeed.
    pub command: Option<Vec<String>>,
}

/// Files to which the program adds a record at each step.
#[derive(Clone, Debug, PartialEq)]
pub struct Appended {
    /// Their names, one on each line.
    pub files: String,
    /// A pattern for the start of a record, whose group is its step.
    pub record: String,
    /// The step of the save. Later records are cut off at a resume.
    pub step: String,
}

/// It holds if all of its parts do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Test {
    /// The exit status is one of these, unless there are none.
    pub status: Vec<u8>,
    /// The end of the output matches this pattern.
    pub output: Option<String>,
    /// The program has written this file.
    pub file: Option<String>,
    /// This command succeeds.
    pub command: Option<Vec<String>>,
}

/// The work that there is in all.
#[derive(Clone, Debug, PartialEq)]
pub enum Total {
    /// This number.
    Given(String),
    /// The group of this pattern, where the output last matches it.
    Output(String),
}

/// What keeps a recipe from a command, if all the values of `when` are known and none of `unless`.
#[derive(Clone, Debug, PartialEq)]
struct Objection {
    when: Vec<String>,
    unless: Vec<String>,
    say: String,
}

/// How the command and its input are changed.
#[derive(Clone, Debug, Default, PartialEq)]
struct Form {
    add: Vec<String>,
    command: Option<Vec<String>>,
    /// The file to derive from, in the place of the input.
    input: Option<String>,
    edit: Vec<Edit>,
}

/// Which recipe a job has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// That of a known program, if it is one.
    #[default]
    Auto,
    /// None.
    None,
    /// The one of this name that ships with qoe.
    Shipped(String),
    /// The user's own.
    #[serde(with = "as_yaml")]
    Own(Box<Recipe>),
}

mod as_yaml {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use super::Recipe;

    pub(super) fn serialize<S: Serializer>(recipe: &Recipe, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(recipe)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Box<Recipe>, D::Error> {
        let text = String::deserialize(from)?;
        Recipe::read("the job's recipe", text.as_bytes()).map(Box::new).map_err(de::Error::custom)
    }
}

impl Choice {
    /// What `word` means, unless it can only name a file.
    pub fn of_word(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase() {
            word if word == "none" => Some(Self::None),
            word if word == "auto" => Some(Self::Auto),
            word => Self::names().any(|name| name == word).then_some(Self::Shipped(word)),
        }
    }

    /// The names of the recipes that ship.
    pub fn names() -> impl Iterator<Item = &'static str> {
        SHIPPED.iter().map(|(name, _)| *name)
    }

    /// The recipes that are for a program in `command`, each with its name if it ships.
    pub fn candidates(&self, command: &CommandLine) -> Vec<(Option<&'static str>, &Recipe)> {
        static RECIPES: [OnceLock<Recipe>; SHIPPED.len()] = [const { OnceLock::new() }; _];
        let is_wanted = |name: &str, text: &str| match self {
            Self::Shipped(wanted) => name == wanted,
            Self::Auto => command.find(&programs_in(text)).is_some(),
            Self::None | Self::Own(_) => false,
        };
        if let Self::Own(recipe) = self {
            return vec![(None, recipe)];
        }
        let read =
            |text: &str| file::read("recipe", text.as_bytes(), false).expect("a test reads it");
        let wanted = SHIPPED.iter().zip(&RECIPES).filter(|((name, text), _)| is_wanted(name, text));
        wanted
            .map(|((name, text), recipe)| (Some(*name), recipe.get_or_init(|| read(text))))
            .collect()
    }

    pub(crate) fn print(&self) -> Option<Printed> {
        match self {
            Self::Auto => None,
            Self::None => Some(Printed::text("none")),
            Self::Shipped(name) => Some(Printed::text(name)),
            Self::Own(recipe) => Some(recipe.written.clone()),
        }
    }
}

impl Recipe {
    /// Reads a recipe from `source`, which errors call `file`, within the limits of [`crate::file::read`].
    ///
    /// # Errors
    /// At the first thing that is not YAML, is unknown, or could have no effect.
    pub fn read(file: &str, source: impl Read) -> Result<Self, PolicyError> {
        file::read(file, source, true)
    }

    /// Whether `bytes` are meant as a recipe and not as a policy: whether they have one of its keys.
    pub fn is_meant(bytes: &[u8]) -> bool {
        let is_shared = |name: &&str| crate::policy::KEYS.iter().any(|key| key.name == *name);
        let names = KEYS.iter().map(|key| key.name).filter(|name| !is_shared(name));
        crate::file::has_section(bytes, &Vec::from_iter(names))
    }

    /// A JSON Schema of the file, for editors. It checks keys and types, but not patterns.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> String {
        crate::file::json_schema("qoe recipe", KEYS)
    }

    /// Whether it passes a policy's `checkpoint.every` on to the program.
    pub fn takes_interval(&self) -> bool {
        self.to_string().contains("{every_")
    }
}

impl Serialize for Recipe {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(out)
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_saphyr::to_fmt_writer(f, self).map_err(|_| fmt::Error)
    }
}

#[test]
fn each_recipe_that_ships_is_valid_and_reads_back_equal() {
    for (name, text) in SHIPPED {
        let recipe = Recipe::read(name, text.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(programs_in(text), recipe.programs);
        assert_eq!(Recipe::read(name, recipe.to_string().as_bytes()).unwrap(), recipe);
    }
}

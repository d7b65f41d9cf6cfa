//! Recipes, and the commands and inputs that those which ship are fitted to.

use std::rc::Rc;

use rt_policy::recipe::{Choice, CommandLine, Context, Fit, Recipe, Setting};

use super::{first_line_and_rest, policy};
use crate::checks::{accepted, assert_plain};
use crate::seeds::files;

/// A folder in which every file has this content.
struct Folder(Rc<[u8]>);

impl Context for Folder {
    fn file(&self, _: &str) -> Option<Rc<[u8]>> {
        Some(self.0.clone())
    }

    fn variable(&self, _: &str) -> Option<String> {
        None
    }
}

/// Works out the commands of a first and a later try, and starts neither.
fn fits(choice: &Choice, line: &str, input: &[u8]) -> bool {
    let command = CommandLine::new(["sh", "-c", line].map(str::to_owned).into(), None);
    let (setting, folder) = (Setting { dir: "run".to_owned(), every: None }, Folder(input.into()));
    match choice.fit(&command, &setting, &folder) {
        Fit::None => false,
        Fit::Cannot(why) | Fit::Refused(why) => {
            assert_plain(why);
            false
        }
        Fit::Some(fitted) => {
            // A resume may need a value that only a real save has.
            accepted(fitted.command_for(true, &folder));
            accepted(fitted.command_for(false, &folder)).is_some()
        }
    }
}

pub(crate) fn recipe(bytes: &[u8]) -> bool {
    let read = |bytes: &[u8]| Recipe::read("recipe.yaml", bytes);
    let Some(recipe) = policy::file(bytes, read) else { return false };
    fits(&Choice::Own(Box::new(recipe)), "flow --case a.in < a.in", b"name = a\nrestart = no\n");
    true
}

/// Of those that ship, LAMMPS's would take most of the time.
pub(crate) fn recipes() -> Vec<Vec<u8>> {
    let mut recipes = files(&["recipes", "fuzz/seeds/recipe"]);
    recipes.retain(|recipe| recipe.len() < 4096);
    recipes
}

/// The first line is a command for the shell, and the rest is its input.
pub(crate) fn input(bytes: &[u8]) -> bool {
    let (line, input) = first_line_and_rest(bytes);
    fits(&Choice::Auto, &String::from_utf8_lossy(line), input)
}

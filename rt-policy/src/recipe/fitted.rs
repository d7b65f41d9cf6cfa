//! A recipe with the values of one command: [`Fitted`].

use std::time::Duration;

use rt_core::text::printable;

use super::values::{Regex, Values};
use super::{Choice, CommandLine, Context, Form, Objection, Recipe, edit};

/// What a recipe is told of a try.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// A folder for the files that the recipe itself brings about.
    pub dir: String,
    /// How often the program should save, if the user has said so.
    pub every: Option<Duration>,
}

/// Whether a command has a recipe.
#[derive(Debug)]
pub enum Fit {
    /// It has none.
    None,
    /// It has this one.
    Some(Box<Fitted>),
    /// It is of a known program, and cannot be resumed. The text says why, and what would help.
    Cannot(String),
    /// It must not be run, as the text says.
    Refused(String),
}

/// A recipe, a command, and the values that the one has found in the other.
#[derive(Clone, Debug)]
pub struct Fitted {
    /// The name of the recipe, if it ships.
    pub name: Option<&'static str>,
    /// The recipe.
    pub recipe: Recipe,
    /// The command as the user has given it.
    pub command: CommandLine,
    /// The place of the program among its words.
    pub program: usize,
    setting: Setting,
    values: Values,
}

impl Choice {
    /// Finds the recipe for `command`. One that the user has named must fit.
    pub fn fit(&self, command: &CommandLine, setting: &Setting, context: &dyn Context) -> Fit {
        for (name, recipe) in self.candidates(command) {
            let program =
                if recipe.programs.is_empty() { Some(0) } else { command.find(&recipe.programs) };
            let mut fitted = Fitted {
                name,
                recipe: recipe.clone(),
                command: command.clone(),
                program: program.unwrap_or(0),
                setting: setting.clone(),
                values: Values::default(),
            };
            let title = fitted.title();
            if program.is_none() {
                return Fit::Refused(format!(
                    "{title} is for `{}`, which is not the program of this command\n  help: give \
                     qoe the program itself, or write a recipe for your script",
                    printable(&recipe.programs[0])
                ));
            }
            fitted.read_values(context);
            let lacking = recipe.needs.iter().find(|name| fitted.values.get(name).is_none());
            let obstacle = match lacking {
                Some(_) if *self == Self::Auto => continue,
                Some(name) => Some(format!("it finds no `{name}` in the command or its input")),
                None if let Some(why) = fitted.objection(&recipe.refuse) => {
                    return Fit::Refused(format!("{title} refuses this command: {why}"));
                }
                None => fitted.obstacle(),
            };
            return match obstacle.map(|why| format!("{title} cannot resume this command: {why}")) {
                None => Fit::Some(Box::new(fitted)),
                Some(why) if *self == Self::Auto => Fit::Cannot(why),
                Some(why) => Fit::Refused(why),
            };
        }
        Fit::None
    }
}

impl Fitted {
    /// What messages call the recipe.
    pub fn title(&self) -> String {
        self.name.map_or("its recipe".to_owned(), |name| format!("the recipe {name}"))
    }

    /// Reads the values anew, as after a save has been put back.
    pub fn read_values(&mut self, context: &dyn Context) {
        let Setting { dir, every } = &self.setting;
        let seconds = every.map(|every| every.as_secs_f64());
        let built_in = [
            ("arguments", Some(self.command.words[self.program + 1..].join("\n"))),
            ("stdin", self.command.stdin.clone()),
            ("dir", Some(dir.clone())),
            ("copy", Some(format!("{dir}/input"))),
            ("every_s", seconds.map(|it| it.ceil().to_string())),
            ("every_min", seconds.map(|it| format!("{:.5}", it / 60.0))),
        ];
        let mut values = Values(built_in.map(|(name, value)| (name.to_owned(), value)).into());
        for (name, sources) in &self.recipe.values {
            let command = (&self.command, self.program);
            let value = sources.iter().find_map(|source| values.find(source, command, context));
            values.0.insert(name.clone(), value);
        }
        self.values = values;
    }

    fn objection(&self, objections: &[Objection]) -> Option<String> {
        let is_known = |name: &String| self.values.get(name).is_some();
        let holds =
            |it: &&Objection| it.when.iter().all(is_known) && !it.unless.iter().any(is_known);
        let say = &objections.iter().find(holds)?.say;
        let excerpt = |value: &str| printable(String::from_iter(value.trim().chars().take(80)));
        Some(self.values.fill_as(say, excerpt).as_ref().unwrap_or(say).trim_end().to_owned())
    }

    fn obstacle(&self) -> Option<String> {
        let Recipe { start, resume, saves, cannot, .. } = &self.recipe;
        if let Some(word) = self.command.diversion(self.program) {
            let help = "start qoe in the program's folder, and with one program";
            return Some(format!("it cannot follow `{}`\n  help: {help}", printable(word)));
        } else if self.command.shell_line().is_some() && start.add.len() + resume.add.len() > 0 {
            let help =
                "give `resume` a `command`, or put the line in a script that passes on \"$@\"";
            return Some(format!("it cannot add words to this line for the shell\n  help: {help}"));
        }
        let is_unknown = |template: &&String| self.text(template).is_none();
        self.objection(cannot).or_else(|| {
            let template = saves.iter().find(is_unknown)?;
            Some(format!("a value in `{}` is not known", printable(template)))
        })
    }

    /// The file that the program takes its problem from, if the recipe knows of one.
    pub fn input(&self) -> Option<&str> {
        self.values.get("input")
    }

    /// The folder for the recipe's own files.
    pub fn dir(&self) -> &str {
        &self.setting.dir
    }

    /// A text of the recipe with its values, if they are all known.
    pub fn text(&self, template: &str) -> Option<String> {
        self.values.fill(template)
    }

    /// The same for a pattern of file names, in which each value is as `escape` writes it.
    pub fn glob(&self, template: &str, escape: fn(&str) -> String) -> Option<String> {
        self.values.fill_as(template, escape)
    }

    /// The same for a regular expression.
    pub fn regex(&self, template: &str) -> Option<Regex> {
        self.values.regex(template)
    }

    /// The same for a command.
    pub fn words(&self, templates: &[String]) -> Option<Vec<String>> {
        templates.iter().map(|word| self.text(word)).collect()
    }

    /// Whether the user's own command has the option that resumes.
    pub fn resumes_by_itself(&self) -> bool {
        let first = self.recipe.resume.add.first();
        first.is_some_and(|it| self.command.words[self.program..].contains(it))
    }

    /// The user's command, without the words that resume if it has those too.
    pub fn command_without_resume(&self) -> CommandLine {
        let mut command = self.command.clone();
        if let Some(added) = self.words(&self.recipe.resume.add).filter(|it| !it.is_empty())
            && let Some(at) = command.words.windows(added.len()).rposition(|it| it == added)
        {
            command.words.drain(at..at + added.len());
        }
        command
    }

    /// The command for a try that `resumes` or not, and the copy of the input that it needs, with its path.
    ///
    /// # Errors
    /// If the input cannot be read, or a value that is needed is not known.
    #[expect(clippy::type_complexity, reason = "the documentation names the parts")]
    pub fn command_for(
        &self,
        resumes: bool,
        context: &dyn Context,
    ) -> Result<(CommandLine, Option<(String, Vec<u8>)>), String> {
        let unknown = |what: &str| format!("a value in `{}` is not known", printable(what));
        let (start, plain) = (&self.recipe.start, Form::default());
        let resume = if resumes { &self.recipe.resume } else { &plain };
        let (mut command, mut copy) = (self.command.clone(), None);
        if let Some(words) = &resume.command {
            command.words = self.words(words).ok_or_else(|| unknown(&words.join(" ")))?;
        }
        if resume.input.is_some() || start.edit.len() + resume.edit.len() > 0 {
            let source = resume.input.as_deref().unwrap_or("{input}");
            let source = self.text(source).ok_or_else(|| unknown(source))?;
            let text = context.file(&source).ok_or(format!("cannot read {source:?}"))?;
            let edits = resume.edit.iter().chain(&start.edit);
            let derived = edit::derive(&text, edits, &self.values).map_err(|it| unknown(&it))?;
            let path = self.values.get("copy").unwrap_or_default().to_owned();
            let places = command.words.iter_mut().skip(self.program + 1).chain(&mut command.stdin);
            places
                .filter(|it| Some(it.as_str()) == self.input())
                .for_each(|it| it.clone_from(&path));
            copy = Some((path, derived));
        }
        if resume.command.is_none() {
            self.words(&resume.add).ok_or_else(|| unknown(&resume.add.join(" ")))?;
            command.add(self.program, &start.add, false, |word| self.text(word));
            command.add(self.program, &resume.add, true, |word| self.text(word));
        }
        Ok((command, copy))
    }
}

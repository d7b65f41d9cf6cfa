//! The keys of a recipe, and how they are read.

use std::io::Read;

use super::edit::Edit;
use super::values::{self, BUILT_IN, Origin, Source};
use super::{Appended, Form, Objection, Recipe, Stop, Test, Total, Whole};
use crate::PolicyError;
use crate::error::{Fault, Parsed, quoted};
use crate::file::{self, Entry, Fields, Key, Node, Printed, Shape, check_quotes, choose, flag};
use crate::units::{parse_period, parse_work};

/// No list or mapping of a recipe is longer.
const MOST_ITEMS: usize = 200;

const SIGNALS: [&str; 9] = ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "XCPU", "KILL"];

const TEXT: Shape = Shape::AnyOf(&[Shape::Text("text"), Shape::Number, Shape::Flag]);
const TEXTS: Shape = Shape::AnyOf(&[TEXT, Shape::List(&TEXT)]);
const TESTS: Shape = Shape::AnyOf(&[Shape::Map(TEST), Shape::List(&Shape::Map(TEST))]);
const ONE_SOURCE: Shape = Shape::AnyOf(&[TEXT, Shape::Map(SOURCE)]);

const STOP: &[Key] = &[
    Key::new("signal", Shape::Text("TERM"), "The signal on which it saves and ends."),
    Key::new("file", Shape::Text("STOP"), "The file on which it saves and ends."),
    Key::new("command", TEXTS, "The command that has it save and end."),
    Key::new("after_save", Shape::Text("KILL"), "The signal that ends it after its next save."),
];

const TEST: &[Key] = &[
    Key::new("status", TEXTS, "The exit status is one of these."),
    Key::new("output", TEXT, "The last 64 KiB of the output match this pattern."),
    Key::new("file", TEXT, "The program has written this file."),
    Key::new("command", TEXTS, "This command succeeds."),
];

const WHOLE: &[Key] = &[
    Key::new("ends", Shape::Values(&TEXT), "Files, each with a pattern for its last bytes."),
    Key::new("command", TEXTS, "A command that succeeds if the save is whole."),
];

const SOURCE: &[Key] = &[
    Key::new("option", TEXTS, "The word after one of these options."),
    Key::new("variable", TEXT, "The value of this variable."),
    Key::new("in", TEXT, "What this file holds. The default is the input."),
    Key::new("of", TEXT, "This text."),
    Key::new("match", TEXT, "A pattern, of whose first match the first group is taken."),
    Key::new("except", TEXT, "Passes over the matches that match this pattern too."),
    Key::new("gives", TEXT, "What is taken instead, with {1} for the first group."),
    Key::new("minus", TEXT, "A whole number that is taken from it, but not below zero."),
    Key::new("all", Shape::Flag, "Takes every match, one on each line."),
];

const EDIT: &[Key] = &[
    Key::new("match", TEXT, "A pattern.").required(),
    Key::new("to", TEXT, "What replaces it, with {0} for itself and {line} for its line.")
        .required(),
    Key::new("before", TEXT, "It holds only before the line of this number."),
    Key::new("at", TEXT, "It holds only at the line of this number."),
];

const RESUME: &[Key] = &[
    Key::new("add", TEXTS, "Words to add to the command."),
    Key::new("edit", Shape::List(&Shape::Map(EDIT)), "Changes, made in a copy of the input."),
    Key::new("command", TEXTS, "Another command."),
    Key::new("input", TEXT, "The file that takes the place of the input."),
];
const START: &[Key] = RESUME.split_at(2).0;

const APPENDED: &[Key] = &[
    Key::new("files", TEXT, "Their names, one on each line.").required(),
    Key::new("record", TEXT, "A pattern for a record's start, whose group is its step.").required(),
    Key::new("step", TEXT, "The step of the save.").required(),
];

const OBJECTION: &[Key] = &[
    Key::new("when", TEXTS, "All of these values are known."),
    Key::new("unless", TEXTS, "None of these values is known."),
    Key::new("say", TEXT, "The cause and the remedy.").required(),
];

const TOTAL: &[Key] =
    &[Key::new("output", TEXT, "A pattern for the output, whose group is the total.").required()];

pub(crate) const KEYS: &[Key] = &[
    file::VERSION,
    Key::new(
        "stop",
        Shape::AnyOf(&[Shape::Text("after_save"), Shape::Map(STOP)]),
        "How it is asked to save and end. The default is SIGTERM.",
    ),
    Key::new("grace", Shape::Text("10min"), "How long a stop may take, before it is killed."),
    Key::new("delay", Shape::Text("20s"), "How long it may take to notice a request to stop."),
    Key::new("saves", TEXTS, "Patterns of the files that it resumes from."),
    Key::new("companions", TEXTS, "Further files of a save, which are also there without one."),
    Key::new("scratch", TEXTS, "Files that are neither saves nor results."),
    Key::new(
        "whole",
        Shape::AnyOf(&[Shape::Text("at_stop"), Shape::Map(WHOLE)]),
        "How a save is known to be whole.",
    ),
    Key::new("start", Shape::Map(START), "How the command is changed at every start."),
    Key::new("resume", Shape::Map(RESUME), "How it is changed further to resume."),
    Key::new("appends", Shape::List(&Shape::Map(APPENDED)), "Outputs to cut back at a resume."),
    Key::new("stopped", TESTS, "How it shows that it has stopped with work left."),
    Key::new("finished", TESTS, "How it shows that it has finished. The default is status 0."),
    Key::new("log", TEXT, "A file that it writes in the place of its standard output."),
    Key::new("progress", TEXT, "A regular expression for the lines that tell of progress."),
    Key::new("total", Shape::AnyOf(&[TEXT, Shape::Map(TOTAL)]), "The work that there is in all."),
    Key::new("programs", TEXTS, "The names of the program. One may end in `*`."),
    Key::new(
        "values",
        Shape::Values(&Shape::AnyOf(&[ONE_SOURCE, Shape::List(&ONE_SOURCE)])),
        "Names for what is read from the command and its input.",
    ),
    Key::new("needs", TEXTS, "The values without which it is not for this command."),
    Key::new("refuse", Shape::List(&Shape::Map(OBJECTION)), "Commands that must not be run."),
    Key::new("cannot", Shape::List(&Shape::Map(OBJECTION)), "Commands that it cannot resume."),
];

/// To compile the patterns takes most of the time, so they are checked only if the recipe `is_new`.
pub(super) fn read(name: &str, source: impl Read, is_new: bool) -> Result<Recipe, PolicyError> {
    file::read("recipe", name, source, |root, source| Reader::new(source, is_new).recipe(root))
}

impl Recipe {
    /// The recipe at `node` of a file with the text `source`.
    pub(crate) fn resolve(node: &Node, source: &str) -> Parsed<Self> {
        Reader::new(source, true).recipe(node)
    }
}

struct Reader<'a> {
    source: &'a str,
    checks_patterns: bool,
    /// The values that have been defined so far.
    names: Vec<String>,
}

/// Reads the value under `key`, if there is one.
fn optional<T>(
    fields: &Fields<'_>,
    key: &str,
    read: impl FnOnce(&Node) -> Parsed<T>,
) -> Parsed<Option<T>> {
    fields.get(key).map(|entry| read(&entry.node)).transpose()
}

/// Reads a list, or one item that stands for a list of it.
fn each<T>(node: &Node, read: impl FnMut(&Node) -> Parsed<T>) -> Parsed<Vec<T>> {
    node.items().unwrap_or(std::slice::from_ref(node)).iter().map(read).collect()
}

fn listed<T>(
    fields: &Fields<'_>,
    key: &str,
    read: impl FnMut(&Node) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    fields.section(key, |node| each(node, read))
}

/// The one entry among `keys` that `node` has, if any.
fn one_of<'a>(node: &'a Node, keys: &[&str]) -> Parsed<Option<&'a Entry>> {
    let mut given = node.entries().into_iter().flatten().filter(|it| keys.contains(&&*it.key));
    match (given.next(), given.next()) {
        (Some(first), Some(second)) => Err(second.blame(Fault::new(
            format!("`{}` and `{}` exclude each other", first.key, second.key),
            "remove one of them",
        ))),
        (first, _) => Ok(first),
    }
}

fn signal(text: &str) -> Parsed<&'static str> {
    let upper = text.to_ascii_uppercase();
    choose(upper.trim_start_matches("SIG"), "signal", &SIGNALS.map(|name| (name, name)))
}

impl<'a> Reader<'a> {
    fn new(source: &'a str, checks_patterns: bool) -> Self {
        Self { source, checks_patterns, names: BUILT_IN.map(str::to_owned).into() }
    }

    fn recipe(mut self, root: &Node) -> Parsed<Recipe> {
        let written = self.as_written(root)?;
        let fields = Fields::new(root, "the recipe", KEYS)?;
        let values = fields.section("values", |node| self.values(node))?;
        let paths = |key| listed(&fields, key, |node| self.path(node));
        let objections = |key| listed(&fields, key, |node| self.objection(node));
        let recipe = Recipe {
            stop: fields.section("stop", |node| self.stop(node))?,
            grace: fields.parse("grace", parse_period)?,
            delay: fields.parse("delay", parse_period)?,
            saves: paths("saves")?,
            companions: paths("companions")?,
            scratch: paths("scratch")?,
            whole: fields.section("whole", |node| self.whole(node))?,
            appends: listed(&fields, "appends", |node| self.appended(node))?,
            stopped: listed(&fields, "stopped", |node| self.test(node))?,
            finished: listed(&fields, "finished", |node| self.test(node))?,
            log: optional(&fields, "log", |node| self.path(node))?,
            progress: optional(&fields, "progress", |node| self.pattern(node, 0..=2))?,
            total: optional(&fields, "total", |node| self.total(node))?,
            programs: listed(&fields, "programs", |node| self.text(node))?,
            needs: listed(&fields, "needs", |node| self.name(node))?,
            refuse: objections("refuse")?,
            cannot: objections("cannot")?,
            start: fields.section("start", |node| self.form(node, "`start`", START))?,
            resume: fields.section("resume", |node| self.form(node, "`resume`", RESUME))?,
            values,
            written,
        };
        let has_saves = !recipe.saves.is_empty();
        for key in ["companions", "whole", "appends"] {
            fields.only_if(key, has_saves, "`saves`")?;
        }
        fields.only_if(
            "stop",
            has_saves || !matches!(recipe.stop, Stop::AfterSave(_)),
            "`saves`",
        )?;
        fields.only_if("total", recipe.progress.is_some(), "`progress`")?;
        Ok(recipe)
    }

    fn as_written(&self, node: &Node) -> Parsed<Printed> {
        let (items, entries) = (node.items(), node.entries());
        if items.map(<[_]>::len).max(entries.map(<[_]>::len)) > Some(MOST_ITEMS) {
            let cause = format!("there are more than {MOST_ITEMS} items here");
            return Err(node.blame(Fault::new(cause, "list fewer; `*` matches many files")));
        }
        Ok(match (node.verbatim(self.source), entries, items) {
            (None, Some(entries), _) => {
                let print = |it: &Entry| Ok((it.key.clone(), self.as_written(&it.node)?));
                Printed::Map(entries.iter().map(print).collect::<Parsed<_>>()?)
            }
            (None, _, Some(_)) => Printed::List(each(node, |item| self.as_written(item))?),
            _ => Printed::Text(self.text(node)?),
        })
    }

    fn text(&self, node: &Node) -> Parsed<String> {
        let text = node.spelt(self.source, "this key")?;
        check_quotes(&text).map_err(|fault| node.blame(fault))?;
        Ok(text)
    }

    fn name(&self, node: &Node) -> Parsed<String> {
        let name = self.text(node)?;
        self.check_name(&name).map_err(|fault| node.blame(fault))?;
        Ok(name)
    }

    fn check_name(&self, name: &str) -> Parsed<()> {
        match self.names.iter().any(|known| known == name) {
            true => Ok(()),
            false => Err(Fault::new(
                format!("there is no value {} at this point", quoted(name)),
                "define it under `values`, before any value that uses it",
            )),
        }
    }

    /// A text in which every `{name}` must be that of a value.
    fn template(&self, node: &Node) -> Parsed<String> {
        let text = self.text(node)?;
        let checked = values::names_in(&text).try_for_each(|name| self.check_name(name));
        checked.map_err(|fault| node.blame(fault))?;
        Ok(text)
    }

    fn path(&self, node: &Node) -> Parsed<String> {
        let path = self.text(node)?;
        let (cause, remedy) = if path.trim_matches(['.', '/', '*', ' ']).is_empty() {
            ("names no particular file", "write a name such as `state.ckp`, or `state-*.h5`")
        } else if path.starts_with('~') || path.contains('$') {
            ("is not expanded", "write the path out, or take a `variable` under `values`")
        } else {
            return self.template(node);
        };
        Err(node.blame(Fault::new(format!("{} {cause}", quoted(&path)), remedy)))
    }

    /// A regular expression with so many `groups`.
    fn pattern(&self, node: &Node, groups: std::ops::RangeInclusive<usize>) -> Parsed<String> {
        let text = self.text(node)?;
        if !self.checks_patterns {
            return Ok(text);
        }
        let sample =
            values::fill(&text, |name| self.check_name(name).ok().map(|()| Some("x".into())));
        let (cause, remedy) = match values::compile(&sample.unwrap_or_default()) {
            Ok(regex) if groups.contains(&(regex.captures_len() - 1)) => return Ok(text),
            Ok(regex) => (
                format!("this pattern cannot have {} groups", regex.captures_len() - 1),
                "put `(` and `)` around the number, and write any other group as `(?:...)`",
            ),
            Err(cause) => (
                format!("this is no pattern: {cause}"),
                r"write a regular expression in single quotes, such as 'step (\d+)'",
            ),
        };
        Err(node.blame(Fault::new(cause, remedy)))
    }

    fn any_pattern(&self, node: &Node) -> Parsed<String> {
        self.pattern(node, 0..=usize::MAX)
    }

    /// A list of the program and its arguments, or a line for the shell.
    fn command(&self, node: &Node) -> Parsed<Vec<String>> {
        let words = each(node, |word| self.text(word))?;
        let remedy = "write a list of the program and its arguments, or a line for the shell";
        match &words[..] {
            [] => Err(node.blame(Fault::new("the command is empty", remedy))),
            [line] if node.items().is_none() => {
                if values::names_in(line).any(|name| self.check_name(name).is_ok()) {
                    let cause = "the shell would take a value in this line for its own code";
                    return Err(node.blame(Fault::new(cause, "write the command as a list")));
                }
                Ok(["/bin/sh", "-c", line].map(str::to_owned).into())
            }
            _ => Ok(words),
        }
    }

    fn stop(&self, node: &Node) -> Parsed<Stop> {
        let help =
            "write `{ signal: TERM }`, `{ file: STOP }`, `{ command: [...] }` or `after_save`";
        match node.text() {
            Some(word) if word.eq_ignore_ascii_case("after_save") => {
                return Ok(Stop::AfterSave("TERM"));
            }
            Some(_) => return Err(node.mismatch("`stop`", "a way to stop", help)),
            None => Fields::new(node, "`stop`", STOP)?,
        };
        let Some(entry) = one_of(node, &["signal", "file", "command", "after_save"])? else {
            return Err(node.blame(Fault::new("`stop` is empty", help)));
        };
        Ok(match &*entry.key {
            "signal" => Stop::Signal(entry.parse(signal)?),
            "file" => Stop::File(self.path(&entry.node)?),
            "command" => Stop::Command(self.command(&entry.node)?),
            _ => Stop::AfterSave(entry.parse(signal)?),
        })
    }

    fn test(&self, node: &Node) -> Parsed<Test> {
        let fields = Fields::new(node, "a test", TEST)?;
        let status = |node: &Node| {
            let status = node.text().and_then(|text| text.parse().ok());
            status.ok_or_else(|| node.mismatch("`status`", "exit statuses", "write 0 to 255"))
        };
        let test = Test {
            status: listed(&fields, "status", status)?,
            output: optional(&fields, "output", |node| self.any_pattern(node))?,
            file: optional(&fields, "file", |node| self.path(node))?,
            command: optional(&fields, "command", |node| self.command(node))?,
        };
        if test == Test::default() {
            let remedy = "give it `status`, `output`, `file` or `command`";
            return Err(node.blame(Fault::new("this test is empty", remedy)));
        }
        Ok(test)
    }

    fn whole(&self, node: &Node) -> Parsed<Whole> {
        if let Some(word) = node.text() {
            let is_at_stop = choose(word, "word", &[("at_stop", true)]);
            return Ok(Whole {
                is_at_stop: is_at_stop.map_err(|it| node.blame(it))?,
                ..Whole::default()
            });
        }
        let fields = Fields::new(node, "`whole`", WHOLE)?;
        let ends = fields.section("ends", |node| {
            let remedy = "write them as in `state.ckp: 'END'`";
            let entries = node
                .entries()
                .ok_or_else(|| node.mismatch("`ends`", "files with patterns", remedy))?;
            entries.iter().map(|it| Ok((it.key.clone(), self.any_pattern(&it.node)?))).collect()
        })?;
        let command = optional(&fields, "command", |node| self.command(node))?;
        Ok(Whole { is_at_stop: false, ends, command })
    }

    fn appended(&self, node: &Node) -> Parsed<Appended> {
        let fields = Fields::new(node, "an item of `appends`", APPENDED)?;
        Ok(Appended {
            files: self.path(&fields.required("files").node)?,
            record: self.pattern(&fields.required("record").node, 1..=1)?,
            step: self.template(&fields.required("step").node)?,
        })
    }

    fn total(&self, node: &Node) -> Parsed<Total> {
        if node.text().is_none() {
            let fields = Fields::new(node, "`total`", TOTAL)?;
            return self.pattern(&fields.required("output").node, 1..=1).map(Total::Output);
        }
        let text = self.template(node)?;
        if values::names_in(&text).next().is_none() {
            parse_work(&text).map_err(|fault| node.blame(fault))?;
        }
        Ok(Total::Given(text))
    }

    fn objection(&self, node: &Node) -> Parsed<Objection> {
        let fields = Fields::new(node, "an objection", OBJECTION)?;
        Ok(Objection {
            when: listed(&fields, "when", |node| self.name(node))?,
            unless: listed(&fields, "unless", |node| self.name(node))?,
            say: self.text(&fields.required("say").node)?,
        })
    }

    fn form(&self, node: &Node, owner: &str, keys: &[Key]) -> Parsed<Form> {
        let fields = Fields::new(node, owner, keys)?;
        one_of(node, &["add", "command"])?;
        for key in ["edit", "input"] {
            fields.only_if(key, self.check_name("input").is_ok(), "the value `input`")?;
        }
        // `add: --from state.ckp` is two words, as it is in a shell.
        let add = fields.section("add", |node| match node.items() {
            Some(_) => each(node, |word| self.template(word)),
            None => Ok(self.template(node)?.split_whitespace().map(str::to_owned).collect()),
        })?;
        Ok(Form {
            add,
            command: optional(&fields, "command", |node| self.command(node))?,
            input: optional(&fields, "input", |node| self.path(node))?,
            edit: listed(&fields, "edit", |node| self.edit(node))?,
        })
    }

    fn edit(&self, node: &Node) -> Parsed<Edit> {
        let fields = Fields::new(node, "an edit", EDIT)?;
        Ok(Edit {
            pattern: self.any_pattern(&fields.required("match").node)?,
            to: self.text(&fields.required("to").node)?,
            before: optional(&fields, "before", |node| self.template(node))?,
            at: optional(&fields, "at", |node| self.template(node))?,
        })
    }

    fn values(&mut self, node: &Node) -> Parsed<Vec<(String, Vec<Source>)>> {
        let remedy = "write them as in `prefix: { option: --prefix }`";
        let entries =
            node.entries().ok_or_else(|| node.mismatch("`values`", "names with values", remedy))?;
        let mut all = Vec::new();
        for Entry { key, node, .. } in entries {
            if !values::is_name(key) || self.check_name(key).is_ok() || key == "line" {
                let cause = format!("{} cannot name a value", quoted(key));
                return Err(node.blame(Fault::new(cause, "choose another, of `a` to `z` and `_`")));
            }
            all.push((key.clone(), each(node, |node| self.source(node))?));
            self.names.push(key.clone());
        }
        Ok(all)
    }

    fn source(&self, node: &Node) -> Parsed<Source> {
        if node.text().is_some() {
            return Ok(Source::of(Origin::Text(self.template(node)?)));
        }
        let fields = Fields::new(node, "a value", SOURCE)?;
        let origin = match one_of(node, &["option", "variable", "in", "of"])? {
            Some(Entry { key, node, .. }) => match key.as_str() {
                "option" => Origin::Option(each(node, |node| self.text(node))?),
                "variable" => Origin::Variable(self.text(node)?),
                "in" => Origin::File(self.path(node)?),
                _ => Origin::Text(self.template(node)?),
            },
            None => {
                self.check_name("input").map_err(|fault| node.blame(fault))?;
                Origin::File("{input}".to_owned())
            }
        };
        for key in ["except", "gives", "all"] {
            fields.only_if(key, fields.get("match").is_some(), "`match`")?;
        }
        Ok(Source {
            origin,
            pattern: optional(&fields, "match", |node| self.any_pattern(node))?,
            except: optional(&fields, "except", |node| self.any_pattern(node))?,
            gives: optional(&fields, "gives", |node| self.text(node))?,
            minus: optional(&fields, "minus", |node| self.template(node))?,
            takes_all: fields.parse("all", flag)?.unwrap_or(false),
        })
    }
}

//! The keys and words that a section accepts, and the nearest one to a wrong name.

use super::node::{Entry, Node};
use crate::error::{Fault, Parsed, quoted};
use crate::units::parse_count;

/// The key `version`, for the top of a file. [`Fields::new`] refuses any version but 1.
pub const VERSION: Key =
    Key::new("version", Shape::Count(1), "The version of this format. The default is 1.");

const FLAGS: [(&str, bool); 6] =
    [("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)];

/// One key of a mapping.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// As it is written.
    pub name: &'static str,
    #[cfg_attr(not(feature = "schema"), expect(dead_code))]
    pub(super) shape: Shape,
    /// What an editor shows for it.
    #[cfg_attr(not(feature = "schema"), expect(dead_code))]
    pub(super) about: &'static str,
    pub(super) required: bool,
}

/// What a key holds, for the JSON Schema.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Text, such as this example.
    Text(&'static str),
    /// A whole number, from this one up.
    Count(u64),
    /// A whole number, or text such as this example.
    CountOrText(&'static str),
    /// Any number.
    Number,
    /// `true` or `false`.
    Flag,
    /// One of these words, in any letter case.
    Word(fn() -> Vec<&'static str>),
    /// A mapping with these keys.
    Map(&'static [Key]),
    /// Names of the user's choice, each with these keys. The label names the kind in the schema.
    Named(&'static str, fn() -> &'static [Key]),
    /// Names of the user's choice, each with such a value.
    Values(&'static Shape),
    /// A list of such values.
    List(&'static Shape),
    /// Any one of these.
    AnyOf(&'static [Shape]),
}

impl Key {
    /// An optional key. Editors show `about` for it.
    pub const fn new(name: &'static str, shape: Shape, about: &'static str) -> Self {
        Self { name, shape, about, required: false }
    }

    /// The same key, which a mapping must have.
    #[must_use]
    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

/// A mapping whose keys are all known, and whose required keys are all there.
#[derive(Debug)]
pub struct Fields<'a> {
    entries: &'a [Entry],
}

impl<'a> Fields<'a> {
    /// Checks `node` against `keys`. Messages call the mapping `owner`.
    ///
    /// # Errors
    /// If it is no mapping, is of another [`VERSION`], has an unknown key or lacks a required one.
    pub fn new(node: &'a Node, owner: &str, keys: &[Key]) -> Parsed<Self> {
        let known = || listed(keys.iter().map(|key| key.name));
        let Some(entries) = node.entries() else {
            let remedy = format!("write `key: value`, where the key is {}", known());
            return Err(node.mismatch(owner, "keys with values", remedy));
        };
        let fields = Self { entries };
        // First, since a later version will have keys that this one does not know.
        if keys.iter().any(|key| key.name == VERSION.name) {
            fields.parse(VERSION.name, check_version)?;
        }
        for entry in entries {
            let remedy = match keys.iter().find(|key| key.name == entry.key) {
                Some(_) => continue,
                None if entry.key.starts_with(char::is_whitespace) => {
                    "indent with plain spaces".to_owned()
                }
                None if entry.key.contains(':') => "put a space after the colon".to_owned(),
                None if entry.key.starts_with(|c: char| c.is_ascii_digit()) => {
                    "a comma ends a value here: write numbers as in `1000` or `1.5`".to_owned()
                }
                None => suggest(&entry.key, keys.iter().map(|key| key.name), &known()),
            };
            let cause = format!("unknown key {} in {owner}", quoted(&entry.key));
            return Err(entry.blame(Fault::new(cause, remedy)));
        }
        match keys.iter().find(|key| key.required && fields.get(key.name).is_none()) {
            Some(Key { name, .. }) => {
                Err(node
                    .blame(Fault::new(format!("{owner} has no `{name}`"), format!("add `{name}`"))))
            }
            None => Ok(fields),
        }
    }

    /// The entry of `name`, if there is one.
    pub fn get(&self, name: &str) -> Option<&'a Entry> {
        self.entries.iter().find(|entry| entry.key == name)
    }

    /// The entry of a key that the table marks as required.
    pub(crate) fn required(&self, name: &str) -> &'a Entry {
        self.get(name).expect("`Fields::new` refuses a mapping without a required key")
    }

    /// Reads the scalar under `name`, if there is one.
    ///
    /// # Errors
    /// If it is no scalar, or `parse` refuses it. The fault has its place.
    pub fn parse<T>(&self, name: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(name).map(|entry| entry.parse(parse)).transpose()
    }

    /// Reads the section under `name`, or gives its defaults.
    pub(crate) fn section<T: Default>(
        &self,
        name: &str,
        read: impl FnOnce(&'a Node) -> Parsed<T>,
    ) -> Parsed<T> {
        self.get(name).map_or_else(|| Ok(T::default()), |entry| read(&entry.node))
    }

    /// Refuses the key `name` unless `has_effect`, for which it `needs` another setting.
    pub(crate) fn only_if(&self, name: &str, has_effect: bool, needs: &str) -> Parsed<()> {
        match self.get(name) {
            Some(entry) if !has_effect => Err(entry.blame(Fault::new(
                format!("`{name}` has no effect without {needs}"),
                format!("set {needs}, or remove `{name}`"),
            ))),
            _ => Ok(()),
        }
    }
}

fn check_version(text: &str) -> Parsed<()> {
    if parse_count(text) == Ok(1) {
        return Ok(());
    }
    Err(Fault::new(
        format!("this is version {} of the format", quoted(text)),
        "this qoe reads version 1; a later version needs a later qoe",
    ))
}

/// Reads `true`, `yes` or `on`, and `false`, `no` or `off`, in any letter case.
///
/// # Errors
/// For any other word.
pub fn flag(text: &str) -> Parsed<bool> {
    choose(text, "answer", &FLAGS)
}

/// The meaning of `text` among `words`, in any letter case. Messages call it a `kind`.
///
/// # Errors
/// If it is none of them. The remedy names the nearest.
pub fn choose<T: Clone>(text: &str, kind: &str, words: &[(&str, T)]) -> Parsed<T> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    found.map(|(_, meaning)| meaning.clone()).ok_or_else(|| {
        let names = || words.iter().map(|(word, _)| *word);
        let remedy = suggest(text, names(), &listed(names()));
        Fault::new(format!("unknown {kind} {}", quoted(text)), remedy)
    })
}

/// The word that [`choose`] reads as `meaning`.
pub(crate) fn word_for<T: PartialEq>(meaning: &T, words: &[(&'static str, T)]) -> &'static str {
    let found = words.iter().find(|(_, candidate)| candidate == meaning);
    found.expect("each table of words covers its type").0
}

/// Names the nearest of `names`, and `all` of them too unless it is close.
fn suggest<'a>(wrong: &str, names: impl Iterator<Item = &'a str>, all: &str) -> String {
    let wrong = wrong.chars().take(64).collect::<String>().to_lowercase();
    let scored = names.map(|name| (strsim::jaro_winkler(&wrong, name), name));
    match scored.reduce(|best, next| if next.0 > best.0 { next } else { best }) {
        Some((score, name)) if score > 0.85 => format!("did you mean `{name}`?"),
        Some((score, name)) if score > 0.5 => format!("the nearest is `{name}`; use {all}"),
        _ => format!("use {all}"),
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}

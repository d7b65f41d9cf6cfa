//! What a recipe reads from a command and its files, and how that is filled into its texts: [`Values`].

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

pub use regex::bytes::Regex;
use regex::bytes::{Captures, RegexBuilder};

use super::CommandLine;

/// The values that every recipe has.
pub(super) const BUILT_IN: [&str; 6] =
    ["arguments", "stdin", "dir", "copy", "every_s", "every_min"];

/// The most that a pattern may take once it is compiled, in bytes.
const LARGEST_PATTERN: usize = 256 << 10;

/// What is around a command. A relative path is from the folder in which that runs.
pub trait Context {
    /// What the file holds, if it can be read.
    fn file(&self, path: &str) -> Option<Rc<[u8]>>;

    /// The value that the program will find in the variable.
    fn variable(&self, name: &str) -> Option<String>;
}

/// One place where a value may be found.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Source {
    pub(super) origin: Origin,
    pub(super) pattern: Option<String>,
    pub(super) except: Option<String>,
    pub(super) gives: Option<String>,
    pub(super) minus: Option<String>,
    pub(super) takes_all: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Origin {
    Text(String),
    Option(Vec<String>),
    Variable(String),
    File(String),
}

impl Source {
    pub(super) fn of(origin: Origin) -> Self {
        Self { origin, pattern: None, except: None, gives: None, minus: None, takes_all: false }
    }
}

/// Patterns match bytes, since inputs come in any encoding. `^` and `$` match at each line.
pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(pattern);
    let built =
        builder.unicode(false).multi_line(true).crlf(true).size_limit(LARGEST_PATTERN).build();
    // The lines before the last draw the pattern again.
    built.map_err(|it| it.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c == '_')
}

/// The names that stand in braces.
pub(super) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let inner = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    inner.filter(|name| is_name(name))
}

/// Replaces each `{name}` that `look_up` knows of, and gives nothing if one of them has no value. What is
/// filled in is not looked at again.
pub(super) fn fill_bytes(
    template: &str,
    look_up: impl Fn(&str) -> Option<Option<Vec<u8>>>,
) -> Option<Vec<u8>> {
    let mut pieces = template.split('{');
    let mut filled = Vec::from(pieces.next()?);
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((look_up(name)?, rest))) {
            Some((value, rest)) => filled.extend(value?.iter().chain(rest.as_bytes())),
            None => filled.extend(b"{".iter().chain(piece.as_bytes())),
        }
    }
    Some(filled)
}

/// As [`fill_bytes`], for text.
pub(super) fn fill(
    template: &str,
    look_up: impl Fn(&str) -> Option<Option<String>>,
) -> Option<String> {
    let filled = fill_bytes(template, |name| look_up(name).map(|it| it.map(String::into_bytes)));
    filled.map(|bytes| text(&bytes))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Each name of a recipe, with its value if that is known.
#[derive(Clone, Debug, Default)]
pub(super) struct Values(pub(super) BTreeMap<String, Option<String>>);

impl Values {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }

    /// Fills a template, with each value as `escape` writes it.
    pub(super) fn fill_as(&self, template: &str, escape: fn(&str) -> String) -> Option<String> {
        fill(template, |name| self.0.get(name).map(|value| value.as_deref().map(escape)))
    }

    pub(super) fn fill(&self, template: &str) -> Option<String> {
        self.fill_as(template, str::to_owned)
    }

    pub(super) fn regex(&self, template: &str) -> Option<Regex> {
        compile(&self.fill_as(template, regex::escape)?).ok()
    }

    /// Fills a template in which `{0}` is a match, `{1}` its first group and `{line}` its `line`.
    pub(super) fn expand(&self, template: &str, groups: &Captures, line: usize) -> Option<Vec<u8>> {
        fill_bytes(template, |name| match name.parse() {
            Ok(number) => Some(Some(groups.get(number).map_or(&[][..], |it| it.as_bytes()).into())),
            Err(_) if name == "line" => Some(Some(line.to_string().into())),
            Err(_) => self.0.get(name).map(|value| value.clone().map(String::into_bytes)),
        })
    }

    /// What `source` gives, for a command whose program is its word number `at`.
    pub(super) fn find(
        &self,
        source: &Source,
        command: (&CommandLine, usize),
        context: &dyn Context,
    ) -> Option<String> {
        let found = self.look_up(source, command, context)?;
        let Some(minus) = &source.minus else { return Some(found) };
        Some(found.parse::<u64>().ok()?.saturating_sub(self.fill(minus)?.parse().ok()?).to_string())
    }

    fn look_up(
        &self,
        source: &Source,
        (command, at): (&CommandLine, usize),
        context: &dyn Context,
    ) -> Option<String> {
        let file;
        let whole: Cow<[u8]> = match &source.origin {
            Origin::Text(template) => self.fill(template)?.into_bytes().into(),
            Origin::Option(names) => command.option(at, names)?.as_bytes().into(),
            Origin::Variable(name) => context.variable(name)?.into_bytes().into(),
            Origin::File(path) => {
                file = context.file(&self.fill(path)?)?;
                file[..].into()
            }
        };
        let Some(pattern) = &source.pattern else { return Some(text(&whole)) };
        let (regex, except) =
            (self.regex(pattern)?, source.except.as_ref().and_then(|it| self.regex(it)));
        let is_excepted = |it: &Captures| except.as_ref().is_some_and(|no| no.is_match(&it[0]));
        let usual = if regex.captures_len() > 1 { "{1}" } else { "{0}" };
        let mut found =
            regex.captures_iter(&whole).filter(|it| !is_excepted(it)).filter_map(|it| {
                Some(text(&self.expand(source.gives.as_deref().unwrap_or(usual), &it, 0)?))
            });
        let first = found.next()?;
        Some(if source.takes_all { found.fold(first, |all, it| all + "\n" + &it) } else { first })
    }
}

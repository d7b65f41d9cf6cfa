//! What is wrong with a policy, where, and what to do about it.

use std::fmt;

use rt_core::text::printable;
pub(crate) use rt_core::text::{is_printable, quoted};

/// The most characters of the user's text that a message repeats on either side of a fault.
const CONTEXT: usize = 60;

/// A line and a column, both from 1. Columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Place {
    pub(crate) fn line_in(self, text: &str) -> Option<&str> {
        // YAML ends a line at a lone carriage return too.
        text.lines().flat_map(|line| line.split('\r')).nth(self.line - 1)
    }
}

/// What is wrong, and what to do about it. It becomes a [`PolicyError`] once its file is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    cause: String,
    remedy: String,
    place: Option<Place>,
}

/// A value that has been read, or the [`Fault`] in it.
pub type Parsed<T> = Result<T, Fault>;

impl Fault {
    /// Says what is wrong, and what to do about it.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), place: None }
    }

    /// Adds `another` thing that the user may write to the remedy.
    pub(crate) fn or(self, another: &str) -> Self {
        Self { remedy: format!("{} (or write {another})", self.remedy), ..self }
    }

    pub(crate) fn at(self, place: Option<Place>) -> Self {
        Self { place, ..self }
    }

    pub(crate) fn in_file(self, file: &str, text: &str) -> PolicyError {
        let excerpt = self.place.and_then(|place| Excerpt::new(text, place));
        PolicyError(Box::new(Details {
            file: printable(file),
            cause: printable(self.cause),
            remedy: printable(self.remedy),
            place: self.place,
            excerpt,
        }))
    }
}

/// The part of a line around a fault, and how far into it the fault starts.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    text: String,
    offset: usize,
}

impl Excerpt {
    fn new(text: &str, place: Place) -> Option<Self> {
        let line = place.line_in(text)?;
        let skipped = (place.column - 1).saturating_sub(CONTEXT);
        let mut rest = line.chars().skip(skipped);
        let before = printable(String::from_iter(rest.by_ref().take(place.column - 1 - skipped)));
        let after = printable(String::from_iter(rest.by_ref().take(CONTEXT)));
        let before = if skipped > 0 { format!("...{before}") } else { before };
        let cut = if rest.next().is_some() { "..." } else { "" };
        Some(Self { offset: before.chars().count(), text: format!("{before}{after}{cut}") })
    }
}

/// Why a policy, or a file that is read like one, was refused. All of its text is safe to write to a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    file: String,
    cause: String,
    remedy: String,
    place: Option<Place>,
    excerpt: Option<Excerpt>,
}

impl PolicyError {
    /// The name under which the file was read.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// The line of the fault, from 1, or `None` if the file as a whole is at fault.
    pub fn line(&self) -> Option<usize> {
        self.0.place.map(|place| place.line)
    }

    /// The column of the fault, in characters from 1.
    pub fn column(&self) -> Option<usize> {
        self.0.place.map(|place| place.column)
    }

    /// What is wrong, in one line.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What to do about it, in one line.
    pub fn remedy(&self) -> &str {
        &self.0.remedy
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, cause, remedy, place, excerpt } = &*self.0;
        match place {
            Some(Place { line, column }) => writeln!(f, "{file}:{line}:{column}: {cause}")?,
            None => writeln!(f, "{file}: {cause}")?,
        }
        if let (Some(place), Some(Excerpt { text, offset })) = (place, excerpt) {
            let margin = format!("line {}", place.line);
            writeln!(f, "  {margin} | {text}")?;
            writeln!(f, "  {} | {}^", " ".repeat(margin.len()), " ".repeat(*offset))?;
        }
        write!(f, "  help: {remedy}")
    }
}

impl std::error::Error for PolicyError {}

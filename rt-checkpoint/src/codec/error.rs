//! Errors that say where in the state they arose.

use std::fmt::{self, Display};
use std::io;

use rt_core::text::printable;

use super::format::MAX_DEPTH;

/// Why a state could not be encoded or decoded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The sink's or the source's own error.
    #[error(transparent)]
    Io(io::Error),
    /// A value that cannot be saved, does not fit its type, or is damaged. The path is empty for
    /// the state as a whole.
    #[error("{}{message}", if path.is_empty() { String::new() } else { format!("`{path}`: ") })]
    Value { path: String, message: String, kind: Kind },
}

/// What is wrong with a value, as far as callers act on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It is a lock that is held.
    Locked,
    /// Its type's own code has refused it, perhaps for the lengths of its parts.
    OfTheType,
    /// It has come back from a trial as another value.
    Changed,
    Other,
}

/// One step from a container to a value in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// A field or a variant.
    Name(String),
    Index(u64),
    /// A map's key, as JSON.
    Key(String),
    /// The entry of a map at this position, when its key is not at hand.
    Entry(u64),
    /// Some element or entry.
    Any,
}

impl Step {
    pub(super) fn name(name: &str) -> Self {
        Self::Name(name.to_owned())
    }

    /// The step for a key in JSON. One like a name is shown as a field, since that is what it is
    /// under `#[serde(flatten)]`.
    pub(super) fn key(json: &str) -> Self {
        let text = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or("");
        let is_name = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_name { Self::name(text) } else { Self::Key(json.to_owned()) }
    }
}

/// Writes steps, outermost first, as in `particles[3].mass`.
pub(super) fn path<'a>(steps: impl Iterator<Item = &'a Step>) -> String {
    let text: String = steps
        .map(|step| match step {
            Step::Name(name) => format!(".{name}"),
            Step::Index(index) => format!("[{index}]"),
            Step::Key(key) => format!("[{key}]"),
            Step::Entry(position) => format!("[#{position}]"),
            Step::Any => "[*]".to_owned(),
        })
        .collect();
    text.strip_prefix('.').unwrap_or(&text).to_owned()
}

/// Makes text from a state fit for a message. Of a long path, both ends say the most.
fn abridged(text: &str) -> String {
    const KEPT_AT_EACH_END: usize = 200;
    let head = text.floor_char_boundary(KEPT_AT_EACH_END);
    let tail = text.ceil_char_boundary(text.len().saturating_sub(KEPT_AT_EACH_END)).max(head);
    let gap = if head < tail { "…" } else { "" };
    printable([&text[..head], gap, &text[tail..]].concat())
}

/// The error inside the codec. It is one pointer wide, and gathers its path while it unwinds, so
/// that success costs nothing.
#[derive(Clone, Debug)]
pub(super) struct Fault(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    kind: Kind,
    /// Innermost first.
    steps: Vec<Step>,
}

impl Fault {
    #[cold]
    pub(super) fn new(message: impl Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            kind: Kind::Other,
            steps: Vec::new(),
        }))
    }

    #[cold]
    pub(super) fn of(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    #[cold]
    pub(super) fn damaged(what: impl Display) -> Self {
        Self::new(format_args!("the saved state is damaged: {what}"))
    }

    #[cold]
    pub(super) fn too_deep() -> Self {
        Self::new(format_args!(
            "the state nests more than {MAX_DEPTH} levels deep; keep a long chain in a Vec instead"
        ))
    }

    #[cold]
    pub(super) fn within(mut self, step: Step) -> Self {
        self.0.steps.push(step);
        self
    }

    #[cold]
    pub(super) fn within_name(self, name: &str) -> Self {
        self.within(Step::name(name))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let path = abridged(&path(fault.0.steps.iter().rev()));
        Self::Value { path, message: abridged(&fault.0.message), kind: fault.0.kind }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Error::from(self.clone()).fmt(f)
    }
}

impl std::error::Error for Fault {}

impl serde::ser::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        // serde's buffer has no other way to say what it cannot read.
        let message = message.to_string();
        let is_serdes = message.contains("did not match any variant")
            || message.ends_with("128 is not supported");
        Self::new(message).of(if is_serdes { Kind::Other } else { Kind::OfTheType })
    }

    fn invalid_type(saved: serde::de::Unexpected<'_>, expected: &dyn serde::de::Expected) -> Self {
        Self::new(format_args!("saved as {saved}, but the program expects {expected}"))
    }

    fn invalid_length(len: usize, expected: &dyn serde::de::Expected) -> Self {
        Self::new(format_args!("saved with {len} items, but the program expects {expected}"))
            .of(Kind::OfTheType)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new("not saved, but the program expects this field; give it #[serde(default)]")
            .within_name(field)
    }

    fn unknown_field(field: &str, _expected: &'static [&'static str]) -> Self {
        Self::new(format_args!("saved, but {UNREAD_FIELD}")).within_name(field)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format_args!(
            "saved as the variant `{variant}`, but the program expects one of `{}`; if it was \
             renamed, add #[serde(alias = \"{variant}\")]",
            expected.join("`, `")
        ))
    }
}

pub(super) const UNREAD_FIELD: &str = "the program reads no such field; if it was renamed, give it \
                                       #[serde(alias)] with this name";

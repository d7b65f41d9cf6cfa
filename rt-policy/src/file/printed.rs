//! A policy on its way out, in the shape of the file.

use serde::ser::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Printed {
    Text(String),
    Count(u64),
    Flag(bool),
    List(Vec<Printed>),
    Map(Vec<(String, Printed)>),
}

impl Default for Printed {
    fn default() -> Self {
        Self::Map(Vec::new())
    }
}

impl Printed {
    /// A mapping of the entries that have a value, in the order given.
    pub(crate) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Option<Self>)>) -> Self {
        let present = entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Self::Map(present.collect())
    }

    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn unless_empty(self) -> Option<Self> {
        match &self {
            Self::List(items) if items.is_empty() => None,
            Self::Map(entries) if entries.is_empty() => None,
            _ => Some(self),
        }
    }
}

impl Serialize for Printed {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => out.serialize_str(text),
            Self::Count(count) => out.serialize_u64(*count),
            Self::Flag(flag) => out.serialize_bool(*flag),
            Self::List(items) => out.collect_seq(items),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

//! A YAML value that knows where it was written.

use std::fmt;
use std::ops::Range;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

use crate::error::{Fault, Parsed, Place, quoted};

/// A scalar, a list or a mapping, with its place in the file.
#[derive(Debug)]
pub struct Node {
    value: Value,
    place: Option<Place>,
    /// Its bytes in the file.
    span: Option<Range<usize>>,
}

/// A key of a mapping, and its value.
#[derive(Debug)]
pub struct Entry {
    /// The key, as it is written.
    pub key: String,
    place: Option<Place>,
    /// The value.
    pub node: Node,
}

/// Scalars stay text, because only the key says what `2` or `no` means.
#[derive(Debug)]
enum Value {
    Empty,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

impl Node {
    /// Places `fault` at this value.
    pub fn blame(&self, fault: Fault) -> Fault {
        fault.at(self.place)
    }

    /// The text of a scalar, without the space around it.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    /// Gives each decimal number back its spelling in `source`, the text of its file. The parser has made
    /// `7` of `007`, which may be a name, and `1` of `1.000`, which may be a thousand.
    pub(super) fn respell(&mut self, source: &str) {
        match &mut self.value {
            Value::Empty => {}
            Value::List(items) => items.iter_mut().for_each(|item| item.respell(source)),
            Value::Map(entries) => entries.iter_mut().for_each(|entry| entry.node.respell(source)),
            Value::Text(text) => {
                let is_decimal = |spelt: &&str| {
                    spelt.chars().all(|c| c.is_ascii_digit() || c == '.')
                        && spelt.parse::<f64>().is_ok_and(|number| text.parse() == Ok(number))
                };
                let spelt = self.span.clone().and_then(|span| source.get(span));
                if let Some(spelt) = spelt.filter(is_decimal) {
                    spelt.clone_into(text);
                }
            }
        }
    }

    /// A scalar as it is spelt in `source`, the text of its file: `1.0` and `007` stay as they are.
    #[cfg(feature = "share")]
    pub(crate) fn verbatim<'a>(&'a self, source: &'a str) -> Option<&'a str> {
        let is_word = |word: &&str| {
            !word.is_empty()
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-._~".contains(c))
        };
        let word = self.span.clone().and_then(|span| source.get(span)).filter(is_word);
        match &self.value {
            Value::Text(text) if text.contains('\n') => Some(text),
            Value::Text(text) => word.or(Some(text)),
            Value::Empty => word.filter(|word| *word == "~" || word.eq_ignore_ascii_case("null")),
            _ => None,
        }
    }

    /// The same, if a program could be given it. Messages call it `owner`.
    #[cfg(feature = "share")]
    pub(crate) fn spelt(&self, source: &str, owner: &str) -> Parsed<String> {
        let remedy = "write one value, in quotes if it has a colon or a bracket";
        let text = self.verbatim(source).ok_or_else(|| self.mismatch(owner, "text", remedy))?;
        let (problem, remedy) = if text.contains('\0') {
            ("has a NUL character, which no program can be given", "remove it")
        } else if text.contains(char::REPLACEMENT_CHARACTER) {
            ("is not valid UTF-8", "save the file as UTF-8")
        } else {
            return Ok(text.to_owned());
        };
        Err(self.blame(Fault::new(format!("{} {problem}", quoted(text)), remedy)))
    }

    /// The entries of a mapping. A key with nothing under it has none.
    pub fn entries(&self) -> Option<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            Value::Empty => Some(&[]),
            _ => None,
        }
    }

    /// The items of a list. A key with nothing under it has none.
    pub fn items(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            Value::Empty => Some(&[]),
            _ => None,
        }
    }

    /// The fault of finding this value where `owner` takes something else.
    pub fn mismatch(&self, owner: &str, takes: &str, remedy: impl Into<String>) -> Fault {
        let found = match &self.value {
            Value::Empty => "nothing".to_owned(),
            Value::Text(text) => quoted(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        self.blame(Fault::new(format!("{owner} takes {takes}, but has {found}"), remedy))
    }
}

impl Entry {
    /// Places `fault` at the key.
    pub fn blame(&self, fault: Fault) -> Fault {
        fault.at(self.place)
    }

    /// Reads the value, which must be a scalar, and places any fault at it.
    pub(crate) fn parse<T>(&self, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<T> {
        let Some(text) = self.node.text() else {
            let remedy = "write one value after the colon, or remove the key";
            return Err(self.blame(self.node.mismatch(&quoted(&self.key), "one value", remedy)));
        };
        parse(text).map_err(|fault| self.node.blame(fault))
    }
}

/// The parser gives line 0 for a place that it does not know.
pub(super) fn place(location: Location) -> Option<Place> {
    let (line, column) = (location.line() as usize, location.column() as usize);
    (line > 0).then_some(Place { line, column: column.max(1) })
}

/// Keeps `Deserialize` off [`Node`], which is public, since only our YAML parser can supply one.
pub(super) struct Located(pub(super) Node);

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Behind an alias, the text to mend is at the anchor.
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        let span = defined.span().byte_offset().zip(defined.span().byte_len());
        let span = span.map(|(start, length)| start as usize..(start + length) as usize);
        Ok(Self(Node { value, place: place(defined), span }))
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E: de::Error>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(Value::Text(scalar.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a mapping")
    }

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_i128: i128, visit_u64: u64);
    visit_as_text!(visit_u128: u128, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Empty)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Located(item)) = list.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, Located(node))) = map.next_entry::<Spanned<String>, _>()? {
            entries.push(Entry { key: key.value, place: place(key.defined), node });
        }
        Ok(Value::Map(entries))
    }
}

//! Reads the values of a scenario at one point of its sweep, where `$name` stands for a value.

use std::cell::Cell;

use rt_core::Fraction;
use rt_core::text::quoted;
use rt_policy::amount;
pub(super) use rt_policy::file::flag;
use rt_policy::file::{Entry, Fault, Fields, Key, Node, Parsed, choose};

use crate::model::Span;

/// One value of one name of the sweep.
pub(super) struct Binding<'a> {
    pub(super) name: &'a str,
    pub(super) text: &'a str,
    /// Where it is written.
    pub(super) node: &'a Node,
    pub(super) is_used: &'a Cell<bool>,
}

/// A value of the file. Messages call it by its `key`.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) key: &'a str,
    pub(super) node: &'a Node,
    bindings: &'a [Binding<'a>],
}

/// A mapping whose keys are all known.
pub(super) struct Section<'a> {
    pub(super) fields: Fields<'a>,
    pub(super) node: &'a Node,
    bindings: &'a [Binding<'a>],
}

impl<'a> Value<'a> {
    pub(super) fn new(key: &'a str, node: &'a Node, bindings: &'a [Binding<'a>]) -> Self {
        Self { key, node, bindings }
    }

    /// Reads a scalar. A fault in a swept value is placed in the sweep.
    pub(super) fn parse<T>(self, parse: impl FnOnce(&str) -> Parsed<T>) -> Parsed<T> {
        let Some(text) = self.node.text() else {
            let remedy = "write one value after the colon, or remove the key";
            return Err(self.node.mismatch(&quoted(self.key), "one value", remedy));
        };
        let Some(name) = text.strip_prefix('$').filter(|it| it.starts_with(char::is_alphabetic))
        else {
            return parse(text).map_err(|fault| self.node.blame(fault));
        };
        let names = Vec::from_iter(self.bindings.iter().map(|it| (it.name, it)));
        let binding = named(name, "name of the sweep", "sweep", &names);
        let binding = binding.map_err(|fault| self.node.blame(fault))?;
        binding.is_used.set(true);
        parse(binding.text).map_err(|fault| binding.node.blame(fault))
    }

    /// Checks a mapping against `keys`. Messages call it `owner`.
    pub(super) fn section_of(self, owner: &str, keys: &[Key]) -> Parsed<Section<'a>> {
        let fields = Fields::new(self.node, owner, keys)?;
        Ok(Section { fields, node: self.node, bindings: self.bindings })
    }

    pub(super) fn section(self, keys: &[Key]) -> Parsed<Section<'a>> {
        self.section_of(&quoted(self.key), keys)
    }

    pub(super) fn is_scalar(self) -> bool {
        self.node.text().is_some()
    }

    /// The items of a list that is not empty, or a scalar as the only item.
    pub(super) fn one_or_more(self) -> Parsed<Vec<Self>> {
        match self.node.items() {
            _ if self.is_scalar() => Ok(vec![self]),
            Some(items @ [_, ..]) => Ok(items.iter().map(|node| Self { node, ..self }).collect()),
            _ => Err(self.node.mismatch(&quoted(self.key), "one or more values", "write `[a, b]`")),
        }
    }
}

impl<'a> Section<'a> {
    pub(super) fn get(&self, key: &str) -> Option<Value<'a>> {
        self.fields.get(key).map(|entry| self.value(entry))
    }

    fn value(&self, entry: &'a Entry) -> Value<'a> {
        Value::new(&entry.key, &entry.node, self.bindings)
    }

    /// Reads the scalar under `key`, if there is one.
    pub(super) fn parse<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(key).map(|value| value.parse(parse)).transpose()
    }

    /// Replaces `setting` with the scalar under `key`, if there is one.
    pub(super) fn set<T>(
        &self,
        setting: &mut T,
        key: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Parsed<()> {
        if let Some(parsed) = self.parse(key, parse)? {
            *setting = parsed;
        }
        Ok(())
    }

    /// The mapping under `key`, if there is one.
    pub(super) fn section(&self, key: &str, keys: &[Key]) -> Parsed<Option<Self>> {
        self.get(key).map(|value| value.section(keys)).transpose()
    }

    /// The mappings in the list under `key`. Messages call each `owner`.
    pub(super) fn list(&self, key: &str, owner: &str, keys: &[Key]) -> Parsed<Vec<Self>> {
        let Some(value) = self.get(key) else { return Ok(Vec::new()) };
        let mismatch = || value.node.mismatch(&quoted(key), "a list", "start each item with `- `");
        let items = value.node.items().ok_or_else(mismatch)?;
        items.iter().map(|node| Value { node, ..value }.section_of(owner, keys)).collect()
    }

    /// The values under `key` by names of the user's choice, of which there may be `most`.
    pub(super) fn names(&self, key: &str, most: usize) -> Parsed<Vec<Value<'a>>> {
        let Some(entry) = self.fields.get(key) else { return Ok(Vec::new()) };
        let mismatch =
            || entry.node.mismatch(&quoted(key), "names with values", "write `name: value`");
        let entries = entry.node.entries().ok_or_else(mismatch)?;
        if entries.len() > most {
            let cause = format!("{} has more than {most} names", quoted(key));
            return Err(entry.blame(Fault::new(cause, "list fewer")));
        }
        // Names are looked up in any letter case.
        for (index, entry) in entries.iter().enumerate() {
            if entries[..index].iter().any(|it| it.key.eq_ignore_ascii_case(&entry.key)) {
                let cause = format!("the name {} is used twice", quoted(&entry.key));
                return Err(entry.blame(Fault::new(cause, "give each its own name")));
            }
        }
        Ok(entries.iter().map(|entry| self.value(entry)).collect())
    }

    /// Places `fault` at `key`, or at this mapping if it has no such key.
    pub(super) fn blame(&self, key: &str, fault: Fault) -> Fault {
        match self.fields.get(key) {
            Some(entry) => entry.blame(fault),
            None => self.node.blame(fault),
        }
    }
}

/// The meaning of `text` among `names`, which the user has listed under `key`.
pub(super) fn named<T: Clone>(text: &str, kind: &str, key: &str, names: &[(&str, T)]) -> Parsed<T> {
    if names.is_empty() {
        return Err(Fault::new(
            format!("unknown {kind} {}", quoted(text)),
            format!("add it to `{key}`"),
        ));
    }
    choose(text, kind, names)
}

/// Reads a whole number from `least` to `most`.
pub(super) fn count(least: u64, most: u64) -> impl Fn(&str) -> Parsed<u64> + Copy {
    move |text| match amount::count(text) {
        Ok(count) if (least..=most).contains(&count) => Ok(count),
        _ => Err(Fault::new(
            format!("{} is not a whole number from {least} to {most}", quoted(text)),
            "write one in that range, with no unit or separator",
        )),
    }
}

pub(super) fn bytes(text: &str) -> Parsed<u64> {
    // The largest amount stands for no limit.
    Ok(amount::size(text)?.get().min(u64::MAX - 1))
}

pub(super) fn rate(text: &str) -> Parsed<u64> {
    Ok(amount::rate(text)?.get())
}

pub(super) fn share(text: &str) -> Parsed<Fraction> {
    Ok(amount::percentage(text)?)
}

pub(super) fn time(text: &str) -> Parsed<Span> {
    let time = Span::from(amount::time(text)?);
    let too_long = || Fault::new(format!("{} is over 100 years", quoted(text)), "write less");
    (time <= Span::CENTURY).then_some(time).ok_or_else(too_long)
}

/// Reads the MIPS of a core.
pub(super) fn power(text: &str) -> Parsed<u64> {
    let lower = text.to_ascii_lowercase();
    let number = lower.strip_suffix("mips").and_then(|it| amount::count(it.trim_end()).ok());
    number.filter(|mips| (1..=1_000_000).contains(mips)).ok_or_else(|| {
        let remedy = "write a whole number from 1 to 1000000 with its unit, such as `2500 MIPS`";
        Fault::new(format!("{} is not the power of a core", quoted(text)), remedy)
    })
}

pub(super) fn price(text: &str) -> Parsed<f64> {
    text.parse().ok().filter(|price| (0.0..=1e9).contains(price)).ok_or_else(|| {
        let remedy =
            "write a number from 0 to 1000000000, with a point and no currency, as in `0.40`";
        Fault::new(format!("{} is not a price", quoted(text)), remedy)
    })
}

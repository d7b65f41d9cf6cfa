//! The amounts and names of a jobs file.

use std::collections::HashSet;

use rt_core::{Bytes, Cores, Unit};

use crate::error::{Fault, Parsed, quoted};
use crate::file::{Entry, Fields, Key, Printed};
use crate::share::Bounds;
use crate::share::needs::{cores, hundredths};
use crate::units::{Written, parse_cores};

const MAX_NAME: usize = 64;

/// CPU or memory.
pub(super) trait Amount: Copy + PartialOrd {
    fn parse(text: &str) -> Parsed<Self>;
    fn written(self) -> String;

    fn print(self) -> Printed {
        Printed::Text(self.written())
    }

    /// Reads an amount that is at most `most`, which messages call `name`.
    fn parse_up_to(text: &str, most: Option<Self>, name: &str) -> Parsed<Self> {
        match (Self::parse(text)?, most) {
            (amount, Some(most)) if amount > most => Err(Fault::new(
                format!("{} is more than {name}, which is {}", quoted(text), most.written()),
                format!("lower it, or raise {name}"),
            )),
            (amount, _) => Ok(amount),
        }
    }
}

impl Amount for Cores {
    fn parse(text: &str) -> Parsed<Self> {
        match parse_cores(text)? {
            cpu if cpu.get() >= 0.01 => Ok(cores(hundredths(cpu))),
            _ => Err(Fault::new(
                format!("{} is too little CPU", quoted(text)),
                "write at least `1%`",
            )),
        }
    }

    fn written(self) -> String {
        match hundredths(self) {
            100 => "1 core".to_owned(),
            part @ ..100 => format!("{part}%"),
            _ => format!("{} cores", self.get()),
        }
    }
}

impl Amount for Bytes {
    fn parse(text: &str) -> Parsed<Self> {
        match Bytes::new(Unit::Bytes.parse(text)?) {
            memory if memory >= Bytes::mib(1) => Ok(memory),
            _ => Err(Fault::new(
                format!("{} is too little memory", quoted(text)),
                "write at least `1MiB`",
            )),
        }
    }

    fn written(self) -> String {
        Unit::Bytes.exact(self.get())
    }
}

/// Reads `{ min, max }`, or one amount for both. A bound that is left out stays as in `default`.
pub(super) fn read_bounds<T: Amount>(
    entry: &Entry,
    keys: &[Key],
    default: Bounds<T>,
    budget: Option<T>,
) -> Parsed<Bounds<T>> {
    if entry.node.text().is_some() {
        let amount = entry.parse(|text| T::parse_up_to(text, budget, "the budget"))?;
        return Ok(Bounds { min: amount, max: Some(amount) });
    }
    let fields = Fields::new(&entry.node, &quoted(&entry.key), keys)?;
    let max = fields.parse("max", T::parse)?;
    let min = fields.parse("min", |text| {
        T::parse_up_to(text, max, "`max`").and(T::parse_up_to(text, budget, "the budget"))
    })?;
    // What is written here counts for more than what is inherited.
    let min = min.or(max.filter(|max| *max < default.min)).unwrap_or(default.min);
    Ok(Bounds { min, max: max.or(default.max.map(|max| if max < min { min } else { max })) })
}

pub(super) fn print_bounds<T: Amount>(bounds: Bounds<T>) -> Printed {
    Printed::map([("min", Some(bounds.min.print())), ("max", bounds.max.map(T::print))])
}

/// Reads a name that is safe for a folder, a command line and a label, and that is not `taken`.
pub(super) fn read_name(
    entry: &Entry,
    source: &str,
    taken: &mut HashSet<String>,
) -> Parsed<String> {
    let name = entry.node.spelt(source, "`name`")?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let (problem, remedy) = if name.len() > MAX_NAME {
        ("is too long", &*format!("use at most {MAX_NAME} characters"))
    } else if name.is_empty() || name.starts_with(['-', '.']) || !name.chars().all(is_plain) {
        (
            "cannot be used",
            "use a to z, digits, `_`, `-` and `.`, and start with neither of the last two",
        )
    } else if !taken.insert(name.clone()) {
        ("is used twice", "give each its own name")
    } else {
        return Ok(name);
    };
    Err(entry.node.blame(Fault::new(format!("the name {} {problem}", quoted(&name)), remedy)))
}

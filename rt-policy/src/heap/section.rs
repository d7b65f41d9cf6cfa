//! The `heap` section.

use rt_core::{Bytes, Fraction, Unit};

use super::matrix::{Matrix, RATIOS, Row, SHARES};
use crate::error::{Fault, Parsed, quoted};
use crate::file::{Entry, Fields, Key, Node, Printed, Shape, choose};
use crate::units::{Written, parse_fraction, print_percent};

const ROW: Shape = Shape::AnyOf(&[Shape::List(&Shape::Number), Shape::Text("-10 -10 -5 0 0 0")]);

pub(crate) const KEYS: &[Key] = &[
    Key::new(
        "resize",
        Shape::AnyOf(&[Shape::Word(|| named().map(|(word, _)| word).into()), Shape::List(&ROW)]),
        "The rule that sizes each heap, or a matrix of 7 rows of 6 percentages. The default is auto.",
    ),
    Key::new("min", Shape::Text("50MiB"), "The lowest limit of a heap. The default is 50MiB."),
    Key::new(
        "max",
        Shape::Text("350MiB"),
        "The highest limit of a heap. The default is half of the memory that is free.",
    ),
    Key::new(
        "max_slowdown",
        Shape::Text("10%"),
        "How much longer than with a heap at `max` the program may take, for `resize: auto`. The default is 10%.",
    ),
    Key::new(
        "time_price",
        Shape::Text("10MiB"),
        "The memory that 1% of the run time is worth, for `resize: balancer`. The default is 10MiB.",
    ),
];

const DEFAULT_MIN: Bytes = Bytes::mib(50);
const DEFAULT_SLOWDOWN: f64 = 0.1;
const DEFAULT_PRICE: Bytes = Bytes::mib(10);

/// An entry of a matrix multiplies the limit by at most 11.
const MAX_ENTRY: f64 = 1000.0;

/// How each of a program's heaps is sized.
#[derive(Clone, Debug, PartialEq)]
pub struct HeapPolicy {
    /// The rule.
    pub resize: HeapRule,
    /// The lowest limit that the rule may choose.
    pub min: Bytes,
    /// The highest, which is at least `min`. `None` leaves it to the machine.
    pub max: Option<Bytes>,
    /// What a supervisor lets all heaps hold together. No file sets it.
    pub ceiling: Option<Bytes>,
}

/// What chooses a heap's limit.
#[derive(Clone, Debug, PartialEq)]
pub enum HeapRule {
    /// Always the maximum. This is the baseline for yield.
    Fixed,
    /// A factor from this matrix, after each collection.
    Matrix(Box<Matrix>),
    /// The square-root rule of MemBalancer.
    Balancer {
        /// The memory that 1% of the run time is worth.
        time_price: Bytes,
    },
    /// The smallest limit that keeps the program within a slowdown.
    Auto {
        /// How much longer than under [`Self::Fixed`] the program may take.
        max_slowdown: Fraction,
    },
}

fn auto() -> HeapRule {
    HeapRule::Auto { max_slowdown: Fraction::clamped(DEFAULT_SLOWDOWN) }
}

fn named() -> [(&'static str, HeapRule); 7] {
    let matrix = |matrix| HeapRule::Matrix(Box::new(matrix));
    [
        ("fixed", HeapRule::Fixed),
        ("m0", matrix(Matrix::M0)),
        ("m1", matrix(Matrix::M1)),
        ("m2", matrix(Matrix::M2)),
        ("m3", matrix(Matrix::M3)),
        ("balancer", HeapRule::Balancer { time_price: DEFAULT_PRICE }),
        ("auto", auto()),
    ]
}

impl HeapRule {
    /// Each rule that has a name, with its default settings. `fixed` comes first.
    pub fn all() -> impl Iterator<Item = Self> {
        named().into_iter().map(|(_, rule)| rule)
    }

    /// Its name in a policy, or `matrix` for one that is written out.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Balancer { .. } => "balancer",
            Self::Auto { .. } => "auto",
            _ => named().iter().find(|(_, rule)| rule == self).map_or("matrix", |(name, _)| name),
        }
    }

    fn read(entry: &Entry) -> Parsed<Self> {
        match entry.node.items().filter(|rows| !rows.is_empty()) {
            Some(rows) => read_matrix(entry, rows).map(|matrix| Self::Matrix(Box::new(matrix))),
            None => entry.parse(|text| {
                choose(text, "heap rule", &named())
                    .map_err(|fault| fault.or("a list of the 7 rows of a matrix"))
            }),
        }
    }

    fn print(&self) -> Printed {
        let row = |row: &Row| Printed::Text(row.map(|entry| entry.to_string()).join(" "));
        match (self, self.name()) {
            (Self::Matrix(matrix), "matrix") => Printed::List(matrix.0.iter().map(row).collect()),
            (_, name) => Printed::text(name),
        }
    }
}

impl Default for HeapPolicy {
    fn default() -> Self {
        Self { resize: auto(), min: DEFAULT_MIN, max: None, ceiling: None }
    }
}

impl HeapPolicy {
    pub(crate) fn read(node: &Node) -> Parsed<Self> {
        let fields = Fields::new(node, "`heap`", KEYS)?;
        let mut resize = fields.get("resize").map_or_else(|| Ok(auto()), HeapRule::read)?;
        fields.only_if("max_slowdown", resize.name() == "auto", "`resize: auto`")?;
        fields.only_if("time_price", resize.name() == "balancer", "`resize: balancer`")?;
        if let Some(max_slowdown) = fields.parse("max_slowdown", parse_slowdown)? {
            resize = HeapRule::Auto { max_slowdown };
        }
        if let Some(time_price) = fields.parse("time_price", parse_size)? {
            resize = HeapRule::Balancer { time_price };
        }
        let max = fields.parse("max", parse_size)?;
        let min = fields.parse("min", |text| match (parse_size(text)?, max) {
            (min, Some(max)) if min > max => Err(Fault::new(
                format!("a `min` of {} is above the `max` of {max}", quoted(text)),
                "lower `min`, or raise `max`",
            )),
            (min, _) => Ok(min),
        })?;
        let min = min.unwrap_or(DEFAULT_MIN.min(max.unwrap_or(DEFAULT_MIN)));
        Ok(Self { resize, min, max, ceiling: None })
    }

    pub(crate) fn print(&self) -> Printed {
        let size = |size: Bytes| Unit::Bytes.print(size.get());
        let setting = match self.resize {
            HeapRule::Auto { max_slowdown } => {
                ("max_slowdown", Some(Printed::Text(print_percent(max_slowdown.get()))))
            }
            HeapRule::Balancer { time_price } => ("time_price", Some(size(time_price))),
            _ => ("", None),
        };
        Printed::map([
            ("resize", Some(self.resize.print())),
            ("min", Some(size(self.min))),
            ("max", self.max.map(size)),
            setting,
        ])
    }
}

pub(crate) fn parse_size(text: &str) -> Parsed<Bytes> {
    match Unit::Bytes.parse(text)? {
        0 => Err(Fault::new(format!("{} is no memory", quoted(text)), "write a size above zero")),
        size => Ok(Bytes::new(size)),
    }
}

fn parse_slowdown(text: &str) -> Parsed<Fraction> {
    Some(parse_fraction(text)?).filter(|share| share.get() > 0.0).ok_or_else(|| {
        let cause = format!("a slowdown of {} leaves nothing to trade for memory", quoted(text));
        Fault::new(cause, "write a share above `0%`, or use `resize: fixed`")
    })
}

fn read_matrix(entry: &Entry, rows: &[Node]) -> Parsed<Matrix> {
    let rows: Vec<Row> = rows.iter().map(read_row).collect::<Parsed<_>>()?;
    if rows.as_flattened().iter().all(|entry| (0.1..=2.0).contains(entry)) {
        let cause = "the matrix seems to hold factors, and its entries are changes in percent";
        return Err(entry.blame(Fault::new(cause, "write 0.9 as -10, 1 as 0, and 1.25 as 25")));
    }
    let cause = format!("the matrix has {} rows", rows.len());
    rows.try_into().map(Matrix).map_err(|_| {
        let remedy = format!("give it 7, for {}% of the time spent collecting", listed(&SHARES));
        entry.blame(Fault::new(cause, remedy))
    })
}

/// A row is a list, or numbers with spaces between them as in a printed table.
fn read_row(row: &Node) -> Parsed<Row> {
    let remedy = || format!("give it 6 numbers, for {}% of the heap live", listed(&RATIOS));
    let entries: Vec<f64> = match (row.text(), row.items()) {
        (Some(text), _) => {
            let entries =
                text.split_whitespace().map(|it| parse_entry(it.trim_end_matches([',', ';'])));
            entries.collect::<Parsed<_>>().map_err(|fault| row.blame(fault))?
        }
        (_, Some(items)) => {
            let read = |item: &Node| match item.text() {
                Some(text) => parse_entry(text).map_err(|fault| item.blame(fault)),
                None => Err(item.mismatch("a row of the matrix", "numbers", remedy())),
            };
            items.iter().map(read).collect::<Parsed<_>>()?
        }
        _ => return Err(row.mismatch("a row of the matrix", "numbers", remedy())),
    };
    let cause = format!("this row of the matrix has {} entries", entries.len());
    entries.try_into().map_err(|_| row.blame(Fault::new(cause, remedy())))
}

fn parse_entry(text: &str) -> Parsed<f64> {
    // A table that is pasted from a paper has a typographic minus or a dash.
    let number =
        text.trim_end_matches('%').trim_end().replace(['\u{2212}', '\u{2013}'], "-").parse().ok();
    number.filter(|percent| -100.0 < *percent && *percent <= MAX_ENTRY).ok_or_else(|| {
        Fault::new(
            format!("{} is not a change that a limit can take", quoted(text)),
            format!(
                "write a percentage above -100 and at most {MAX_ENTRY}, as in `[-10, 2.5, ...]`"
            ),
        )
    })
}

fn listed(grid: &[f64]) -> String {
    grid.iter().map(f64::to_string).collect::<Vec<_>>().join(", ")
}

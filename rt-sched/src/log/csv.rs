//! Jobs in a table with our own columns.

use std::collections::HashMap;
use std::path::Path;

use rt_core::Bytes;

use super::dates::{Dates, Reading};
use super::slurm::is_unknown;
use super::tally::{Entry, Row, Tally};
use crate::input::names::{CORES, MEMORY};
use crate::input::{self, Column, Each, Error, PriceColumn, Table, has_title, key, quoted};
use crate::model::{Job, Resources, Span, Start, Time};

const SUBMIT: &[&str] = &[
    "submit",
    "submit time",
    "submitted",
    "arrival",
    "arrival time",
    "submission",
    "submission time",
];
const RUNTIME: &[&str] = &["runtime", "duration", "elapsed", "run"];
const START: &[&str] = &["start", "start time", "started", "begin"];
const END: &[&str] = &["end", "end time", "ended", "finish", "finish time", "finished"];

pub(super) fn is_header(line: &str) -> bool {
    has_title(line, &[SUBMIT, RUNTIME, CORES].concat())
}

/// Whether `line` has a title that `sacct` never writes.
pub(super) fn has_own_title(line: &str) -> bool {
    has_title(line, &["runtime", "duration", "cores"])
}

pub(super) fn read(
    path: &Path,
    text: String,
    dates: Dates,
    tally: &mut Tally,
) -> Result<(), Error> {
    let known = [&["submit", "runtime", "cores"], SUBMIT, RUNTIME, CORES].concat();
    let table = Table::parse(path.display(), &text, &known)?;
    drop(text);
    let mut reader = Reader::new(&table, dates)?;
    table.rows().try_for_each(|row| tally.add(Some(row.line()), reader.row(row)))?;
    tally.ignored = table.ignored(&reader.columns());
    tally.time_notes = reader.dates.notes();
    tally.images = reader.sizes;
    Ok(())
}

/// The columns that say how long a job ran.
#[derive(Clone, Copy)]
enum Length {
    Runtime(Column),
    Between(Column, Column),
}

struct Reader<'table> {
    submit: Column,
    length: Length,
    cores: Column,
    nodes: Option<Column>,
    estimate: Option<Column>,
    memory: Option<Column>,
    price: Option<PriceColumn>,
    deadline: Option<Column>,
    reserved: Option<Column>,
    latest: Option<Column>,
    immediate: Option<Column>,
    preemptable: Option<Column>,
    urgent: Option<Column>,
    profile: Option<Column>,
    /// The columns of an image's name and size.
    image: Option<(Column, Column)>,
    images: HashMap<&'table str, u32>,
    sizes: Vec<Bytes>,
    dates: Dates,
    /// Whether the instants are dates, once one has been read.
    has_dates: Option<bool>,
}

impl<'table> Reader<'table> {
    fn new(table: &Table, mut dates: Dates) -> Result<Self, Error> {
        let submit = table.require(SUBMIT)?;
        let length = match table.column(RUNTIME)? {
            Some(runtime) => Length::Runtime(runtime),
            None => match table.column(START)?.zip(table.column(END)?) {
                Some((start, end)) => Length::Between(start, end),
                None => {
                    return Err(table.error(
                        "there is no column `runtime`",
                        "add it, or the columns `start` and `end`",
                    ));
                }
            },
        };
        dates.learn_order(table.rows().flat_map(|row| table.columns().map(move |it| row.text(it))));
        Ok(Self {
            submit,
            length,
            cores: table.require(CORES)?,
            nodes: table.column(&["nodes", "hosts"])?,
            estimate: table.column(&["estimate", "time limit", "requested time"])?,
            memory: table.column(MEMORY)?,
            price: table.prices(|title| key(title).contains("price"))?,
            deadline: table.column(&["deadline"])?,
            reserved: table.column(&["reserved start"])?,
            latest: table.column(&["latest start"])?,
            immediate: table.column(&["immediate"])?,
            preemptable: table.column(&["preemptable", "preemptible"])?,
            urgent: table.column(&["urgent"])?,
            profile: table.column(&["profile"])?,
            image: match table.column(&["image"])? {
                Some(name) => Some((name, table.require(&["image size"])?)),
                None => None,
            },
            images: HashMap::new(),
            sizes: Vec::new(),
            dates,
            has_dates: None,
        })
    }

    fn columns(&self) -> Vec<Option<Column>> {
        let (first, last) = match self.length {
            Length::Runtime(runtime) => (runtime, runtime),
            Length::Between(start, end) => (start, end),
        };
        let required = [self.submit, first, last, self.cores].map(Some);
        let (price, units) = (self.price.map(|it| it.column), self.price.and_then(|it| it.units));
        let needs = [self.nodes, self.estimate, self.memory, self.profile];
        let times = [self.deadline, self.reserved, self.latest];
        let terms = [price, units, self.immediate, self.preemptable, self.urgent];
        let (image, size) = self.image.unzip();
        [&required[..], &needs, &times, &terms, &[image, size]].concat()
    }

    /// A date, or a time from any origin that the whole table shares.
    fn instant(&mut self, row: input::Row, column: Column) -> Result<Reading, Error> {
        let text = row.text(column);
        let from_origin = || row.time(column).map(|it| Reading::exactly(Time::at(it.into())));
        if let Some(Ok(time)) = (self.has_dates == Some(false)).then(from_origin) {
            return Ok(time);
        }
        let date = self.dates.read(text)?;
        let remedy = "write every instant as in 2026-03-02 09:00:00, or every one as in 90min";
        let instant = match date.map_or_else(from_origin, Ok) {
            Err(_) if !text.is_empty() => {
                let remedy = format!(
                    "{remedy}; bare numbers need a unit in the title, which is `(d)` for a spreadsheet's dates"
                );
                return Err(row.refuse(column, "is no date or time that qoe can read", &remedy));
            }
            instant => instant?,
        };
        if *self.has_dates.get_or_insert(date.is_some()) != date.is_some() {
            return Err(row.error("dates are mixed with times from an origin", remedy));
        }
        Ok(instant)
    }

    fn row(&mut self, row: input::Row<'table>) -> Result<Row, Error> {
        let submitted = Some(self.instant(row, self.submit)?);
        let (start, end, runtime) = match self.length {
            Length::Runtime(column) => (None, None, Some(row.time(column)?.into())),
            Length::Between(start, _) if is_unknown(row.text(start)) => {
                return Ok(Row::Skip("never started"));
            }
            Length::Between(_, end) if is_unknown(row.text(end)) => {
                return Ok(Row::Skip("still running"));
            }
            Length::Between(start, end) => {
                (Some(self.instant(row, start)?), Some(self.instant(row, end)?), None)
            }
        };
        let [submit, _, start, end] = self.dates.settle([submitted, None, start, end], runtime);
        if ![submit, start, end].iter().flatten().is_sorted() {
            let cause = "this job ends before it starts, or starts before it is submitted";
            return Err(row.error(cause, "mend or remove the row"));
        }
        let (submit, between) = (submit.unwrap_or_default(), start.zip(end).map(|it| it.1 - it.0));
        let entry = self.entry(row, submit, runtime.or(between).unwrap_or_default())?;
        Ok(Row::Job(Entry { wait: start.map(|start| start - submit), ..entry }))
    }

    fn entry(&mut self, row: input::Row<'table>, submit: Time, work: Span) -> Result<Entry, Error> {
        let (deadline, reserved, latest) = (self.deadline, self.reserved, self.latest);
        let mut instant = |column| {
            row.optional(column, |row, column| self.instant(row, column).map(Reading::earliest))
        };
        let (deadline, reserved, latest) =
            (instant(deadline)?, instant(reserved)?, instant(latest)?);
        let is_immediate = row.optional(self.immediate, input::Row::flag)?.unwrap_or(false);
        let refuse = |cause| Err(row.error(cause, "mend the row, or empty one of the cells"));
        let start = match (reserved, latest.or(reserved)) {
            (Some(_), _) if is_immediate => {
                return refuse("this job is both reserved and immediate");
            }
            (Some(earliest), _) if earliest < submit => {
                return refuse("the reserved start is before the submission");
            }
            (Some(earliest), Some(latest)) if earliest <= latest => {
                Start::Reserved { earliest, latest }
            }
            (Some(_), _) => return refuse("the latest start is before the reserved start"),
            (None, Some(_)) => return refuse("there is a latest start, but no reserved start"),
            (None, None) if is_immediate => Start::Immediate,
            (None, None) => Start::BestEffort,
        };
        let plain = Job::new(submit, Span::ZERO, Resources::ZERO);
        let mut terms = plain.terms().clone();
        (terms.start, terms.deadline, terms.image) = (start, deadline, self.image(row)?);
        let (cores, nodes) =
            (row.cores(self.cores)?.get(), row.optional(self.nodes, input::Row::count)?);
        if let Some(prices) = self.price.filter(|it| !row.text(it.column).is_empty()) {
            let price = prices.read(row)?;
            let parts = match price.each {
                Some(Each::Core) => cores,
                Some(Each::Node) => nodes.ok_or_else(|| {
                    row.error(
                        "the price is for a node, and this job states no nodes",
                        "give them in a column `nodes`",
                    )
                })? as f64,
                None => 1.0,
            };
            terms.price =
                price.amount * parts * price.hours.map_or(1.0, |hours| work.as_hours() / hours);
        }
        terms.preemptable = row.optional(self.preemptable, input::Row::flag)?.unwrap_or(true);
        terms.is_urgent = row.optional(self.urgent, input::Row::flag)?.unwrap_or(false);
        terms.kind = row.optional(self.profile, profile)?.unwrap_or(0);
        Ok(Entry {
            submit,
            work,
            estimate: row.optional(self.estimate, input::Row::time)?.map(Span::from),
            cores,
            memory: row.optional(self.memory, input::Row::size)?.map_or(0, Bytes::get),
            nodes,
            terms: (terms != *plain.terms()).then(|| Box::new(terms)),
            ..Entry::default()
        })
    }

    fn image(&mut self, row: input::Row<'table>) -> Result<Option<u32>, Error> {
        let Some((name, size)) = self.image.filter(|(name, _)| !row.text(*name).is_empty()) else {
            return Ok(None);
        };
        let name = row.text(name);
        let Some(&image) = self.images.get(name) else {
            self.sizes.push(row.size(size)?);
            self.images.insert(name, self.sizes.len() as u32 - 1);
            return Ok(self.images.get(name).copied());
        };
        match row.optional(Some(size), input::Row::size)? {
            Some(size) if size != self.sizes[image as usize] => {
                let cause = format!("the image {} had another size above", quoted(name));
                Err(row.error(cause, "give it one size, or another name"))
            }
            _ => Ok(Some(image)),
        }
    }
}

/// The kind of a job, as [`crate::reserve`] takes it.
fn profile(row: input::Row, column: Column) -> Result<u32, Error> {
    let mut kinds = (1..).zip(["constant", "falling", "rising"]);
    let (kind, _) =
        kinds.find(|it| it.1.eq_ignore_ascii_case(row.text(column))).ok_or_else(|| {
            let cause = format!("{} is no profile", quoted(row.text(column)));
            row.error(cause, "write `constant`, `falling` or `rising`")
        })?;
    Ok(kind)
}

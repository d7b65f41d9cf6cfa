//! A table of jobs and their needs.

use std::path::Path;

use rt_core::{Bytes, Cores};
use rt_policy::amount;
use rt_policy::share::headroom::Spread;

use super::Problem;
use crate::colocate::Tracks;
use crate::input::names::{CORES, DISK, GPUS, MEMORY, NETWORK};
use crate::input::{Column, Error, Limit, Row, Table, quoted, read_text};
use crate::model::millionths;

const NAME: [&str; 8] = ["name", "job", "job name", "id", "job id", "item", "task", "vm"];
const COUNT: [&str; 4] = ["count", "copies", "multiplicity", "quantity"];
/// The names of the row that gives the machine.
const MACHINE: [&str; 2] = ["machine", "capacity"];
/// The resources that are counted unasked, each with all its names.
const RESOURCES: [&[&str]; 5] = [CORES, MEMORY, DISK, GPUS, NETWORK];

/// Columns that may look like shares of a machine, and are none. So may prices.
const OTHERS: [&str; 4] = ["priority", "urgent", "duration", "runtime"];

/// A [`Problem`], with the names that its file gave.
#[derive(Clone, Debug, PartialEq)]
pub struct Demands {
    /// The jobs and the machine.
    pub problem: Problem,
    /// The name of each job, or none at all.
    pub names: Vec<String>,
    /// The name of each resource.
    pub resources: Vec<String>,
    /// The columns that were not counted.
    pub ignored: Vec<String>,
    /// The runs that were left out, as they were too brief to show their use.
    pub too_short: Vec<String>,
}

/// An amount, and whether it is in bytes.
#[derive(Clone, Copy)]
struct Amount(f64, bool);

/// A column, and what a machine has of it.
struct Resource {
    column: Column,
    /// `None` if the cells are shares of a machine.
    given: Option<(Amount, String)>,
}

impl Demands {
    /// Reads a `.vbp` instance or a table. `machine` gives resources by name, as in
    /// `("memory", "64GiB")`; the table's row `machine` gives the others, or else each is 1.
    pub fn read(path: &Path, machine: &[(String, String)]) -> Result<Self, Error> {
        let text = read_text(path, Limit::SMALL)?;
        let first = text.lines().map(str::trim).find(|line| !line.is_empty());
        let is_vbp = path.to_string_lossy().to_lowercase().ends_with(".vbp")
            || first.is_some_and(|line| line.parse::<u8>().is_ok());
        if !is_vbp {
            return Self::parse(path.display(), &text, machine);
        }
        if !machine.is_empty() {
            let error = Error::new("a .vbp file gives its own machine", "give no other");
            return Err(error.in_file(path.display()));
        }
        let problem = Problem::parse_vbp(&text).map_err(|error| error.in_file(path.display()))?;
        let resources = (1..=problem.capacity().len()).map(|at| at.to_string()).collect();
        let (names, ignored, too_short) = Default::default();
        Ok(Self { problem, names, resources, ignored, too_short })
    }

    /// The jobs of the runs whose folders are at or below `paths`, on machines with `cores`, and with
    /// `memory` if that is to count. Each needs its mean use and `headroom` standard deviations more,
    /// but no more than its peak.
    pub fn of_runs(
        paths: &[impl AsRef<Path>],
        cores: Cores,
        memory: Option<Bytes>,
        headroom: f64,
    ) -> Result<Self, Error> {
        let (mut tracks, mut too_short) = (Vec::new(), Vec::new());
        for path in paths.iter().map(AsRef::as_ref) {
            let Some(runs) = Tracks::of_runs(path, 1)? else {
                let error = Error::new("no run is here", "give one file, or the folders of runs");
                return Err(error.in_file(path.display()));
            };
            tracks.extend(runs.jobs);
            too_short.extend(runs.too_short);
        }
        let capacity = [millionths(cores.get())].into_iter().chain(memory.map(Bytes::get));
        let mut problem = Problem::new(capacity.collect())?;
        let width = problem.capacity().len();
        for track in &tracks {
            let [cores, bytes] = [&track.cpu, &track.memory].map(|samples| {
                let peak = samples.iter().copied().fold(0.0, f64::max);
                Spread::of(samples).with_headroom(headroom).min(peak)
            });
            let need = [millionths(cores), bytes.round() as u64];
            if need.iter().zip(problem.capacity()).any(|(need, has)| need > has) {
                let (name, bytes) = (quoted(&track.name), Bytes::new(need[1]));
                let cause =
                    format!("{name} fits no machine: it needs {cores:.2} cores and {bytes}");
                return Err(Error::new(cause, "give a larger machine, or less headroom"));
            }
            problem.add(&need[..width], 1)?;
        }
        let names = tracks.iter().map(|track| track.name.clone()).collect();
        let resources = RESOURCES[..width].iter().map(|names| names[0].to_owned()).collect();
        Ok(Self { problem, names, resources, ignored: Vec::new(), too_short })
    }

    pub(super) fn parse(
        file: impl std::fmt::Display,
        text: &str,
        machine: &[(String, String)],
    ) -> Result<Self, Error> {
        let known = ["name", "cores", "memory"].into_iter().chain(RESOURCES.concat()).chain(NAME);
        let known: Vec<&str> = known.chain(machine.iter().map(|it| it.0.as_str())).collect();
        let table = Table::parse(&file, text, &known)?;
        let (name, count) = (table.column(&NAME)?, table.column(&COUNT)?);
        let is_machine = |row: &Row| {
            name.is_some_and(|name| {
                MACHINE.iter().any(|it| it.eq_ignore_ascii_case(row.text(name)))
            })
        };
        let (machines, rows): (Vec<Row>, Vec<Row>) = table.rows().partition(is_machine);
        if let Some(second) = machines.get(1) {
            return Err(second.error("this is a second machine", "give one size of machine"));
        }
        if rows.is_empty() {
            return Err(table.error("it lists no jobs", "add a row for each job"));
        }
        let others: Vec<Column> =
            table.columns().filter(|c| ![name, count].contains(&Some(*c))).collect();
        let resources = resources(&table, &others, machine, machines.first().copied())?;

        let capacity = resources.iter().map(|it| it.whole(it.capacity().0).max(1)).collect();
        let mut problem = Problem::new(capacity).map_err(|error| error.in_file(&file))?;
        let mut names = Vec::new();
        for row in rows {
            let need = resources.iter().map(|it| it.need(&table, row));
            let need: Vec<u64> = need.collect::<Result<_, _>>()?;
            let copies = row.optional(count, Row::count)?.unwrap_or(1) as usize;
            problem.add(&need, copies).map_err(|error| row.error(error.cause(), error.remedy()))?;
            if let Some(name) = name {
                names.resize(problem.jobs(), row.text(name).to_owned());
            }
        }
        let used = resources.iter().map(|it| Some(it.column)).chain([name, count]);
        Ok(Self {
            problem,
            names,
            resources: resources.iter().map(|it| table.name(it.column).to_owned()).collect(),
            ignored: table.ignored(&Vec::from_iter(used)),
            too_short: Vec::new(),
        })
    }
}

/// The columns among `others` that are to be counted.
fn resources(
    table: &Table,
    others: &[Column],
    machine: &[(String, String)],
    machine_row: Option<Row>,
) -> Result<Vec<Resource>, Error> {
    let mut given = Vec::new();
    for (name, text) in machine {
        let is_it = |names: &&[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let column = table.require(RESOURCES.into_iter().find(is_it).unwrap_or(&[name]))?;
        let plain = text.trim().parse().ok().filter(|it| (0.0..1e18).contains(it));
        let size = || match amount::size(text) {
            Ok(size) => Ok(Amount(size.get() as f64, true)),
            Err(error) => Err(Error::new(error.cause(), error.remedy())),
        };
        given.push((column, (plain.map_or_else(size, |it| Ok(Amount(it, false)))?, text.clone())));
    }
    if let Some(row) = machine_row {
        for &column in others.iter().filter(|column| row.quantity(**column).is_ok()) {
            given.push((column, (cell(row, column)?, row.text(column).to_owned())));
        }
    }
    let known = RESOURCES.iter().map(|names| table.column(names));
    let known: Vec<_> = known.collect::<Result<_, _>>()?;
    let is_share = |column| {
        let is_other = OTHERS.iter().any(|name| name.eq_ignore_ascii_case(table.name(column)));
        let is_other = is_other || table.is_about_money(column);
        given.is_empty() && !is_other && table.rows().all(|row| row.fraction(column).is_ok())
    };
    let resource = |&column: &Column| {
        let given = given.iter().find(|it| it.0 == column).map(|it| it.1.clone());
        let counts = given.is_some() || known.contains(&Some(column)) || is_share(column);
        counts.then_some(Resource { column, given })
    };
    let resources: Vec<Resource> = others.iter().filter_map(resource).collect();
    if resources.is_empty() {
        let remedy = "call them `cores` and `memory`, or give a machine's amount of each in a row \
            with the name `machine`";
        return Err(table.error("no column is known to be a resource", remedy));
    }
    Ok(resources)
}

fn cell(row: Row, column: Column) -> Result<Amount, Error> {
    let (value, unit) = row.quantity(column)?;
    let is = |units: &[&str]| units.iter().any(|it| it.eq_ignore_ascii_case(unit));
    Ok(match unit {
        "%" => Amount(value / 100.0, false),
        _ if is(&["", "core"]) || is(CORES) || is(GPUS) => Amount(value, false),
        _ => Amount(row.size(column)?.get() as f64, true),
    })
}

impl Resource {
    fn capacity(&self) -> Amount {
        self.given.as_ref().map_or(Amount(1.0, false), |it| it.0)
    }

    /// `value` in units so small that decimals of twelve digits add up exactly. What is beyond is
    /// cut off, so that six times 0.16666666666666667 still fit.
    fn whole(&self, value: f64) -> u64 {
        let digits = (12.0 - self.capacity().0.max(1e-6).log10().ceil()).max(0.0);
        (value * 10_f64.powi(digits as i32) + 0.01) as u64
    }

    fn need(&self, table: &Table, row: Row) -> Result<u64, Error> {
        let (need, has) = (cell(row, self.column)?, self.capacity());
        let is_alike = need.1 == has.1 || need.0 == 0.0;
        if is_alike && self.whole(need.0) <= self.whole(has.0) {
            return Ok(self.whole(need.0));
        }
        let (name, text) = (quoted(table.name(self.column)), quoted(row.text(self.column)));
        Err(match &self.given {
            None => row.error(
                format!("this job fits no machine: it needs {text} of {name}, and as no machine is given, a machine has 1"),
                "give the machine with --machine-cores, --machine-memory or --capacity, or in a row with the name `machine`",
            ),
            Some((_, has)) if is_alike => row.error(
                format!("this job fits no machine: it needs {text} of {name}, and a machine has {}", quoted(has)),
                "give a larger machine, or leave the job out",
            ),
            Some((_, has)) => row.error(
                format!("this job needs {text} of {name} and a machine has {}: only one has a unit", quoted(has)),
                "give both a unit; a column's title can hold it, as in `memory (GiB)`",
            ),
        })
    }
}

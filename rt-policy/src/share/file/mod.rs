//! The jobs file: [`JobsFile`].

mod job;
mod reservation;
mod values;
mod when;

use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Serialize, Serializer};

pub use self::job::{JobPolicy, JobSpec};
pub use self::reservation::ReservationSpec;
use self::values::Amount;
pub use self::when::{When, local_time};
use super::arbiter::{MAX_JOBS, MAX_RESERVATIONS};
use super::{Budget, Refusal};
use crate::error::{Fault, Parsed, quoted};
use crate::file::{self, Fields, Key, Node, Printed, Shape};
use crate::recipe::Choice;
use crate::units::{parse_fraction, parse_period, print_percent, print_time};
use crate::{Policy, PolicyError};
pub use jiff::tz::TimeZone;

/// The most that the defaults may come to, repeated for every job.
const MAX_REPEATED_BYTES: usize = 64 << 20;

const BUDGET_KEYS: &[Key] = &[
    Key::new("cpu", Shape::Text("8 cores"), "The CPU of all jobs. The default is all there is."),
    Key::new("memory", Shape::Text("32GiB"), "Their memory. The default is 90% of what is free."),
    Key::new(
        "max_degradation",
        Shape::Text("50%"),
        "How much less CPU than they ask for the jobs may get together. The default is 50%.",
    ),
    Key::new(
        "window",
        Shape::Text("5s"),
        "The shortest time over which a job's rate is measured. The default is 5s.",
    ),
];

const KEYS: &[Key] = &[
    file::VERSION,
    Key::new("budget", Shape::Map(BUDGET_KEYS), "What the jobs share."),
    Key::new("defaults", Shape::Map(job::DEFAULT_KEYS), "What holds for every job that is silent."),
    Key::new("jobs", Shape::List(&Shape::Map(job::KEYS)), "The jobs, in the order of the queue."),
    Key::new(
        "reservations",
        Shape::List(&Shape::Map(reservation::KEYS)),
        "CPU and memory that the jobs leave free for a time.",
    ),
];

/// Looks up what a jobs file refers to. `()` takes everything as it is written.
pub trait Surroundings {
    /// The folder that is `written`.
    ///
    /// # Errors
    /// If there is none.
    fn folder(&self, written: &str) -> Result<PathBuf, Refusal>;

    /// The policy file that is `written`, and what it says.
    ///
    /// # Errors
    /// If it cannot be read, or is no policy.
    fn policy(&self, written: &str) -> Result<(PathBuf, Policy), Refusal>;

    /// The recipe whose name or file is `written`.
    ///
    /// # Errors
    /// If there is none, or it is not valid.
    fn recipe(&self, written: &str) -> Result<Choice, Refusal>;

    /// The file that is `written`, for a job to read.
    ///
    /// # Errors
    /// If it cannot be read at each try.
    fn input(&self, written: &str) -> Result<PathBuf, Refusal>;

    /// Checks a pattern for progress.
    ///
    /// # Errors
    /// If it is none.
    fn pattern(&self, written: &str) -> Result<(), Refusal>;
}

impl Surroundings for () {
    fn folder(&self, written: &str) -> Result<PathBuf, Refusal> {
        Ok(written.into())
    }

    fn policy(&self, written: &str) -> Result<(PathBuf, Policy), Refusal> {
        Ok((written.into(), Policy::default()))
    }

    fn recipe(&self, written: &str) -> Result<Choice, Refusal> {
        Ok(Choice::of_word(written).unwrap_or_default())
    }

    fn input(&self, written: &str) -> Result<PathBuf, Refusal> {
        Ok(written.into())
    }

    fn pattern(&self, _: &str) -> Result<(), Refusal> {
        Ok(())
    }
}

/// What every job of one file is read with.
struct Reader<'a> {
    source: &'a str,
    surroundings: &'a dyn Surroundings,
    budget: &'a Budget,
}

/// A resolved jobs file. It displays as YAML and serialises in the same shape, and either reads back equal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobsFile {
    /// What the jobs share.
    pub budget: Budget,
    /// The jobs, with different names.
    pub jobs: Vec<JobSpec>,
    /// The reservations, with different names.
    pub reservations: Vec<ReservationSpec>,
}

impl JobsFile {
    /// Reads a jobs file from `source`, which errors call `file`, within the limits of [`file::read`].
    ///
    /// # Errors
    /// At the first thing that is not YAML, is unknown, lacks its unit, could never fit the budget or is
    /// refused by `surroundings`; or if there are over 10,000 jobs or 100 reservations.
    pub fn read(
        file: &str,
        source: impl Read,
        surroundings: &dyn Surroundings,
    ) -> Result<Self, PolicyError> {
        file::read("jobs file", file, source, |root, text| Self::resolve(root, text, surroundings))
    }

    /// Whether `bytes` are meant as a jobs file and not as a policy: whether they have one of its sections.
    pub fn is_meant(bytes: &[u8]) -> bool {
        let names = KEYS.iter().map(|key| key.name).filter(|name| *name != file::VERSION.name);
        file::has_section(bytes, &Vec::from_iter(names))
    }

    /// A JSON Schema of the file, for editors. It checks keys and types, but not units.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> String {
        file::json_schema("qoe jobs file", KEYS)
    }

    fn resolve(root: &Node, source: &str, surroundings: &dyn Surroundings) -> Parsed<Self> {
        let fields = Fields::new(root, "the jobs file", KEYS)?;
        let budget = fields.section("budget", read_budget)?;
        let reader = Reader { source, surroundings, budget: &budget };
        let defaults = JobSpec::defaults(fields.get("defaults").map(|it| &it.node), &reader)?;

        let (nodes, mut names) = (list(&fields, "jobs", MAX_JOBS)?, HashSet::new());
        if format!("{defaults:?}").len() * nodes.len() > MAX_REPEATED_BYTES {
            let fault = Fault::new(
                "the defaults are too large for so many jobs",
                "put the policy in a file of its own",
            );
            return Err(fields.required("jobs").blame(fault));
        }
        let jobs = nodes.iter().map(|node| defaults.read(node, &reader, &mut names));
        let jobs = jobs.collect::<Parsed<_>>()?;

        let (nodes, mut names) = (list(&fields, "reservations", MAX_RESERVATIONS)?, HashSet::new());
        let reservations =
            nodes.iter().map(|it| ReservationSpec::read(it, source, &budget, &mut names));
        Ok(Self { jobs, reservations: reservations.collect::<Parsed<_>>()?, budget })
    }

    fn print(&self) -> Printed {
        let budget = Printed::map([
            ("cpu", self.budget.cpu.map(Amount::print)),
            ("memory", self.budget.memory.map(Amount::print)),
            (
                "max_degradation",
                Some(Printed::Text(print_percent(self.budget.max_degradation.get()))),
            ),
            ("window", Some(Printed::Text(print_time(self.budget.window)))),
        ]);
        let reservations = self.reservations.iter().map(ReservationSpec::print);
        Printed::map([
            ("budget", Some(budget)),
            ("jobs", Some(Printed::List(self.jobs.iter().map(JobSpec::print).collect()))),
            ("reservations", Printed::List(reservations.collect()).unless_empty()),
        ])
    }
}

fn read_budget(node: &Node) -> Parsed<Budget> {
    let (fields, default) = (Fields::new(node, "`budget`", BUDGET_KEYS)?, Budget::default());
    let window = fields.parse("window", |text| match parse_period(text)? {
        window if (Duration::from_millis(500)..=Duration::from_hours(1)).contains(&window) => {
            Ok(window)
        }
        _ => Err(Fault::new(
            format!("{} is out of range", quoted(text)),
            "write from `500ms` to `1h`",
        )),
    })?;
    let max_degradation = fields.parse("max_degradation", parse_fraction)?;
    Ok(Budget {
        cpu: fields.parse("cpu", Amount::parse)?,
        memory: fields.parse("memory", Amount::parse)?,
        max_degradation: max_degradation.unwrap_or(default.max_degradation),
        window: window.unwrap_or(default.window),
    })
}

/// The items under `key`, of which there may be `most`.
fn list<'a>(fields: &Fields<'a>, key: &str, most: usize) -> Parsed<&'a [Node]> {
    let Some(entry) = fields.get(key) else { return Ok(&[]) };
    match entry.node.items() {
        Some(items) if items.len() <= most => Ok(items),
        Some(_) => {
            Err(entry.blame(Fault::new(format!("there are more than {most} {key}"), "list fewer")))
        }
        None => Err(entry.node.mismatch(&quoted(key), "a list", "start each with `- name: `")),
    }
}

/// Reads `flags` and `entries` as the mapping that they would be in a file.
fn read_flags<T>(
    flags: &[(&str, &str)],
    mut entries: Vec<(String, Printed)>,
    read: impl FnOnce(&Node, &str) -> Parsed<T>,
) -> Result<T, PolicyError> {
    for (key, value) in flags {
        let Some((outer, inner)) = key.split_once('.') else {
            entries.push(((*key).to_owned(), Printed::text(*value)));
            continue;
        };
        let entry = (inner.to_owned(), Printed::text(*value));
        match entries.iter_mut().find(|(name, _)| name == outer) {
            Some((_, Printed::Map(known))) => known.push(entry),
            _ => entries.push((outer.to_owned(), Printed::Map(vec![entry]))),
        }
    }
    let text = serde_saphyr::to_string(&Printed::Map(entries));
    let text = text.map_err(|error| Fault::new(error.to_string(), "give each option once"));
    let read = text.and_then(|text| read(&file::load("list of options", &text)?, &text));
    read.map_err(|fault| fault.at(None).in_file("the options", ""))
}

impl Serialize for JobsFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.print().serialize(serializer)
    }
}

impl fmt::Display for JobsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_saphyr::to_fmt_writer(f, self).map_err(|_| fmt::Error)
    }
}

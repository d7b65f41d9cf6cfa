//! The `resources.cpu` section, and the [`Balloon`] that it can ask for.

mod balloon;
mod gauge;
mod goal;
mod messages;
mod rates;

use std::collections::BTreeSet;
use std::time::Duration;

use rt_core::{Cores, Fraction, Unit};

pub use self::balloon::Balloon;
pub use self::messages::{BalloonDecision, BalloonMove, CpuSample};
use crate::Rate;
use crate::error::{Fault, Parsed, quoted};
use crate::file::{Entry, Fields, Key, Node, Printed, Shape};
use crate::resource::{self, CPU};
use crate::units::{as_limit, parse_cores, parse_count_up_to, parse_fraction, parse_period};
use crate::units::{print_percent, print_time};

pub(crate) const KEY: Key = Key::new(CPU, Shape::Map(KEYS), "The CPU that the job may use.");

const CORES: Shape = Shape::Text("0-3,8");

const KEYS: &[Key] = &[
    Key::new("limit", Shape::Text("75%"), "The most CPU: a percentage of one core, or cores."),
    Key::new(
        "weight",
        Shape::Count(1),
        "The job's share of busy cores against its neighbours, up to 10000. The usual is 100.",
    ),
    Key::new(
        "cores",
        Shape::AnyOf(&[CORES, Shape::List(&Shape::CountOrText("0-3"))]),
        "The numbers of the cores to run on.",
    ),
    Key::new("balloon", Shape::Map(BALLOON_KEYS), "Takes the CPU that the job gains least from."),
];

const BALLOON_KEYS: &[Key] = &[
    Key::new("min", Shape::Text("10%"), "The least CPU that is left. The default is 10%."),
    Key::new(
        "max",
        Shape::Text("4 cores"),
        "The most CPU. The default is all that `limit` allows.",
    ),
    Key::new(
        "max_slowdown",
        Shape::Text("5%"),
        "A target: how much longer the job may take. Without another target, it is 5%.",
    ),
    Key::new("rate", Shape::Text("100/s"), "A target: the least work in a time."),
    Key::new("deadline", Shape::Text("8h"), "A target: the time from the start to the end."),
    Key::new(
        "window",
        Shape::Text("500ms"),
        "The shortest time over which progress is measured. The default is 500ms.",
    ),
];

/// Under this, the runtime's own threads would starve.
const LEAST_CPU: f64 = 0.01;
const DEFAULT_MIN: f64 = 0.1;
/// A smaller slowdown cannot be told from noise.
const LEAST_SLOWDOWN: f64 = 0.01;
const DEFAULT_SLOWDOWN: f64 = 0.05;
const DEFAULT_WINDOW: Duration = Duration::from_millis(500);
const MAX_WEIGHT: u32 = 10_000;
/// Linux supports at most 8,192 cores.
const LAST_CORE: usize = 8191;

/// The CPU that a job may use. The default sets nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuPolicy {
    /// The most CPU: at least 1% of a core.
    pub limit: Option<Cores>,
    /// The share of busy cores against neighbours: from 1 to 10,000, where 100 is usual.
    pub weight: Option<u16>,
    /// The numbers of the cores to run on. It is never empty.
    pub cores: Option<BTreeSet<usize>>,
    /// The settings of a [`Balloon`].
    pub balloon: Option<BalloonPolicy>,
}

/// The settings of a [`Balloon`].
#[derive(Clone, Debug, PartialEq)]
pub struct BalloonPolicy {
    /// The least CPU that it leaves.
    pub min: Cores,
    /// The most CPU that it gives: no more than the limit, and that by default.
    pub max: Option<Cores>,
    /// What must hold of the progress.
    pub target: BalloonTarget,
    /// The shortest time over which it measures progress.
    pub window: Duration,
}

/// What a [`Balloon`] keeps of a job's progress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BalloonTarget {
    /// The job takes at most this much longer than with the most CPU.
    Slowdown(Fraction),
    /// The job does at least this much work in a time.
    Rate(Rate),
    /// The job ends within this time of its start.
    Deadline(Duration),
}

impl CpuPolicy {
    /// The most CPU that the job ever gets, by the limit and the balloon's maximum.
    pub fn most(&self) -> Option<Cores> {
        self.balloon.as_ref().and_then(|balloon| balloon.max).or(self.limit)
    }

    pub(crate) fn read(resources: &Node) -> Parsed<Self> {
        Fields::new(resources, "`resources`", resource::KEYS)?.section(CPU, |node| {
            let fields = Fields::new(node, "`cpu`", KEYS)?;
            let limit = fields.parse("limit", |text| parse_amount(as_limit(text)?))?;
            let weight = fields.parse("weight", |text| parse_count_up_to(text, MAX_WEIGHT))?;
            Ok(Self {
                limit,
                weight: weight.map(|weight| weight as u16),
                cores: fields.get("cores").map(read_cores).transpose()?,
                balloon: fields
                    .section("balloon", |node| BalloonPolicy::read(node, limit).map(Some))?,
            })
        })
    }

    /// The section `resources`, from its `others`.
    pub(crate) fn print_among(&self, mut others: Printed) -> Printed {
        let section = Printed::map([
            ("limit", self.limit.map(print_amount)),
            ("weight", self.weight.map(|weight| Printed::Count(weight.into()))),
            ("cores", self.cores.as_ref().map(print_core_list)),
            ("balloon", self.balloon.as_ref().map(BalloonPolicy::print)),
        ]);
        if let Printed::Map(entries) = &mut others {
            entries.extend(section.unless_empty().map(|section| (CPU.to_owned(), section)));
        }
        others
    }
}

impl BalloonPolicy {
    fn read(node: &Node, limit: Option<Cores>) -> Parsed<Self> {
        let fields = Fields::new(node, "`balloon`", BALLOON_KEYS)?;
        let at_most = |most: Option<Cores>, name: &'static str| {
            move |text: &str| match (parse_amount(text)?, most) {
                (amount, Some(most)) if amount > most => Err(Fault::new(
                    format!("{} is more than {name}, which is {most}", quoted(text)),
                    "keep to `min` <= `max` <= `limit`",
                )),
                (amount, _) => Ok(amount),
            }
        };
        let max = fields.parse("max", at_most(limit, "`limit`"))?.or(limit);
        let min = fields.parse("min", at_most(max, "the most CPU"))?;
        let default_min = max.map_or(DEFAULT_MIN, |max| max.get().min(DEFAULT_MIN));

        let mut targets =
            ["max_slowdown", "rate", "deadline"].into_iter().filter_map(|key| fields.get(key));
        if let Some(second) = targets.nth(1) {
            let remedy = "keep one of `max_slowdown`, `rate` and `deadline`";
            return Err(second.blame(Fault::new("the balloon has two targets", remedy)));
        }
        let target = (fields.parse("max_slowdown", parse_slowdown)?.map(BalloonTarget::Slowdown))
            .or(fields
                .parse("rate", |text| Rate::parse(text, Unit::Count))?
                .map(BalloonTarget::Rate))
            .or(fields.parse("deadline", parse_period)?.map(BalloonTarget::Deadline));
        Ok(Self {
            min: min.or(Cores::new(default_min)).unwrap_or_default(),
            max,
            target: target.unwrap_or(BalloonTarget::Slowdown(Fraction::clamped(DEFAULT_SLOWDOWN))),
            window: fields.parse("window", parse_period)?.unwrap_or(DEFAULT_WINDOW),
        })
    }

    fn print(&self) -> Printed {
        let (key, target) = match self.target {
            BalloonTarget::Slowdown(share) => ("max_slowdown", print_percent(share.get())),
            BalloonTarget::Rate(rate) => ("rate", rate.print(Unit::Count)),
            BalloonTarget::Deadline(time) => ("deadline", print_time(time)),
        };
        Printed::map([
            ("min", Some(print_amount(self.min))),
            ("max", self.max.map(print_amount)),
            (key, Some(Printed::Text(target))),
            ("window", Some(Printed::Text(print_time(self.window)))),
        ])
    }
}

pub(crate) fn parse_amount(text: &str) -> Parsed<Cores> {
    Some(parse_cores(text)?).filter(|cores| cores.get() >= LEAST_CPU).ok_or_else(|| {
        let cause = format!("{} is too little CPU to run on", quoted(text));
        Fault::new(cause, "write at least `1%`")
    })
}

fn print_amount(cores: Cores) -> Printed {
    Printed::Text(print_percent(cores.get()))
}

fn parse_slowdown(text: &str) -> Parsed<Fraction> {
    Some(parse_fraction(text)?).filter(|share| share.get() >= LEAST_SLOWDOWN).ok_or_else(|| {
        Fault::new(
            format!("a slowdown of {} cannot be told from noise", quoted(text)),
            "write at least `1%`",
        )
    })
}

/// Reads a list of YAML, or one as `taskset -c` takes it.
fn read_cores(entry: &Entry) -> Parsed<BTreeSet<usize>> {
    let items = entry.node.items().filter(|items| !items.is_empty());
    if let Some(parts) = items.and_then(|it| it.iter().map(Node::text).collect::<Option<Vec<_>>>())
    {
        return parse_core_list(&parts.join(",")).map_err(|fault| entry.node.blame(fault));
    }
    entry.parse(|text| match text.parse::<usize>() {
        Ok(_) => Err(Fault::new(
            format!("{} could be how many cores, or which", quoted(text)),
            format!(
                "write `limit: {text} cores` for so many, or `cores: {text}-{text}` for that one"
            ),
        )),
        Err(_) => parse_core_list(text),
    })
}

fn parse_core_list(text: &str) -> Parsed<BTreeSet<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last <= LAST_CORE).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    let mut ranges = ranges.ok_or_else(|| {
        let remedy =
            format!("write numbers up to {LAST_CORE} and rising ranges, as in `\"0-3,8\"`");
        Fault::new(format!("{} is not a list of cores", quoted(text)), remedy)
    })?;
    // Each core is visited once, however many ranges repeat it.
    ranges.sort_by_key(|range| *range.start());
    let mut cores = BTreeSet::new();
    for range in ranges {
        let unseen = cores.last().map_or(0, |last| last + 1);
        cores.extend(unseen.max(*range.start())..=*range.end());
    }
    Ok(cores)
}

fn print_core_list(cores: &BTreeSet<usize>) -> Printed {
    let cores = Vec::from_iter(cores.iter().copied());
    let runs = cores.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [only] if cores.len() > 1 => only.to_string(),
        _ => format!("{}-{}", run[0], run[run.len() - 1]),
    });
    Printed::Text(Vec::from_iter(runs).join(","))
}

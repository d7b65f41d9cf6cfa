//! The `tasks` section.

use std::fmt;
use std::time::Duration;

use rt_core::Fraction;

use crate::error::{Fault, Parsed, quoted};
use crate::file::{Fields, Key, Node, Printed, Shape, choose, flag, word_for};
use crate::units::{
    parse_count, parse_count_up_to, parse_fraction, parse_period, print_percent, print_time,
};

pub(crate) const KEYS: &[Key] = &[
    Key::new(
        "placement",
        Shape::Word(|| PLACEMENTS.map(|(word, _)| word).into()),
        "Which worker gets the next task. The default is auto.",
    ),
    Key::new(
        "period",
        Shape::Text("500ms"),
        "How often workers report, for cpu_load_periodic. By default it follows the tasks.",
    ),
    Key::new(
        "threads",
        Shape::Count(1),
        "The most tasks at once on a node. The default is its CPUs.",
    ),
    Key::new("workers", Shape::Count(0), "The most other nodes to use. The default is all."),
    Key::new(
        "roi",
        Shape::AnyOf(&[Shape::Map(ROI_KEYS), Shape::Word(|| vec!["off"]), Shape::Flag]),
        "The return for which workers are added, or off to add them whenever tasks wait.",
    ),
    Key::new(
        "lost_after",
        Shape::Text("1min"),
        "How long a worker may be silent before its tasks run again. The default is 1min.",
    ),
    Key::new("timeout", Shape::Text("2h"), "How long one task may run. The default is no limit."),
];

const ROI_KEYS: &[Key] = &[
    Key::new(
        "threshold",
        Shape::Text("10%"),
        "Workers are added while the return for each is over this. The default is 10%.",
    ),
    Key::new(
        "form",
        Shape::Word(|| FORMS.map(|(word, _)| word).into()),
        "Whether the return is the gain in progress or the ratio of it. The default is net.",
    ),
    Key::new(
        "min_change",
        Shape::Text("5%"),
        "Also stop when the return changes by less than this.",
    ),
    Key::new(
        "window",
        Shape::Text("1s"),
        "The shortest time over which progress is measured. The default is 1s.",
    ),
];

const PLACEMENTS: [(&str, Option<Placement>); 8] = [
    ("auto", None),
    ("round_robin", Some(Placement::RoundRobin)),
    ("thread_load", Some(Placement::ThreadLoad)),
    ("cpu_load_on_demand", Some(Placement::CpuLoadOnDemand)),
    ("cpu_load_periodic", Some(Placement::CpuLoadPeriodic)),
    ("load_avg", Some(Placement::LoadAvg)),
    ("accel_load_avg", Some(Placement::AccelLoadAvg)),
    ("hybrid", Some(Placement::Hybrid)),
];

const FORMS: [(&str, bool); 2] = [("net", false), ("gross", true)];

const MAX_THREADS: u32 = 100_000;

/// Where a program's tasks run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TasksPolicy {
    /// Which worker gets the next task. `None` is `auto`: a profile of the tasks decides.
    pub placement: Option<Placement>,
    /// How often workers report under [`Placement::CpuLoadPeriodic`], if that is fixed.
    pub period: Option<Duration>,
    /// The most tasks at once on a node: at least 1.
    pub threads: Option<usize>,
    /// The most other nodes to use.
    pub workers: Option<usize>,
    /// When workers are added. With `None`, whenever tasks wait.
    pub roi: Option<RoiPolicy>,
    /// How long a worker may be silent.
    pub lost_after: Duration,
    /// How long one task may run.
    pub timeout: Option<Duration>,
}

/// A way to choose a task's worker. It displays as its name in a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Each worker in turn.
    RoundRobin,
    /// The one with the fewest running tasks.
    ThreadLoad,
    /// The lowest CPU load. Every worker is asked before each launch.
    CpuLoadOnDemand,
    /// The lowest CPU load, as last reported. Launches do not correct it.
    CpuLoadPeriodic,
    /// The lowest CPU load while a CPU is free, and then the lowest load average, with the tasks
    /// that were sent since the kernel last refreshed it.
    LoadAvg,
    /// Like [`Self::LoadAvg`], by the run queue that the last two averages imply.
    AccelLoadAvg,
    /// At random, and likelier the fewer tasks a worker has.
    Hybrid,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(word_for(&Some(*self), &PLACEMENTS))
    }
}

/// The return on investment for which workers are added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoiPolicy {
    /// The return for each node must be over this.
    pub threshold: Fraction,
    /// Whether the return is the ratio of two rates of progress, and not the gain.
    pub is_gross: bool,
    /// Growth also ends when the return changes by less than this.
    pub min_change: Option<Fraction>,
    /// The shortest time over which progress is measured.
    pub window: Duration,
}

impl Default for TasksPolicy {
    fn default() -> Self {
        Self {
            placement: None,
            period: None,
            threads: None,
            workers: None,
            roi: Some(RoiPolicy::default()),
            lost_after: Duration::from_mins(1),
            timeout: None,
        }
    }
}

impl TasksPolicy {
    pub(crate) fn read(node: &Node) -> Parsed<Self> {
        let (fields, default) = (Fields::new(node, "`tasks`", KEYS)?, Self::default());
        let placement = fields.parse("placement", |text| choose(text, "placement", &PLACEMENTS))?;
        let threads = fields.parse("threads", |text| parse_count_up_to(text, MAX_THREADS))?;
        let policy = Self {
            placement: placement.flatten(),
            period: fields.parse("period", |text| at_least(text, 50))?,
            threads: threads.map(|threads| threads as usize),
            workers: fields.parse("workers", parse_count)?.map(|workers| workers as usize),
            roi: fields.get("roi").map_or(Ok(default.roi), |roi| RoiPolicy::read(&roi.node))?,
            lost_after: (fields.parse("lost_after", |text| at_least(text, 1000))?)
                .unwrap_or(default.lost_after),
            timeout: fields.parse("timeout", parse_period)?,
        };
        let is_periodic = policy.placement == Some(Placement::CpuLoadPeriodic);
        fields.only_if("period", is_periodic, "`placement: cpu_load_periodic`")?;
        for key in ["placement", "roi", "lost_after"] {
            fields.only_if(key, policy.has_workers(), "`workers` above 0")?;
        }
        Ok(policy)
    }

    pub(crate) fn print(&self) -> Printed {
        let (time, count) = (|time| Printed::Text(print_time(time)), |n| Printed::Count(n as u64));
        let for_workers = |value| self.has_workers().then_some(value);
        Printed::map([
            ("placement", for_workers(Printed::text(word_for(&self.placement, &PLACEMENTS)))),
            ("period", self.period.map(time)),
            ("threads", self.threads.map(count)),
            ("workers", self.workers.map(count)),
            ("roi", for_workers(self.roi.map_or(Printed::text("off"), RoiPolicy::print))),
            ("lost_after", for_workers(time(self.lost_after))),
            ("timeout", self.timeout.map(time)),
        ])
    }

    fn has_workers(&self) -> bool {
        self.workers != Some(0)
    }
}

impl Default for RoiPolicy {
    fn default() -> Self {
        let (threshold, window) = (Fraction::clamped(0.1), Duration::from_secs(1));
        Self { threshold, is_gross: false, min_change: None, window }
    }
}

impl RoiPolicy {
    fn read(node: &Node) -> Parsed<Option<Self>> {
        if let Some(text) = node.text() {
            return flag(text).map(|is_on| is_on.then(Self::default)).map_err(|_| {
                node.mismatch(
                    "`roi`",
                    "keys or `off`",
                    "write `roi: { threshold: 10% }` or `roi: off`",
                )
            });
        }
        let (fields, default) = (Fields::new(node, "`roi`", ROI_KEYS)?, Self::default());
        let is_gross = fields.parse("form", |text| choose(text, "form", &FORMS))?;
        Ok(Some(Self {
            threshold: fields.parse("threshold", parse_fraction)?.unwrap_or(default.threshold),
            is_gross: is_gross.unwrap_or(default.is_gross),
            min_change: fields.parse("min_change", parse_fraction)?,
            window: fields.parse("window", |text| at_least(text, 100))?.unwrap_or(default.window),
        }))
    }

    fn print(self) -> Printed {
        let percent = |share: Fraction| Printed::Text(print_percent(share.get()));
        Printed::map([
            ("threshold", Some(percent(self.threshold))),
            ("form", Some(Printed::text(word_for(&self.is_gross, &FORMS)))),
            ("min_change", self.min_change.map(percent)),
            ("window", Some(Printed::Text(print_time(self.window)))),
        ])
    }
}

/// Reads a time of at least this many milliseconds.
fn at_least(text: &str, milliseconds: u64) -> Parsed<Duration> {
    let least = Duration::from_millis(milliseconds);
    Some(parse_period(text)?).filter(|time| *time >= least).ok_or_else(|| {
        let cause = format!("{} is shorter than workers' reports can tell", quoted(text));
        Fault::new(cause, format!("write at least `{}`", print_time(least)))
    })
}

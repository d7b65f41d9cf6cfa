//! The `checkpoint` section.

use std::time::Duration;

use rt_core::Fraction;

use crate::error::{Fault, Parsed, is_printable, quoted};
use crate::file::{Fields, Key, Node, Printed, Shape, choose, flag, word_for};
use crate::units::{parse_count_up_to, parse_fraction, parse_period, print_percent, print_time};

pub(crate) const KEYS: &[Key] = &[
    Key::new(
        "every",
        Shape::Text("10min"),
        "A time, a share of the work such as 20%, auto or never. The default is 10min.",
    ),
    Key::new(
        "mode",
        Shape::Word(|| MODES.map(|(word, _)| word).into()),
        "How the state is captured. The default is auto.",
    ),
    Key::new("keep", Shape::Count(1), "How many checkpoints to keep. The default is 2."),
    Key::new("compress", Shape::Flag, "Whether to compress checkpoints. The default is false."),
    Key::new(
        "scratch",
        Shape::Text("$TMPDIR"),
        "A node's own fast folder, where checkpoints rest on their way to the run's. The default is none.",
    ),
    Key::new(
        "mean_time_between_failures",
        Shape::Text("24h"),
        "How often the job is expected to be killed, for `every: auto`. The default is 24h.",
    ),
    Key::new(
        "wait_for_threads",
        Shape::Text("10s"),
        "How long a checkpoint waits for a thread that neither computes nor reaches a safe point. The default is 10s.",
    ),
    Key::new(
        "stuck_after",
        Shape::Text("10s"),
        "How long a forked child, or a state's serde code during a stop, may make no progress. The default is 10s.",
    ),
];

const MODES: [(&str, CheckpointMode); 4] = [
    ("auto", CheckpointMode::Auto),
    ("fork", CheckpointMode::Fork),
    ("copy", CheckpointMode::Copy),
    ("serial", CheckpointMode::Serial),
];

const MAX_KEEP: u32 = 1_000_000;

/// When and how checkpoints are made.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckpointPolicy {
    /// When one is due.
    pub every: Every,
    /// Whether the file gives `every`, if only as its default.
    pub is_every_given: bool,
    /// How the state is captured.
    pub mode: CheckpointMode,
    /// How many to keep: at least 1.
    pub keep: usize,
    /// Whether to compress them.
    pub compress: bool,
    /// Where they rest on their way to the run's folder: a path, in which `$NAME` is a variable.
    pub scratch: Option<String>,
    /// How often the job is expected to be killed. It matters only for [`Every::Auto`].
    pub mean_time_between_failures: Duration,
    /// How long a checkpoint waits for a thread that neither computes nor reaches a safe point.
    pub wait_for_threads: Duration,
    /// How long a forked child, or a state's serde code during a stop, may make no progress.
    pub stuck_after: Duration,
}

/// When a periodic checkpoint is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Every {
    /// After this time, which is above zero.
    Time(Duration),
    /// After this share of the work, which is above 0 and below 1.
    Work(Fraction),
    /// At the interval that loses least, given the cost of a checkpoint and the rate of failures.
    Auto,
    /// Only on a stop, or when something asks for one.
    Never,
}

/// How the state is captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointMode {
    /// In whichever way costs least.
    Auto,
    /// A forked child writes it.
    Fork,
    /// It is copied, and written in the background.
    Copy,
    /// The program waits while it is written.
    Serial,
}

impl Default for CheckpointPolicy {
    fn default() -> Self {
        Self {
            every: Every::Time(Duration::from_mins(10)),
            is_every_given: false,
            mode: CheckpointMode::Auto,
            keep: 2,
            compress: false,
            scratch: None,
            mean_time_between_failures: Duration::from_hours(24),
            wait_for_threads: Duration::from_secs(10),
            stuck_after: Duration::from_secs(10),
        }
    }
}

impl CheckpointPolicy {
    /// `every`, unless it is left to the default. A program with a recipe then keeps its own interval.
    pub fn chosen_every(&self) -> Option<Every> {
        (self.is_every_given || self.every != Self::default().every).then_some(self.every)
    }

    pub(crate) fn read(node: &Node) -> Parsed<Self> {
        let fields = Fields::new(node, "`checkpoint`", KEYS)?;
        let default = Self::default();
        let time = |key, default| fields.parse(key, parse_period).map(|it| it.unwrap_or(default));
        let mode = fields.parse("mode", |text| choose(text, "mode", &MODES))?;
        let keep = fields.parse("keep", |text| parse_count_up_to(text, MAX_KEEP))?;
        let compress = fields.parse("compress", flag)?;
        let every = fields.parse("every", Every::parse)?;
        let policy = Self {
            every: every.unwrap_or(default.every),
            is_every_given: every.is_some(),
            mode: mode.unwrap_or(default.mode),
            keep: keep.map_or(default.keep, |keep| keep as usize),
            compress: compress.unwrap_or(default.compress),
            scratch: fields.parse("scratch", parse_scratch)?,
            mean_time_between_failures: time(
                "mean_time_between_failures",
                default.mean_time_between_failures,
            )?,
            wait_for_threads: time("wait_for_threads", default.wait_for_threads)?,
            stuck_after: time("stuck_after", default.stuck_after)?,
        };
        let is_auto = policy.every == Every::Auto;
        fields.only_if("mean_time_between_failures", is_auto, "`every: auto`")?;
        Ok(policy)
    }

    pub(crate) fn print(&self) -> Printed {
        let time = |time| Printed::Text(print_time(time));
        Printed::map([
            ("every", self.chosen_every().map(Every::print)),
            ("mode", Some(Printed::text(word_for(&self.mode, &MODES)))),
            ("keep", Some(Printed::Count(self.keep as u64))),
            ("compress", Some(Printed::Flag(self.compress))),
            ("scratch", self.scratch.as_ref().map(Printed::text)),
            (
                "mean_time_between_failures",
                (self.every == Every::Auto).then(|| time(self.mean_time_between_failures)),
            ),
            ("wait_for_threads", Some(time(self.wait_for_threads))),
            ("stuck_after", Some(time(self.stuck_after))),
        ])
    }
}

fn parse_scratch(text: &str) -> Parsed<String> {
    let is_of_a_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let starts_a_name = |text: &str| text.starts_with(|c: char| is_of_a_name(c) && !c.is_numeric());
    let names_a_variable = |after: &str| match after.strip_prefix('{') {
        Some(braced) => braced
            .split_once('}')
            .is_some_and(|(name, _)| starts_a_name(name) && name.chars().all(is_of_a_name)),
        None => starts_a_name(after),
    };
    let (problem, remedy) = if text.contains(char::REPLACEMENT_CHARACTER) {
        ("is not valid UTF-8", "save the file as UTF-8")
    } else if !text.chars().all(is_printable) {
        ("has an invisible character", "remove it")
    } else if !text.starts_with(['/', '$']) {
        (
            "names no folder of a node",
            "write an absolute path such as `/tmp`, or one with variables such as `$TMPDIR`",
        )
    } else if !text.split('$').skip(1).all(names_a_variable) {
        (
            "names no folder of a node",
            "write a variable as `$NAME` or `${NAME}`: no shell reads this",
        )
    } else {
        return Ok(text.to_owned());
    };
    Err(Fault::new(format!("{} {problem}", quoted(text)), remedy))
}

impl Every {
    fn parse(text: &str) -> Parsed<Self> {
        if text.starts_with(char::is_alphabetic) {
            return choose(text, "interval", &[("auto", Self::Auto), ("never", Self::Never)])
                .map_err(|fault| fault.or("a time such as `5min`, or a share such as `20%`"));
        }
        if !text.ends_with('%') {
            return parse_period(text).map(Self::Time);
        }
        let share = parse_fraction(text)?;
        if share.get() == 0.0 || share.get() == 1.0 {
            return Err(Fault::new(
                format!("{} of the work puts no checkpoint within the run", quoted(text)),
                "write a share above `0%` and below `100%`, or `never`",
            ));
        }
        Ok(Self::Work(share))
    }

    fn print(self) -> Printed {
        match self {
            Self::Time(time) => Printed::Text(print_time(time)),
            Self::Work(share) => Printed::Text(print_percent(share.get())),
            Self::Auto => Printed::text("auto"),
            Self::Never => Printed::text("never"),
        }
    }
}

//! The whole policy. A section is a field, a key, and a line each in `resolve` and `print`.

use std::fmt;
use std::io::Read;

use serde::{Serialize, Serializer};

use crate::cpu::CpuPolicy;
use crate::error::Parsed;
use crate::file::{self, Fields, Key, Node, Printed, Shape};
use crate::heap::{self, HeapPolicy};
use crate::{CheckpointPolicy, PolicyError, ProgressPolicy, Rule, TasksPolicy, Terms};
use crate::{checkpoint, domains, progress, resource, rules, tasks};

pub(crate) const KEYS: &[Key] = &[
    file::VERSION,
    Key::new("resources", Shape::Map(resource::KEYS), "Limits on the built-in resources."),
    Key::new("domains", resource::OWN_DOMAINS, "Limits on the program's own domains, by name."),
    Key::new("checkpoint", Shape::Map(checkpoint::KEYS), "When and how checkpoints are made."),
    Key::new("heap", Shape::Map(heap::section::KEYS), "How the program's heaps are sized."),
    Key::new("progress", Shape::Map(progress::KEYS), "How progress is measured."),
    Key::new("tasks", Shape::Map(tasks::KEYS), "Where the program's tasks run."),
    Key::new(
        "rules",
        Shape::List(&Shape::Map(rules::KEYS)),
        "What to do when use crosses a level.",
    ),
];

/// A resolved policy. The default is what an empty file gives.
///
/// It displays as YAML and serialises in the same shape, and either reads back as an equal policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The built-in resources that the file names, and the domains beneath them, by paths such as
    /// `memory` and `memory/cache`. A parent comes before its children.
    pub resources: Vec<(String, Terms)>,
    /// The section `resources.cpu`, which is no domain.
    pub cpu: CpuPolicy,
    /// The program's own domains, by paths such as `solver/scratch`. A parent comes before its
    /// children, and no path starts with the name of a built-in resource.
    pub domains: Vec<(String, Terms)>,
    /// When and how checkpoints are made.
    pub checkpoint: CheckpointPolicy,
    /// How heaps are sized, if the file says. Otherwise [`HeapPolicy::default`] applies.
    pub heap: Option<HeapPolicy>,
    /// How progress is measured.
    pub progress: ProgressPolicy,
    /// Where tasks run, if the file says. Otherwise [`TasksPolicy::default`] applies.
    pub tasks: Option<TasksPolicy>,
    /// The rules, for a [`RuleEngine`](crate::RuleEngine).
    pub rules: Vec<Rule>,
}

impl Policy {
    /// Reads a policy from `source`, which errors call `file`, as [`file::read`] does.
    ///
    /// # Errors
    ///
    /// If the source fails, and as for [`Policy::parse`].
    pub fn read(file: &str, source: impl Read) -> Result<Self, PolicyError> {
        file::read("policy", file, source, |root, _| Self::resolve(root))
    }

    /// Parses the policy `text`, which errors call `file`.
    ///
    /// # Errors
    ///
    /// At the first thing that is not YAML, is unknown, lacks its unit or could have no effect;
    /// or if the text is over 1 MiB, nested deeper than 64 or swollen by aliases.
    pub fn parse(file: &str, text: &str) -> Result<Self, PolicyError> {
        Self::read(file, text.as_bytes())
    }

    /// The terms of the domain at `path`, from either section.
    pub fn terms(&self, path: &str) -> Option<&Terms> {
        let mut all = self.resources.iter().chain(&self.domains);
        all.find(|(candidate, _)| candidate == path).map(|(_, terms)| terms)
    }

    /// A JSON Schema of the file, for editors. It checks keys and types, but not units.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> String {
        file::json_schema("qoe policy", KEYS)
    }

    pub(crate) fn resolve(root: &Node) -> Parsed<Self> {
        let fields = Fields::new(root, "the policy", KEYS)?;
        let mut policy = Self {
            resources: fields.section("resources", domains::read_resources)?,
            cpu: fields.section("resources", CpuPolicy::read)?,
            domains: fields.section("domains", domains::read_own)?,
            checkpoint: fields.section("checkpoint", CheckpointPolicy::read)?,
            heap: fields.section("heap", |node| HeapPolicy::read(node).map(Some))?,
            progress: fields.section("progress", ProgressPolicy::read)?,
            tasks: fields.section("tasks", |node| TasksPolicy::read(node).map(Some))?,
            rules: Vec::new(),
        };
        policy.rules = fields.section("rules", |node| rules::read(node, &policy))?;
        Ok(policy)
    }

    pub(crate) fn print(&self) -> Printed {
        Printed::map([
            ("resources", self.cpu.print_among(domains::print(&self.resources)).unless_empty()),
            ("domains", domains::print(&self.domains).unless_empty()),
            ("checkpoint", Some(self.checkpoint.print())),
            ("heap", self.heap.as_ref().map(HeapPolicy::print)),
            ("progress", Some(self.progress.print())),
            ("tasks", self.tasks.as_ref().map(TasksPolicy::print)),
            ("rules", Printed::List(self.rules.iter().map(Rule::print).collect()).unless_empty()),
        ])
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.print().serialize(serializer)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_saphyr::to_fmt_writer(f, self).map_err(|_| fmt::Error)
    }
}

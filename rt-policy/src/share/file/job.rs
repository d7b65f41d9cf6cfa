//! One job of a jobs file.

use std::collections::HashSet;
use std::path::PathBuf;

use rt_core::Moment;
use serde::{Deserialize, Serialize};

use super::values::{print_bounds, read_bounds, read_name};
use super::{Reader, Surroundings, TimeZone, When};
use crate::error::{Fault, Parsed, quoted};
use crate::file::{Entry, Fields, Key, Node, Printed, Shape, check_quotes, choose, flag, word_for};
use crate::recipe::{self, Choice, Recipe};
use crate::share::{Budget, Class, Needs, Refusal};
use crate::units::{parse_count_up_to, parse_work};
use crate::{Policy, PolicyError, policy};

const CLASSES: [(&str, Class); 3] =
    [("high", Class::High), ("medium", Class::Medium), ("low", Class::Low)];
const SCALAR: Shape = Shape::AnyOf(&[Shape::Text("text"), Shape::Number, Shape::Flag]);

const CPU_KEYS: &[Key] = &[
    Key::new("min", Shape::Text("50%"), "What it has whenever it runs. The default is 10%."),
    Key::new("max", Shape::Text("4 cores"), "What it asks for, and never exceeds."),
];

const MEMORY_KEYS: &[Key] = &[
    Key::new("min", Shape::Text("1GiB"), "What is kept for it. The default is 64MiB."),
    Key::new("max", Shape::Text("8GiB"), "Its hard limit."),
];

pub(super) const KEYS: &[Key] = &[
    Key::new("name", SCALAR, "Its name, which is also that of its folder.").required(),
    Key::new(
        "command",
        Shape::AnyOf(&[Shape::Text("sor --size 4000"), Shape::List(&SCALAR)]),
        "A line for the shell, or a list of the program and its arguments.",
    )
    .required(),
    Key::new("dir", Shape::Text("work"), "Where it runs. The default is this file's folder."),
    Key::new(
        "stdin",
        Shape::Text("input.txt"),
        "The file that is its standard input, at each try.",
    ),
    Key::new("env", Shape::Values(&SCALAR), "Variables to add to its environment."),
    Key::new(
        "policy",
        Shape::AnyOf(&[Shape::Text("policy.yaml"), Shape::Map(policy::KEYS)]),
        "Its policy, or the file that holds it.",
    ),
    Key::new(
        "class",
        Shape::Word(|| CLASSES.map(|(word, _)| word).into()),
        "How much its progress counts. The default is medium.",
    ),
    Key::new(
        "cpu",
        Shape::AnyOf(&[Shape::Text("2 cores"), Shape::Map(CPU_KEYS)]),
        "The least and the most CPU, or one amount for both.",
    ),
    Key::new(
        "memory",
        Shape::AnyOf(&[Shape::Text("4GiB"), Shape::Map(MEMORY_KEYS)]),
        "The least and the most memory, or one amount for both.",
    ),
    Key::new("deadline", Shape::Text("8h"), "When it should have ended."),
    Key::new(
        "progress",
        Shape::Text(r"step (\d+) of (\d+)"),
        "A regular expression for the lines of output that tell of progress, if it does not link qoe.",
    ),
    Key::new(
        "total",
        Shape::AnyOf(&[Shape::Number, Shape::Text("1e6")]),
        "The work that there is in all, if the pattern of `progress` does not give it.",
    ),
    Key::new(
        "recipe",
        Shape::AnyOf(&[Shape::Text("gromacs"), Shape::Map(recipe::KEYS)]),
        "How it saves itself: a recipe, the name or the file of one, or none. A known program needs none.",
    ),
    Key::new("linked", Shape::Flag, "Says in advance that it links qoe, and so can be suspended."),
    Key::new(
        "tries",
        Shape::Count(1),
        "After how many tries in a row without progress it is given up. The default is 3 if it can resume, and otherwise 1.",
    ),
];

/// All but the name and the command.
pub(super) const DEFAULT_KEYS: &[Key] = KEYS.split_at(2).1;

/// A job, with the file's defaults filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    /// Its name, which is safe as that of a folder.
    pub name: String,
    /// The program and its arguments. A line for the shell is `/bin/sh`, `-c` and the line.
    pub command: Vec<String>,
    /// Where it runs.
    pub dir: PathBuf,
    /// What is added to its environment.
    pub env: Vec<(String, String)>,
    /// Its policy.
    pub policy: Option<JobPolicy>,
    /// The pattern for the lines that tell of its progress.
    pub progress: Option<String>,
    /// The work that there is in all, if the pattern does not give it.
    pub total: Option<f64>,
    /// How it saves itself, if it does not link qoe.
    #[serde(default)]
    pub recipe: Choice,
    /// The file that is its standard input.
    pub stdin: Option<PathBuf>,
    /// When it should have ended.
    pub deadline: Option<When>,
    /// What it asks for, without the deadline: see [`Self::needs_at`].
    pub needs: Needs,
}

/// Where a job's policy is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobPolicy {
    /// In this file.
    File(PathBuf),
    /// In the jobs file.
    #[serde(with = "as_yaml")]
    Inline(Box<Policy>),
}

mod as_yaml {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::Policy;

    pub(super) fn serialize<S: Serializer>(policy: &Policy, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(policy)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Box<Policy>, D::Error> {
        let text = String::deserialize(from)?;
        Policy::parse("the job's policy", &text).map(Box::new).map_err(de::Error::custom)
    }
}

fn fault(refusal: Refusal) -> Fault {
    Fault::new(refusal.cause(), refusal.remedy())
}

impl JobSpec {
    /// A job from the options of a command: pairs of a key, such as `class` or `cpu.min`, and its value.
    ///
    /// # Errors
    /// As for the same in a file.
    pub fn parse_flags(
        flags: &[(&str, &str)],
        command: &[String],
        surroundings: &dyn Surroundings,
    ) -> Result<Self, PolicyError> {
        let command = Printed::List(command.iter().map(Printed::text).collect());
        super::read_flags(flags, vec![("command".to_owned(), command)], |node, source| {
            let reader = Reader { source, surroundings, budget: &Budget::default() };
            Self::defaults(None, &reader)?.read(node, &reader, &mut HashSet::new())
        })
    }

    /// What it asks for if it is submitted at `now`, in `zone`.
    pub fn needs_at(&self, now: Moment, zone: &TimeZone) -> Needs {
        Needs { deadline: self.deadline.map(|when| when.after(now, zone)), ..self.needs.clone() }
    }

    /// What every job starts from.
    pub(super) fn defaults(node: Option<&Node>, reader: &Reader<'_>) -> Parsed<Self> {
        let mut job =
            Self { dir: reader.surroundings.folder(".").map_err(fault)?, ..Self::default() };
        let (cpu, memory) = (&mut job.needs.cpu.min, &mut job.needs.memory.min);
        *cpu = reader.budget.cpu.filter(|budget| budget < cpu).unwrap_or(*cpu);
        *memory = reader.budget.memory.map_or(*memory, |budget| budget.min(*memory));
        if let Some(node) = node {
            job.set(&Fields::new(node, "`defaults`", DEFAULT_KEYS)?, reader)?;
        }
        Ok(job)
    }

    /// The job at `node`, with this one for its defaults.
    pub(super) fn read(
        &self,
        node: &Node,
        reader: &Reader<'_>,
        taken: &mut HashSet<String>,
    ) -> Parsed<Self> {
        let fields = Fields::new(node, "a job", KEYS)?;
        let mut job = Self {
            name: read_name(fields.required("name"), reader.source, taken)?,
            command: read_command(fields.required("command"), reader.source)?,
            ..self.clone()
        };
        job.set(&fields, reader)?;
        if let Some(total) = fields.get("total").filter(|_| job.progress.is_none()) {
            let cause = "`total` has no effect without `progress`";
            return Err(total.blame(Fault::new(cause, "add a pattern, or remove it")));
        }
        Ok(job)
    }

    fn set(&mut self, fields: &Fields<'_>, reader: &Reader<'_>) -> Parsed<()> {
        let (Reader { source, surroundings, budget }, needs) = (reader, &mut self.needs);
        let text = |entry: &Entry| entry.node.spelt(source, &quoted(&entry.key));
        let refused = |entry: &Entry, refusal| entry.node.blame(fault(refusal));
        if let Some(entry) = fields.get("dir") {
            self.dir = surroundings.folder(&text(entry)?).map_err(|it| refused(entry, it))?;
        }
        if let Some(entry) = fields.get("progress") {
            let pattern = text(entry)?;
            check_quotes(&pattern).map_err(|fault| entry.node.blame(fault))?;
            surroundings.pattern(&pattern).map_err(|it| refused(entry, it))?;
            self.progress = Some(pattern);
        }
        if let Some(entry) = fields.get("policy") {
            let (policy, stall_after) = if entry.node.text().is_some() {
                let found = surroundings.policy(&text(entry)?).map_err(|it| refused(entry, it))?;
                (JobPolicy::File(found.0), found.1.progress.stall_after)
            } else {
                let policy = Policy::resolve(&entry.node)?;
                let stall_after = policy.progress.stall_after;
                (JobPolicy::Inline(Box::new(policy)), stall_after)
            };
            (self.policy, needs.stall_after) = (Some(policy), stall_after);
        }
        if let Some(entry) = fields.get("recipe") {
            self.recipe = match entry.node.text() {
                Some(_) => surroundings.recipe(&text(entry)?).map_err(|it| refused(entry, it))?,
                None => Choice::Own(Box::new(Recipe::resolve(&entry.node, source)?)),
            };
        }
        if let Some(entry) = fields.get("stdin") {
            self.stdin = Some(surroundings.input(&text(entry)?).map_err(|it| refused(entry, it))?);
        }
        if let Some(entry) = fields.get("env") {
            let own = read_env(&entry.node, source)?;
            let names: HashSet<&String> = own.iter().map(|(name, _)| name).collect();
            self.env.retain(|(name, _)| !names.contains(name));
            self.env.extend(own);
        }
        if let Some(entry) = fields.get("cpu") {
            needs.cpu = read_bounds(entry, CPU_KEYS, needs.cpu, budget.cpu)?;
        }
        if let Some(entry) = fields.get("memory") {
            needs.memory = read_bounds(entry, MEMORY_KEYS, needs.memory, budget.memory)?;
        }
        let class = fields.parse("class", |text| choose(text, "class", &CLASSES))?;
        let is_linked = fields.parse("linked", flag)?;
        let tries = fields.parse("tries", |text| parse_count_up_to(text, 1000))?;
        needs.class = class.unwrap_or(needs.class);
        needs.is_linked = is_linked.unwrap_or(needs.is_linked);
        needs.may_start_over |= tries.is_some();
        needs.tries = tries.unwrap_or(needs.tries);
        self.total = fields.parse("total", parse_work)?.or(self.total);
        self.deadline = fields.parse("deadline", When::parse)?.or(self.deadline);
        Ok(())
    }

    pub(super) fn print(&self) -> Printed {
        let path = |path: &PathBuf| Printed::text(path.to_string_lossy());
        let command = match &self.command[..] {
            [shell, flag, line] if shell == "/bin/sh" && flag == "-c" => Printed::text(line),
            words => Printed::List(words.iter().map(Printed::text).collect()),
        };
        let env = self.env.iter().map(|(name, value)| (name.clone(), Printed::text(value)));
        let policy = self.policy.as_ref().map(|policy| match policy {
            JobPolicy::File(file) => path(file),
            JobPolicy::Inline(policy) => policy.print(),
        });
        Printed::map([
            ("name", Some(Printed::text(&self.name))),
            ("command", Some(command)),
            ("dir", Some(path(&self.dir))),
            ("stdin", self.stdin.as_ref().map(path)),
            ("env", Printed::Map(env.collect()).unless_empty()),
            ("policy", policy),
            ("class", Some(Printed::text(word_for(&self.needs.class, &CLASSES)))),
            ("cpu", Some(print_bounds(self.needs.cpu))),
            ("memory", Some(print_bounds(self.needs.memory))),
            ("deadline", self.deadline.map(|when| Printed::Text(when.to_string()))),
            ("progress", self.progress.as_ref().map(Printed::text)),
            (
                "total",
                self.total
                    .filter(|_| self.progress.is_some())
                    .map(|it| Printed::text(it.to_string())),
            ),
            ("recipe", self.recipe.print()),
            ("linked", self.needs.is_linked.then_some(Printed::Flag(true))),
            ("tries", self.needs.may_start_over.then(|| Printed::Count(self.needs.tries.into()))),
        ])
    }
}

fn read_command(entry: &Entry, source: &str) -> Parsed<Vec<String>> {
    let word = |node: &Node| node.spelt(source, "`command`");
    let (command, program) = match entry.node.items() {
        Some(items) => (items.iter().map(word).collect::<Parsed<Vec<String>>>()?, 0),
        None => (vec!["/bin/sh".to_owned(), "-c".to_owned(), word(&entry.node)?], 2),
    };
    if command.get(program).is_none_or(|program| program.trim().is_empty()) {
        let remedy = "write a line for the shell, or a list of the program and its arguments";
        return Err(entry.blame(Fault::new("the command is empty", remedy)));
    }
    check_quotes(&command[program]).map_err(|fault| entry.node.blame(fault))?;
    Ok(command)
}

fn read_env(node: &Node, source: &str) -> Parsed<Vec<(String, String)>> {
    let entries = node.entries().ok_or_else(|| {
        node.mismatch("`env`", "names with values", "write them as in `OMP_NUM_THREADS: 4`")
    })?;
    let variable = |entry: &Entry| {
        let (problem, remedy) = match entry.key.as_str() {
            "QOE_POLICY" => ("is set by the supervisor", "use the key `policy`"),
            "QOE_DIR" => {
                ("is set by the supervisor", "remove it: a job's folder has the job's name")
            }
            name if name.is_empty() || !name.chars().all(|c| c.is_ascii_graphic() && c != '=') => {
                ("cannot name a variable", "write it as in `OMP_NUM_THREADS: 4`")
            }
            name => return Ok((name.to_owned(), entry.node.spelt(source, &quoted(name))?)),
        };
        Err(entry.blame(Fault::new(format!("{} {problem}", quoted(&entry.key)), remedy)))
    };
    entries.iter().map(variable).collect()
}

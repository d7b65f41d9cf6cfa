//! The `do` of a rule.

use std::time::Duration;
use std::{fmt, slice};

use crate::domains::check_name;
use crate::error::{Fault, Parsed};
use crate::file::{Entry, Fields, Key, Node, Printed, Shape, choose, word_for};
use crate::units::{parse_period, print_time};

const WORDS: [(&str, Action); 5] = [
    ("log", Action::Log),
    ("checkpoint", Action::Checkpoint),
    ("stop", Action::Stop),
    ("shrink_heap", Action::ShrinkHeap),
    ("migrate", Action::Migrate),
];

/// The actions that take a value.
const KEYS: &[Key] = &[
    Key::new("suspend", Shape::Text("500ms"), "Pause the job for this time."),
    Key::new("call", Shape::Text("offload"), "Run the callback that has this name in the program."),
];
const WITH_VALUES: &str = "`{ suspend: 500ms }` or `{ call: name }`";

const ONE: Shape =
    Shape::AnyOf(&[Shape::Word(|| WORDS.map(|(word, _)| word).into()), Shape::Map(KEYS)]);
pub(super) const ONE_OR_MORE: Shape = Shape::AnyOf(&[ONE, Shape::List(&ONE)]);

const MAX_ACTIONS: usize = 100;

/// What a rule asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Report the reason.
    Log,
    /// Checkpoint at the next safe point, and go on.
    Checkpoint,
    /// Checkpoint at the next safe point, and stop.
    Stop,
    /// Halve each of the program's heaps.
    ShrinkHeap,
    /// Checkpoint, and go on on another node.
    Migrate,
    /// Pause the job for this time.
    Suspend(Duration),
    /// Run the callback that the program registered under this name.
    Call(String),
}

pub(super) fn read(entry: &Entry) -> Parsed<Vec<Action>> {
    let nodes = entry.node.items().unwrap_or(slice::from_ref(&entry.node));
    if !(1..=MAX_ACTIONS).contains(&nodes.len()) {
        let cause = format!("the rule has {} actions", nodes.len());
        let remedy = format!("give it from 1 to {MAX_ACTIONS}, as in `do: log`");
        return Err(entry.blame(Fault::new(cause, remedy)));
    }
    let mut actions: Vec<Action> = Vec::new();
    for node in nodes {
        let action = Action::read(node)?;
        let repeats = |earlier: &&Action| {
            **earlier == action || (earlier.suspension().is_some() && action.suspension().is_some())
        };
        if let Some(earlier) = actions.iter().find(repeats) {
            let cause = format!("the rule already has `{earlier}`");
            return Err(node.blame(Fault::new(cause, "remove one of the two")));
        }
        actions.push(action);
    }
    Ok(actions)
}

impl Action {
    fn read(node: &Node) -> Parsed<Self> {
        if let Some(word) = node.text() {
            return Self::from_word(word).map_err(|fault| node.blame(fault));
        }
        let fields = Fields::new(node, "an action", KEYS)?;
        let suspend = fields.parse("suspend", parse_period)?;
        let call = fields.parse("call", |name| check_name(name).map(|()| name.to_owned()))?;
        match (suspend, call) {
            (Some(time), None) => Ok(Self::Suspend(time)),
            (None, Some(name)) => Ok(Self::Call(name)),
            _ => Err(node.blame(Fault::new(
                "an action has exactly one key",
                "list the actions, as in `[{ suspend: 500ms }, { call: name }]`",
            ))),
        }
    }

    fn from_word(word: &str) -> Parsed<Self> {
        if let Some(key) = KEYS.iter().find(|key| word.to_lowercase().starts_with(key.name)) {
            let cause = format!("`{}` needs a colon, a space and a value", key.name);
            return Err(Fault::new(cause, format!("write {WITH_VALUES}")));
        }
        choose(word, "action", &WORDS).map_err(|fault| fault.or(WITH_VALUES))
    }

    pub(super) fn suspension(&self) -> Option<Duration> {
        match self {
            Self::Suspend(time) => Some(*time),
            _ => None,
        }
    }

    pub(super) fn print(&self) -> Printed {
        match self {
            Self::Suspend(time) => {
                Printed::map([("suspend", Some(Printed::Text(print_time(*time))))])
            }
            Self::Call(name) => Printed::map([("call", Some(Printed::text(name)))]),
            word => Printed::text(word_for(word, &WORDS)),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suspend(time) => write!(f, "suspend {}", print_time(*time)),
            Self::Call(name) => write!(f, "call {name}"),
            word => f.write_str(word_for(word, &WORDS)),
        }
    }
}

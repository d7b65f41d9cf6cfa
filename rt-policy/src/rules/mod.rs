//! The `rules` section, and the engine that applies it.

mod action;
mod average;
mod condition;
mod engine;
mod trigger;

pub use action::Action;
pub use engine::{Decision, Reading, RuleEngine};

use std::fmt;

use condition::Condition;

use crate::Policy;
use crate::error::{Fault, Parsed};
use crate::file::{Fields, Key, Node, Printed, Shape};

pub(crate) const KEYS: &[Key] = &[
    Key::new("when", Shape::Map(condition::KEYS), "The condition.").required(),
    Key::new("do", action::ONE_OR_MORE, "An action, or a list of them.").required(),
];

const MAX_RULES: usize = 1000;

/// A condition on use, and what to do when it becomes true. It displays as the condition.
///
/// ```
/// let text = "rules: [{ when: { resource: memory, above: 1G }, do: log }]";
/// let rule = &rt_policy::Policy::parse("policy.yaml", text)?.rules[0];
/// assert_eq!(rule.to_string(), "memory above 1GiB");
/// assert_eq!((rule.path(), rule.actions()), (Some("memory"), &[rt_policy::Action::Log][..]));
/// # Ok::<(), rt_policy::PolicyError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    when: Condition,
    actions: Vec<Action>,
}

impl Rule {
    /// The path of the resource or domain that it watches, or `None` if it watches the CPU.
    pub fn path(&self) -> Option<&str> {
        self.when.path()
    }

    /// What it does, in order. There is at least one action.
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    fn read(node: &Node, policy: &Policy) -> Parsed<Self> {
        let fields = Fields::new(node, "a rule", KEYS)?;
        Ok(Self {
            when: Condition::read(&fields.required("when").node, policy)?,
            actions: action::read(fields.required("do"))?,
        })
    }

    pub(crate) fn print(&self) -> Printed {
        let actions = Printed::List(self.actions.iter().map(Action::print).collect());
        Printed::map([("when", Some(self.when.print())), ("do", Some(actions))])
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.when.fmt(f)
    }
}

/// Reads the rules that go with the limits of `policy`.
pub(crate) fn read(node: &Node, policy: &Policy) -> Parsed<Vec<Rule>> {
    let rules = node
        .items()
        .ok_or_else(|| node.mismatch("`rules`", "a list", "start each rule with `- when:`"))?;
    if let Some(extra) = rules.get(MAX_RULES) {
        let cause = format!("the policy has more than {MAX_RULES} rules");
        return Err(extra.blame(Fault::new(cause, "watch fewer, larger domains")));
    }
    rules.iter().map(|rule| Rule::read(rule, policy)).collect()
}

//! From readings to the actions that the rules ask for.

use std::time::Duration;

use rt_core::{Cores, Moment};

use super::average::Average;
use super::condition::Level;
use super::trigger::Trigger;
use crate::{Action, Rule};

/// The use of one domain, in base units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// What is in use; for what is never given back, the total so far.
    pub used: u64,
    /// The limit that holds, whether the policy or the program set it.
    pub limit: Option<u64>,
}

/// An action that is due, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// What to do.
    pub action: Action,
    /// Why, in plain words.
    pub reason: String,
    /// The index of the rule in [`Policy::rules`](crate::Policy::rules).
    pub rule: usize,
    /// Whether this is a further suspension by a rule that has already fired. These can come
    /// several times a second, so they are not worth a line in a log.
    pub repeated: bool,
}

/// Applies rules to readings. It reads no clock, and does nothing itself.
///
/// A rule fires when its condition becomes true. It can fire again once the value has stayed 5%
/// back from the threshold for a second, or for its averaging time if that is longer. Only
/// [`Action::Suspend`] repeats while the condition holds, each time after the last has ended.
#[derive(Clone, Debug, Default)]
pub struct RuleEngine {
    watches: Vec<Watch>,
}

impl RuleEngine {
    /// Changes to `rules`. One that is unchanged, wherever it now stands, keeps its average and
    /// does not fire anew.
    pub fn replace(&mut self, rules: &[Rule]) {
        let mut old = std::mem::take(&mut self.watches);
        for rule in rules {
            let kept = old.iter().position(|watch| watch.rule == *rule);
            self.watches.push(kept.map_or_else(|| Watch::new(rule), |index| old.remove(index)));
        }
    }

    /// Takes one sample, and gives the actions that are due, in the order of the rules.
    ///
    /// Call it about every 100 ms. `cpu` is the use since the last call, and `read` gives the
    /// domain at a path. A rule whose reading is `None` neither fires nor re-arms, and its
    /// average leaves that time out.
    pub fn decide(
        &mut self,
        now: Moment,
        cpu: Option<Cores>,
        mut read: impl FnMut(&str) -> Option<Reading>,
    ) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for (index, watch) in self.watches.iter_mut().enumerate() {
            let reading = watch.rule.path().and_then(&mut read);
            let Some(measured) = watch.measure(now, cpu, reading) else {
                watch.trigger.miss();
                continue;
            };
            let Rule { when, actions } = &watch.rule;
            let suspension = actions.iter().find_map(Action::suspension);
            let due = watch.trigger.judge(now, when, measured, suspension);
            let is_due = |action: &&Action| match action {
                Action::Suspend(_) => due.suspension,
                _ => due.all,
            };
            decisions.extend(actions.iter().filter(is_due).map(|action| Decision {
                action: action.clone(),
                reason: when.reason(measured.0),
                rule: index,
                repeated: !due.all,
            }));
        }
        decisions
    }

    /// The rules that the last sample could not inform, each with the cause, for a warning.
    pub fn blind_rules(&self) -> impl Iterator<Item = (&Rule, &'static str)> {
        self.watches.iter().filter_map(|watch| Some((&watch.rule, watch.blind?)))
    }
}

const NO_READING: &str = "there is no reading of it";
const NO_LIMIT: &str = "a percentage is of the limit, and it has none";

/// A rule, and what it has seen.
#[derive(Clone, Debug)]
struct Watch {
    rule: Rule,
    previous_moment: Option<Moment>,
    previous_use: Option<u64>,
    average: Option<Average>,
    trigger: Trigger,
    blind: Option<&'static str>,
}

impl Watch {
    fn new(rule: &Rule) -> Self {
        Self {
            rule: rule.clone(),
            previous_moment: None,
            previous_use: None,
            average: rule.when.average_over.map(Average::new),
            trigger: Trigger::default(),
            blind: None,
        }
    }

    /// The value to judge, if there is one yet, and what it would be at the limit.
    fn measure(
        &mut self,
        now: Moment,
        cpu: Option<Cores>,
        reading: Option<Reading>,
    ) -> Option<(f64, f64)> {
        let previous = self.previous_moment.replace(now);
        let lasted = previous.map_or(Duration::ZERO, |previous| now.saturating_since(previous));
        let before = std::mem::replace(&mut self.previous_use, reading.map(|now| now.used));

        let sample = match (self.rule.when.level, reading) {
            (Level::Cpu(_), _) => cpu.map(|cpu| (Some(cpu.get()), f64::INFINITY)).ok_or(NO_READING),
            (_, None) => Err(NO_READING),
            (Level::Amount(..), Some(Reading { used, limit })) => {
                Ok((Some(used as f64), limit.map_or(f64::INFINITY, |limit| limit as f64)))
            }
            // A limit of zero counts as one, to keep the share finite.
            (Level::Share(_), Some(Reading { used, limit })) => {
                limit.map(|limit| (Some(used as f64 / limit.max(1) as f64), 1.0)).ok_or(NO_LIMIT)
            }
            (Level::Rate(..), Some(Reading { used, .. })) => {
                let change = before.map(|before| (i128::from(used) - i128::from(before)) as f64);
                let rate = change.filter(|_| !lasted.is_zero()).map(|by| by / lasted.as_secs_f64());
                Ok((rate, f64::INFINITY))
            }
        };
        self.blind = sample.err();
        let (value, ceiling) = sample.ok()?;
        match &mut self.average {
            Some(average) => Some((average.add(value?, lasted)?, ceiling)),
            None => Some((value?, ceiling)),
        }
    }
}

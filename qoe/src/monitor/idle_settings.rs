//! Warns of settings in the policy that the program gives nothing to act on: [`IdleSettings`].

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rt_core::{Resource, operator};
use rt_policy::{Action, Every, Policy};

use super::rules::Rules;
use crate::services::Services;

/// A program has this long to set itself up. A week is too long to wait to hear of a typo.
const SET_UP: Duration = Duration::from_secs(60);

/// These are counted only where they pass through qoe's wrappers.
const NEVER_SAMPLED: [Resource; 4] =
    [Resource::DiskRead, Resource::DiskWrite, Resource::NetRead, Resource::NetWrite];

#[derive(Default)]
pub(super) struct IdleSettings {
    /// When the policy came into force, until it has been looked through.
    since: Option<Instant>,
    told: BTreeSet<String>,
}

impl IdleSettings {
    pub(super) fn restart(&mut self) {
        self.since = Some(Instant::now());
    }

    pub(super) fn tick(&mut self, services: &Services, policy: &Policy, rules: &Rules) {
        if self.since.take_if(|since| since.elapsed() >= SET_UP).is_some() {
            self.report(services, policy, rules);
        }
    }

    pub(super) fn report(&mut self, services: &Services, policy: &Policy, rules: &Rules) {
        for warning in find(services, policy, rules) {
            if !self.told.contains(&warning) {
                services.context.journal.warn_anew(&warning);
                self.told.insert(warning);
            }
        }
    }
}

fn find(services: &Services, policy: &Policy, rules: &Rules) -> Vec<String> {
    let mut found = services.heaps.idle_settings(policy);
    for (path, _) in policy.resources.iter().chain(&policy.domains) {
        let unwrapped = Resource::named(path).filter(|resource| NEVER_SAMPLED.contains(resource));
        if operator::find(path).is_none() {
            found.push(format!(
                "the policy names the domain {path:?}, which the program has not declared"
            ));
        } else if unwrapped.is_some_and(|resource| resource.root().used() == 0) {
            found.push(format!(
                "the policy limits {path}, but no bytes have gone through qoe's files or sockets, and others are not counted"
            ));
        } else if path.starts_with("memory/") && !operator::allocator_installed() {
            found.push(format!("the policy limits {path:?}, but without `qoe::Allocator` allocations are not charged to it"));
        }
    }
    for action in policy.rules.iter().flat_map(|rule| rule.actions()) {
        if *action == Action::Migrate && rt_control::Mailbox::inherited().is_none() {
            found.push(rt_control::Mailbox::CANNOT_MIGRATE.to_owned());
        } else if let Action::Call(name) = action
            && !services.callbacks.has(name)
        {
            found.push(format!("a rule calls {name:?}, which the program has not registered"));
        }
    }
    // CPU has no reading until the second tick, which a short run does not see.
    let blind = rules.engine.blind_rules().filter(|(rule, _)| rule.path().is_some());
    found.extend(blind.map(|(rule, cause)| format!("the rule on \"{rule}\" cannot fire: {cause}")));
    if matches!(policy.checkpoint.every, Every::Work(_)) && services.context.total.lock().is_none()
    {
        found.push("the policy asks for checkpoints by share of the work, but the program has set no total".to_owned());
    }
    if policy.tasks.is_some() && !services.has_mapped.load(Relaxed) {
        found.push("the policy has a section `tasks`, but the program has mapped none".to_owned());
    }
    found
}

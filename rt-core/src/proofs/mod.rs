//! Evidence that credit never changes an answer, gathered on private trees of the shipped code.

#[cfg(loom)]
mod interleavings;
#[cfg(not(loom))]
mod model;
#[cfg(not(loom))]
mod pure;

use std::sync::{Arc, Mutex};

use crate::closures::{Closure, Closures};
use crate::constraint::Terms;
use crate::ledger::Trigger;
use crate::tree::Tree;
use crate::{Attributes, Domain, Event, Moment, Resource, local};

fn root(resource: Option<Resource>) -> Domain {
    Domain(Tree::plant(Attributes::default(), resource).grow("root", None))
}

fn child(parent: Domain) -> Domain {
    Domain(parent.0.tree.grow("child", Some(parent.0)))
}

fn impose(domain: Domain, limit: Option<u64>) {
    domain.0.tree.lock().impose(domain.0, Terms { limit, ..Terms::default() }, Moment::ORIGIN);
}

fn constrain(domain: Domain, closure: Closure) {
    let mut closures = Closures::default();
    closures.own.push(closure);
    domain.0.tree.lock().declare(domain.0, &[], closures);
}

/// Watches a threshold, and returns the log of its events.
fn watch(domain: Domain, level: u64, clear: u64) -> Arc<Mutex<Vec<Event>>> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let writer = log.clone();
    let callback = Box::new(move |notice: crate::Notice| writer.lock().unwrap().push(notice.event));
    domain.0.tree.lock().watch(domain.0, Trigger::Threshold { level, clear }, false, callback);
    log
}

/// Charges `size` as the allocator would for a thread that is bound to `domain`.
fn allocate(domain: Domain, size: u64) -> crate::operator::Charge {
    local::with(|local| {
        if local.bound[Resource::Memory as usize].replace(Some(domain)) != Some(domain) {
            local.heap.set(None);
        }
    });
    crate::operator::charge_memory(crate::Bytes::new(size))
}

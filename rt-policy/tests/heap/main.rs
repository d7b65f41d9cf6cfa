//! Heap rules and yield, through the public API.

mod allocation;
mod auto;
mod program;
mod rules;
mod section;
mod yields;

use rt_policy::{HeapPolicy, Policy};

#[track_caller]
fn heap(section: &str) -> HeapPolicy {
    let policy = Policy::parse("policy.yaml", &format!("heap: {section}"));
    policy.unwrap_or_else(|error| panic!("{error}")).heap.unwrap()
}

//! What a runtime needs to run a program under an operator's policy. Programs have no use for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use crate::constraint::Terms;
use crate::ledger::Wait;
use crate::local::{self, Unaccounted};
pub use crate::memory::{Charge, charge_memory};
pub use crate::overrun::{Overrun, set_overrun_hook};
pub use crate::refusal::Waiting;
pub use crate::sys::release_free_memory;
use crate::{Cause, Domain, Resource, registry, sync, sys};

/// Sets the operator's terms for a path, whether or not the program has built it yet.
///
/// The lower of these and the program's constraints holds, and the default terms restore the
/// program's. A limit under the present use takes nothing away, and refuses more.
pub fn set_terms(path: &str, terms: Terms) {
    let path = registry::normalise(path);
    registry::edit_terms(|all| {
        all.insert(path.clone(), terms);
        vec![path]
    });
}

/// Replaces all of the operator's terms, as after reading a policy. Paths left out lose theirs.
pub fn replace_terms<P: AsRef<str>>(terms: impl IntoIterator<Item = (P, Terms)>) {
    let normalise = |(path, terms): (P, Terms)| (registry::normalise(path.as_ref()), terms);
    let new: BTreeMap<String, Terms> = terms.into_iter().map(normalise).collect();
    registry::edit_terms(|all| {
        let old = std::mem::replace(all, new);
        let paths: BTreeSet<&String> = old.keys().chain(all.keys()).collect();
        paths.into_iter().filter(|&path| old.get(path) != all.get(path)).cloned().collect()
    });
}

/// A domain and its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declared {
    /// The domain.
    pub domain: Domain,
    /// As [`Domain::used`].
    pub used: u64,
    /// The part of `used` that was [observed](observe) and not counted.
    pub outside: u64,
    /// As [`Domain::limit`].
    pub limit: Option<u64>,
    /// Whether it has [ended](Domain::end).
    pub ended: bool,
}

/// The built-in roots, and then by name every domain that the program has built or built under.
pub fn domains() -> Vec<Declared> {
    let describe = |node: &'static crate::tree::Node| {
        let ledger = node.tree.lock();
        Declared {
            domain: Domain(node),
            used: ledger.used(node.index),
            outside: ledger.outside(node.index),
            limit: ledger.limit(node),
            ended: ledger.has_ended(node),
        }
    };
    registry::all().into_iter().map(describe).collect()
}

/// The domain with this path, if it is among the [`domains`].
pub fn find(path: &str) -> Option<Domain> {
    registry::find(path).map(Domain)
}

/// Reports how much of a resource a sample of the whole process saw, less the runtime's own use.
///
/// Until the next sample, the excess over what is counted weighs on requests like any other use.
/// If `seen` is over the root's limit, the overrun hook is called. For a resource that is used up,
/// pass the total since the process started.
pub fn observe(resource: Resource, seen: u64) {
    let root = resource.root().0;
    root.tree.lock().observe(root, seen);
}

/// Whether the process's global allocator is an [`Allocator`](crate::Allocator).
pub fn allocator_installed() -> bool {
    unaccounted(|| {
        local::with(|local| local.allocator_seen.set(false));
        drop(std::hint::black_box(Box::new(0_u8)));
        local::with(|local| local.allocator_seen.get())
    })
}

/// Whether the kernel offers `membarrier`. Without it limits are as exact, and each take and
/// each return costs a memory fence.
pub fn has_membarrier() -> bool {
    sys::has_membarrier()
}

/// Runs `work` without charging the program for the memory, threads, files, sockets, transfers and
/// CPU time that it uses on this thread. Its blocks may be freed anywhere.
///
/// Inside, allocating and freeing any block, and making or dropping a [`Charge`], takes no lock
/// and runs no callback. So they are safe in a forked child. [`Domain::consume`] counts as ever.
pub fn unaccounted<R>(work: impl FnOnce() -> R) -> R {
    let _pause = Unaccounted::begin();
    work()
}

/// Whether this thread is within [`unaccounted`], and so at work for the runtime and not for the program.
pub fn is_unaccounted() -> bool {
    crate::local::with(|local| local.unaccounted.get())
}

/// Refuses every waiting request with [`Cause::Interrupted`], and from
/// now on every request that would wait. It takes locks, so it is not for a signal handler.
pub fn interrupt_waits() {
    registry::set_interrupted(true);
}

/// Undoes [`interrupt_waits`] for later requests.
pub fn allow_waits() {
    registry::set_interrupted(false);
}

/// The request that has waited longest, if any waits.
pub fn longest_wait() -> Option<Waiting> {
    let waits = registry::trees().filter_map(|tree| tree.lock().longest_wait(sync::now()));
    waits.max_by_key(|(time, _)| *time).map(|(time, obstacle)| Waiting { time, obstacle })
}

/// Refuses, with [`Cause::Interrupted`], the requests that have waited for `time`. Others wait as ever.
pub fn interrupt_long_waits(time: Duration) {
    end_waits(time, |_| Some(Cause::Interrupted));
}

/// Refuses, with [`Cause::Futile`], the requests that have blocked their thread under a limit for `time`,
/// and have no timeout. The caller knows that the program has no other thread.
pub fn refuse_futile_waits(time: Duration) {
    end_waits(time, Wait::without_other_threads);
}

fn end_waits(time: Duration, cause: impl Fn(&Wait) -> Option<Cause>) {
    let now = sync::now();
    let if_long = |wait: &Wait| cause(wait).filter(|_| now.saturating_since(wait.since) >= time);
    registry::trees().for_each(|tree| tree.lock().end_waits(if_long));
}

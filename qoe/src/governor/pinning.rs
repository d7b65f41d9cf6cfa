//! Keeps the process to the policy's cores: [`Pinning`].

use std::collections::BTreeSet;

use crate::journal::Journal;

#[derive(Default)]
pub(super) struct Pinning {
    /// The cores that the process had before, while it is confined.
    original: Option<BTreeSet<usize>>,
}

impl Pinning {
    /// The policy can only narrow what `taskset` or a batch system has given.
    pub(super) fn set(&mut self, cores: Option<&BTreeSet<usize>>, journal: &Journal) {
        if self.original.is_none() && cores.is_none() {
            return;
        }
        let Some(original) = self.original.take().or_else(rt_host::allowed_cores) else {
            return journal.warn("`cores` has no effect: the process's affinity cannot be read");
        };
        let mut usable = cores.map_or_else(|| original.clone(), |cores| cores & &original);
        if usable.is_empty() {
            journal
                .warn(format_args!("`cores` has no effect: the process may use only {original:?}"));
            usable.clone_from(&original);
        } else if cores.is_some_and(|cores| *cores != usable) {
            journal
                .warn(format_args!("of the policy's `cores`, the process may use only {usable:?}"));
        }
        if let Err(error) = rt_host::set_affinity(&usable) {
            journal.warn(format_args!("the process's cores cannot be changed: {error}"));
        }
        self.original = cores.map(|_| original);
    }
}

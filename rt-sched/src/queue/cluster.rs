//! What the hosts could hold if they were empty.

use std::collections::BTreeMap;

use super::Size;
use crate::model::{Host, Job, Resources};

/// The kinds of host. A resource that no host lists is not counted.
pub(crate) struct Cluster {
    /// Each capacity, and how many hosts have it.
    kinds: Vec<(Resources, u64)>,
    pub(crate) total: Resources,
}

impl Cluster {
    pub(crate) fn new(hosts: &[Host]) -> Self {
        let mut counts = BTreeMap::new();
        hosts.iter().for_each(|host| *counts.entry(host.capacity.to_array()).or_insert(0) += 1);
        let kinds = counts.into_iter().map(|(it, count)| (Resources::from_array(it), count));
        Self { kinds: kinds.collect(), total: hosts.iter().map(|host| host.capacity).sum() }
    }

    /// The size of `job` in the resources that count.
    pub(crate) fn size(&self, job: &Job) -> Size {
        let counted = job.demand.zip(self.total, |need, all| if all == 0 { 0 } else { need });
        Size::new(Resources { cpu: job.demand.cpu, ..counted }, job.tasks)
    }

    /// Whether the empty hosts hold `size`, with `aside` kept back on each.
    pub(crate) fn holds(&self, size: Size, aside: Resources) -> bool {
        let kinds = self.kinds.iter().filter(|(capacity, _)| aside.fits(*capacity));
        let each =
            kinds.map(|&(it, count)| size.demand().times_in(it - aside).saturating_mul(count));
        each.fold(0, u64::saturating_add) >= size.tasks.into()
    }

    /// The most tasks of `size` that can be on one host.
    pub(crate) fn most_together(&self, size: Size) -> u32 {
        let most = self.kinds.iter().map(|&(capacity, _)| size.demand().times_in(capacity)).max();
        most.unwrap_or(0).min(size.tasks.into()) as u32
    }
}

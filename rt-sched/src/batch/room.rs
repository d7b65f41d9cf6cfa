//! Finds the first host with room among thousands, without looking at each.

use crate::model::{Host, HostId, Resources, Slot};
use crate::queue::Size;

/// What each host has left, under a binary tree of maxima.
pub(super) struct Room {
    /// Node `n` has the children `2n` and `2n + 1`. The second half are the hosts.
    nodes: Vec<Resources>,
    hosts: usize,
    pub(super) idle: Resources,
}

impl Room {
    pub(super) fn new(hosts: &[Host]) -> Self {
        let nodes = vec![Resources::ZERO; 2 * hosts.len().next_power_of_two()];
        let mut room = Self { nodes, hosts: hosts.len(), idle: Resources::ZERO };
        hosts.iter().enumerate().for_each(|(id, host)| room.set(id, host.capacity));
        room
    }

    pub(super) fn set(&mut self, host: HostId, free: Resources) {
        let (mut node, mut most) = (self.nodes.len() / 2 + host, free);
        self.idle = self.idle - self.nodes[node] + free;
        while node > 0 && self.nodes[node] != most {
            self.nodes[node] = most;
            most = most.zip(self.nodes[node ^ 1], u64::max);
            node /= 2;
        }
    }

    /// The hosts with room for `demand`, in order, each with how often it fits there.
    pub(super) fn fitting(&self, demand: Resources) -> impl Iterator<Item = (HostId, u64)> {
        let (leaves, mut node) = (self.nodes.len() / 2, 1_usize);
        let all = std::iter::from_fn(move || {
            while node > 0 {
                let (here, fits) = (node, demand.fits(self.nodes[node]));
                if fits && here < leaves {
                    node *= 2;
                    continue;
                }
                // Up past every right child, and then to the right.
                node >>= node.trailing_ones();
                node += usize::from(node > 0);
                if fits {
                    return Some((here - leaves, demand.times_in(self.nodes[here])));
                }
            }
            None
        });
        all.take_while(|&(host, _)| host < self.hosts)
    }

    /// Fills `slots` by first fit, with as many tasks on a host as `allow` lets stay of those that
    /// fit. False if not all find a host.
    pub(super) fn place(
        &self,
        size: Size,
        slots: &mut Vec<Slot>,
        mut allow: impl FnMut(Slot) -> u32,
    ) -> bool {
        slots.clear();
        let mut left = size.tasks;
        if size.total().fits(self.idle) {
            for (host, room) in self.fitting(size.demand()) {
                let tasks = allow(Slot { host, tasks: room.min(left.into()) as u32 });
                if tasks > 0 {
                    slots.push(Slot { host, tasks });
                }
                left -= tasks;
                if left == 0 {
                    break;
                }
            }
        }
        left == 0
    }
}

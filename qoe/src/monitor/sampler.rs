//! Tells the domains of use that did not go through them, from `/proc`: [`Sampler`].

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::sys::stat::fstat;
use rt_checkpoint::Checkpointer;
use rt_core::operator::{self, unaccounted};
use rt_core::{Bytes, Resource};
use rt_policy::Policy;

use crate::grace;

/// The lock and the two logs; and the most that a save adds, besides the packs that it reuses.
const OWN_FILES: u64 = 3;
const FILES_OF_A_SAVE: u64 = 8;

/// Listing threads and descriptors is slow when they are many, so it gets this share of a core at most.
const LISTING_SHARE: u32 = 200;

/// Use beyond what is counted, over the last three samples.
///
/// A sample and a count are never of one instant, so a single excess may be a thread or a file that was
/// just ending. Only one that lasts is believed.
#[derive(Clone, Copy, Debug, Default)]
struct Excess([u64; 3]);

impl Excess {
    fn lasting(&mut self, latest: u64) -> u64 {
        self.0 = [self.0[1], self.0[2], latest];
        self.0.into_iter().min().unwrap_or(0)
    }

    /// The program certainly has `seen`, and has no more than `at_most`.
    fn observe(&mut self, resource: Resource, seen: u64, at_most: u64) {
        let root =
            operator::domains().into_iter().find(|declared| declared.domain == resource.root());
        let counted = root.map_or(0, |root| root.used.saturating_sub(root.outside));
        grace::shrink(resource, at_most.max(counted));
        match self.lasting(seen.saturating_sub(counted)) {
            0 => operator::observe(resource, 0),
            excess => operator::observe(resource, counted + excess),
        }
    }
}

#[derive(Default)]
pub(crate) struct Sampler {
    /// The resources that the policy has a limit or a rule on. Others are not worth the reading.
    watched: Vec<Resource>,
    threads: Excess,
    files: Excess,
    sockets: Excess,
    /// The program's threads at the last listing.
    listed_threads: BTreeSet<i32>,
    rest: Option<(Instant, Duration)>,
    /// The control socket and its connections.
    pub(super) own_sockets: u64,
}

impl Sampler {
    pub(super) fn watch(&mut self, policy: &Policy) {
        let limited = policy.resources.iter().map(|(path, _)| path.as_str());
        let ruled = policy.rules.iter().filter_map(rt_policy::Rule::path);
        self.watched = limited.chain(ruled).filter_map(Resource::named).collect();
    }

    /// A limit that the program set in its code counts as well.
    fn watches(&self, resource: Resource) -> bool {
        self.watched.contains(&resource) || resource.root().limit().is_some()
    }

    pub(super) fn sample(&mut self, checkpointer: &Checkpointer) {
        self.sample_memory(checkpointer);
        if self.watches(Resource::CpuTime)
            && let Some(usage) = rt_host::usage()
        {
            operator::observe(Resource::CpuTime, usage.cpu_time.as_micros() as u64);
        }
        if self.rest.is_none_or(|(since, rest)| since.elapsed() >= rest) {
            let start = Instant::now();
            self.sample_threads();
            self.sample_descriptors(checkpointer);
            // The time is by the clock, and may include a wait for a core.
            self.rest =
                Some((start, (start.elapsed() * LISTING_SHARE).min(Duration::from_secs(5))));
        }
    }

    pub(crate) fn sample_memory(&self, checkpointer: &Checkpointer) {
        if !self.watches(Resource::Memory) {
            return;
        }
        let before = checkpointer.overhead();
        let Some(usage) = unaccounted(rt_host::usage) else { return };
        let ours = before.max(checkpointer.overhead());
        if ours > Bytes::ZERO
            && Resource::Memory.root().limit().is_some_and(|limit| usage.memory.get() > limit)
        {
            checkpointer.release_memory();
        }
        operator::observe(Resource::Memory, usage.memory.saturating_sub(ours).get());
    }

    /// Counts the threads that the program has started: not its main one, and none of qoe's.
    fn sample_threads(&mut self) {
        if !self.watches(Resource::Threads) {
            return;
        }
        let Some(threads) = rt_host::threads() else { return };
        // A thread without a name has the program's, which may begin like those of qoe's threads.
        let program = threads.iter().find(|thread| thread.is_main()).map(|main| &main.name);
        let started = threads.iter().filter(|thread| {
            !thread.is_main() && (!thread.is_of_qoe() || Some(&thread.name) == program)
        });
        let listed: BTreeSet<i32> = started.map(|thread| thread.id).collect();
        let lasting = listed.intersection(&self.listed_threads).count();
        self.threads.observe(Resource::Threads, lasting as u64, listed.len() as u64);
        self.listed_threads = listed;
    }

    fn sample_descriptors(&mut self, checkpointer: &Checkpointer) {
        if !self.watches(Resource::Files) && !self.watches(Resource::Sockets) {
            return;
        }
        let saving = checkpointer.is_saving();
        let Some(open) = rt_host::descriptors() else { return };
        let of_a_save = if saving || checkpointer.is_saving() { FILES_OF_A_SAVE } else { 0 };
        // The standard streams do not count. Under systemd or ssh they may be sockets.
        let streams =
            [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].map(is_socket);
        let socket_streams = streams.into_iter().filter(|&is_socket| is_socket).count() as u64;
        let files = open.files.saturating_sub(3 - socket_streams);
        self.files.observe(
            Resource::Files,
            files.saturating_sub(OWN_FILES + of_a_save),
            files.saturating_sub(OWN_FILES),
        );
        let sockets = open.sockets.saturating_sub(socket_streams + self.own_sockets);
        self.sockets.observe(Resource::Sockets, sockets, sockets);
    }
}

fn is_socket(stream: BorrowedFd<'_>) -> bool {
    fstat(stream).is_ok_and(|facts| facts.st_mode & libc::S_IFMT == libc::S_IFSOCK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excess_is_believed_at_its_third_sample_and_forgotten_at_once() {
        let mut excess = Excess::default();
        assert_eq!(
            [1, 0, 2, 3, 2, 5, 0].map(|latest| excess.lasting(latest)),
            [0, 0, 0, 0, 2, 2, 0]
        );
    }
}

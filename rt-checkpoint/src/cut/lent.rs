//! Lends the states of stopped threads to the thread that leads a snapshot: [`Lent`], [`Cut`].
//!
//! What makes this sound: a saver holds a [`Lent`] only while its owner is inside `Coordinator::park` or
//! `Coordinator::block`, which borrow the state, and neither returns during `Phase::Capturing`. A [`Cut`]
//! exists only during that phase.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::Coordinator;
use super::roster::{Roster, Status};
use crate::error::Failure;
use crate::part::{Collector, Label, Rehearsal, State};
use crate::snapshot::{InChild, States};
use crate::stage::SaverId;

/// A reference to a state, without its lifetime.
#[derive(Clone, Copy)]
pub(super) struct Lent(*const (dyn State + 'static));

// SAFETY: the pointer is only followed in `Cut`, which argues each use.
unsafe impl Send for Lent {}

impl Lent {
    pub(super) fn new(state: &dyn State) -> Self {
        // SAFETY: only the lifetime changes, of a raw pointer.
        Self(unsafe {
            std::mem::transmute::<*const (dyn State + '_), *const (dyn State + 'static)>(state)
        })
    }
}

struct Member {
    label: Arc<Label>,
    rehearsal: Rehearsal,
    thread: i32,
    state: Lent,
    /// The saver of another thread that is parked, and so can encode its own state.
    parked: Option<SaverId>,
}

/// The states of all savers, at one instant.
pub(super) struct Cut<'a> {
    coordinator: &'a Coordinator,
    members: Vec<Member>,
}

impl<'a> Cut<'a> {
    /// `roster` is complete and capturing. `leader` is the caller's own saver, if it has one.
    pub(super) fn new(
        coordinator: &'a Coordinator,
        roster: &Roster,
        leader: Option<SaverId>,
    ) -> Self {
        let members = roster.savers.iter().filter_map(|(&id, saver)| {
            let (state, parked) = match saver.status {
                Status::Parked(state) => (state, Some(id).filter(|&id| Some(id) != leader)),
                Status::Blocked(state, _) => (state, None),
                // Its thread is stopped with another saver.
                Status::Running => return None,
            };
            let (label, rehearsal) = (Arc::clone(&saver.label), saver.rehearsal);
            Some(Member { label, rehearsal, thread: saver.thread, state, parked })
        });
        Self { coordinator, members: members.collect() }
    }
}

impl States for Cut<'_> {
    fn rehearsals(&self) -> Vec<(Label, Rehearsal)> {
        self.members.iter().map(|member| (Label::clone(&member.label), member.rehearsal)).collect()
    }

    fn thread_ids(&self) -> Vec<i32> {
        self.members.iter().map(|member| member.thread).collect()
    }

    /// Parked threads give their states themselves, all at once, which is why those need not be `Sync`.
    fn collect(&self, collector: Arc<dyn Collector>) -> Result<(), Failure> {
        let parked = self.members.iter().filter_map(|member| member.parked);
        self.coordinator.delegate(parked, &collector, || {
            self.members.iter().filter(|member| member.parked.is_none()).try_for_each(|member| {
                // SAFETY: the state is alive, as the module says. It is this thread's own, or that of
                // a blocked thread, and `Coordinator::block` takes only states that are `Sync`.
                collector.collect(&member.label, unsafe { &*member.state.0 })
            })
        })
    }

    fn visit_in_child(
        &self,
        _proof: &InChild,
        visit: &mut dyn FnMut(&Label, &dyn State) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        // SAFETY: the states were alive at the fork, and their owners do not exist in this process, so
        // nothing frees them. Those on their owners' stacks would still be overwritten by a new thread,
        // to which glibc gives such a stack. The proof says that the kernel ends this process before it
        // starts one, which also keeps a second thread from the states that are not `Sync`.
        self.members.iter().try_for_each(|member| visit(&member.label, unsafe { &*member.state.0 }))
    }
}

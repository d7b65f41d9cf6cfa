//! A tree of domains, its one lock, and the effects that run once the lock is released.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use crate::ledger::{Effects, Ledger};
use crate::local::{self, Unaccounted};
use crate::sync::{AtomicBool, AtomicU64, Mutex, MutexGuard, Ordering, Signal};
use crate::tally::Tally;
use crate::{Attributes, Resource, notify, overrun};

/// The unchanging part of a domain. It is never freed, since any block or guard may point to it.
pub(crate) struct Node {
    /// Unique in the process.
    pub(crate) id: usize,
    /// The place of its account in the tree's ledger.
    pub(crate) index: usize,
    pub(crate) path: Box<str>,
    pub(crate) parent: Option<&'static Node>,
    pub(crate) tree: &'static Tree,
    /// Units given back by threads that may not take the lock.
    owed: AtomicU64,
    pub(crate) tally: Tally,
}

impl Node {
    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Gives back `amount` without a lock. The next thread to take the lock books it.
    pub(crate) fn give_later(&self, amount: u64) {
        self.owed.fetch_add(amount, Ordering::Relaxed);
        self.tree.any_owed.swap(true, Ordering::AcqRel);
    }

    pub(crate) fn collect_owed(&self) -> u64 {
        self.owed.swap(0, Ordering::Relaxed)
    }
}

/// All the domains of one resource.
pub(crate) struct Tree {
    pub(crate) attributes: Attributes,
    pub(crate) resource: Option<Resource>,
    /// Held from asking the program's closures until their answer is booked; taken before `ledger`.
    pub(crate) closure_lock: Mutex<()>,
    /// Wakes the thread that delivers this tree's notices, if the allocator can cause any.
    pub(crate) notifier: OnceLock<&'static Signal>,
    any_owed: AtomicBool,
    ledger: Mutex<Ledger>,
}

impl Tree {
    pub(crate) fn plant(attributes: Attributes, resource: Option<Resource>) -> &'static Self {
        Box::leak(Box::new(Self {
            attributes,
            resource,
            closure_lock: Mutex::new(()),
            notifier: OnceLock::new(),
            any_owed: AtomicBool::new(false),
            ledger: Mutex::new(Ledger::new(attributes, resource)),
        }))
    }

    /// Adds a domain: the root first, and then any child after its parent.
    pub(crate) fn grow(&'static self, path: &str, parent: Option<&'static Node>) -> &'static Node {
        static NEXT_ID: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let mut ledger = self.lock_quietly();
        let node = Box::leak(Box::new(Node {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            index: ledger.len(),
            path: path.into(),
            parent,
            tree: self,
            owed: AtomicU64::new(0),
            tally: Tally::new(),
        }));
        ledger.add(node);
        node
    }

    /// Locks the ledger. Releasing it wakes waiters, and runs the hook and the notifications.
    #[inline]
    pub(crate) fn lock(&'static self) -> Locked {
        Locked { ledger: self.lock_quietly(), after: AfterUnlock { tree: self, effects: None } }
    }

    /// Locks the ledger, and leaves what follows from the changes to the next [`Self::lock`].
    #[inline]
    pub(crate) fn lock_quietly(&'static self) -> Quiet {
        // The ledger allocates, and must not come back here for it.
        let pause = Unaccounted::begin();
        let mut ledger = self.ledger.lock();
        ledger.holder = local::with(local::Local::identity);
        if self.any_owed.load(Ordering::Relaxed) && self.any_owed.swap(false, Ordering::AcqRel) {
            ledger.collect_owed();
        }
        Quiet { ledger, _pause: pause }
    }

    #[cold]
    fn run(&'static self, Effects { wakers, discarded, overruns, notices }: Effects) {
        drop(discarded);
        overruns.iter().for_each(overrun::report);
        for waker in wakers {
            local::call_back(|| waker.wake());
        }
        match self.notifier.get() {
            Some(notifier) if notices => notifier.raise(),
            None if notices => notify::deliver(self),
            _ => {}
        }
    }
}

/// The locked ledger.
pub(crate) struct Quiet {
    ledger: MutexGuard<'static, Ledger>,
    _pause: Unaccounted,
}

impl Deref for Quiet {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Quiet {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

/// The locked ledger, and the duty to run its effects. Fields drop in order: first the lock.
pub(crate) struct Locked {
    ledger: Quiet,
    after: AfterUnlock,
}

struct AfterUnlock {
    tree: &'static Tree,
    effects: Option<Box<Effects>>,
}

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        self.after.effects = self.ledger.effects.take();
    }
}

impl Drop for AfterUnlock {
    #[inline]
    fn drop(&mut self) {
        if let Some(effects) = self.effects.take() {
            self.tree.run(*effects);
        }
    }
}

impl Deref for Locked {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}

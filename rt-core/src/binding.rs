//! Which domain of each resource a thread, a scope or a future draws on.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::ptr;
use std::sync::Arc;

use crate::sync::per_thread;
use crate::tree::Tree;
use crate::{Domain, Resource, cpu, local};

/// A choice of one domain for each of some resources. The others are drawn from their roots.
///
/// Threads from [`thread::spawn`](crate::thread::spawn) inherit their parent's. Use this type to
/// carry them to other threads, pools and futures.
///
/// ```
/// use rt_core::{Bindings, Domain, Resource};
///
/// let cache = Domain::builder("memory/cache").build();
/// let bindings = Bindings::current().with(cache);
/// let thread = std::thread::spawn(move || bindings.scope(|| Resource::Memory.current()));
/// assert_eq!(thread.join().unwrap(), cache);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    built_in: BuiltIn,
    /// Those of the program's own resources.
    own: Option<Arc<[Domain]>>,
}

/// The chosen domain of each built-in resource.
type BuiltIn = [Option<Domain>; Resource::ALL.len()];

// Apart from the others, since a thread pays for each thread-local destructor that it registers.
per_thread!(OWN: RefCell<Option<Arc<[Domain]>>> = RefCell::new(None));

/// The domain of `tree` that the calling thread has chosen.
#[inline]
pub(crate) fn bound(tree: &Tree) -> Option<Domain> {
    match tree.resource {
        Some(resource) => local::with(|local| local.bound[resource as usize].get()),
        None => {
            Bindings::current().own?.iter().copied().find(|domain| ptr::eq(domain.0.tree, tree))
        }
    }
}

impl Bindings {
    /// Those of the calling thread.
    #[inline]
    pub fn current() -> Self {
        local::with(|local| Self {
            built_in: local.bound.each_ref().map(Cell::get),
            own: local
                .binds_own
                .get()
                .then(|| OWN.try_with(|own| own.borrow().clone()).ok()?)
                .flatten(),
        })
    }

    /// These bindings, with `domain` in the place of any other of its resource.
    #[must_use]
    pub fn with(mut self, domain: Domain) -> Self {
        let tree = domain.0.tree;
        match tree.resource {
            Some(resource) => self.built_in[resource as usize] = Some(domain),
            None => {
                let own = self.own.as_deref().unwrap_or_default().iter().copied();
                self.own = Some(
                    own.filter(|other| !ptr::eq(other.0.tree, tree)).chain([domain]).collect(),
                );
            }
        }
        self
    }

    /// Makes these the thread's bindings, and returns the earlier ones.
    #[inline]
    fn install(self) -> Self {
        let Self { built_in, mut own } = self;
        let binds_own = own.is_some();
        let (before, bound_own) = local::with(|local| {
            local.heap.set(None);
            let before: BuiltIn = std::array::from_fn(|at| local.bound[at].replace(built_in[at]));
            (before, local.binds_own.replace(binds_own))
        });
        if binds_own || bound_own {
            own = OWN.try_with(|kept| kept.replace(own)).ok().flatten();
        }
        let cpu_time = Resource::CpuTime as usize;
        if before[cpu_time] != built_in[cpu_time] {
            cpu::switch(before[cpu_time], built_in[cpu_time]);
        }
        Self { built_in: before, own }
    }

    /// Runs the `work` of a new thread, which has nothing to restore. CPU time is the exception: it
    /// must be charged before a scope that waits for the thread can end.
    #[inline(always)]
    pub(crate) fn start_thread<R>(self, work: impl FnOnce() -> R) -> R {
        if self.own.is_some() || self.built_in[Resource::CpuTime as usize].is_some() {
            return self.scope(work);
        }
        local::with(|local| {
            local.heap.set(None);
            local.bound.iter().zip(self.built_in).for_each(|(bound, domain)| bound.set(domain));
        });
        work()
    }

    /// Binds the calling thread, until it is bound otherwise or the enclosing scope ends.
    pub fn bind_thread(&self) {
        self.clone().install();
    }

    /// Runs `work` under these bindings, and restores the thread's own even if it panics.
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Bindings);
        impl Drop for Restore {
            fn drop(&mut self) {
                std::mem::take(&mut self.0).install();
            }
        }
        let _restore = Restore(self.clone().install());
        work()
    }

    /// Has `future` run under these bindings, on whichever thread polls it.
    pub async fn wrap<F: IntoFuture>(self, future: F) -> F::Output {
        let mut future = pin!(future.into_future());
        std::future::poll_fn(|context| self.scope(|| future.as_mut().poll(context))).await
    }

    /// A hook that binds each thread of a pool, as rayon's `start_handler` takes it.
    ///
    /// To count and limit the pool's threads too, start them with
    /// [`thread::Builder`](crate::thread::Builder) instead.
    pub fn start_handler(self) -> impl Fn(usize) + Send + Sync + 'static {
        move |_index| self.bind_thread()
    }
}

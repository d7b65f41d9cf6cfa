//! Which domain of each resource a thread, a scope or a future draws on.

use std::cell::RefCell;
use std::pin::pin;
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
pub struct Bindings(Option<Arc<[Domain]>>);

per_thread!(BOUND: RefCell<Bindings> = RefCell::new(Bindings(None)));

/// The domain of `tree` that the calling thread has chosen.
pub(crate) fn bound(tree: &Tree) -> Option<Domain> {
    let find = |bound: &RefCell<Bindings>| {
        bound.borrow().domains().find(|domain| std::ptr::eq(domain.0.tree, tree))
    };
    BOUND.try_with(find).ok().flatten()
}

impl Bindings {
    /// Those of the calling thread.
    pub fn current() -> Self {
        BOUND.try_with(|bound| bound.borrow().clone()).unwrap_or_default()
    }

    /// These bindings, with `domain` in the place of any other of its resource.
    #[must_use]
    pub fn with(&self, domain: Domain) -> Self {
        let _pause = local::Unaccounted::begin();
        let others = self.domains().filter(|other| !std::ptr::eq(other.0.tree, domain.0.tree));
        Self(Some(others.chain([domain]).collect()))
    }

    fn domains(&self) -> impl Iterator<Item = Domain> {
        self.0.as_deref().unwrap_or_default().iter().copied()
    }

    pub(crate) fn of(&self, resource: Resource) -> Option<Domain> {
        self.domains().find(|domain| domain.0.tree.resource == Some(resource))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Makes these the thread's bindings, and returns the earlier ones.
    fn install(self) -> Self {
        let (memory, cpu_time) = (self.of(Resource::Memory), self.of(Resource::CpuTime));
        let before = BOUND.try_with(|bound| bound.replace(self)).unwrap_or_default();
        local::with(|local| {
            local.memory.set(memory.map(|domain| domain.0));
            local.heap.set(None);
        });
        if before.of(Resource::CpuTime) != cpu_time {
            cpu::switch(before.of(Resource::CpuTime), cpu_time);
        }
        before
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

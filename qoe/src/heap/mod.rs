//! Heaps that trade memory for time, and that the policy's `heap` section resizes.
//!
//! | heap | made by | feature |
//! |---|---|---|
//! | a cache of values that can be computed again | `Runtime::cache` | `cache` |
//! | a garbage-collected arena | `Runtime::arena` | `arena` |
//! | your own [`Heap`] | [`Runtime::add_heap`] | |

mod pressure;
mod set;
mod steered;

use std::sync::Arc;

#[cfg(feature = "arena")]
pub use rt_heap::{Arena, Object, Weigh};
pub use rt_heap::{Bytes, Curve, Heap, Listener, Usage, release_free_memory};
#[cfg(feature = "cache")]
pub use rt_heap::{Cache, Cached, Computed, Predictor};

pub(crate) use self::pressure::Reprieve;
pub(crate) use self::set::Heaps;
use crate::Runtime;

impl Runtime {
    /// Makes a cache that the policy resizes. `weigh` gives the bytes that a key and its value own
    /// outside themselves. The cache is no part of a checkpoint, and starts empty after a restore.
    ///
    /// ```no_run
    /// # let _ =
    /// qoe::run(|rt| {
    ///     let kernels = rt.cache("kernels", |_, kernel: &Vec<f64>| size_of_val(&kernel[..]).into());
    ///     let kernel = kernels.get(&3, || vec![1.0 / 3.0; 3]);
    ///     println!("{}", kernel[0]);
    ///     Ok(())
    /// })
    /// # ;
    /// ```
    #[cfg(feature = "cache")]
    pub fn cache<K, V>(
        &self,
        name: &str,
        weigh: impl Fn(&K, &V) -> Bytes + Send + Sync + 'static,
    ) -> Cache<K, V>
    where
        K: Clone + Eq + std::hash::Hash + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let cache = Cache::new(Bytes::ZERO, weigh);
        self.add_heap(name, cache.heap());
        cache
    }

    /// Makes an arena that the policy resizes, with the root that `root` makes. The arena is no part
    /// of a checkpoint: keep in the state what it takes to build it again.
    #[cfg(feature = "arena")]
    pub fn arena<R>(
        &self,
        name: &str,
        root: impl for<'gc> FnOnce(&'gc gc_arena::Mutation<'gc>) -> gc_arena::arena::Root<'gc, R>,
    ) -> Arena<R>
    where
        R: for<'a> gc_arena::Rootable<'a, Root: gc_arena::Collect<'a> + Sized>,
    {
        let arena = Arena::new(Bytes::ZERO, root);
        self.add_heap(name, arena.heap());
        arena
    }

    /// Puts a heap under the policy, which resizes it at once. Events call it `name`.
    ///
    /// It is let go, on a thread of qoe's, soon after the program has dropped its own last handle.
    pub fn add_heap(&self, name: &str, heap: Arc<dyn Heap>) {
        if let Some(services) = self.own_services() {
            services.heaps.add(name, heap);
        }
    }
}

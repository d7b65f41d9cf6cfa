//! What a heap and whoever resizes it know of each other: [`Heap`].

use std::time::Duration;

use rt_core::Bytes;

use crate::Curve;

/// Memory that can be given up, at a cost in time.
///
/// The methods are called from any thread, several times a second, and should not block for long.
///
/// ```
/// use std::sync::Mutex;
/// use rt_heap::{Bytes, Heap, Usage};
///
/// /// Spare buffers of 1 MiB. Whoever has to make a new one adds the time to the usage.
/// struct Spares(Mutex<(Vec<Vec<u8>>, Usage)>);
///
/// impl Heap for Spares {
///     fn usage(&self) -> Usage {
///         let (buffers, mut usage) = { let held = self.0.lock().unwrap(); (held.0.len(), held.1) };
///         usage.size = Bytes::mib(buffers as u64);
///         usage
///     }
///
///     fn resize(&self, limit: Bytes) {
///         self.0.lock().unwrap().0.truncate((limit.get() >> 20) as usize);
///         rt_heap::release_free_memory();
///     }
/// }
///
/// let spares = Spares(Mutex::new((vec![vec![0; 1 << 20]; 8], Usage::default())));
/// spares.resize(Bytes::mib(3));
/// assert_eq!(spares.usage().size, Bytes::mib(3));
/// ```
pub trait Heap: Send + Sync {
    /// The heap's counters, now.
    fn usage(&self) -> Usage;

    /// Sets the limit. A heap that holds more gives the excess back to the system as soon as it
    /// can, but keeps what the program cannot do without.
    fn resize(&self, limit: Bytes);

    /// The time that it would have lost so far at other sizes, if it can tell. With this, `auto` and a
    /// supervisor can choose its size without trying any.
    fn curve(&self) -> Option<Curve> {
        None
    }

    /// Asks for a call of `listener` after each collection, with none of the heap's locks held, so
    /// that a new limit is in time for the next. A heap that ignores this is only polled.
    fn on_collection(&self, listener: Listener) {
        drop(listener);
    }
}

/// What a [`Heap`] calls after a collection.
pub type Listener = Box<dyn Fn() + Send + Sync>;

/// The counters of a [`Heap`]. Start from the default, and set those that apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The memory that it holds, including free room that it has not given back.
    pub size: Bytes,
    /// What was in use at the last collection.
    pub live: Bytes,
    /// The room beyond `live` that it needs in order to go on.
    pub waiting: Bytes,
    /// All that was ever allocated.
    pub allocated: Bytes,
    /// How many collections have ended. Rules choose a new limit when this rises.
    pub collections: u64,
    /// All the time that the program has lost to collecting.
    pub collecting: Duration,
    /// The part of `collecting` that no limit would have saved, such as freeing each dead object.
    pub unavoidable: Duration,
    /// A limit at which it would have lost no time so far, if it can tell.
    pub ample: Option<Bytes>,
    /// The time that it took to make those bytes for the first time. What it gives up costs as much
    /// again for each byte, if that is needed later.
    pub filling: Duration,
}

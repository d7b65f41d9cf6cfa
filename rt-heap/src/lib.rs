//! Heaps that can trade memory for time.
//!
//! A [`Heap`] tells what it holds and what keeping to its limit has cost, and takes a new limit.
//! Its [`Curve`] tells what other limits would have cost.
//! It knows nothing of the rule that chooses the limit. Two come with this crate:
//!
//! | heap | feature | a smaller limit costs |
//! |---|---|---|
//! | `Cache` | `cache` | computing evicted values again |
//! | `Arena` | `arena` | more collections |

#[cfg(feature = "arena")]
mod arena;
#[cfg(feature = "cache")]
mod cache;
mod curve;
mod heap;
#[cfg(feature = "cache")]
mod predictor;
#[cfg(feature = "cache")]
mod queues;
#[cfg(any(feature = "arena", feature = "cache"))]
mod system;

#[cfg(feature = "arena")]
pub use arena::{Arena, Object, Weigh};
#[cfg(feature = "cache")]
pub use cache::{Cache, Cached};
pub use curve::Curve;
pub use heap::{Heap, Listener, Usage};
#[cfg(feature = "cache")]
pub use predictor::{Computed, Predictor};
pub use rt_core::Bytes;
pub use rt_core::operator::release_free_memory;

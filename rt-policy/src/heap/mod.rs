//! The `heap` section, the rules that it can name, and the curves by which memory is divided.

mod auto;
mod balancer;
mod cost;
pub(crate) mod division;
mod group;
mod history;
mod matrix;
mod reading;
mod resizer;
pub(crate) mod section;
mod thrashing;

pub use cost::{CostCurve, Outlook};
pub use group::HeapGroup;
pub use matrix::{Matrix, Norms};
pub use reading::HeapReading;
pub use resizer::{Resize, Resizer};
pub use section::{HeapPolicy, HeapRule};
pub use thrashing::Thrashing;

/// The sizes at which curves are worked out, in bytes: from 4 KiB to 16 TiB, with 16 to each doubling.
fn sizes() -> impl Iterator<Item = f64> {
    const STEP: f64 = 1.044_273_782_427_413_8;
    std::iter::successors(Some(4096.0), |size| Some(size * STEP)).take(32 * 16 + 1)
}

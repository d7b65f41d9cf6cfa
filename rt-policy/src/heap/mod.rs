//! The `heap` section, and the rules that it can name.

mod auto;
mod balancer;
mod matrix;
mod reading;
mod resizer;
pub(crate) mod section;

pub use matrix::{Matrix, Norms};
pub use reading::HeapReading;
pub use resizer::{Resize, Resizer};
pub use section::{HeapPolicy, HeapRule};

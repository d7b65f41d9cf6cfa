//! Checkpoints of any serde state.

mod array;
#[allow(dead_code, unused_imports)]
mod codec;
#[allow(dead_code)]
mod region;

pub use array::{Array, Element};

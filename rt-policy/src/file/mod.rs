//! The policy as a file: YAML in, a tree of located values, and the same tree out.
//!
//! Each section of the policy lists its [`Key`]s once. That table decides what the parser
//! accepts, which name an error suggests, and what the JSON Schema says.

mod keys;
mod node;
mod printed;
#[cfg(feature = "schema")]
mod schema;
mod yaml;

pub(crate) use keys::{Fields, Key, Shape, choose, word_for};
pub(crate) use node::{Entry, Node};
pub(crate) use printed::Printed;
#[cfg(feature = "schema")]
pub(crate) use schema::json_schema;
pub(crate) use yaml::load;

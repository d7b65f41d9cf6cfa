//! Checkpoints for long-running programs: any serde state, saved at safe points while the program goes
//! on, and whole after any crash.
//!
//! ```
//! use rt_checkpoint::{Array, Checkpointer, Config};
//!
//! # let dir = tempfile::tempdir()?;
//! let checkpointer = Checkpointer::open(&dir, Config::default())?;
//! let (mut state, mut saver) =
//!     checkpointer.resume("main", || (0_u64, Array::<f64>::zeroed(1000)))?;
//! while state.0 < 100 {
//!     state.1.iter_mut().for_each(|x| *x += 1.0);
//!     state.0 += 1;
//!     saver.safepoint(&state)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A state is what serde writes of it: skipped fields are reset, and a hash map changes its order.
//!
//! | to | see |
//! |---|---|
//! | save and restore states, from one thread or many | [`Checkpointer`], [`Saver`], [`Array`], [`Migrations`] |
//! | save memory that is no serde value, and restore it in place | [`Region`] |
//! | save or stop on a signal, and hear what happens | [`Alarm`], [`Host`] |
//! | look at a checkpoint before resuming, or start afresh | [`Folder`], [`Restored`] |
//! | save several processes as one | [`Ranks`], [`Folder::share`] |
//! | verify and export checkpoints | [`inspect`] |
//! | pass a value to another process, bit for bit | [`value`] |

mod alarm;
mod array;
mod barrier;
mod channel;
mod checkpointer;
mod codec;
mod config;
mod copy;
mod cut;
mod durable;
mod error;
mod event;
mod fallback;
mod files;
mod folder;
mod forked;
pub mod inspect;
mod lease;
mod mapping;
mod migrate;
mod part;
mod pending;
mod ranks;
mod regions;
mod registry;
mod regroup;
mod restore;
mod resumption;
mod saver;
mod schedule;
mod snapshot;
mod stage;
mod store;
mod threads;
pub mod value;

pub use alarm::Alarm;
pub use array::{Array, ArrayRef, Element};
pub use barrier::Barrier;
pub use channel::{Receiver, Sender};
pub use checkpointer::Checkpointer;
pub use config::{Config, Every, Mode};
pub use error::{Error, Stopped};
pub use event::{CheckpointEvent, CutKind, Host, Notes, Reason, Saved};
pub use fallback::Check;
#[cfg(feature = "csv")]
pub use files::CsvOutput;
pub use files::{Input, Items, Output};
pub use folder::Folder;
pub use lease::Fence;
pub use migrate::Migrations;
pub use pending::{MemoryCheck, PendingSaver};
pub use ranks::Ranks;
pub use regions::{Region, RegionSaver, SavedRegions};
pub use restore::Restored;
pub use saver::Saver;

//! The model of a run, which the job and all that looks at it share.
//!
//! | what | is written by the job through | and read through |
//! |---|---|---|
//! | an [`Event`], the last of which has the [`Outcome`] | a [`logs::LogFile`] | [`logs::events`] |
//! | a [`Sample`] | the same | [`logs::samples`] |
//! | its [`Status`] | a [`Server`] or a [`Mailbox`], as [`Controlled`] answers | a [`Client`], or from the logs by [`read_status`] |
//!
//! A [`Screen`] shows a run on standard error. Nothing here starts a thread, or waits for a peer
//! without a timeout.

mod address;
mod client;
mod controlled;
mod error;
pub mod event;
mod folder;
mod gauge;
pub mod handover;
mod live_policy;
mod log_file;
pub mod logs;
mod mailbox;
mod older_logs;
mod outcome;
mod protocol;
mod sample;
pub mod screen;
mod server;
mod status;
#[cfg(test)]
mod stored_samples;
#[cfg(test)]
mod tests;
mod time;
mod wire;

pub use address::{Address, listening};
pub use client::Client;
pub use controlled::Controlled;
pub use error::Error;
pub use event::{Entry, Event};
pub use folder::read_status;
pub use gauge::CpuGauge;
pub use live_policy::{LivePolicy, PolicyFile};
pub use mailbox::{Mailbox, PostedRequest};
pub use outcome::{EXIT_SAVED, Ended, Outcome};
pub use protocol::{Migration, Request};
pub use sample::{JobSample, Sample};
pub use screen::Screen;
pub use server::{Closer, Interest, Server};
pub use status::{
    Account, Allocation, Checkpoint, Checkpoints, DomainUse, Identity, Kind, Note, Progress,
    Reservation, SlurmJob, State, Status, Usage, WorkUnit, host,
};
pub use time::Time;
pub use wire::wait;

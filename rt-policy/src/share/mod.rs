//! Sharing one machine between jobs: the [`JobsFile`], and the [`Arbiter`] that decides.
//!
//! The arbiter is a state machine. It is handed the time and what has been seen of each job, and
//! answers with [`Order`]s. It can be stored after any step, and another process can go on from there.
//!
//! ```
//! use rt_core::{Bytes, Cores, Moment};
//! use rt_policy::share::{Action, Amounts, Arbiter, Budget, Needs};
//!
//! let machine = Amounts::new(Cores::new(4.0).unwrap(), Bytes::mib(8192));
//! let mut arbiter = Arbiter::new(&Budget::default(), machine);
//! arbiter.submit(Moment::ORIGIN, "a", Needs::default(), None)?;
//! arbiter.submit(Moment::ORIGIN, "b", Needs::default(), None)?;
//! for order in arbiter.step(Moment::ORIGIN, []) {
//!     let Action::Start { allocation, .. } = order.action else { panic!("{order:?}") };
//!     assert_eq!(allocation.cpu.get(), 2.0);
//! }
//! # Ok::<(), rt_policy::share::Refusal>(())
//! ```

mod account;
mod arbiter;
mod calendar;
mod curve;
mod file;
mod forecast;
mod gauge;
pub mod headroom;
mod job;
mod learner;
mod load;
mod market;
mod needs;
mod observation;
mod order;
mod profile;
mod slowdown;
mod standing;
mod tries;
pub mod utility;
mod words;

pub use account::Account;
pub use arbiter::Arbiter;
pub use calendar::Reservation;
pub use file::{
    JobPolicy, JobSpec, JobsFile, ReservationSpec, Surroundings, TimeZone, When, local_time,
};
pub use needs::{Amounts, Bounds, Budget, Needs};
pub use observation::{Ending, Observation, Sample};
pub use order::{Action, Allocation, Notice, Order, Refusal};
pub use profile::Profile;
pub use slowdown::Slowdown;
pub use standing::{JobState, Standing};
pub use tries::{Count, NO_WAY_TO_RESUME, Saved, Tries};
pub use utility::Class;

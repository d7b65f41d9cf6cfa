//! Runs jobs on Slurm, so that they outlive time limits, preemption and lost nodes.
//!
//! | where | who | does |
//! |---|---|---|
//! | the login node | [`Submission`] | writes the batch script, and hands it to `sbatch` |
//! | the job's first node | [`Attendant`] | is the batch script's one process: runs the job, stops it in time, and requeues it |
//! | the login node | [`look`], [`list`] | tell how jobs are doing, from their folders and one cached `squeue` |
//! | the login node | [`ask`], [`stop`] | reach the attendant through the run's folder |
//!
//! Only Slurm's own commands talk to the controller, and nothing needs `slurmdbd`.

mod attendant;
mod directives;
#[doc(hidden)]
pub mod fuzzing;
mod options;
mod queue;
mod record;
mod remote;
mod script;
mod submission;
mod tools;
mod user_script;
mod view;

pub use self::user_script::is_script;
pub use attendant::Attendant;
pub use options::Options;
pub use remote::{ask, is_attended, stop};
pub use submission::{Accepted, Left, Submission};
pub use view::{list, look};

//! What Linux knows of a process: its memory, threads, descriptors and cgroups.
//!
//! The sensors need no privileges, start no threads and leave no files open. A reading that is
//! unavailable, as when `/proc` is not mounted or no descriptor is free, is `None`, never zero.
//! The module [`cgroup`] enforces limits.

mod capacity;
pub mod cgroup;
mod file_size;
mod files;
mod forks;
mod free_memory;
mod load;
pub mod lock;
mod membership;
mod moving;
mod process;
mod rewrite;
mod shared_memory;
pub mod slurm;
mod streams;
mod watched_file;

pub use capacity::{allowed_cores, available_cpu, set_affinity};
pub use file_size::check_file_size;
pub use forks::Origin;
pub use free_memory::{MemoryKills, free_memory, is_killed_as_a_group, memory_kills};
pub use load::{CoreTimes, LoadAverage, core_times, load_average};
pub use moving::move_file;
pub use process::{
    Descriptors, Thread, Usage, cpu_wait, descriptors, has_ended, is_ancestor, is_thread_running,
    open_descriptors, start_time, started_at, threads, usage,
};
pub use rewrite::RewriteProbe;
pub use shared_memory::is_any_shared;
pub use slurm::allocation::{SlurmAllocation, SlurmNodes, slurm_allocation, slurm_nodes};
pub use streams::{shielded, terminal_size};
pub use watched_file::WatchedFile;

//! What Slurm's variables say of this process. Nothing else reads them.

pub(crate) mod allocation;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// The beginnings of the variables that a job would pass on to one that it submits, since Slurm sets
/// them only where they apply. The new job's `srun` would take most of them for options.
pub const OF_THIS_JOB_ONLY: [&str; 16] = [
    "SLURM_ARRAY_",
    "SLURM_CPUS_PER_",
    "SLURM_CPU_BIND",
    "SLURM_DIST",
    "SLURM_GPU",
    "SLURM_HET_SIZE",
    "SLURM_JOB_END_TIME",
    "SLURM_MEM_BIND",
    "SLURM_MEM_PER_",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_OVERCOMMIT",
    "SLURM_RESTART_COUNT",
    "SLURM_STEP",
    "SLURM_THREADS_PER_CORE",
    "SLURM_TRES_",
];

/// The value of the variable `name`, unless it is empty.
fn verbatim(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The same, without the white space around it.
fn text(name: &str) -> Option<String> {
    verbatim(name).map(|value| value.trim().to_owned())
}

/// The number of the job that this process is a part of. Each task of an array has its own.
pub fn job_id() -> Option<String> {
    text("SLURM_JOB_ID")
}

/// What Slurm's commands call that job: `8812` or, for a task of an array, `8812_3`.
pub fn job_name() -> Option<String> {
    match text("SLURM_ARRAY_JOB_ID").zip(array_index()) {
        Some((array, index)) => Some(format!("{array}_{index}")),
        None => job_id(),
    }
}

/// The job's index, if it is a task of an array.
pub fn array_index() -> Option<String> {
    text("SLURM_ARRAY_TASK_ID")
}

/// How often the job has been requeued.
pub fn restarts() -> u32 {
    text("SLURM_RESTART_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// Whether the job has asked for GPUs by their total. A step that names none then asks for all of them, which
/// one node does not have.
pub fn has_total_of_gpus() -> bool {
    text("SLURM_GPUS").is_some()
}

/// The job's nodes, as in `n[1-2]`.
pub fn node_list() -> Option<String> {
    text("SLURM_JOB_NODELIST")
}

/// When the job reaches the time limit that it started with. Slurm tells that since 23.02.
pub fn end_time() -> Option<SystemTime> {
    let seconds: u32 = text("SLURM_JOB_END_TIME")?.parse().ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()))
}

/// Whether `srun` has started other tasks beside this one.
pub fn has_sibling_tasks() -> bool {
    text("SLURM_STEP_NUM_TASKS").is_some_and(|count| !["", "1"].contains(&count.as_str()))
}

/// The configuration that Slurm's commands are told to use.
pub fn config_file() -> Option<PathBuf> {
    std::env::var_os("SLURM_CONF").map(PathBuf::from)
}

/// The name of the variable that has `sbatch` submit to another cluster, if one does.
pub fn cluster_variable() -> Option<&'static str> {
    ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"].into_iter().find(|name| text(name).is_some())
}

/// The options that variables give `sbatch`, of those that qoe must know of: each long name, with its
/// value if it takes one.
pub fn sbatch_options() -> Vec<(&'static str, Option<String>)> {
    let options = [
        text("SBATCH_ARRAY_INX").map(|indices| ("array", Some(indices))),
        verbatim("SBATCH_JOB_NAME").map(|name| ("job-name", Some(name))),
        text("SBATCH_NO_REQUEUE").map(|_| ("no-requeue", None)),
    ];
    options.into_iter().flatten().collect()
}

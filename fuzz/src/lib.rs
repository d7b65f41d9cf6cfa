//! Feeds damaged and hostile bytes to the readers of qoe. Each [`Target`] is a function of bytes.
//!
//! A reader may refuse any input. It may not panic, abort, overflow its stack, hang, take memory out
//! of proportion, put a control character into a message, or accept what it then cannot write and
//! read back.
//!
//! `cargo test -p fuzz` gives each target its seeds, the inputs in `findings/TARGET` that once
//! failed, and 200 seeded mutations, or `QOE_TEST_SEEDS` of them. `fuzz/run TARGET` searches with
//! libFuzzer.

mod checks;
mod mutate;
mod seeds;
mod targets;
#[cfg(test)]
mod tests;

use peak_alloc::PeakAlloc;

pub use crate::mutate::mutate;
use crate::seeds::{files, lines};
use crate::targets::{
    checkpoint, control, output, plan, policy, recipe, regions, share, slurm, state, tasks,
};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// What each byte of an input may add to the heap.
const BYTES_PER_BYTE: usize = 1000;

/// A reader, and good inputs for it.
pub struct Target {
    /// What `fuzz/run` calls it.
    pub name: &'static str,
    read: fn(&[u8]) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
    /// The heap that any input may take.
    free_bytes: usize,
}

/// All of them.
pub const TARGETS: &[Target] = &[
    Target::new("state", state::restore, state::seeds),
    Target::new("export", checkpoint::export, checkpoint::bodies),
    Target::new("checkpoint", checkpoint::generation, checkpoint::generations),
    Target::new("regions", regions::body, regions::bodies),
    Target::new("blocks", regions::blocks, || lines("blocks.jsonl")),
    Target::new("task-frames", tasks::frames, tasks::headings),
    Target::new("request", control::request, || lines("requests.jsonl")),
    Target::new("reply", control::reply, || lines("replies.jsonl")),
    Target::new("run-logs", control::logs, || files(&["fuzz/seeds/run-logs"])),
    Target::new("job-log", plan::job_log, plan::job_logs),
    Target::new("sacct-json", plan::job_log, plan::json_logs),
    // A row's count may stand for 200,000 jobs, each with 100 resources.
    Target { free_bytes: 512 << 20, ..Target::new("table", plan::table, plan::tables) },
    Target::new("scenario", plan::scenario, || files(&["fuzz/seeds/scenario"])),
    Target::new("units", policy::units, || lines("units.txt")),
    Target::new("policy", policy::policy, policy::policies),
    Target::new("jobs", policy::jobs, || files(&["fuzz/seeds/jobs"])),
    Target::new("recipe", recipe::recipe, recipe::recipes),
    Target::new("recipe-input", recipe::input, || files(&["fuzz/seeds/recipe-input"])),
    Target::new("supervisor", share::state, share::states),
    Target::new("queued-job", share::queued_job, share::queued_jobs),
    Target::new("squeue", slurm::row, || lines("squeue.txt")),
    Target::new("batch-script", slurm::script, || files(&["fuzz/seeds/batch-script"])),
    Target::new("progress", output::progress, || files(&["fuzz/seeds/progress"])),
    Target::new("results", output::results, || files(&["fuzz/seeds/results"])),
];

impl Target {
    const fn new(name: &'static str, read: fn(&[u8]) -> bool, seeds: fn() -> Vec<Vec<u8>>) -> Self {
        Self { name, read, seeds, free_bytes: 16 << 20 }
    }

    /// Inputs that the reader accepts.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        (self.seeds)()
    }

    /// Gives `bytes` to the reader, and says whether it has accepted them. The heap is counted for
    /// the whole process, so run one at a time.
    ///
    /// # Panics
    /// If the reader misbehaves.
    pub fn run(&self, bytes: &[u8]) -> bool {
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        let is_accepted = (self.read)(bytes);
        let (taken, len) = (HEAP.peak_usage().saturating_sub(before), bytes.len());
        assert!(
            taken <= self.free_bytes + BYTES_PER_BYTE * len,
            "{len} bytes took {taken} of the heap"
        );
        is_accepted
    }
}

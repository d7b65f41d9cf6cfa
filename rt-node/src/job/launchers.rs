//! Finds the programs in a job that start its ranks, most of which must not be sent SIGTERM.
//!
//! | launcher | on SIGTERM | so its ranks are reached |
//! |---|---|---|
//! | `srun` | kills them | through Slurm, which signals each task of a job that qoe has submitted |
//! | Open MPI's `mpirun` | passes it on, and kills them a second later | directly, those on this node |
//! | MPICH's and Intel's `mpiexec` | passes it on, and waits | through it |

use std::collections::BTreeSet;
use std::path::Path;

use crate::measure;

/// What a job's processes are, from its first one down.
#[derive(Default)]
pub(super) struct Launchers {
    /// The processes that get no signal from us.
    pub(super) spared: BTreeSet<u32>,
    /// The processes that get it in the place of their launcher.
    pub(super) ranks: BTreeSet<u32>,
    /// Whether the job runs `srun` itself, and not through `mpiexec` or a linked program.
    pub(super) has_steps: bool,
}

fn is_open_mpi(name: &str) -> bool {
    ["orterun", "prterun", "prte", "mpirun"].contains(&name)
}

/// Whether it is how Open MPI reaches other nodes.
fn is_conduit(name: &str) -> bool {
    ["ssh", "rsh", "srun", "orted", "prted"].contains(&name)
}

/// Whether a command of this `program` is likely to start ranks.
pub(super) fn is_one(program: &str) -> bool {
    program == "srun" || program.starts_with("mpirun") || program.starts_with("mpiexec")
}

fn name_of(id: u32) -> String {
    let binary = measure::open(id).and_then(|process| process.exe().ok()).unwrap_or_default();
    Path::file_name(&binary).unwrap_or_default().to_string_lossy().into_owned()
}

/// `linked` are the processes on this node that link qoe. `srun` is spared only if Slurm `reaches_steps` for us.
pub(super) fn survey(first: u32, linked: &BTreeSet<u32>, reaches_steps: bool) -> Launchers {
    let (mut found, mut unvisited) = (Launchers::default(), vec![first]);
    while let Some(id) = unvisited.pop() {
        let name = name_of(id);
        let mut ranks = BTreeSet::new();
        if is_open_mpi(&name) && linked.is_empty() {
            ranks.extend(measure::children(id).filter(|&child| !is_conduit(&name_of(child))));
        }
        // One that has no rank here yet is all that can be reached.
        let has_ranks = is_open_mpi(&name) && linked.len() + ranks.len() > 0;
        let is_spared = name == "srun" && reaches_steps || has_ranks;
        if is_spared || name == "mpiexec.hydra" {
            let family = measure::processes(id, None).into_iter();
            found.spared.extend(family.filter(|it| is_spared || *it != id));
            found.has_steps |= name == "srun";
            found.ranks.extend(ranks);
        } else if !linked.contains(&id) {
            unvisited.extend(measure::children(id));
        }
    }
    found.spared.retain(|id| !linked.contains(id) && !found.ranks.contains(id));
    found
}

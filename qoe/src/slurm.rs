//! What a linked program does because it is in a Slurm job.

use rt_control::{Allocation, Mailbox, Migration};
use rt_host::shielded;
use rt_policy::Ceilings;

use crate::journal::Journal;

/// At its own limit a program saves and stops, and at Slurm's it is killed. So its own comes first.
const MEMORY_SHARE: f64 = 0.95;

/// The limits that follow from the allocation.
pub(crate) fn ceilings(journal: &Journal) -> Ceilings {
    let allocated = rt_host::slurm_allocation();
    if allocated.is_memory_in_doubt && journal.rank == 0 {
        journal.warn(
            "several of SLURM_MEM_PER_NODE, _CPU and _GPU are set, and the largest counts; if a job has \
             submitted this one, unset them there before `sbatch`",
        );
    }
    let memory = allocated.memory.map(|memory| memory.scale(MEMORY_SHARE));
    Ceilings { cpu: allocated.cpu, memory, heap: None }
}

/// The allocation as a status shows it, if there is one.
pub(crate) fn allocation() -> Option<Allocation> {
    let allocated = rt_host::slurm_allocation();
    allocated.cpu.map(|cpu| Allocation::new(Some(cpu), allocated.memory, None))
}

/// Explains a limit on memory that is in no policy.
pub(crate) fn describe_memory_limit(limit: u64) -> Option<String> {
    let allocated = rt_host::slurm_allocation().memory?;
    (allocated.scale(MEMORY_SHARE).get() == limit)
        .then(|| format!(" ({:.0}% of the {allocated} from Slurm)", MEMORY_SHARE * 100.0))
}

/// Asks for a move. The job's attendant stops the program if there is another node to go to.
pub(crate) fn migrate(reason: String, journal: &Journal) {
    let Some(mailbox) = Mailbox::inherited() else { return journal.warn(Mailbox::CANNOT_MIGRATE) };
    let request = Migration { to: None, why: Some(reason) }.request();
    if let Err(error) = shielded(|| mailbox.send(&request)) {
        journal.warn(format_args!("cannot ask for a move in {:?}: {error}", mailbox.path()));
    }
}

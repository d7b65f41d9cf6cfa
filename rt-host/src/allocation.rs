//! What Slurm has allocated on this node, from the variables that it sets: [`slurm_allocation`].

use rt_core::{Bytes, Cores};

/// The part of a node that Slurm has given to a job. What it has not named is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SlurmAllocation {
    /// The CPUs of this task, or else those of the job on this node.
    pub cpu: Option<Cores>,
    /// The memory of all the job's processes on this node together.
    pub memory: Option<Bytes>,
}

/// What Slurm has allocated to this process. It holds whether or not the cluster enforces it.
pub fn slurm_allocation() -> SlurmAllocation {
    read(|name| std::env::var(format!("SLURM_{name}")).ok())
}

fn read(variable: impl Fn(&str) -> Option<String>) -> SlurmAllocation {
    let number = |name| variable(name)?.trim().parse::<u32>().ok();
    let count = |name| number(name).filter(|&count| count > 0).map(u64::from);
    // The shell of `salloc` has the job's other variables, and is on the login node.
    let Some(on_node) = count("CPUS_ON_NODE").filter(|_| variable("JOB_ID").is_some()) else {
        return SlurmAllocation::default();
    };
    // The batch script and an interactive shell have the whole allocation. Slurm numbers such steps
    // from the top.
    let is_task = number("STEP_ID").is_some_and(|step| step < 0xffff_fff0);
    let cpus = count("CPUS_PER_TASK").filter(|_| is_task).map_or(on_node, |own| own.min(on_node));
    // `--mem=0` is all that the node has.
    let mib = count("MEM_PER_NODE").or(count("MEM_PER_CPU").map(|each| each * on_node));
    SlurmAllocation {
        cpu: Cores::new(cpus as f64),
        memory: mib.and_then(|mib| mib.checked_mul(1 << 20)).map(Bytes::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(variables: &str) -> (Option<f64>, Option<u64>) {
        let value = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        let SlurmAllocation { cpu, memory } = read(value);
        (cpu.map(Cores::get), memory.map(|memory| memory.get() >> 20))
    }

    #[test]
    fn a_batch_script_has_the_node_and_a_task_its_own_cpus() {
        let job = "JOB_ID=7 CPUS_ON_NODE=8 CPUS_PER_TASK=2 MEM_PER_CPU=100";
        assert_eq!(of(job), (Some(8.0), Some(800)));
        assert_eq!(of(&format!("{job} STEP_ID=0")), (Some(2.0), Some(800)));
        assert_eq!(of(&format!("{job} STEP_ID=4294967290")), (Some(8.0), Some(800)));
        assert_eq!(of("JOB_ID=7 CPUS_ON_NODE=1 MEM_PER_NODE=300"), (Some(1.0), Some(300)));
    }

    #[test]
    fn what_is_no_allocation_of_this_node_limits_nothing() {
        assert_eq!(of("JOB_ID=7 CPUS_ON_NODE=1 MEM_PER_NODE=0"), (Some(1.0), None));
        assert_eq!(of("JOB_ID=7 CPUS_PER_TASK=1 MEM_PER_NODE=300"), (None, None));
        assert_eq!(of("CPUS_ON_NODE=1 MEM_PER_NODE=300"), (None, None));
        assert_eq!(of("JOB_ID=7 CPUS_ON_NODE=many"), (None, None));
    }
}

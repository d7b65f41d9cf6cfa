//! What Slurm has allocated on this node, from its variables and its cgroup: [`slurm_allocation`].
//!
//! `sbatch` passes its environment on, and Slurm overwrites only the variables that apply to the new job.
//! So one that was submitted from another has that one's `SLURM_STEP_ID` and `SLURM_MEM_PER_*` too.

use std::fs;
use std::path::Path;

use procfs::process::Stat;
use rt_core::{Bytes, Cores};

use crate::cgroup::is_in_slurm_cgroup;
use crate::free_memory::hard_limit;
use crate::membership::Cgroup;

/// The part of a node that Slurm has given to a job. What it has not named is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SlurmAllocation {
    /// The CPUs of this task, or else those of the job on this node.
    pub cpu: Option<Cores>,
    /// The memory of all the job's processes on this node together.
    pub memory: Option<Bytes>,
    /// Whether the variables name several amounts of memory, of which only one can be this job's.
    pub is_memory_in_doubt: bool,
}

/// What Slurm has allocated to this process. It holds whether or not the cluster enforces it.
pub fn slurm_allocation() -> SlurmAllocation {
    let (root, variable) = (Path::new("/"), |name: &str| super::text(&format!("SLURM_{name}")));
    read(variable, || enforced_memory(root), || real_step(root))
}

/// The step that this process is in, as in `0` or `batch`. Its cgroup tells, or else the title of the
/// daemon that it descends from, which is `slurmstepd: [JOB.STEP]`.
fn real_step(root: &Path) -> Option<String> {
    let text = |path: String| fs::read_to_string(root.join("proc").join(path)).ok();
    let by_cgroup = || {
        let groups = text("self/cgroup".to_owned()).filter(|_| is_in_slurm_cgroup(root))?;
        groups.split(['/', '\n']).find_map(|part| part.strip_prefix("step_")).map(str::to_owned)
    };
    let parent = |id: &String| {
        let stat: Stat = crate::files::parse(root.join(format!("proc/{id}/stat"))).ok()?;
        Some(stat.ppid.to_string())
    };
    let by_title = |id: String| {
        let title = text(format!("{id}/cmdline"))?;
        let (_, step) = title.strip_prefix("slurmstepd: [")?.split_once('.')?;
        step.split([']', ' ', '+']).next().map(str::to_owned)
    };
    by_cgroup()
        .or_else(|| std::iter::successors(Some("self".to_owned()), parent).find_map(by_title))
}

/// The variables can promise more than this. With `--hint=nomultithread`, for one, the idle threads
/// of a core count among the CPUs and bring no memory.
fn enforced_memory(root: &Path) -> Option<Bytes> {
    hard_limit(&Cgroup::find(root, "memory").ok()??).filter(|_| is_in_slurm_cgroup(root))
}

fn read(
    variable: impl Fn(&str) -> Option<String>,
    enforced: impl FnOnce() -> Option<Bytes>,
    real_step: impl FnOnce() -> Option<String>,
) -> SlurmAllocation {
    let number = |name| variable(name)?.parse::<u32>().ok();
    let count = |name| number(name).filter(|&count| count > 0).map(u64::from);
    // The shell of `salloc` has the job's other variables, and is on the login node.
    let Some(on_node) = count("CPUS_ON_NODE").filter(|_| variable("JOB_ID").is_some()) else {
        return SlurmAllocation::default();
    };
    // The batch script and an interactive shell have the whole allocation. Slurm numbers such steps
    // from the top.
    let named_step = number("STEP_ID").filter(|&step| step < 0xffff_fff0);
    // `None` if there is no telling whether the variable is this job's.
    let is_task =
        named_step.map_or(Some(false), |_| real_step().map(|it| it.parse::<u32>().is_ok()));
    // A task of a heterogeneous job may have inherited what another component asked for.
    let is_mixed = is_task != Some(false) && variable("HET_SIZE").is_some();
    let asked = |name| number(name).map(u64::from).filter(|_| !is_mixed);
    let own_cpus = asked("CPUS_PER_TASK").filter(|&own| own > 0 && is_task == Some(true));
    let amounts = [
        asked("MEM_PER_NODE"),
        asked("MEM_PER_GPU").and_then(|each| Some(each * count("GPUS_ON_NODE")?)),
        asked("MEM_PER_CPU").map(|each| each * on_node),
    ];
    let amounts = Vec::from_iter(amounts.into_iter().flatten());
    // Too low a limit would stop a job that fits. `--mem=0` is all that the node has.
    let mib = amounts.iter().copied().max().filter(|_| !amounts.contains(&0));
    SlurmAllocation {
        cpu: Cores::new(own_cpus.map_or(on_node, |own| own.min(on_node)) as f64),
        memory: mib.map(Bytes::mib).into_iter().chain(enforced()).min(),
        is_memory_in_doubt: amounts.iter().any(|amount| *amount != amounts[0]),
    }
}

/// The nodes of a job, as Slurm's variables give them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlurmNodes {
    /// Their names in Slurm's short form, such as `n[1-3,7]`.
    pub list: String,
    /// The job's CPUs on each, in the same order, such as `72(x2),36`.
    pub cpus_per_node: String,
    /// The one that this process is on. Under `salloc` it may be on none of them.
    pub here: Option<String>,
}

/// The nodes of the job that this process belongs to, if it belongs to one.
pub fn slurm_nodes() -> Option<SlurmNodes> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    variable("SLURM_JOB_ID")?;
    Some(SlurmNodes {
        list: variable("SLURM_JOB_NODELIST")?,
        cpus_per_node: variable("SLURM_JOB_CPUS_PER_NODE").unwrap_or_default(),
        here: variable("SLURMD_NODENAME"),
    })
}

impl SlurmNodes {
    /// The job's CPUs on each node, unless [`Self::cpus_per_node`] cannot be read.
    pub fn cpus(&self) -> Option<Vec<usize>> {
        /// More than any cluster has.
        const MAX_NODES: usize = 1 << 20;

        let mut counts = Vec::new();
        for item in self.cpus_per_node.split(',') {
            let (cpus, times) = match item.strip_suffix(')') {
                Some(repeated) => repeated.split_once("(x")?,
                None => (item, "1"),
            };
            let cpus = cpus.parse::<usize>().ok().filter(|&cpus| cpus > 0)?;
            let times = times.parse().ok().filter(|&times| times <= MAX_NODES - counts.len())?;
            counts.extend(std::iter::repeat_n(cpus, times));
        }
        Some(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(variables: &str) -> (Option<f64>, Option<u64>) {
        in_step(Some("0"), variables)
    }

    fn in_step(step: Option<&str>, variables: &str) -> (Option<f64>, Option<u64>) {
        let value = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        let SlurmAllocation { cpu, memory, .. } = read(value, || None, || step.map(str::to_owned));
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
    fn what_a_submitting_job_has_left_lowers_no_limit() {
        let job = "JOB_ID=7 CPUS_ON_NODE=8 CPUS_PER_TASK=1 STEP_ID=0";
        assert_eq!(in_step(Some("batch"), job).0, Some(8.0));
        assert_eq!(in_step(None, job).0, Some(8.0));
        let memory = |left: &str| of(&format!("{job} {left}")).1;
        assert_eq!(memory("MEM_PER_NODE=100 MEM_PER_CPU=500"), Some(4000));
        assert_eq!(memory("MEM_PER_NODE=9000 MEM_PER_CPU=500"), Some(9000));
        assert_eq!(memory("MEM_PER_NODE=0 MEM_PER_CPU=500"), None);
    }

    #[test]
    fn the_cgroup_or_an_ancestor_tells_the_step() {
        let step = |files: &[(&str, &str)]| real_step(crate::files::tree(files).path());
        let cgroup = "0::/system.slice/slurmstepd.scope/job_7/step_3/user/task_0\n";
        assert_eq!(step(&[("proc/self/cgroup", cgroup)]).as_deref(), Some("3"));
        let child_of_40 = format!("41 (sim) S 40{}\n", " 0".repeat(48));
        let daemon = ("proc/40/cmdline", "slurmstepd: [7.batch]\0");
        assert_eq!(step(&[("proc/self/stat", &child_of_40), daemon]).as_deref(), Some("batch"));
        assert_eq!(step(&[("proc/self/stat", &child_of_40)]), None);
    }

    #[test]
    fn what_is_no_allocation_of_this_node_limits_nothing() {
        assert_eq!(of("JOB_ID=7 CPUS_ON_NODE=1 MEM_PER_NODE=0"), (Some(1.0), None));
        assert_eq!(of("JOB_ID=7 CPUS_PER_TASK=1 MEM_PER_NODE=300"), (None, None));
        assert_eq!(of("CPUS_ON_NODE=1 MEM_PER_NODE=300"), (None, None));
        assert_eq!(of("JOB_ID=7 CPUS_ON_NODE=many"), (None, None));
    }

    #[test]
    fn memory_may_come_with_gpus_and_another_components_does_not_count() {
        let job = "JOB_ID=7 CPUS_ON_NODE=8 CPUS_PER_TASK=2 GPUS_ON_NODE=2 MEM_PER_GPU=300";
        assert_eq!(of(&format!("{job} HET_SIZE=2")), (Some(8.0), Some(600)));
        assert_eq!(of(&format!("{job} HET_SIZE=2 STEP_ID=0")), (Some(8.0), None));
    }

    #[test]
    fn the_limit_of_slurms_cgroup_holds_where_it_is_lower() {
        let memory = |job: &str, limit: &str| {
            let root = crate::files::tree(&[
                ("proc/self/cgroup", &format!("0::/{job}/task_0\n")),
                ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
                (&format!("cg/{job}/memory.max"), limit),
                (&format!("cg/{job}/task_0/memory.max"), "max\n"),
            ]);
            let asked = ["JOB_ID", "CPUS_ON_NODE", "MEM_PER_CPU"];
            let variable = |name: &str| asked.contains(&name).then(|| "2".to_owned());
            read(variable, || enforced_memory(root.path()), || None).memory.unwrap().get() >> 20
        };
        let job = "slurmstepd.scope/job_2";
        assert_eq!(["2097152\n", "8388608\n", "max\n"].map(|it| memory(job, it)), [2, 4, 4]);
        assert_eq!(memory("container", "2097152\n"), 4);
    }
}

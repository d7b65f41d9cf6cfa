//! The nodes that Slurm has given this job, and the command that starts a worker on one.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rt_host::SlurmNodes;

use crate::environment::{TASK_WORKER, is_one_of_several};

/// `srun` reads these as options. They describe the job's own steps, or would change the streams.
const NOT_FOR_WORKERS: [&str; 21] = [
    "QOE_DIR",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_CPU_BIND_LIST",
    "SLURM_CPU_BIND_TYPE",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPUS",
    "SLURM_LABELIO",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO",
    "SRUN_CPUS_PER_TASK",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    pub(super) name: String,
    /// The CPUs that the job has there.
    pub(super) cpus: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Allocation {
    pub(super) here: Host,
    pub(super) others: Vec<Host>,
}

impl Allocation {
    /// This machine, with all its CPUs.
    pub(super) fn alone() -> Self {
        let name = rt_control::host().unwrap_or_else(|| "this machine".to_owned());
        Self { here: Host { name, cpus: usize::MAX }, others: Vec::new() }
    }

    /// The error says why the job's other nodes cannot be used.
    pub(super) fn find() -> Result<Self, String> {
        let Some(nodes) = rt_host::slurm_nodes() else { return Ok(Self::alone()) };
        if is_one_of_several() {
            return Err("the program is one of several ranks, which have those nodes; start it once, without `srun -n` or mpiexec".to_owned());
        }
        let list = &nodes.list;
        let names = if list.contains([',', '[']) { expand(list)? } else { list.clone() };
        Self::of(&names, &nodes).ok_or_else(|| {
            let counts = &nodes.cpus_per_node;
            format!("SLURM_JOB_CPUS_PER_NODE is {counts:?}, which does not fit the job's nodes")
        })
    }

    /// `names` has each of the `nodes` on a line. Under `salloc` the program may be on none of them.
    fn of(names: &str, nodes: &SlurmNodes) -> Option<Self> {
        let counts = nodes.cpus().filter(|counts| counts.len() == names.lines().count())?;
        let alone = Self::alone().here;
        let here = nodes.here.as_deref().or(alone.name.split('.').next());
        let all =
            names.lines().zip(counts).map(|(name, cpus)| Host { name: name.to_owned(), cpus });
        let (mut own, others): (Vec<_>, _) = all.partition(|host| Some(&*host.name) == here);
        Some(Self { here: own.pop().unwrap_or(alone), others })
    }
}

/// Slurm reads its own lists, such as `n[1-3,7]`, and asks no controller for that.
fn expand(list: &str) -> Result<String, String> {
    let mut command = Command::new("scontrol");
    let output = command.args(["show", "hostnames", list]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run scontrol: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(format!("scontrol cannot list them: {:?}", text(&output.stderr))),
    }
}

/// One step of one task, which has all that the job has on `node`, also while other steps run.
pub(super) fn srun(node: &str, program: &Path) -> Command {
    let mut command = Command::new("srun");
    command.args(["--nodes=1", "--ntasks=1", "--overlap", "--cpu-bind=none", "--mpi=none"]);
    command.args(["--export=ALL", "--quiet", "--job-name=qoe-tasks"]);
    command.args(rt_host::slurm::has_total_of_gpus().then_some("--gres=none"));
    command.arg(format!("--nodelist={node}")).arg(program).arg(TASK_WORKER);
    for name in NOT_FOR_WORKERS {
        command.env_remove(name);
    }
    // A Ctrl-C is for the master, which first collects what is finished.
    command.process_group(0);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_gets_its_own_count_of_cpus() {
        let node = |name: &str, cpus| Host { name: name.to_owned(), cpus };
        let found = |counts: &str, here: &str| {
            let (cpus_per_node, here) = (counts.to_owned(), Some(here.to_owned()));
            Allocation::of("a\nb\nc", &SlurmNodes { cpus_per_node, here, ..SlurmNodes::default() })
        };
        let expected =
            Allocation { here: node("b", 72), others: vec![node("a", 72), node("c", 36)] };
        assert_eq!(found("72(x2),36", "b"), Some(expected));
        assert_eq!(found("4(x3)", "login").unwrap().others.len(), 3);
        for counts in ["", "4(x2)", "4(x99999999999)", "4(3)", "0(x3)"] {
            assert_eq!(found(counts, "a"), None, "{counts}");
        }
    }
}

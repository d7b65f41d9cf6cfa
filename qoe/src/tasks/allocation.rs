//! The nodes that Slurm has given this job, and the command that starts a worker on one.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::environment::{TASK_WORKER, is_one_of_several};

/// More than any cluster has.
const MAX_NODES: usize = 1 << 20;

/// `srun` reads these as options. They describe the job's own steps, or would change the streams.
const NOT_FOR_WORKERS: [&str; 20] = [
    "QOE_DIR",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_CPU_BIND_LIST",
    "SLURM_CPU_BIND_TYPE",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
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
pub(super) struct Node {
    pub(super) name: String,
    /// The CPUs that the job has there.
    pub(super) cpus: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Allocation {
    pub(super) here: Node,
    pub(super) others: Vec<Node>,
}

impl Allocation {
    /// This machine, with all its CPUs.
    pub(super) fn alone() -> Self {
        let name = rt_control::host().unwrap_or_else(|| "this machine".to_owned());
        Self { here: Node { name, cpus: usize::MAX }, others: Vec::new() }
    }

    /// The error says why the job's other nodes cannot be used.
    pub(super) fn find() -> Result<Self, String> {
        let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let (Some(_), Some(list)) = (set("SLURM_JOB_ID"), set("SLURM_JOB_NODELIST")) else {
            return Ok(Self::alone());
        };
        if is_one_of_several() {
            return Err("the program is one of several ranks, which have those nodes; start it once, without `srun -n` or mpiexec".to_owned());
        }
        let counts = set("SLURM_JOB_CPUS_PER_NODE").unwrap_or_default();
        let names = if list.contains([',', '[']) { expand(&list)? } else { list };
        Self::of(&names, &counts, set("SLURMD_NODENAME")).ok_or_else(|| {
            format!("SLURM_JOB_CPUS_PER_NODE is {counts:?}, which does not fit the job's nodes")
        })
    }

    /// Under `salloc` the program may be on none of the nodes.
    fn of(names: &str, counts: &str, here: Option<String>) -> Option<Self> {
        let (names, counts) = (Vec::from_iter(names.lines()), cpus_per_node(counts)?);
        let alone = Self::alone().here;
        let here =
            here.unwrap_or_else(|| alone.name.split('.').next().unwrap_or_default().to_owned());
        let node = |(name, &cpus): (&&str, _)| Node { name: (*name).to_owned(), cpus };
        let (mut own, others): (Vec<_>, _) =
            names.iter().zip(&counts).map(node).partition(|node| node.name == here);
        (names.len() == counts.len()).then(|| Self { here: own.pop().unwrap_or(alone), others })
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

/// Reads a list such as `72(x2),36`.
fn cpus_per_node(list: &str) -> Option<Vec<usize>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (cpus, times) =
            item.strip_suffix(')').map_or(Some((item, "1")), |it| it.split_once("(x"))?;
        let times = times.parse().ok().filter(|&times| times <= MAX_NODES - counts.len())?;
        counts.extend(std::iter::repeat_n(
            cpus.parse::<usize>().ok().filter(|&cpus| cpus > 0)?,
            times,
        ));
    }
    Some(counts)
}

/// One step of one task, which has all that the job has on `node`, also while other steps run.
pub(super) fn srun(node: &str, program: &Path) -> Command {
    let mut command = Command::new("srun");
    command.args(["--nodes=1", "--ntasks=1", "--overlap", "--cpu-bind=none", "--mpi=none"]);
    command.args(["--export=ALL", "--quiet", "--job-name=qoe-tasks"]);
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
        let node = |name: &str, cpus| Node { name: name.to_owned(), cpus };
        let found = |counts, here: &str| Allocation::of("a\nb\nc", counts, Some(here.to_owned()));
        let expected =
            Allocation { here: node("b", 72), others: vec![node("a", 72), node("c", 36)] };
        assert_eq!(found("72(x2),36", "b"), Some(expected));
        assert_eq!(found("4(x3)", "login").unwrap().others.len(), 3);
        for counts in ["", "4(x2)", "4(x99999999999)", "4(3)", "0(x3)"] {
            assert_eq!(found(counts, "a"), None, "{counts}");
        }
    }
}

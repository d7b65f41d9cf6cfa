//! What the column of each resource may be called, in any table. The usual name is first.

pub(crate) const CORES: &[&str] = &[
    "cores",
    "cpus",
    "cpu",
    "vcpus",
    "vcpu",
    "ncpus",
    "processors",
    "procs",
    "cpu cores",
    "cpu count",
    "vcpu count",
    "number of cores",
    "guest cpus",
    "virtual cpus",
    "vcores",
];
pub(crate) const MEMORY: &[&str] = &["memory", "mem", "ram", "instance memory", "memory size"];
pub(crate) const DISK: &[&str] =
    &["disk", "storage", "instance storage", "temporary storage", "local ssd"];
pub(crate) const GPUS: &[&str] = &["gpus", "gpu", "gpu count", "accelerator count"];
pub(crate) const NETWORK: &[&str] = &["network", "net", "bandwidth"];

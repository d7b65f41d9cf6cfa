//! The variables and files that belong to the login, the machine or the batch job, and not to the
//! problem. Pure.

use std::path::Path;

const VARIABLES: &[&str] = &[
    "_",
    "BROWSER",
    "CI",
    "COLUMNS",
    "DISPLAY",
    "EDITOR",
    "HOME",
    "HOST",
    "HOSTNAME",
    "JOB_ID",
    "KRB5CCNAME",
    "LANG",
    "LANGUAGE",
    "LINES",
    "LOGNAME",
    "NSLOTS",
    "OLDPWD",
    "PAGER",
    "PATH",
    "PWD",
    "SHELL",
    "SHLVL",
    "STY",
    "TEMPDIR",
    "TMP",
    "TMPDIR",
    "TZ",
    "TZDIR",
    "USER",
    "USERNAME",
];

const PREFIXES: &[&str] = &[
    "BLIS_",
    "CARGO",
    "CLICOLOR",
    "COLORTERM",
    "CUDA_",
    "DBUS_",
    "FI_",
    "GFORTRAN_",
    "GOMP_",
    "HWLOC_",
    "HYDRA_",
    "I_MPI_",
    "KMP_",
    "LC_",
    "LD_",
    "LSB_",
    "LSF_",
    "MALLOC_",
    "MIMALLOC_",
    "MKL_",
    "MPI",
    "NCCL_",
    "NUMBA_",
    "NUMEXPR_",
    "OMPI_",
    "OMP_",
    "OPENBLAS_",
    "PBS_",
    "PMI",
    "PRTE_",
    "QOE_",
    "RAYON_",
    "ROCR_",
    "RUST",
    "SGE_",
    "SLURM",
    "SSH_",
    "SSL_",
    "TERM_",
    "TMUX",
    "TOKIO_",
    "UCX_",
    "WAYLAND_",
    "XDG_",
];

/// What ends the name of a count of threads, of a setting for the screen, or of a credential.
const SUFFIXES: &[&str] = &[
    "NUM_THREADS",
    "_COLOR",
    "TERM",
    "TERMINFO",
    "_PROXY",
    "_proxy",
    "_TOKEN",
    "_PASSWORD",
    "_API_KEY",
];

/// Those among them that tell the tasks of a sweep apart.
const INDICES: &[&str] =
    &["LSB_JOBINDEX", "PBS_ARRAYID", "PBS_ARRAY_INDEX", "SGE_TASK_ID", "SLURM_ARRAY_TASK_ID"];

const SYSTEM_FOLDERS: &[&str] = &[
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/run",
    "/sbin",
    "/usr",
    "/var/lib",
    "/var/run",
    "/var/spool",
];

/// Within those, what is the user's.
const USERS_FOLDERS: &[&str] = &["/dev/fd", "/dev/shm", "/dev/stdin", "/run/media"];

pub(super) fn is_variable(name: &str) -> bool {
    let is_ambient = VARIABLES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    is_ambient && !INDICES.contains(&name)
}

pub(crate) fn is_file(name: &Path) -> bool {
    let is_within = |folders: &[&str]| folders.iter().any(|folder| name.starts_with(folder));
    is_within(SYSTEM_FOLDERS) && !is_within(USERS_FOLDERS) || name.iter().any(|step| step == ".qoe")
}

#[test]
fn the_names_that_a_simulation_uses_count() {
    for name in ["SEED", "T", "TEMP", "N", "INPUT", "TERMS", "SLURM_ARRAY_TASK_ID", "COLOR"] {
        assert!(!is_variable(name), "{name}");
    }
    for name in ["SLURM_JOB_ID", "TERM", "NO_COLOR", "RUST_LOG", "RAYON_NUM_THREADS", "TMPDIR"] {
        assert!(is_variable(name), "{name}");
    }
    assert!(is_file("/etc/localtime".as_ref()) && !is_file("/etcetera/a".as_ref()));
    assert!(!is_file("/dev/shm/mesh".as_ref()) && !is_file("usr/mesh".as_ref()));
}

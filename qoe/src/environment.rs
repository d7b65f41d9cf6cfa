//! What the environment says about this run: [`Environment`].
#![allow(unsafe_code)]

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rt_host::slurm;

use crate::exit::{Exit, Status};

const DIR: &str = "QOE_DIR";

/// The one argument of a process that a master of tasks starts as its worker.
pub(crate) const TASK_WORKER: &str = "--qoe-task-worker";

/// The value that was taken out of the environment, for a later job of this process.
static HIDDEN_DIR: Mutex<Option<OsString>> = Mutex::new(None);

/// What `QOE_RESUME` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Resume {
    Auto,
    Never,
    Force,
}

/// What is running, as [`Job::program`](crate::Job::program) says.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) file: PathBuf,
    pub(crate) arguments: Vec<OsString>,
}

#[derive(Clone, Debug)]
pub(crate) struct Environment {
    pub(crate) policy: Option<PathBuf>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) resume: Resume,
    /// The batch job that this process is a step of.
    pub(crate) job: Option<String>,
    /// How often the batch system has started that job again by itself.
    pub(crate) restarts: u32,
    /// Whether `srun` or `mpiexec` has started other processes beside this one.
    pub(crate) is_one_of_several: bool,
    array_index: Option<String>,
    program: OsString,
    /// The file that holds the program's code.
    pub(crate) code: PathBuf,
    pub(crate) arguments: Vec<OsString>,
}

impl Environment {
    pub(crate) fn read(given: Option<&Program>) -> Result<Self, Exit> {
        if is_task_worker() {
            let message = "this process is a worker, and must not run the job; call `qoe::tasks::serve` first in `main`";
            return Err(Exit::new(Status::Usage, message));
        }
        let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let text = |name: &str| set(name).map(|value| value.to_string_lossy().trim().to_owned());
        let resume = match text("QOE_RESUME").map(|value| value.to_lowercase()).as_deref() {
            None | Some("auto") => Resume::Auto,
            Some("never") => Resume::Never,
            Some("force") => Resume::Force,
            Some(other) => {
                let message = format!("QOE_RESUME is {other:?}; set it to auto, never or force");
                return Err(Exit::new(Status::Usage, message));
            }
        };
        let Program { file: program, arguments } = given.cloned().unwrap_or_else(|| {
            let mut words = env::args_os();
            Program { file: words.next().unwrap_or_default().into(), arguments: words.collect() }
        });
        // `qoe share` may itself run in a Slurm job, and then it is what restarts this one.
        let (job, restarts) = match text("QOE_JOB_ID") {
            Some(job) => {
                let restarts = text("QOE_RESTART_COUNT").and_then(|count| count.parse().ok());
                (Some(job), restarts.unwrap_or(0))
            }
            None => (slurm::job_id(), slurm::restarts()),
        };
        Ok(Self {
            policy: set("QOE_POLICY").map(PathBuf::from),
            dir: set(DIR).or_else(|| HIDDEN_DIR.lock().clone()).map(PathBuf::from),
            resume,
            job,
            restarts,
            is_one_of_several: is_one_of_several(),
            array_index: slurm::array_index().map(|index| index.replace('/', "_")),
            program: program.file_name().unwrap_or("program".as_ref()).to_owned(),
            code: if given.is_some() { program } else { "/proc/self/exe".into() },
            arguments,
        })
    }

    /// The folder of a run that names none. `key` tells the problems of one program apart.
    pub(crate) fn default_dir(&self, key: u64) -> PathBuf {
        let mut name = self.program.clone();
        // Among a million runs of a sweep, two meet with a chance of 1 in 36 million.
        name.push(format!("-{key:016x}"));
        name.extend(self.array_index.iter().map(|index| OsString::from(format!("-{index}"))));
        Path::new(".qoe").join(name)
    }

    /// Whether the program is asked about itself, which is no run of any job.
    pub(crate) fn asks_for_help(&self) -> bool {
        let mut options = self.arguments.iter().take_while(|argument| *argument != "--");
        options.any(|option| option == "--help" || option == "--version")
            || matches!(self.arguments.as_slice(), [only] if only == "-h" || only == "-V")
    }

    pub(crate) fn program(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }
}

pub(crate) fn is_one_of_several() -> bool {
    slurm::has_sibling_tasks()
        || ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
            .into_iter()
            .any(|name| env::var(name).is_ok_and(|count| !["", "1"].contains(&count.trim())))
}

pub(crate) fn is_task_worker() -> bool {
    env::args_os().skip(1).eq([TASK_WORKER])
}

/// Keeps the program's children from learning of its folder, where that can be done safely. Where it
/// cannot, a child still yields, when it finds that an ancestor holds the lock.
pub(crate) fn hide_dir_from_children() {
    if let Some(dir) = env::var_os(DIR).filter(|dir| !dir.is_empty())
        && rt_host::usage().is_some_and(|usage| usage.threads == 1)
    {
        *HIDDEN_DIR.lock() = Some(dir);
        // SAFETY: the process has no other thread that could read the environment meanwhile.
        unsafe { env::remove_var(DIR) };
    }
}

//! Runs Slurm's commands, none of which may hold us up for long: [`Invocation`].

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::sys;

/// While the controller is down, its clients try again for over a minute.
const PATIENCE: Duration = Duration::from_secs(10);

/// How Slurm's commands say that the controller has not answered. They have no status for it.
const NO_ANSWER: [&str; 4] = ["Unable to contact", "timed out", "Zero Bytes", "Communication"];

/// What a command has printed, or why it has failed.
pub(super) type Answer = Result<String, String>;

/// A command that is under way. Dropping it kills it.
pub(super) struct Invocation {
    name: &'static str,
    running: io::Result<(Child, [File; 2])>,
    start: Instant,
    is_unanswered: bool,
}

/// A file in memory, which neither fills up as a pipe does nor needs a disk. Linux before 3.17 has none.
pub(super) fn buffer() -> io::Result<File> {
    sys::file_in_memory().or_else(|_| tempfile::tempfile())
}

/// Takes the variables whose names begin with one of `prefixes` from the command's environment.
pub(super) fn forget(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes())) {
            command.env_remove(name);
        }
    }
}

/// The folder of Slurm's commands, unless it is one in which they are found without a `PATH`.
pub(super) fn unusual_folder() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let folder = std::env::split_paths(&path).find(|folder| folder.join("scontrol").is_file())?;
    Some(folder).filter(|it| it.is_absolute() && it != "/usr/bin" && it != "/bin")
}

/// Why the command `name` could not be started.
pub(super) fn absent(name: &str, error: &io::Error) -> String {
    format!("cannot run Slurm's `{name}`: {error}")
}

impl Invocation {
    pub(super) fn start(name: &'static str, arguments: &[&str]) -> Self {
        let start = || {
            let mut command = Command::new(name);
            // Users set these to filter and to format what they see, and to look at another cluster,
            // where the same id is another job's.
            forget(&mut command, &["SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_", "SLURM_CLUSTERS"]);
            let [out, err] = [buffer()?, buffer()?];
            command.args(arguments).env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null());
            Ok((command.stdout(out.try_clone()?).stderr(err.try_clone()?).spawn()?, [out, err]))
        };
        Self { name, running: start(), start: Instant::now(), is_unanswered: false }
    }

    /// Whether there is no such command here, so that another try is of no use.
    pub(super) fn is_missing(&self) -> bool {
        self.running.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    /// Whether it has failed for want of an answer. The controller may then have obeyed, or may later.
    pub(super) fn is_unanswered(&self) -> bool {
        self.is_unanswered
    }

    /// `None` while it runs.
    pub(super) fn poll(&mut self) -> Option<Answer> {
        let name = self.name;
        let (child, [out, err]) = match &mut self.running {
            Ok(running) => running,
            Err(error) => return Some(Err(absent(name, error))),
        };
        let text = |file: &mut File| {
            let mut bytes = Vec::new();
            _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).trim_end().to_owned()
        };
        Some(match child.try_wait() {
            Ok(None) if self.start.elapsed() < PATIENCE => return None,
            Ok(None) => {
                self.is_unanswered = true;
                Err(format!("Slurm's controller has not answered `{name}` in {PATIENCE:?}"))
            }
            Ok(Some(status)) if status.success() => Ok(text(out)),
            Ok(Some(status)) => Err(match text(err).lines().last() {
                Some(cause) => {
                    self.is_unanswered = NO_ANSWER.iter().any(|words| cause.contains(words));
                    format!("`{name}` has failed: {cause}")
                }
                None => format!("`{name}` has failed, with {status}"),
            }),
            Err(error) => Err(absent(name, &error)),
        })
    }

    pub(super) fn wait(&mut self) -> Answer {
        loop {
            if let Some(answer) = self.poll() {
                return answer;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Invocation {
    fn drop(&mut self) {
        if let Ok((child, _)) = &mut self.running {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

pub(super) fn run(name: &'static str, arguments: &[&str]) -> Answer {
    Invocation::start(name, arguments).wait()
}

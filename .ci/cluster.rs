//! A real Slurm cluster for one test: [`Cluster`], which `.ci/slurm` starts in about a second.
//!
//! A test binary includes this file with `#[path = "…/.ci/cluster.rs"] mod cluster;`.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, process, thread};

use tempfile::TempDir;

/// A login node, and the nodes `n1` and `n2` with two CPUs each. Dropping it kills all that runs there.
pub(crate) struct Cluster {
    dir: TempDir,
}

fn script() -> Command {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let found = folders.find_map(|it| Some(it.join(".ci/slurm")).filter(|path| path.exists()));
    Command::new(found.expect("the checkout has .ci/slurm"))
}

fn printed(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

impl Cluster {
    /// `None`, having said so, if the test must be skipped for lack of root or of Slurm.
    pub(crate) fn start() -> Option<Self> {
        Self::with_settings("")
    }

    /// The same, with more lines for `slurm.conf`.
    pub(crate) fn with_settings(settings: &str) -> Option<Self> {
        if let Err(lack) = printed(script().arg("check")) {
            assert!(env::var_os("CI").is_none(), "CI needs a Slurm cluster: {lack}");
            // Unlike `eprintln!`, this is shown for a test that passes.
            let _ = writeln!(io::stderr(), "skipped: {lack}");
            return None;
        }
        // Its sockets need a short path.
        let dir = tempfile::Builder::new().prefix("qoe-slurm-").tempdir_in("/tmp").unwrap();
        let mut start = script();
        start.arg("start").arg(dir.path()).arg(process::id().to_string());
        printed(start.env("SLURM_SETTINGS", settings)).unwrap();
        Some(Self { dir })
    }

    /// A folder that every node sees, in which commands start.
    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A folder that is another one on each node. From outside it is `dir()/NODE/local`.
    pub(crate) fn local(&self) -> PathBuf {
        self.dir().join("local")
    }

    /// A command for the login node. The process that it starts is `program` itself.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = script();
        command.arg("exec").arg(self.dir()).arg(program).current_dir(self.dir());
        for (name, _) in env::vars_os() {
            let prefixes = ["QOE_", "SLURM_", "SBATCH_", "SQUEUE_"];
            if prefixes.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes())) {
                command.env_remove(name);
            }
        }
        command
    }

    /// What a command prints on the login node. It must succeed.
    pub(crate) fn run(&self, words: &[&str]) -> String {
        let outcome = printed(self.command(words[0]).args(&words[1..]));
        outcome.unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// Does to a node one of `kill-slurmd`, `crash`, `start-slurmd`, `unplug` and `plug`.
    pub(crate) fn node(&self, verb: &str, node: &str) {
        printed(script().arg(verb).arg(self.dir()).arg(node)).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = printed(script().arg("stop").arg(self.dir()));
        if thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("the cluster's logs are in {}", self.dir().display());
        }
    }
}

//! Tests of the README and of `docs/`. They are unit tests because they need the command's parser.

mod blocks;
mod markdown;
mod references;
mod shell;
mod tutorial;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

/// `Err` says what is wrong with the manual.
type Checked<T = ()> = Result<T, String>;

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn ensure(holds: bool, fault: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(fault.into()) }
}

/// Fails with all the faults, so that one run shows all that needs mending.
#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

/// A reader's working directory, with the checkout's `examples` in it and `qoe` on the path.
struct Desk {
    dir: TempDir,
    /// Where cargo has put the workspace's programs.
    built: PathBuf,
}

impl Desk {
    /// `None` if the other packages' programs are not built. In CI, that is a failure.
    fn new() -> Option<Self> {
        let built = env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        if !["qoe", "sor", "examples/heat"].iter().all(|program| built.join(program).exists()) {
            let lack = "the manual's programs are not built; run `cargo test --workspace`";
            assert!(env::var_os("CI").is_none(), "{lack}");
            // Unlike `eprintln!`, this is shown for a test that passes.
            let _ = writeln!(io::stderr(), "skipped: {lack}");
            return None;
        }
        let desk = Self { dir: tempfile::tempdir().unwrap(), built };
        desk.link("examples", &checkout().join("examples"));
        Some(desk)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn link(&self, name: &str, to: &Path) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(to, self.path(name)).unwrap();
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let others = env::var_os("PATH").unwrap_or_default();
        let path = [self.built.clone()].into_iter().chain(env::split_paths(&others));
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.dir).stdin(Stdio::null());
        command.env("PATH", env::join_paths(path).unwrap()).env("QOE_GROUP", self.dir.path());
        command.env_remove("QOE_POLICY").env_remove("QOE_DIR").env_remove("QOE_RESUME");
        command
    }

    /// What `qoe` prints.
    fn qoe(&self, args: &[&str]) -> Checked<String> {
        printed(self.command("qoe").args(args))
    }

    fn json(&self, args: &[&str]) -> Checked<serde_json::Value> {
        Ok(serde_json::from_str(&self.qoe(args)?).unwrap())
    }
}

/// The standard output of a command that succeeds, or else its standard error.
fn printed(command: &mut Command) -> Checked<String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    ensure(output.status.success(), String::from_utf8_lossy(&output.stderr))?;
    Ok(String::from_utf8(output.stdout).unwrap())
}

//! The user's own supervisor, which `qoe add` starts where none runs, and which then stays.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rt_control::Client;

use crate::failure::Failure;
use crate::output;
use crate::run::or_variable;

const JOBS_FILE: &str = "jobs.yaml";
const FIRST_JOBS_FILE: &str = "\
# The budget of the jobs that `qoe add` queues on this machine. An edit takes effect at once.
# Without one, they share all cores and 90% of the free memory.
#
# budget: { cpu: 8 cores, memory: 32GiB, gpus: [0, 1] }
jobs: []
";

/// What it has said while it started.
const LOG: &str = "stderr";
const PATIENCE: Duration = Duration::from_secs(60);

/// Its folder. A home may be shared by several machines, each of which has its own queue.
pub(crate) fn dir() -> Option<PathBuf> {
    let state = or_variable(None, "XDG_STATE_HOME").filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?;
    Some(state.join("qoe").join(rt_control::host()?).join("queue"))
}

/// Whether it has run before, and so may have jobs.
pub(super) fn exists() -> bool {
    dir().is_some_and(|dir| dir.join("state.json").exists())
}

/// Starts it, and connects to it or to the one that another command has started at the same time.
pub(super) fn start() -> Result<(Client, PathBuf), Failure> {
    let help = "set XDG_STATE_HOME to a folder that you may write to";
    let dir = dir()
        .ok_or_else(|| Failure::other(format!("you have no home for a queue\n  help: {help}")))?;
    let fail = |error| {
        Failure::other(format!("cannot start your queue in {dir:?}: {error}\n  help: {help}"))
    };
    let _turn = wait_for_turn(&dir).map_err(fail)?;
    if let Some(client) = Client::of_folder(&dir)? {
        return Ok((client, dir));
    }
    let mut child = spawn(&dir).map_err(fail)?;
    let start = Instant::now();
    loop {
        let has_ended = child.try_wait().is_ok_and(|status| status.is_some());
        if let Some(client) = Client::of_folder(&dir)? {
            let file = dir.join(JOBS_FILE);
            output::tell(&format!("your queue now runs, and stays; its budget is in {file:?}"));
            return Ok((client, dir));
        } else if has_ended || start.elapsed() > PATIENCE {
            let said = fs::read_to_string(dir.join(LOG)).unwrap_or_default();
            let said = Vec::from_iter(said.lines().map(output::printable)).join("\n");
            return Err(Failure::other(format!("your queue in {dir:?} has not started\n{said}")));
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// Makes the folder, and gives a lock that one command at a time has.
fn wait_for_turn(dir: &Path) -> io::Result<File> {
    // It holds the output and the variables of jobs.
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let file = File::create(dir.join("start.lock"))?;
    // Where nothing can be locked, the second supervisor finds the first and ends.
    _ = file.lock();
    Ok(file)
}

fn spawn(dir: &Path) -> io::Result<Child> {
    match File::create_new(dir.join(JOBS_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        file => file?.write_all(FIRST_JOBS_FILE.as_bytes())?,
    }
    let mut command = Command::new(env::current_exe()?);
    command.args(["share", JOBS_FILE, "--dir", ".", "--stay", "--unattended"]).current_dir(dir);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(dir.join(LOG))?);
    rt_node::detach(&mut command);
    command.spawn()
}

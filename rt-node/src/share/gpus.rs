//! Finds the GPUs of this machine, where a budget lists none.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A driver that is loaded on demand takes seconds to answer.
const PATIENCE: Duration = Duration::from_secs(20);

/// The variable through which a job is given its devices.
pub(super) const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// Those that this process may use.
pub(super) fn find() -> Vec<String> {
    let list = std::env::var(VARIABLE).ok().or_else(ask_the_driver).unwrap_or_default();
    // CUDA reads up to the first entry that names no device, such as `-1`.
    let is_device =
        |it: &&str| it.parse::<u32>().is_ok() || it.starts_with("GPU-") || it.starts_with("MIG-");
    let mut devices = Vec::<String>::new();
    for device in list.split([',', '\n']).map(str::trim).take_while(is_device) {
        if !devices.iter().any(|known| known == device) {
            devices.push(device.to_owned());
        }
    }
    devices
}

fn ask_the_driver() -> Option<String> {
    let mut ask = Command::new("nvidia-smi");
    ask.args(["--query-gpu=index", "--format=csv,noheader"]);
    let mut child =
        ask.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let start = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() >= PATIENCE {
            _ = child.kill().and_then(|()| child.try_wait());
            return None;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut list = String::new();
    child.stdout.take()?.read_to_string(&mut list).ok().map(|_| list)
}

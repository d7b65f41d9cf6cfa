//! Real traces of cache accesses, from the folder of outside data.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The keys of the trace `name`, which is `orm-busy` or `web07`. Panics unless it can be read.
pub fn trace(name: &str) -> Vec<u32> {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let folder = env::var_os("QOE_TEST_DATA").map_or_else(beside, PathBuf::from);
    let path = folder.join(format!("{name}.keys.xz"));
    let unpacked = Command::new("xz").arg("-dc").arg(&path).output().expect("`xz` is installed");
    assert!(unpacked.status.success(), "cannot read {path:?}; set QOE_TEST_DATA to its folder");
    let text = String::from_utf8(unpacked.stdout).expect("a trace is text");
    text.lines().map(|line| line.parse().expect("a trace has a key on each line")).collect()
}

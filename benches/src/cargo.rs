//! Builds the programs that a suite runs.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Deserializer, Value};

/// Builds the targets that Cargo's `selection` names, optimised, and gives the path of the first program.
/// All suites select from the whole workspace, so they share one build of the dependencies.
///
/// Panics with the compiler's messages if it does not build.
pub fn build(selection: &[&str]) -> String {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let built = Command::new(env!("CARGO"))
        .args([
            "build",
            "--release",
            "--workspace",
            "--message-format=json",
            "--manifest-path",
            manifest,
        ])
        .args(selection)
        .output()
        .expect("cargo runs");
    let mut messages = Deserializer::from_slice(&built.stdout).into_iter::<Value>().flatten();
    let path = messages.find_map(|message| Some(message["executable"].as_str()?.to_owned()));
    path.filter(|_| built.status.success()).unwrap_or_else(|| {
        panic!("{selection:?} does not build: {}", String::from_utf8_lossy(&built.stderr))
    })
}

/// Builds the workspace's programs of these `names`, and gives the folder that they are in.
pub fn build_programs(names: &[&str]) -> PathBuf {
    let bins = names.iter().flat_map(|name| ["--bin", name]);
    PathBuf::from(build(&Vec::from_iter(bins))).with_file_name("")
}

//! Builds and runs the suites, and prints each ratio beside its peer.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, thread};

use benches::{Row, table};
use procfs::{CpuInfo, Current, Meminfo};
use rt_core::Bytes;

type Outcome<T> = Result<T, Box<dyn Error>>;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

fn main() -> ExitCode {
    compare().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn compare() -> Outcome<ExitCode> {
    let known = suites_in(&Path::new(PACKAGE).join("src/bin"));
    let (json, mut chosen): (Vec<String>, _) = env::args().skip(1).partition(|arg| arg == "--json");
    let json = !json.is_empty();
    if !chosen.iter().all(|suite| known.contains(suite)) {
        eprintln!("usage: compare [SUITE…] [--json], where SUITE is one of {known:?}");
        return Ok(ExitCode::from(2));
    }
    if chosen.is_empty() {
        chosen.extend(known);
    }

    let machine = machine()?;
    if !json {
        println!("{machine}");
    }
    // All are built first, so that a compile error does not come after minutes of measuring.
    if !cargo("build", &chosen).status()?.success() {
        return Err("the suites do not build".into());
    }
    let mut results = BTreeMap::new();
    let mut status = ExitCode::SUCCESS;
    for suite in &chosen {
        match run(suite) {
            Ok(rows) if json => drop(results.insert(suite, rows)),
            Ok(rows) => print!("\n## {suite}\n\n{}", table(&rows)),
            Err(error) => {
                eprintln!("error: the suite `{suite}` failed: {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    if json {
        println!("{:#}", serde_json::json!({ "machine": machine, "suites": results }));
    }
    Ok(status)
}

/// The binaries that Cargo discovers in `folder`.
fn suites_in(folder: &Path) -> BTreeSet<String> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension() == Some("rs".as_ref()) || path.join("main.rs").is_file())
        .filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()))
        .filter(|name| !name.starts_with('.'))
        .collect()
}

fn cargo(action: &str, suites: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args([action, "--release", "--manifest-path"]);
    command.arg(Path::new(PACKAGE).join("Cargo.toml"));
    command.args(suites.iter().flat_map(|suite| ["--bin", suite.as_ref()]));
    command
}

fn run(suite: &str) -> Outcome<Vec<Row>> {
    let mut command = cargo("run", &[suite]);
    let output = command.args(["--quiet", "--", "--json"]).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(output.status.to_string().into());
    }
    serde_json::from_slice(&output.stdout).map_err(|error| {
        format!("its standard output must be what `Suite::finish` prints, alone: {error}").into()
    })
}

fn machine() -> Outcome<String> {
    Ok(format!(
        "{}, {} cores, {} of memory, Linux {}",
        CpuInfo::current()?.model_name(0).unwrap_or(env::consts::ARCH),
        thread::available_parallelism()?,
        Bytes::new(Meminfo::current()?.mem_total),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suites_are_files_or_folders_with_a_main() {
        let bin = tempfile::tempdir().unwrap();
        for file in ["heap.rs", "limits/main.rs", "common/mod.rs", "notes.md", ".#heap.rs"] {
            let path = bin.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        assert_eq!(Vec::from_iter(suites_in(bin.path())), ["heap", "limits"]);
    }
}

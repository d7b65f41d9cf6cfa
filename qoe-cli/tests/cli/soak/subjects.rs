//! Installs the soak's programs that are not in Rust, from the folder `subjects`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// They link qoe.
pub(super) const IN_C: &str = "stir";
pub(super) const IN_PYTHON: &str = "walk.py";
/// It saves itself, as [`RECIPE`] says.
pub(super) const BY_RECIPE: &str = "count.sh";
pub(super) const RECIPE: &str = "count.yaml";

const HELP: &str = ".ci/soak says how to build the libraries";

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// `built` has the libraries. Python finds the module in `home` since the script is there too.
pub(super) fn install(built: &Path, home: &Path) {
    let subjects = in_checkout("qoe-cli/tests/cli/soak/subjects");
    let mut copy = Command::new("cp");
    copy.arg("-r").args([IN_PYTHON, BY_RECIPE, RECIPE].map(|name| subjects.join(name)));
    assert!(copy.arg(in_checkout("qoe-py/python/qoe")).arg(home).status().unwrap().success());
    fs::copy(built.join("libqoe_native.so"), home.join("qoe/_native.abi3.so")).expect(HELP);
    fs::copy(built.join("libqoe_c.so"), home.join("libqoe.so.0")).expect(HELP);

    let mut compile = Command::new("cc");
    compile.args(["-O2", "-Wl,-rpath,$ORIGIN", "-I"]).arg(in_checkout("qoe-c/include"));
    compile.arg(subjects.join("stir.c")).arg(home.join("libqoe.so.0"));
    assert!(compile.arg("-o").arg(home.join(IN_C)).status().unwrap().success());
}

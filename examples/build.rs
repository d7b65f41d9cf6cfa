//! With the feature `mpi`, compiles the C side of `sor-mpi`, and links that program alone to MPI.

use std::env;
use std::process::Command;

const SOURCE: &str = "src/bin/sor-mpi/mpi.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-env-changed=MPICC");
    if env::var_os("CARGO_FEATURE_MPI").is_none() {
        return;
    }
    let object = format!("{}/mpi.o", env::var("OUT_DIR").expect("cargo sets it"));
    mpicc(&["-O2", "-fPIC", "-c", SOURCE, "-o", &object]);
    let shown = mpicc(&["-show"]);
    let is_for_linker =
        |word: &&str| ["-L", "-l", "-Wl,"].iter().any(|flag| word.starts_with(flag));
    for word in [object.as_str()].into_iter().chain(shown.split_whitespace().filter(is_for_linker))
    {
        println!("cargo::rustc-link-arg-bin=sor-mpi={word}");
    }
}

fn mpicc(args: &[&str]) -> String {
    // On Debian, a package that brings in Open MPI makes `mpicc` its own, even without its headers.
    let has_mpich = Command::new("mpicc.mpich").arg("-show").output().is_ok();
    let usual = if has_mpich { "mpicc.mpich" } else { "mpicc" };
    let program = env::var("MPICC").unwrap_or(usual.to_owned());
    let output = Command::new(&program).args(args).output().unwrap_or_else(|error| {
        panic!("cannot run {program}: {error}; install MPI, or name its compiler in MPICC")
    });
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

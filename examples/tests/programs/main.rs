//! The example programs, run, killed and run again as a user would.
//!
//! | variable | means |
//! |---|---|
//! | `QOE_TEST_DATA` | the folder of the real inputs; by default `../shared/data` beside the checkout |
//! | `QOE_TEST_KILLS` | the least number of kills in each ordeal |
//! | `QOE_TEST_SEED` | the seed of the moments at which they come |

mod adopting;
mod align;
#[path = "../../../.ci/cluster.rs"]
mod cluster;
mod grid;
mod heaps;
mod job;
mod matrix;
mod ordeal;
mod pairs;
mod pipeline;
mod policies;
mod ranks;

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The number in the variable, if that is set.
fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |value| value.parse().expect(variable))
}

/// The path of a real input, or `None` if the test must be skipped for lack of it.
fn real_input(name: &str) -> Option<String> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let path = env::var_os("QOE_TEST_DATA").map_or_else(beside, PathBuf::from).join(name);
    let found = path.canonicalize().ok();
    if found.is_none() {
        let lack = format!("{path:?} is missing; set QOE_TEST_DATA to its folder");
        assert!(env::var_os("CI").is_none(), "{lack}");
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(io::stderr(), "skipped: {lack}");
    }
    found.map(|path| path.to_str().unwrap().to_owned())
}

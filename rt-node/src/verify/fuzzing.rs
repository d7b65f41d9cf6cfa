//! What the crate `fuzz` may ask of the private readers here.

use std::io;
use std::path::Path;

use super::compare::{Baseline, Results};
use super::{Difference, Interruption};

/// Compares what a stopped job has left with two undisturbed runs. Each path stands for what a run
/// has printed, for its table and for its log.
pub fn difference(undisturbed: [&Path; 2], found: &Path) -> io::Result<Option<Difference>> {
    let results = |path: &Path| Results {
        files: ["rows.csv", "run.log"].map(|name| (name.into(), path.to_owned())).into(),
        printed: path.to_owned(),
        ..Results::default()
    };
    Baseline::learn(&undisturbed.map(results), false)?
        .difference(&results(found), Interruption::Stop)
}

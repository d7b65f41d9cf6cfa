//! The mathematics and the file reading of the example programs. None of it knows of qoe, so the
//! programs in `src/bin` show just what qoe adds, and a benchmark can run the same loops without it.

pub mod grid;
pub mod kernel;
pub mod map;
pub mod sequence;
pub mod sparse;

use std::error::Error;
use std::path::Path;

/// What the body of a qoe program returns.
pub type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// The pages of the manual that have samples in Rust.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/adopting.md")]
    struct Adopting;
    #[doc = include_str!("../../docs/checkpoints.md")]
    struct Checkpoints;
    #[doc = include_str!("../../docs/cpu.md")]
    struct Cpu;
    #[doc = include_str!("../../docs/domains.md")]
    struct Domains;
    #[doc = include_str!("../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../docs/heaps.md")]
    struct Heaps;
    #[doc = include_str!("../../docs/inputs.md")]
    struct Inputs;
    #[doc = include_str!("../../docs/progress.md")]
    struct Progress;
    #[doc = include_str!("../../docs/ranks.md")]
    struct Ranks;
    #[doc = include_str!("../../docs/stages.md")]
    struct Stages;
    #[doc = include_str!("../../docs/tasks.md")]
    struct Tasks;
    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
}

/// Reads a text file and gives it to `parse`. Any error names the file.
fn parse_file<T>(path: &Path, parse: impl FnOnce(&str) -> Outcome<T>) -> Outcome<T> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(parse(text.trim_start()).map_err(|error| format!("cannot use {path:?}: {error}"))?)
}

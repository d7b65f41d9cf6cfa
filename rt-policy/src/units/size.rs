//! Sizes. A lone letter is binary, as in Slurm and cgroups.

use super::number::{Number, too_large};
use super::{bad_unit, in_largest_unit};
use crate::error::Parsed;

const REMEDY: &str = "write a size such as `2GiB`, in B, KiB, MiB, GiB, TiB or PiB \
    (powers of 1024, as are K, M, G, T and P), or in kB, MB, GB, TB or PB (powers of 1000)";

/// The spellings of each unit, of which we print the first, and its bytes.
const UNITS: [(&[&str], u64); 11] = [
    (&["B", "byte", "bytes"], 1),
    (&["KiB", "Ki", "K"], 1 << 10),
    (&["MiB", "Mi", "M"], 1 << 20),
    (&["GiB", "Gi", "G"], 1 << 30),
    (&["TiB", "Ti", "T"], 1 << 40),
    (&["PiB", "Pi", "P"], 1 << 50),
    (&["kB"], 1_000),
    (&["MB"], 1_000_000),
    (&["GB"], 1_000_000_000),
    (&["TB"], 1_000_000_000_000),
    (&["PB"], 1_000_000_000_000_000),
];

pub(super) fn parse(text: &str) -> Parsed<u64> {
    let (number, unit) = Number::split(text, REMEDY)?;
    let (_, bytes) = UNITS
        .iter()
        .find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)))
        .ok_or_else(|| bad_unit(text, unit, "a size", REMEDY))?;
    number.times(*bytes).ok_or_else(|| too_large(text))
}

pub(super) fn print(bytes: u64) -> String {
    if bytes == 0 {
        return "0B".to_owned();
    }
    in_largest_unit(bytes, UNITS.iter().map(|(names, bytes)| (names[0], *bytes)))
}

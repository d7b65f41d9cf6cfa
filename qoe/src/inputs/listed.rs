//! Variables that a program finds by listing all of them, as the crates `envy`, `config` and `figment` do.
//!
//! Such a program makes no call that could be seen. But its executable names the function that lists them,
//! and the prefix and the field that a variable is for. It is searched only when a variable has changed.

use std::collections::{BTreeMap, BTreeSet};

use elf::ElfBytes;
use elf::endian::AnyEndian;
use memchr::memmem;

/// The paths of the functions and modules that list the variables.
const LISTERS: [[&str; 3]; 3] =
    [["std", "env", "vars"], ["config", "env", "Environment"], ["providers", "env", "Env"]];

/// What C, C++ and Fortran ask for one variable with. That call goes from their executable straight to a library.
const ASKERS: [&str; 2] = ["getenv", "get_environment_variable"];

/// Of a variable that may not be the program's at all, as a password is, only so many digits are stored.
const DIGITS: usize = 4;

pub(super) fn shortened(digest: &str) -> String {
    digest[..DIGITS].to_owned()
}

/// The names of those that differ, and that the program seems to read.
pub(super) fn changed(
    was: &BTreeMap<String, String>,
    now: &BTreeMap<String, String>,
) -> Vec<String> {
    let changed: BTreeSet<_> =
        was.keys().chain(now.keys()).filter(|name| was.get(*name) != now.get(*name)).collect();
    if changed.is_empty() {
        return Vec::new();
    }
    let executable = std::fs::read("/proc/self/exe").unwrap_or_default();
    let Ok(executable) = ElfBytes::<AnyEndian>::minimal_parse(&executable) else {
        return Vec::new();
    };
    // Debug information would name functions that the linker has left out.
    let has = |section: &str, text: &str| {
        let header = executable.section_header_by_name(section).ok().flatten();
        let data = header.and_then(|header| executable.section_data(&header).ok());
        data.is_some_and(|(bytes, _)| memmem::find(bytes, text.as_bytes()).is_some())
    };
    let lists = lists_variables(|symbol| has(".strtab", symbol));
    let asks = crate::foreign::is_in_use() && ASKERS.iter().any(|symbol| has(".dynstr", symbol));
    let spells = |text: &str| has(".rodata", text);
    let is_read = |name: &&String| asks && spells(name) || lists && is_spelled(name, spells);
    changed.into_iter().filter(is_read).cloned().collect()
}

fn lists_variables(has: impl Fn(&str) -> bool) -> bool {
    let symbol = |path: &[&str; 3]| path.map(|step| format!("{}{step}", step.len())).concat();
    LISTERS.iter().any(|path| has(&symbol(path)))
}

/// Whether the name is there whole, as fields, or as a prefix and fields.
fn is_spelled(name: &str, has: impl Fn(&str) -> bool) -> bool {
    let has_fields = |fields: &str| fields.to_lowercase().split("__").all(&has);
    let is_prefixed = |(at, _)| has(&name[..at]) && has_fields(name[at..].trim_start_matches('_'));
    has(name) || has_fields(name) || name.match_indices('_').any(is_prefixed)
}

#[test]
fn a_variable_counts_if_its_prefix_and_fields_are_spelled() {
    let has = |text: &str| "SIM_tiltgridstep_size_ZN3std3env4vars17h".contains(text);
    assert!(lists_variables(has) && !lists_variables(|text| "3std3env7vars_os".contains(text)));
    for name in ["SIM_TILT", "TILT", "SIM_STEP_SIZE", "SIM__GRID__STEP_SIZE"] {
        assert!(is_spelled(name, has), "{name}");
    }
    for name in ["OTHER_TILT", "SIM_SPIN", "CONDA_PREFIX"] {
        assert!(!is_spelled(name, has), "{name}");
    }
}

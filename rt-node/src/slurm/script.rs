//! Writes users' text into a batch script so that it stays text. Pure.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rt_core::text::{is_plain_word, on_one_line};

/// The `#SBATCH` line for a word such as `--time=5`. There is none for one with a line break.
pub(super) fn directive(word: &OsStr) -> Option<String> {
    let text = on_one_line(word)?;
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
    Some(match text.split_once('=') {
        _ if is_plain_word(text) => format!("#SBATCH {text}"),
        Some((name, value)) if is_plain_word(name) => {
            format!("#SBATCH {name}=\"{}\"", escape(value))
        }
        _ => format!("#SBATCH \"{}\"", escape(text)),
    })
}

/// The pattern for `--output` that names just this file. In one that has a backslash, Slurm replaces
/// no `%`, and takes one backslash of each two away.
pub(super) fn file_pattern(path: &Path) -> OsString {
    let bytes = path.as_os_str().as_bytes();
    let special = if bytes.contains(&b'\\') { b'\\' } else { b'%' };
    let doubled = bytes.iter().flat_map(|&byte| vec![byte; 1 + usize::from(byte == special)]);
    OsString::from_vec(doubled.collect())
}

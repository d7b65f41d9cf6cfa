//! Writes users' text into a batch script so that it stays text. Pure.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::Duration;

use rt_core::text::{is_plain_word, on_one_line, shell_word};

use super::Attendant;
use crate::recipe::Choice;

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

/// The last line of the script, which has the command at the path `qoe` become this `attendant`.
pub(super) fn attending(attendant: &Attendant, qoe: &Path) -> String {
    let Attendant {
        dir,
        command,
        policy,
        policy_text,
        progress,
        total,
        recipe,
        may_start_over,
        tries,
        margin,
        on_end,
    } = attendant;
    let (recipe, recipe_text) = match recipe {
        Choice::Auto => (None, None),
        Choice::None => (Some("none".to_owned()), None),
        Choice::Shipped(name) => (Some(name.clone()), None),
        Choice::Own(recipe) => (None, Some(shell_word(recipe.to_string()))),
    };
    let flags = [
        ("dir", Some(shell_word(dir))),
        ("policy", policy.as_ref().map(shell_word)),
        ("policy-text", policy_text.as_ref().map(shell_word)),
        ("progress", progress.as_ref().map(shell_word)),
        ("total", total.map(|total| total.to_string())),
        ("recipe", recipe),
        ("recipe-text", recipe_text),
        ("may-start-over", may_start_over.then(|| "true".to_owned())),
        ("tries", Some(tries.to_string())),
        ("margin", margin.as_ref().map(|margin| format!("{}s", Duration::as_secs(margin)))),
    ];
    let on_end = on_end.iter().map(|word| ("on-end", Some(shell_word(word))));
    let flags = flags
        .into_iter()
        .chain(on_end)
        .filter_map(|(name, value)| Some(format!(" --{name}={}", value?)));
    let command = Vec::from_iter(command.iter().map(shell_word)).join(" ");
    format!("exec {} attend{} -- {command}\n", shell_word(qoe), String::from_iter(flags))
}

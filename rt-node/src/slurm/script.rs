//! Writes users' text into a batch script so that it stays text. Pure.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

fn is_plain(text: &str) -> bool {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(&byte);
    !text.is_empty() && text.bytes().all(is_safe)
}

fn on_one_line(word: &OsStr) -> Option<&str> {
    word.to_str().filter(|text| !text.contains(char::is_control))
}

/// One word for bash, on one line. `sbatch` refuses a script with CRLF in it, and reads a line that
/// begins with `#PBS` as an option wherever it stands.
pub(super) fn quote(word: impl AsRef<OsStr>) -> String {
    match on_one_line(word.as_ref()) {
        Some(text) if is_plain(text) => text.to_owned(),
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("$'{}'", word.as_ref().as_bytes().escape_ascii()),
    }
}

/// The `#SBATCH` line for a word such as `--time=5`. There is none for one with a line break.
pub(super) fn directive(word: &OsStr) -> Option<String> {
    let text = on_one_line(word)?;
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
    Some(match text.split_once('=') {
        _ if is_plain(text) => format!("#SBATCH {text}"),
        Some((name, value)) if is_plain(name) => format!("#SBATCH {name}=\"{}\"", escape(value)),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bash_gives_back_every_byte() {
        let every_byte = OsString::from_vec((1..=255).collect());
        let some =
            ["", "a b", "it's", "$HOME `id` \\ \"", "~", "*", "a\r\n#PBS -l\n", "é\u{1}7", "!x"];
        let words = Vec::from_iter(some.map(OsString::from).into_iter().chain([every_byte]));
        let line = format!("printf '%s\\0' {}", Vec::from_iter(words.iter().map(quote)).join(" "));
        assert!(!line.contains(char::is_control));
        let output = std::process::Command::new("bash").args(["-c", &line]).output().unwrap();
        assert_eq!(output.stdout, [words.join(OsStr::new("\0")).as_bytes(), b"\0"].concat());
    }
}

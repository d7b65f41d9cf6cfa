//! Words for messages. A user's text is repeated so that a terminal shows it and does not obey it.
//!
//! ```
//! use rt_core::text::{printable, quoted};
//!
//! assert_eq!(printable("größe\u{1b}[2J"), r"größe\u{1b}[2J");
//! assert_eq!(quoted("2\u{a0}GiB"), r"`2\u{a0}GiB`");
//! ```

use std::ffi::OsStr;
use std::fmt::Display;

/// The most characters that [`quoted`] repeats.
const MOST_QUOTED: usize = 60;

/// Whether `c` shows as itself, unlike control characters and invisible or unusual spaces.
pub fn is_printable(c: char) -> bool {
    // After a first character, `str::escape_debug` leaves accents and vowel signs alone.
    matches!(c, ' '..='~') || format!("a{c}").escape_debug().count() == 2
}

/// The text with Rust's escape for each character that is not [printable](is_printable).
pub fn printable(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if is_printable(c) { shown.push(c) } else { shown.extend(c.escape_debug()) }
    }
    shown
}

/// The [`printable`] text in backticks, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MOST_QUOTED) {
        Some((end, _)) => format!("`{}...`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}

/// Whether a shell takes it as one word, and as it is.
pub fn is_plain_word(text: &str) -> bool {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(&byte);
    !text.is_empty() && text.bytes().all(is_safe)
}

/// The word as text, if it has no control character.
pub fn on_one_line(word: &OsStr) -> Option<&str> {
    word.to_str().filter(|text| !text.contains(char::is_control))
}

/// One word for bash, on one line. `sbatch` refuses a script with CRLF in it, and reads a line that
/// begins with `#PBS` as an option wherever it stands.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    match on_one_line(word.as_ref()) {
        Some(text) if is_plain_word(text) => text.to_owned(),
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => format!("$'{}'", word.as_ref().as_encoded_bytes().escape_ascii()),
    }
}

/// A line with each number replaced by `#` and no white space, so that the rows of a table are alike.
///
/// ```
/// use rt_core::text::without_numbers;
///
/// assert_eq!(without_numbers(b"step  12: -1.5e-3"), without_numbers(b"step 7: 42"));
/// assert_ne!(without_numbers(b"step,energy"), without_numbers(b"1,NaN"));
/// ```
pub fn without_numbers(line: &[u8]) -> Vec<u8> {
    let is_in_a_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let mut outline = Vec::new();
    for word in line.chunk_by(|a, b| is_in_a_word(a) && is_in_a_word(b)) {
        if str::from_utf8(word).is_ok_and(|word| word.parse::<f64>().is_ok()) {
            outline.push(b'#');
        } else {
            outline
                .extend(word.iter().filter(|it| !it.is_ascii_digit() && !it.is_ascii_whitespace()));
        }
    }
    outline
}

/// As in `1 job` and `3 jobs`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};

    use super::*;

    #[test]
    fn bash_gives_back_every_byte() {
        let every_byte = OsString::from_vec((1..=255).collect());
        let some =
            ["", "a b", "it's", "$HOME `id` \\ \"", "~", "*", "a\r\n#PBS -l\n", "é\u{1}7", "!x"];
        let words = Vec::from_iter(some.map(OsString::from).into_iter().chain([every_byte]));
        let line =
            format!("printf '%s\\0' {}", Vec::from_iter(words.iter().map(shell_word)).join(" "));
        assert!(!line.contains(char::is_control));
        let output = std::process::Command::new("bash").args(["-c", &line]).output().unwrap();
        assert_eq!(output.stdout, [words.join(OsStr::new("\0")).as_bytes(), b"\0"].concat());
    }

    #[test]
    fn what_acts_or_hides_is_escaped_and_every_script_is_left_alone() {
        for text in [r#"it's "C:\runs""#, "e\u{301}tude", "हिन्दी", "計算 🙂"] {
            assert_eq!(printable(text), text);
        }
        let shown = printable("a\n\t\u{7f}\u{9b}\u{200b}\u{2028}\u{202e}\u{2066}\u{feff}");
        assert_eq!(shown, r"a\n\t\u{7f}\u{9b}\u{200b}\u{2028}\u{202e}\u{2066}\u{feff}");
        assert_eq!(printable(&shown), shown);
    }

    #[test]
    fn a_long_quotation_is_cut_between_characters() {
        let most = "é".repeat(MOST_QUOTED);
        assert_eq!(quoted(&most), format!("`{most}`"));
        assert_eq!(quoted(&format!("{most}é")), format!("`{most}...`"));
    }
}

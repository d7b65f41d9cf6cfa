//! What is wrong with an input, where, and what to do about it.

use std::fmt;

use rt_policy::amount::AmountError;

/// The most characters of the user's text that a message repeats.
const MOST_QUOTED: usize = 60;

/// Why an input was refused. All of its text is safe to write to a terminal.
///
/// ```
/// use rt_sched::input::InputError;
///
/// let error = InputError::new("no job has cores", "add some").in_file("jobs.csv").at_line(3);
/// assert_eq!(error.to_string(), "jobs.csv:3: no job has cores\n  help: add some");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError {
    file: Option<String>,
    line: Option<usize>,
    cause: String,
    remedy: String,
}

impl InputError {
    /// An error that is not yet tied to a place.
    pub fn new(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self { file: None, line: None, cause: printable(cause), remedy: printable(remedy) }
    }

    /// Names the file, unless one is named already.
    pub fn in_file(self, file: impl fmt::Display) -> Self {
        Self { file: self.file.or_else(|| Some(printable(file))), ..self }
    }

    /// Names the line, from 1.
    pub fn at_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    /// The line of the fault, or `None` if the input as a whole is at fault.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong, in one line.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl From<AmountError> for InputError {
    fn from(error: AmountError) -> Self {
        Self::new(error.cause(), error.remedy())
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        write!(f, "{}\n  help: {}", self.cause, self.remedy)
    }
}

impl std::error::Error for InputError {}

/// The user's `text` in backticks for a message, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MOST_QUOTED) {
        Some((end, _)) => format!("`{}...`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}

/// Escapes what a terminal would obey or hide.
fn printable(text: impl fmt::Display) -> String {
    // After a first character, `str::escape_debug` leaves accents and vowel signs alone.
    let shows = |c| matches!(c, ' '..='~') || format!("a{c}").escape_debug().count() == 2;
    let show = |c: char| if shows(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.to_string().chars().map(show).collect()
}

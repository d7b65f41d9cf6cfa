//! Finding a table's header and separator, and what a column's title says.

use super::names::{DISK, MEMORY};
use super::records::Records;

/// How many rows may stand above the header.
const MOST_ABOVE: usize = 50;
/// The header is looked for in so many bytes.
const OPENING: usize = 1 << 20;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// Words that give a column's unit when they end its title, as in `memory_gib` or `hours`.
const UNITS: [&str; 21] = [
    "bytes", "kb", "kib", "mb", "mib", "gb", "gib", "tb", "tib", "ms", "s", "sec", "secs",
    "seconds", "min", "mins", "minutes", "h", "hrs", "hours", "days",
];

/// The title of a column.
#[derive(Clone, Debug)]
pub(super) struct Title {
    /// As the user wrote it.
    pub(super) text: String,
    /// The title with no unit.
    pub(super) name: String,
    /// The keys of the title with and without the unit.
    keys: [String; 2],
    pub(super) unit: Option<String>,
}

impl Title {
    pub(super) fn new(text: &str) -> Self {
        let in_brackets =
            text.strip_suffix([')', ']', '）']).and_then(|t| t.rsplit_once(['(', '[', '（']));
        let in_words = || {
            let (name, word) = text.rsplit_once([' ', '_', '-']).unwrap_or((text, text));
            UNITS.contains(&word.to_lowercase().as_str()).then_some((name, word))
        };
        let (name, unit) = in_brackets.or_else(|| size_and_unit(text)).or_else(in_words).unzip();
        let name = name.unwrap_or(text).trim();
        Self {
            text: text.to_owned(),
            name: name.to_owned(),
            keys: [key(text), key(name)],
            unit: unit.map(|unit| unit.trim().to_owned()),
        }
    }

    pub(super) fn is(&self, name: &str) -> bool {
        self.keys.contains(&key(name))
    }
}

/// The two parts of a title such as `MemoryGiB`, `memoryInMB` or `RAM / GB`.
fn size_and_unit(text: &str) -> Option<(&str, &str)> {
    MEMORY.iter().chain(DISK).find_map(|name| {
        let (start, rest) = text.split_at_checked(name.len())?;
        let is_gap = |c: char| !c.is_alphanumeric();
        let rest = rest.trim_start_matches(is_gap);
        let unit = ["in", "In", "IN"].iter().find_map(|it| rest.strip_prefix(it)).unwrap_or(rest);
        let unit = unit.trim_start_matches(is_gap);
        let is_size = unit.ends_with(['b', 'B']) && UNITS.contains(&&*unit.to_lowercase());
        (is_size && start.eq_ignore_ascii_case(name)).then_some((start, unit))
    })
}

/// What is left of a name without case, spaces and punctuation.
pub(crate) fn key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether `line` has several cells, of which one is a title with one of these `names`.
pub(crate) fn has_title(line: &str, names: &[&str]) -> bool {
    let mut titles = line.split(SEPARATORS).map(|cell| Title::new(cell.trim_matches([' ', '"'])));
    line.contains(SEPARATORS) && titles.any(|title| names.iter().any(|name| title.is(name)))
}

/// The separator and the line of the header.
///
/// The header is the first row with the most of the `known` names, and then the most words.
pub(super) fn find(text: &str, known: &[&str]) -> Option<(u8, usize)> {
    let opening = &text[..text.floor_char_boundary(OPENING)];
    let known = Vec::from_iter(known.iter().map(|name| key(name)));
    let mut best = None;
    for separator in SEPARATORS.map(|it| it as u8) {
        let mut records = Records::new(opening, separator);
        for _ in 0..=MOST_ABOVE {
            // What is an error by this separator may be none by the right one.
            let Ok(Some(line)) = records.advance() else { break };
            let cells = || records.cells().filter(|cell| !cell.is_empty());
            let is_known = |title: &Title| title.keys.iter().any(|key| known.contains(key));
            // A cell that still holds a separator has been split by the wrong one.
            let whole = cells().filter(|cell| !cell.contains(SEPARATORS));
            let names = whole.map(Title::new).filter(is_known).count();
            let has_numbers = cells().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
            let score = (names, !has_numbers, cells().count());
            if (names > 0 || !has_numbers) && best.is_none_or(|(most, _)| score > most) {
                best = Some((score, (separator, line)));
            }
        }
    }
    best.map(|(_, found)| found)
}

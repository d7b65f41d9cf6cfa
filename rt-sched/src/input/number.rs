//! A number as people and spreadsheets write it, in any country.

/// What stands before or after a price.
pub(super) const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
/// What can only stand between thousands.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Splits `text` into what could be a number, and the rest.
pub(super) fn split(text: &str) -> (&str, &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    let ends = |&(at, c): &(usize, char)| {
        let rest = &text[at + c.len_utf8()..];
        match c {
            '0'..='9' | '.' | ',' | '+' | '-' => false,
            'e' | 'E' => !rest.strip_prefix(['+', '-']).unwrap_or(rest).starts_with(is_digit),
            _ => !(GAPS.contains(&c) && rest.starts_with(is_digit)),
        }
    };
    let (number, rest) =
        text.split_at(text.char_indices().find(ends).map_or(text.len(), |it| it.0));
    (number, rest.trim_start())
}

/// `number` without the marks between its thousands, where they are beyond doubt: gaps, or a mark
/// that another follows. `None` if they stand elsewhere.
fn ungrouped(number: &str) -> Option<String> {
    let mut marks = number.chars().filter(|c| matches!(c, '.' | ',') || GAPS.contains(c));
    let Some(mark) = marks.next().filter(|first| GAPS.contains(first) || marks.next().is_some())
    else {
        return Some(number.to_owned());
    };
    let (whole, decimals) = number
        .split_at(number.find(|c| c != mark && matches!(c, '.' | ',')).unwrap_or(number.len()));
    let mut lengths = whole.trim_start_matches(['+', '-']).split(mark).map(str::len);
    (matches!(lengths.next(), Some(1..=3)) && lengths.all(|length| length == 3))
        .then(|| whole.replace(mark, "") + decimals)
}

/// The value of `number`, in which a lone comma or point marks the decimals.
pub(super) fn value(number: &str) -> Option<f64> {
    let plain = || ungrouped(number)?.replace(',', ".").parse().ok();
    number.parse().ok().or_else(plain).filter(|value: &f64| value.is_finite())
}

/// Whether a lone `mark` could separate the thousands of `number`, as in 1,234 but not 0,234 or 1,23.
pub(super) fn could_be_thousands(number: &str, mark: char) -> bool {
    number.split_once(mark).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3
    })
}

/// Whether the cell `text` shows beyond doubt that `mark` marks decimals.
pub(super) fn has_decimals(text: &str, mark: char) -> bool {
    if !text.contains(mark) {
        return false;
    }
    let (number, _) = split(text.trim_start_matches(CURRENCIES).trim_start());
    ungrouped(number).is_some_and(|plain| plain.contains(mark))
        && !number.ends_with(mark)
        && !could_be_thousands(number, mark)
        && value(number).is_some()
}

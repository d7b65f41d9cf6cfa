//! Reads a count as programs print it, with separators, a suffix or a unit: [`Amount`]. Pure.

use std::sync::LazyLock;

use regex::Regex;

/// A number with any separators and an exponent, which Fortran may write with a D, and then a word.
static FORM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\+?([0-9.,][0-9.,_'’\s]*?)(?:[eEdD]([-+]?[0-9]+))?\s*([\p{L}%]*)[.,:;]*$")
        .expect("it is valid")
});

/// What may stand for thousands and their like, alone or before `B`.
const MULTIPLES: [(&str, i32); 7] =
    [("k", 1), ("K", 1), ("M", 2), ("G", 3), ("T", 4), ("P", 5), ("E", 6)];

const TIMES: [(&str, f64); 11] = [
    ("fs", 1e-15),
    ("ps", 1e-12),
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("μs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("min", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Amount {
    pub(super) number: f64,
    /// The size of its unit in seconds or bytes, if it has one of those. A program may change its unit as
    /// the count grows.
    pub(super) unit: Option<f64>,
    pub(super) is_percent: bool,
}

impl Amount {
    /// `None` for what is no count, such as `NaN` or a negative number.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let plain = |number| Self { number, unit: None, is_percent: false };
        let amount = text.parse().ok().map(plain).or_else(|| {
            let parts = FORM.captures(text)?;
            let exponent = parts.get(2).map_or("0", |exponent| exponent.as_str());
            let number: f64 =
                format!("{}e{exponent}", without_separators(&parts[1])?).parse().ok()?;
            let word = &parts[3];
            let number = number * multiple(word, 1000.0).unwrap_or(1.0);
            Some(Self { number, unit: unit(word), is_percent: word == "%" })
        })?;
        (0.0..1e300).contains(&amount.number).then_some(amount)
    }
}

fn multiple(prefix: &str, base: f64) -> Option<f64> {
    MULTIPLES.iter().find(|(name, _)| *name == prefix).map(|&(_, power)| base.powi(power))
}

fn unit(word: &str) -> Option<f64> {
    match (word.strip_suffix("iB"), word.strip_suffix('B')) {
        (Some(prefix), _) => multiple(prefix, 1024.0),
        (None, Some("")) => Some(1.0),
        (None, Some(prefix)) => multiple(prefix, 1000.0),
        (None, None) => TIMES.iter().find(|(name, _)| *name == word).map(|&(_, seconds)| seconds),
    }
}

/// The digits, with a point for their decimal mark. A lone comma is that mark unless it could stand
/// before thousands, as in `1,234`. `None` if the other marks do not stand between thousands.
fn without_separators(text: &str) -> Option<String> {
    let text = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let is_decimal = |&at: &usize| {
        let (before, mark, after) = (&text[..at], &text[at..=at], &text[at + 1..]);
        let has_other_marks = !before.bytes().all(|byte| byte.is_ascii_digit());
        let is_thousands = after.len() == 3 && (1..=3).contains(&before.len()) && before != "0";
        !before.contains(mark) && (mark == "." || has_other_marks || !is_thousands)
    };
    let (whole, fraction) = match text.rfind(['.', ',']).filter(is_decimal) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    };
    let groups = Vec::from_iter(whole.split(|c: char| !c.is_ascii_digit()));
    let is_grouped = groups[1..].iter().all(|group| group.len() == 3);
    (is_grouped && !text.is_empty()).then(|| format!("0{}.{fraction}", groups.concat()))
}

#[test]
fn a_count_is_read_however_it_is_written() {
    let read = |text| Amount::parse(text).map(|amount| amount.number * amount.unit.unwrap_or(1.0));
    for text in [
        "12500",
        "12,500",
        "12,500.0",
        "12.500,0",
        "12 500",
        "12_500",
        "12'500",
        "12\u{202f}500",
        "1.25e4",
        "1.25D+04",
        "12.5k",
        "12,5k",
        "12500s",
        "12500 steps",
        "12.5kB",
        "12500,",
        "12500.",
        "+12500",
        "1.25e7ms",
    ] {
        assert_eq!(read(text), Some(12_500.0), "{text}");
    }
    for (text, number) in [
        ("5e-05s", 5e-5),
        ("0,125", 0.125),
        ("1.234.567", 1_234_567.0),
        ("2KiB", 2048.0),
        (".5s", 0.5),
        ("3e25", 3e25),
    ] {
        assert_eq!(read(text), Some(number), "{text}");
    }
    for text in ["", ".", "NaN", "inf", "-1", "x", "1.2.3", "12:30", "1e999", "4 5"] {
        assert_eq!(read(text), None, "{text}");
    }
}

//! Cuts lines into fields, and learns which fields differ by themselves: [`Noise`]. Pure.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Match, Regex};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::verify::{Difference, Symptom};

/// A number with its unit of time, a time of day, or any word with a digit in it, such as a checksum.
const VALUE: &str = r"[-+]?(?:[\w.]*\d(?:[eE][-+]\d|:\d\d|[\w.])*(?: (?:[nµum]?s|secs?|seconds?|min)\b)?|(?:NaN|nan|inf)\b)";

static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{VALUE}|\w+|\S")));

/// A value that is a time by its own looks.
static TIME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\d ?(?:[nµum]?s|secs?|seconds?|min)\.?$|\d:\d\d"));

/// The words that stand beside timings, and beside other facts of a run that are no results.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"time|elapsed|took|wall|cpu|duration|sec|milli|micro|nano|(?:\b|_)[nµum]s\b|[_/]s\b|speed|throughput|date|started|finished|pid|process|host|memory|rss",
    )
});

/// A CPU time. No pause changes it, so a coarse one may agree in all undisturbed runs.
static CPU_TIME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:cpu|CPU)(?:[ _]?(?:time|Time|secs?|seconds)|_s)\W*\d"));

/// So many noisy columns are remembered of one result, which bounds the memory.
const MOST_COLUMNS: usize = 100_000;
/// So many kinds of lines with noise are shown of one result.
const MOST_EXAMPLES: usize = 5;
/// So many characters of a line are shown on each side of a difference.
const CONTEXT: usize = 70;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns of this file are valid")
}

/// The values, words and marks of a line. The spaces between them do not count, as padding moves with
/// the width of a timing.
pub(super) fn fields(line: &str) -> Vec<Match<'_>> {
    FIELD.find_iter(line).collect()
}

fn is_value(field: &Match) -> bool {
    let text = field.as_str();
    text.contains(|c: char| c.is_ascii_digit())
        || ["NaN", "nan", "inf"].contains(&text.trim_start_matches(['-', '+']))
}

/// Lines that differ only in their values have the same shape.
pub(super) fn shape(fields: &[Match]) -> u64 {
    fields.iter().fold(0, |hash, field| {
        xxh3_64_with_seed(if is_value(field) { b"0" } else { field.as_str().as_bytes() }, hash)
    })
}

/// Whether the field looks like a timing, by itself, by the words beside it or by its column's title.
pub(super) fn is_timing(line: &str, fields: &[Match], index: usize, header: &str) -> bool {
    let field = fields[index];
    let from = fields[..index].iter().rfind(|it| is_value(it)).map_or(0, Match::end);
    let rest = &line[field.end()..];
    let unit = rest.split_whitespace().next().filter(|word| !word.contains([',', ':', '=']));
    let separator = [',', '\t', ';'].into_iter().find(|&mark| header.contains(mark));
    let before = &line[..field.start()];
    let title = match separator {
        Some(mark) => header.split(mark).nth(before.matches(mark).count()),
        None => header.trim_start_matches('#').split_whitespace().nth(index),
    };
    let labels = [Some(&line[from..field.end()]), unit, title];
    TIME.is_match(field.as_str())
        || labels.into_iter().flatten().any(|label| LABEL.is_match(&label.to_lowercase()))
}

/// How much the parts of a result that repeat can show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// There are no values.
    #[default]
    None,
    /// There are only short or round values, which may be settings and counters.
    Weak,
    /// There is a value that looks computed.
    Strong,
}

impl Evidence {
    pub(super) fn of(field: &Match) -> Self {
        // Settings and counters are mostly zeros and nines, as in 4000, 99999 and 0.30000000000000004.
        match field.as_str().bytes().filter(|byte| (b'1'..=b'8').contains(byte)).count() {
            4.. => Self::Strong,
            _ if is_value(field) => Self::Weak,
            _ => Self::None,
        }
    }
}

/// The fields of one result that differ between undisturbed runs. Its methods take `versions`, which
/// are the same line as each of those runs has it.
#[derive(Debug, Default)]
pub(super) struct Noise {
    /// In how many lines each field of each shape differs.
    columns: HashMap<(u64, usize), u32>,
    /// Lines with `*` in the place of such fields.
    pub(super) examples: Vec<String>,
    /// Whether any of them does not look like a timing.
    pub(super) is_unexplained: bool,
}

impl Noise {
    /// `header` is the first line of the result, which may have the titles of its columns.
    pub(super) fn learn(&mut self, versions: &[&str], header: &str) {
        let line = versions[0];
        if versions.iter().all(|version| *version == line) && !CPU_TIME.is_match(line) {
            return;
        }
        let fields = fields(line);
        let (shape, varying) = (shape(&fields), varying(&fields, versions));
        let mut is_new = false;
        for index in (0..fields.len()).filter(|&index| varying[index]) {
            let has_room = self.columns.len() < MOST_COLUMNS;
            if let Some(count) = self.columns.get_mut(&(shape, index)) {
                *count = count.saturating_add(1);
            } else if has_room {
                self.columns.insert((shape, index), 1);
                self.is_unexplained = self.is_unexplained
                    || is_value(&fields[index]) && !is_timing(line, &fields, index, header);
                is_new = true;
            }
        }
        if is_new {
            self.show(line, &fields, |index| varying[index]);
        }
    }

    /// Keeps `line` as an example of what is left out.
    pub(super) fn show(&mut self, line: &str, fields: &[Match], is_noise: impl Fn(usize) -> bool) {
        if self.examples.len() == MOST_EXAMPLES {
            return;
        }
        let (mut shown, mut done, mut first) = (String::new(), 0, None);
        for (_, field) in fields.iter().enumerate().filter(|&(index, _)| is_noise(index)) {
            first.get_or_insert(field.start());
            shown.extend([&line[done..field.start()], "*"]);
            done = field.end();
        }
        let example = excerpt(&(shown + &line[done..]), first.unwrap_or(0));
        if !self.examples.contains(&example) {
            self.examples.push(example);
        }
    }

    /// Which of the `fields` of the first version are left out. A column that differs in several lines
    /// is left out of all, since a coarse timing agrees in many lines by chance.
    fn mask(&self, fields: &[Match], versions: &[&str]) -> Vec<bool> {
        let (shape, mut mask) = (shape(fields), varying(fields, versions));
        for (index, is_noise) in mask.iter_mut().enumerate() {
            *is_noise |= self.columns.get(&(shape, index)).is_some_and(|&lines| lines > 1);
        }
        mask
    }

    pub(super) fn evidence(&self, versions: &[&str]) -> Evidence {
        let fields = fields(versions[0]);
        let mask = self.mask(&fields, versions);
        let steady = (0..fields.len()).filter(|&index| !mask[index]);
        let results = steady.filter(|&index| !TIME.is_match(fields[index].as_str()));
        results.map(|index| Evidence::of(&fields[index])).max().unwrap_or_default()
    }

    /// How `found` differs from the undisturbed line, if it does so in more than noise.
    pub(super) fn difference(&self, versions: &[&str], found: &str) -> Option<Difference> {
        if versions.contains(&found) {
            return None;
        }
        let (ours, theirs) = (fields(versions[0]), fields(found));
        let mask = self.mask(&ours, versions);
        if !mask.is_empty() && !mask.contains(&false) {
            return None;
        }
        let text = |fields: &[Match<'_>], index: usize| -> Option<String> {
            fields.get(index).map(|field| field.as_str().to_owned())
        };
        let index = (0..ours.len().max(theirs.len())).find(|&index| {
            match (ours.get(index), theirs.get(index)) {
                (Some(one), Some(other)) => !mask[index] && one.as_str() != other.as_str(),
                _ => true,
            }
        })?;
        let number = |fields| text(fields, index)?.parse::<f64>().ok();
        let is_close = number(&ours).zip(number(&theirs)).is_some_and(|(one, other)| {
            one.fract() != 0.0 && (one - other).abs() <= 1e-6 * one.abs()
        });
        let around = |line: &str, fields: &[Match]| {
            Some(excerpt(line, fields.get(index).map_or(line.len(), Match::start)))
        };
        Some(Difference {
            undisturbed: around(versions[0], &ours),
            resumed: around(found, &theirs),
            ..Difference::of(if is_close { Symptom::LastDigits } else { Symptom::Value })
        })
    }
}

/// Which `fields` of the first version are not the same in all. If their number varies, all are not.
fn varying(first: &[Match], versions: &[&str]) -> Vec<bool> {
    let times = Vec::from_iter(CPU_TIME.find_iter(versions[0]).map(|it| it.end() - 1));
    let mut varying = Vec::from_iter(first.iter().map(|field| times.contains(&field.start())));
    for other in versions.iter().filter(|it| **it != versions[0]).map(|it| fields(it)) {
        for (index, varies) in varying.iter_mut().enumerate() {
            *varies |= other.len() != first.len() || other[index].as_str() != first[index].as_str();
        }
    }
    varying
}

/// The part of a long line that is near the byte `at`.
pub(super) fn excerpt(line: &str, at: usize) -> String {
    let from = line.floor_char_boundary(at.saturating_sub(CONTEXT));
    let to = line.ceil_char_boundary((from + 2 * CONTEXT).min(line.len()));
    let dots = |is_cut| if is_cut { "..." } else { "" };
    format!("{}{}{}", dots(from > 0), &line[from..to], dots(to < line.len()))
}

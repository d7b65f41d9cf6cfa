//! What the commands that pack, reserve and colocate read and say alike.

use rt_policy::amount;
use serde::Serialize;

/// The most names that one row of a table lists.
const MOST_NAMES: usize = 6;

/// Reads a number of cores.
pub(super) fn cores(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().filter(|it| (0.001..=1e6).contains(it));
    number.ok_or("write a number of cores from 0.001 to 1000000, with a point for decimals")
}

/// Reads a percentage that may be over 100, as a share.
pub(super) fn slack(text: &str) -> Result<f64, &'static str> {
    let share = amount::cores(text).ok().filter(|_| text.trim_end().ends_with('%'));
    share.map(|it| it.get()).ok_or("write a percentage, such as 10% or 300%")
}

pub(super) fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

/// The first of `names`, with equal neighbours counted.
pub(super) fn listed(names: impl Iterator<Item = String>) -> String {
    let names = Vec::from_iter(names);
    let runs = Vec::from_iter(names.chunk_by(|a, b| a == b));
    let (shown, rest) = runs.split_at(runs.len().min(MOST_NAMES));
    let show = |run: &&[String]| match run {
        [name] => name.clone(),
        _ => format!("{} x {}", run.len(), run[0]),
    };
    let more = (!rest.is_empty()).then(|| format!("and {} more", rest.concat().len()));
    Vec::from_iter(shown.iter().map(show).chain(more)).join(", ")
}

/// What a method is called in JSON and in a flag.
pub(super) fn name_of(method: &impl Serialize) -> String {
    serde_json::to_string(method).unwrap_or_default().replace('"', "")
}

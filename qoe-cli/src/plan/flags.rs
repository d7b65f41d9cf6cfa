//! Reads the values of flags that several questions have.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rt_core::{Bytes, Cores};
use rt_policy::amount;

/// Reads one of the `choices` by its name.
pub(super) fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices = Vec::from_iter(choices);
    let names = PossibleValuesParser::new(choices.iter().map(|it| it.0));
    names.try_map(move |name: String| {
        let chosen = choices.iter().find(|it| it.0.eq_ignore_ascii_case(&name));
        chosen.map(|it| it.1).ok_or("it is none of the names")
    })
}

/// A number of cores. The flag's name is its unit.
pub(super) fn cores(text: &str) -> Result<Cores, &'static str> {
    let bare = text.trim().parse().ok().and_then(Cores::new);
    let cores = bare.or_else(|| amount::cores(text).ok());
    cores
        .filter(|it| (0.001..=1e6).contains(&it.get()))
        .ok_or("write a number of cores from 0.001 to 1000000, with a point for decimals")
}

/// A size above zero.
pub(super) fn size(text: &str) -> Result<Bytes, String> {
    let size = amount::size(text).map_err(|error| error.to_string())?;
    if size == Bytes::ZERO { Err("it must be more than zero".to_owned()) } else { Ok(size) }
}

/// A percentage that may be over 100, as a share.
pub(super) fn slack(text: &str) -> Result<f64, &'static str> {
    let share = amount::cores(text).ok().filter(|_| text.trim_end().ends_with('%'));
    share.map(|it| it.get()).ok_or("write a percentage, such as 10% or 300%")
}

/// An amount of money, or a number of standard deviations.
pub(super) fn number(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().filter(|it| (0.0..=1e12).contains(it));
    number.ok_or("write a number such as 2 or 0.05, with no unit or currency")
}

//! Policies, jobs files, and the amounts and times that users write.

use std::fmt::{Debug, Display};

use rt_policy::share::{JobsFile, When};
use rt_policy::{Layers, Policy, amount};
use serde::Serialize;

use crate::checks::{accepted, assert_plain};
use crate::seeds::files;

/// `qoe check` prints a file as YAML or as JSON, and promises that either is the same file.
pub(super) fn file<T, E>(bytes: &[u8], read: impl Fn(&[u8]) -> Result<T, E>) -> Option<T>
where
    T: Debug + Display + PartialEq + Serialize,
    E: Display,
{
    let first = accepted(read(bytes))?;
    let (yaml, json) = (first.to_string(), serde_json::to_string(&first).unwrap());
    // A command of several lines keeps its tabs.
    assert_plain(yaml.replace('\t', " "));
    // The command escapes these, which serde_json leaves raw and YAML refuses so.
    let is_raw = json.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'));
    for printed in [yaml].into_iter().chain((!is_raw).then_some(json)) {
        match read(printed.as_bytes()) {
            Ok(second) => assert_eq!(first, second, "printed as {printed}"),
            Err(error) => panic!("{printed}\nis refused: {error}"),
        }
    }
    Some(first)
}

pub(crate) fn policy(bytes: &[u8]) -> bool {
    file(bytes, |bytes| Policy::read("policy.yaml", bytes)).is_some()
}

pub(crate) fn policies() -> Vec<Vec<u8>> {
    files(&["examples/policies", "fuzz/seeds/policy"])
}

pub(crate) fn jobs(bytes: &[u8]) -> bool {
    file(bytes, |bytes| JobsFile::read("jobs.yaml", bytes, &())).is_some()
}

/// One text, as each kind of amount, as a time, and as a setting of `qoe set`.
pub(crate) fn units(bytes: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(bytes);
    let size = accepted(amount::size(text))
        .map(|size| assert_eq!(amount::size(&format!("{}B", size.get())), Ok(size)));
    let time = accepted(amount::time(text))
        .map(|time| assert_eq!(amount::time(&format!("{}ns", time.as_nanos())), Ok(time)));
    let when = accepted(text.parse::<When>())
        .map(|when| assert_eq!(when.to_string().parse::<When>(), Ok(when)));
    let cores = accepted(amount::cores(text)).map(drop);
    let percentage = accepted(amount::percentage(text)).map(drop);
    [size, time, when, cores, percentage, setting(text)].iter().any(Option::is_some)
}

fn setting(text: &str) -> Option<()> {
    let [mut first, mut second] = [(); 2].map(|()| Layers::new(Policy::default()));
    accepted(first.set(text, |_| Ok(None)))?;
    for printed in first.settings() {
        second.set(&printed, |_| Ok(None)).unwrap();
    }
    assert_eq!(first.in_force(), second.in_force());
    Some(())
}

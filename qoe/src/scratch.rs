//! Finds the folder that the policy's `checkpoint.scratch` names on this node.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::services::Services;

pub(crate) fn configure(services: &Services, setting: Option<&str>) {
    let dir = setting.map(|setting| expand(setting, |name| env::var_os(name))).transpose();
    let dir = dir.unwrap_or_else(|name| {
        services.context.journal.warn(format_args!(
            "checkpoints go straight to the run's folder, because `scratch` needs ${name}, which is \
             not set"
        ));
        None
    });
    services.checkpointer.use_scratch(dir);
}

/// Puts in the values of `$NAME` and `${NAME}`, or gives the name of one that has none.
fn expand(setting: &str, value: impl Fn(&str) -> Option<OsString>) -> Result<PathBuf, &str> {
    let mut pieces = setting.split('$');
    let mut path = OsString::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let braced = piece.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = braced.unwrap_or(piece.split_at(end.unwrap_or(piece.len())));
        path.push(value(name).filter(|value| !value.is_empty()).ok_or(name)?);
        path.push(rest);
    }
    Ok(path.into())
}

#[test]
fn variables_are_put_in_and_a_missing_one_is_named() {
    let value = |name: &str| (name == "JOB_1").then(|| OsString::from("$7"));
    assert_eq!(expand("/tmp/$JOB_1/a-${JOB_1}b", value), Ok("/tmp/$7/a-$7b".into()));
    assert_eq!(expand("$TMPDIR/$JOB_1", value), Err("TMPDIR"));
}

//! What other people's programs print and write: counts of progress, and results to compare.

use std::fs;
use std::sync::LazyLock;

use rt_node::Pattern;
use rt_node::verify::fuzzing::difference;

use super::folder_with;

pub(crate) fn progress(output: &[u8]) -> bool {
    static PATTERN: LazyLock<Pattern> = LazyLock::new(|| "step (.*) of (.*)".parse().unwrap());
    let (done, total) = PATTERN.progress_in(output);
    for amount in total.into_iter().chain([done]) {
        assert!(amount.is_finite() && amount >= 0.0, "{done} of {total:?}");
    }
    done > 0.0
}

/// The results of two undisturbed runs and a resumed one, with a line `===` between them. Where the
/// first two are the same, that result again makes no difference.
pub(crate) fn results(bytes: &[u8]) -> bool {
    let lines = Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n'));
    let runs = Vec::from_iter(lines.split(|&line| line == b"===\n").map(<[_]>::concat));
    if runs.len() != 3 {
        return false;
    }
    let dir = folder_with(&[], &[]);
    let paths = ["first", "second", "resumed"].map(|name| dir.path().join(name));
    paths.iter().zip(runs).for_each(|(path, run)| fs::write(path, run).unwrap());
    let [first, second, resumed] = &paths;
    let same = difference([first, first], first).unwrap();
    assert!(same.is_none(), "a result differs from itself: {same:?}");
    difference([first, second], resumed).unwrap().is_none()
}

//! Derives a copy of an input: [`derive`].

use super::values::Values;

/// A replacement, perhaps only `before` or `at` the line of some number.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Edit {
    pub(super) pattern: String,
    pub(super) to: String,
    pub(super) before: Option<String>,
    pub(super) at: Option<String>,
}

/// Makes all `edits` in one pass, so that none sees what another has written. Of those that overlap, the
/// one that begins first is made, and then the one that is listed first.
///
/// The error is the text of an edit that needs an unknown value.
pub(super) fn derive<'a>(
    input: &[u8],
    edits: impl Iterator<Item = &'a Edit>,
    values: &Values,
) -> Result<Vec<u8>, String> {
    let breaks = Vec::from_iter((0..input.len()).filter(|&at| input[at] == b'\n'));
    let mut changes = Vec::new();
    for Edit { pattern, to, before, at } in edits {
        let number = |template: &String| {
            values.fill(template).and_then(|it| it.parse::<usize>().ok()).ok_or(template.clone())
        };
        let before = before.as_ref().map(number).transpose()?;
        let at = at.as_ref().map(number).transpose()?;
        for groups in values.regex(pattern).ok_or(pattern)?.captures_iter(input) {
            let range = groups.get_match().range();
            let line = 1 + breaks.partition_point(|&it| it < range.start);
            if before.is_none_or(|it| line < it) && at.is_none_or(|it| line == it) {
                changes.push((range, values.expand(to, &groups, line).ok_or(to)?));
            }
        }
    }
    changes.sort_by_key(|(range, _)| (range.start, !range.is_empty()));
    let (mut derived, mut done) = (Vec::new(), 0);
    for (range, replacement) in changes {
        if range.start >= done {
            derived.extend(input[done..range.start].iter().chain(&replacement));
            done = range.end;
        }
    }
    derived.extend(&input[done..]);
    Ok(derived)
}

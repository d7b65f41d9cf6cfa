//! The Standard Workload Format, version 2 (Chapin and others, 1999): 18 numbers to a line, with -1
//! for what is unknown.

use super::tally::{Entry, Row};
use crate::input::{InputError, quoted};
use crate::model::{Span, Time};

const FIELDS: usize = 18;

pub(super) fn is_row(line: &str) -> bool {
    fields(line).is_ok()
}

/// Takes a short whole number off the front of `rest`. Nearly all fields are such, and the general
/// parser would take a tenth of a whole replay.
fn whole(rest: &mut &str) -> Option<f64> {
    let (bytes, mut value) = (rest.as_bytes(), 0_i64);
    let first = usize::from(bytes.first() == Some(&b'-'));
    let mut end = first;
    while let Some(digit @ b'0'..=b'9') = bytes.get(end).filter(|_| end < 15) {
        (value, end) = (value * 10 + i64::from(digit - b'0'), end + 1);
    }
    (end > first && bytes.get(end).is_none_or(u8::is_ascii_whitespace)).then(|| {
        *rest = &rest[end..];
        (if first == 0 { value } else { -value }) as f64
    })
}

fn fields(mut rest: &str) -> Result<[f64; FIELDS], InputError> {
    let remedy = "mend or remove the line; the Standard Workload Format has 18 numbers to a job";
    let mut fields = [0.0; FIELDS];
    for (index, field) in fields.iter_mut().enumerate() {
        rest = rest.trim_ascii_start();
        if let Some(value) = whole(&mut rest) {
            *field = value;
            continue;
        }
        let short = || InputError::new(format!("the line ends after field {index}"), remedy);
        let word = rest.split_ascii_whitespace().next().ok_or_else(short)?;
        let cause = || format!("field {}, {}, is not a number", index + 1, quoted(word));
        let value = word.parse().ok().filter(|value: &f64| value.is_finite());
        *field = value.ok_or_else(|| InputError::new(cause(), remedy))?;
        rest = &rest[word.len()..];
    }
    Ok(fields)
}

/// The processors of the machine, if the comment `line` gives them.
pub(super) fn machine(line: &str) -> Option<u64> {
    let (label, value) = line.trim_start_matches(';').split_once(':')?;
    label.trim().eq_ignore_ascii_case("MaxProcs").then(|| value.trim().parse().ok())?
}

pub(super) fn row(line: &str) -> Result<Row, InputError> {
    let [_, submit, wait, run, given, _, used_kib, asked, limit, asked_kib, status, ..] =
        fields(line)?;
    // A job that was swapped out has a line for the whole, and one for each part.
    if (2.0..=4.0).contains(&status) {
        return Ok(Row::Skip("a part of another job"));
    }
    if submit < 0.0 {
        return Ok(Row::Skip("no time of submission"));
    }
    let cores = if asked > 0.0 { asked } else { given };
    let kib_per_core = if asked_kib > 0.0 { asked_kib } else { used_kib };
    Ok(Row::Job(Entry {
        submit: Time::at(Span::from_secs_f64(submit)),
        work: Span::from_secs_f64(run),
        estimate: (limit > 0.0).then(|| Span::from_secs_f64(limit)),
        cores,
        memory: (kib_per_core * 1024.0 * cores) as u64,
        wait: (wait >= 0.0).then(|| Span::from_secs_f64(wait)),
        ..Entry::default()
    }))
}

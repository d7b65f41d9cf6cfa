//! Cuts the outputs of a killed try back to its save, so that no record comes twice.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rt_policy::recipe::{Fitted, Regex};

/// A file is searched backwards in pieces of this size, which overlap by more than a record's start takes.
const PIECE: u64 = 1 << 20;
const OVERLAP: u64 = 4096;

pub(super) fn cut_back(fitted: &Fitted) -> io::Result<()> {
    for appended in &fitted.recipe.appends {
        let step = fitted.text(&appended.step).and_then(|step| step.parse().ok());
        let Some((step, record)) = step.zip(fitted.regex(&appended.record)) else { continue };
        for name in fitted.text(&appended.files).unwrap_or_default().lines() {
            match File::options().read(true).write(true).open(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                opened => opened.and_then(|file| cut(&file, &record, step)).map_err(|error| {
                    io::Error::other(format!("{name:?} cannot be cut back to it: {error}"))
                })?,
            }
        }
    }
    Ok(())
}

/// Removes the records at the end of `file` whose step is above `step`.
fn cut(file: &File, record: &Regex, step: f64) -> io::Result<()> {
    let len = file.metadata()?.len();
    let (mut kept, mut end) = (len, len);
    'search: while end > 0 {
        let start = end.saturating_sub(PIECE);
        // With the byte before it, so that `^` holds only where a line begins.
        let from = start.saturating_sub(1);
        let mut bytes = vec![0; (len.min(end + OVERLAP) - from) as usize];
        file.read_exact_at(&mut bytes, from)?;
        for groups in Vec::from_iter(record.captures_iter(&bytes)).iter().rev() {
            let at = from + groups.get_match().start() as u64;
            let number =
                groups.get(1).and_then(|it| str::from_utf8(it.as_bytes()).ok()?.parse().ok());
            match number.filter(|_| (start..end).contains(&at)) {
                Some::<f64>(number) if number > step => kept = at,
                Some(_) => break 'search,
                None => {}
            }
        }
        end = start;
    }
    if kept < len { file.set_len(kept) } else { Ok(()) }
}

#[test]
fn records_after_the_step_are_cut_off_wherever_the_pieces_end() {
    let record = Regex::new(r"(?m)^step (\d+)\n").unwrap();
    let records = |count: u32| {
        String::from_iter(
            (1..=count).map(|step| format!("step {step}\n{}step 0\n", "x".repeat(99_991))),
        )
    };
    for step in [0, 1, 19, 29, 30] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("title\n{}", records(30))).unwrap();
        cut(file.as_file(), &record, step.into()).unwrap();
        assert!(
            std::fs::read_to_string(&file).unwrap() == format!("title\n{}", records(step)),
            "{step}"
        );
    }
}

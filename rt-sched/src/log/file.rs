//! Tells the format of a file from its first lines, and gives each line to that format's reader.

use std::path::Path;

use rt_core::Bytes;

use super::dates::Dates;
use super::sacct::{self, Layout, Sacct};
use super::slurm::{self, COMMAND, Seen};
use super::tally::{MOST_JOBS, Tally};
use super::{FindZone, csv, swf};
use crate::input::{Error, Limit, Pieces, why_useless};

/// How many lines that hold something are looked at to tell the format.
const OPENING_LINES: usize = 50;
/// Its lines count only where its jobs seem to be too many.
const LIMIT: Limit = Limit { bytes: Bytes::mib(32 << 10), lines: MOST_JOBS as u64 };
/// So many jobs are enough to estimate how many the whole file has.
const SAMPLE: usize = 250_000;
/// The longest stretch of blank lines and comments.
const LONGEST_GAP: Bytes = Bytes::mib(16);
/// What the logs of other batch systems have in their first lines.
const OTHER_SYSTEMS: [(&str, &str); 4] = [
    (";E;", "an accounting log of PBS or Torque"),
    ("\"JOB_FINISH\"", "an accounting log of LSF"),
    ("\nqsub_time ", "the output of Grid Engine's `qacct`"),
    ("\nGlobalJobId = ", "the history of HTCondor"),
];

enum Format {
    Swf,
    Sacct(Layout),
    Completions,
    Table,
}

pub(super) fn read(path: &Path, zone: FindZone, tally: &mut Tally) -> Result<(), Error> {
    let mut pieces = Pieces::open(path, LIMIT)?;
    if pieces.is_json() {
        // Its times are seconds since 1970.
        return sacct::json::read(
            pieces,
            Seen::new(Dates::new(jiff::tz::TimeZone::UTC.into())),
            tally,
        );
    }
    let opening = pieces.next().transpose()?.unwrap_or_default();
    let (first, format) = recognise(&opening)?;
    let seen = || {
        let mut dates = Dates::new(zone()?);
        dates.learn_order(opening.split(|c: char| !c.is_alphanumeric() && !"/-_.".contains(c)));
        Ok::<_, Error>(Seen::new(dates))
    };
    let is_blank = |line: &str| line.is_empty() || line.starts_with("```") || line.starts_with('#');
    match format {
        Format::Table => {
            csv::read(path, pieces.rest_after(opening, Limit::LARGE)?, Dates::new(zone()?), tally)
        }
        Format::Swf => {
            let mut reader = swf::Swf::default();
            each_line(path, opening, pieces, tally, |number, line, tally| {
                let line = line.trim();
                if line.starts_with(';') {
                    tally.cores = reader.comment(line);
                } else if number >= first && !is_blank(line) {
                    tally.add(Some(number), reader.row(line))?;
                }
                Ok(())
            })
        }
        Format::Completions => {
            let mut seen = seen()?;
            each_line(path, opening, pieces, tally, |number, line, tally| {
                if number < first || is_blank(line.trim()) {
                    return Ok(());
                }
                tally.add(Some(number), slurm::completion(line.trim(), &mut seen))
            })?;
            tally.time_notes = seen.dates.notes();
            Ok(())
        }
        Format::Sacct(layout) => {
            let mut reader = Sacct::new(layout, seen()?);
            each_line(path, opening, pieces, tally, |number, line, tally| {
                if number < first { Ok(()) } else { reader.add(number, line, tally) }
            })?;
            reader.finish(tally)?;
            tally.time_notes = reader.seen.dates.notes();
            Ok(())
        }
    }
}

/// Gives `each` the lines of `piece` and of all that follow, with their numbers.
fn each_line(
    path: &Path,
    mut piece: String,
    mut pieces: Pieces,
    tally: &mut Tally,
    mut each: impl FnMut(usize, &str, &mut Tally) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut number, mut gap, mut is_measured) = (0, 0, false);
    loop {
        let rows = tally.rows();
        for line in piece.lines() {
            number += 1;
            each(number, line, tally)?;
        }
        gap = if tally.rows() == rows { gap + piece.len() as u64 } else { 0 };
        if gap > LONGEST_GAP.get() {
            let cause = format!("more than {LONGEST_GAP} of blank lines or comments end here");
            return Err(Error::new(cause, "remove them").at_line(number));
        }
        // A file with too many jobs is refused before they have taken the memory.
        let is_too_many = |share: f64| tally.jobs() as f64 / share > MOST_JOBS as f64;
        if !is_measured && tally.jobs() > SAMPLE && pieces.share_read().is_some_and(is_too_many) {
            is_measured = true;
            LIMIT.check_file(path)?;
        }
        match pieces.next() {
            Some(next) => piece = next?,
            None => return Ok(()),
        }
    }
}

/// The line of the first row, and the format.
fn recognise(text: &str) -> Result<(usize, Format), Error> {
    let refuse = |cause: &str| {
        let remedy = "give the output of `sacct`, Slurm's job completion file, the Standard Workload \
            Format, CSV with the columns `submit`, `runtime` and `cores`, or a run's folder; traces of \
            use go in a scenario of `qoe plan run`";
        Err(Error::new(cause, remedy))
    };
    if let Some(cause) = why_useless(text) {
        return refuse(cause);
    }
    let is_swf = text.lines().any(|line| line.starts_with("; Version:"));
    let lines = (1..).zip(text.lines().map(str::trim));
    // The command that made a log may have been copied with it.
    let is_remark = |line: &str| line.starts_with([';', '#']) || line.contains("sacct -");
    let mut rows = lines
        .filter(|(_, line)| !line.is_empty() && !is_remark(line))
        .take(OPENING_LINES)
        .peekable();
    // Above the first good row may be a title, but also a bad row, which must not be passed over.
    let (mut suspect, mut lack) = (None, None);
    while let Some((number, line)) = rows.next() {
        let looks_numeric =
            line.split_whitespace().filter(|it| it.parse::<f64>().is_ok()).count() > 3;
        suspect = suspect.or(looks_numeric.then_some(number));
        if slurm::is_completion(line) {
            return Ok((number, Format::Completions));
        } else if swf::is_row(line) || (is_swf && looks_numeric) {
            return Ok((suspect.unwrap_or(number), Format::Swf));
        }
        let below = rows.peek().map_or("", |it| it.1);
        match Layout::from_header(line, below).filter(|_| !csv::has_own_title(line)) {
            Some(Ok(layout)) => return Ok((number + 1, Format::Sacct(layout))),
            // A title above the header may look like a part of one.
            Some(Err(error)) => lack = lack.or(Some(error.at_line(number))),
            None if csv::is_header(line) => return Ok((number, Format::Table)),
            None if sacct::is_row(line) => {
                let nameless = || Error::new("no line above this names the fields", COMMAND);
                return Err(lack.unwrap_or_else(|| nameless().at_line(number)));
            }
            None => {}
        }
    }
    if let Some(lack) = lack {
        Err(lack)
    } else if text.contains("\"jobs\":") {
        Err(Error::new(
            "other text stands above this JSON",
            "remove all that is before its first `{`",
        ))
    } else if let Some((_, what)) = OTHER_SYSTEMS.iter().find(|it| text.contains(it.0)) {
        refuse(&format!("this is {what}, which qoe does not read"))
    } else if let Some(first) = is_swf.then_some(1).or(suspect) {
        Ok((first, Format::Swf))
    } else {
        refuse("this is no log of jobs that qoe knows")
    }
}

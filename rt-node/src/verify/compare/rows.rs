//! Compares text files row by row: [`Rows`].

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::content::lines;
use super::fields::{Evidence, Noise, excerpt, fields, is_timing};
use crate::verify::{Difference, Symptom};

/// Evidence is looked for in so many first rows, and in the last. In between, a counter looks computed.
const FIRST_ROWS: u64 = 100;
/// Rows in any order are summed into so many groups, and only a group that differs is held in memory.
const GROUPS: usize = 1 << 14;
/// The fields of rows in any order are told apart up to this one.
const WIDEST: usize = 1024;

/// How to compare one text file, as its undisturbed versions show.
#[derive(Debug, Default)]
pub(super) struct Rows {
    pub(super) noise: Noise,
    pub(super) evidence: Evidence,
    /// If the rows come in any order, whether each field is left out.
    pub(super) any_order: Option<Vec<bool>>,
}

impl Rows {
    /// `None` if the versions do not even have the same number of rows.
    pub(super) fn learn(versions: &[PathBuf]) -> io::Result<Option<Self>> {
        let mut sources = versions.iter().map(|it| lines(it)).collect::<io::Result<Vec<_>>>()?;
        let (mut noise, mut samples, mut last) =
            (Noise::default(), Vec::<Vec<String>>::new(), None);
        loop {
            let row = sources.iter_mut().filter_map(Iterator::next);
            let row = row.collect::<io::Result<Vec<_>>>()?;
            match row.len() {
                0 => break,
                count if count < versions.len() => return Ok(None),
                _ => {}
            }
            noise.learn(&borrowed(&row), samples.first().map_or("", |header| &header[0]));
            let is_sample = samples.is_empty() || row[0].len() < 4096;
            if is_sample && (samples.len() as u64) < FIRST_ROWS {
                samples.push(row);
            } else {
                last = Some(row);
            }
        }
        samples.extend(last);
        if noise.is_unexplained
            && let Some(rows) = Self::in_any_order(versions, &samples)?
        {
            return Ok(Some(rows));
        }
        let best = samples.iter().map(|row| noise.evidence(&borrowed(row))).max();
        // A file that repeats exactly is a result, even if it has only words.
        let least = if noise.examples.is_empty() { Evidence::Weak } else { Evidence::None };
        let evidence = best.map_or(Evidence::None, |best| best.max(least));
        Ok(Some(Self { noise, evidence, any_order: None }))
    }

    /// `None` unless some column has the same values in all versions, but in another order.
    fn in_any_order(versions: &[PathBuf], samples: &[Vec<String>]) -> io::Result<Option<Self>> {
        let sums = versions.iter().map(|it| column_sums(it)).collect::<io::Result<Vec<_>>>()?;
        let varies = |index: usize, sum: fn(&ColumnSum) -> u64| {
            sums.iter().any(|other| sum(&other[index]) != sum(&sums[0][index]))
        };
        let left_out = Vec::from_iter((0..WIDEST).map(|index| varies(index, |it| it.unordered)));
        if !(0..WIDEST).any(|index| !left_out[index] && varies(index, |it| it.ordered)) {
            return Ok(None);
        }
        let ours = groups(&versions[0], &left_out)?;
        for other in &versions[1..] {
            if groups(other, &left_out)? != ours {
                return Ok(None);
            }
        }
        let (header, line) = (&samples[0][0], &samples[samples.len() - 1][0]);
        let (mut noise, fields) = (Noise::default(), fields(line));
        let is_noise = |index: usize| left_out[index.min(WIDEST - 1)];
        let (noisy, steady): (Vec<_>, Vec<_>) = (0..fields.len()).partition(|&it| is_noise(it));
        if !noisy.is_empty() {
            noise.show(line, &fields, is_noise);
        }
        noise.is_unexplained = noisy.iter().any(|&index| !is_timing(line, &fields, index, header));
        let best = steady.iter().map(|&index| Evidence::of(&fields[index])).max();
        let evidence = best.unwrap_or_default().max(Evidence::Weak);
        Ok(Some(Self { noise, evidence, any_order: Some(left_out) }))
    }

    pub(super) fn difference(
        &self,
        versions: &[PathBuf],
        found: &Path,
    ) -> io::Result<Option<Difference>> {
        let difference = match &self.any_order {
            Some(left_out) => unmatched_row(&versions[0], found, left_out)?,
            None => self.first_differing_row(versions, found)?,
        };
        let Some(difference) = difference else { return Ok(None) };
        let (ours, theirs) = (Summary::of(&versions[0])?, Summary::of(found)?);
        let symptom = match theirs.rows.cmp(&ours.rows) {
            std::cmp::Ordering::Less => Symptom::Shorter,
            std::cmp::Ordering::Greater if theirs.headers > ours.headers => Symptom::HeaderAgain,
            std::cmp::Ordering::Greater => Symptom::Longer,
            std::cmp::Ordering::Equal if theirs.sum == ours.sum => Symptom::Order,
            std::cmp::Ordering::Equal => difference.symptom,
        };
        Ok(Some(Difference { symptom, ..difference }))
    }

    fn first_differing_row(
        &self,
        versions: &[PathBuf],
        found: &Path,
    ) -> io::Result<Option<Difference>> {
        let mut sources = versions.iter().map(|it| lines(it)).collect::<io::Result<Vec<_>>>()?;
        let (mut found, mut number) = (lines(found)?, 0);
        loop {
            number += 1;
            let row = sources.iter_mut().filter_map(Iterator::next);
            let row = row.collect::<io::Result<Vec<_>>>()?;
            let difference = match (row.first(), found.next().transpose()?) {
                (None, None) => return Ok(None),
                (Some(_), Some(theirs)) => self.noise.difference(&borrowed(&row), &theirs),
                (ours, theirs) => Some(between(ours, theirs.as_ref())),
            };
            if let Some(difference) = difference {
                return Ok(Some(Difference { line: Some(number), ..difference }));
            }
        }
    }
}

fn borrowed(row: &[String]) -> Vec<&str> {
    row.iter().map(String::as_str).collect()
}

fn between(ours: Option<&String>, theirs: Option<&String>) -> Difference {
    let [undisturbed, resumed] = [ours, theirs].map(|line| line.map(|line| excerpt(line, 0)));
    Difference { undisturbed, resumed, ..Difference::of(Symptom::Value) }
}

/// What tells one kind of difference from another.
#[derive(Default)]
struct Summary {
    rows: u64,
    /// How many rows equal the first.
    headers: u64,
    /// It does not depend on the order of the rows.
    sum: u64,
}

impl Summary {
    fn of(path: &Path) -> io::Result<Self> {
        let (mut summary, mut first) = (Self::default(), None);
        for line in lines(path)? {
            let line = line?;
            let hash = xxh3_64(line.as_bytes());
            summary.rows += 1;
            summary.sum = summary.sum.wrapping_add(hash);
            let is_words =
                || line.trim_start_matches(['#', '"', ' ']).starts_with(char::is_alphabetic);
            summary.headers += u64::from(*first.get_or_insert(hash) == hash && is_words());
        }
        Ok(summary)
    }
}

/// Two hashes of the values of one column.
#[derive(Clone, Copy, Default)]
struct ColumnSum {
    ordered: u64,
    unordered: u64,
}

fn column_sums(path: &Path) -> io::Result<Vec<ColumnSum>> {
    let mut sums = vec![ColumnSum::default(); WIDEST];
    for line in lines(path)? {
        for (index, field) in fields(&line?).iter().enumerate() {
            let (sum, bytes) = (&mut sums[index.min(WIDEST - 1)], field.as_str().as_bytes());
            sum.ordered = xxh3_64_with_seed(bytes, sum.ordered);
            sum.unordered = sum.unordered.wrapping_add(xxh3_64(bytes));
        }
    }
    Ok(sums)
}

/// Gives each row with a hash of the fields that are not `left_out`.
fn hashed(
    path: &Path,
    left_out: &[bool],
) -> io::Result<impl Iterator<Item = io::Result<(u64, String)>>> {
    let has_noise = left_out.contains(&true);
    let hash = move |line: &str| {
        if !has_noise {
            return xxh3_64(line.as_bytes());
        }
        let fields = fields(line).into_iter().enumerate();
        let steady = fields.filter(|&(index, _)| !left_out[index.min(WIDEST - 1)]);
        steady.fold(1, |hash, (_, field)| xxh3_64_with_seed(field.as_str().as_bytes(), hash))
    };
    Ok(lines(path)?.map(move |line| line.map(|line| (hash(&line), line))))
}

fn groups(path: &Path, left_out: &[bool]) -> io::Result<Vec<u64>> {
    let mut sums = vec![0_u64; GROUPS];
    for row in hashed(path, left_out)? {
        let (hash, _) = row?;
        let sum = &mut sums[hash as usize % GROUPS];
        *sum = sum.wrapping_add(hash);
    }
    Ok(sums)
}

/// A row that one of the files has more often than the other.
fn unmatched_row(ours: &Path, found: &Path, left_out: &[bool]) -> io::Result<Option<Difference>> {
    let (expected, actual) = (groups(ours, left_out)?, groups(found, left_out)?);
    let differing = (0..GROUPS).filter(|&group| expected[group] != actual[group]);
    let mut is_held = vec![false; GROUPS];
    differing.take(64).for_each(|group| is_held[group] = true);
    if !is_held.contains(&true) {
        return Ok(None);
    }
    let surplus = |more: &Path, fewer: &Path| -> io::Result<Option<(u64, String)>> {
        let mut counts = HashMap::<u64, u64>::new();
        for row in hashed(fewer, left_out)? {
            let (hash, _) = row?;
            if is_held[hash as usize % GROUPS] {
                *counts.entry(hash).or_default() += 1;
            }
        }
        for (row, number) in hashed(more, left_out)?.zip(1..) {
            let (hash, line) = row?;
            match counts.get_mut(&hash) {
                Some(count @ 1..) => *count -= 1,
                _ if is_held[hash as usize % GROUPS] => return Ok(Some((number, line))),
                _ => {}
            }
        }
        Ok(None)
    };
    Ok(match surplus(found, ours)? {
        Some((line, row)) => Some(Difference { line: Some(line), ..between(None, Some(&row)) }),
        None => surplus(ours, found)?
            .map(|(line, row)| Difference { line: Some(line), ..between(Some(&row), None) }),
    })
}

//! Compares what is not cut back at a resume, such as standard output: [`Log`]. Pure.
//!
//! Lines are sorted by their shape, which is their words without their values. A line that the
//! interrupted runs have printed too, such as "starting at step 0", is no result. Of a shape that is
//! printed as the work goes on, such as "step 17: energy 0.5", only the last line is one. All other
//! lines are printed at the end, and must agree.

use std::collections::{HashMap, HashSet};

use super::fields::{Evidence, Noise, excerpt, fields, shape};
use crate::verify::{Difference, Symptom};

/// A line, and its number if that is known.
pub(super) type Line = (Option<u64>, String);

/// Lines by their shape.
#[derive(Debug, Default)]
pub(super) struct Shapes {
    lines: HashMap<u64, Vec<Line>>,
    /// The shape of each line that is not blank.
    order: Vec<u64>,
}

impl Shapes {
    pub(super) fn of(lines: impl IntoIterator<Item = Line>) -> Self {
        let mut shapes = Self::default();
        for line in lines.into_iter().filter(|(_, text)| !text.trim().is_empty()) {
            let shape = shape(&fields(&line.1));
            shapes.order.push(shape);
            shapes.lines.entry(shape).or_default().push(line);
        }
        shapes
    }

    fn get(&self, shape: u64) -> &[Line] {
        self.lines.get(&shape).map_or(&[], Vec::as_slice)
    }
}

/// What an interrupted job has printed.
pub(super) struct Printed<'a> {
    /// The lines of runs that were interrupted.
    pub(super) earlier: &'a [&'a Shapes],
    /// Those of the first among them that has saved a checkpoint.
    pub(super) first_saver: Option<&'a Shapes>,
    /// The lines of the run that finished.
    pub(super) last: &'a Shapes,
    /// Whether a kill may have lost lines that were still in a buffer.
    pub(super) may_lack_lines: bool,
}

/// What the lines that agree come to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Agreement {
    pub(super) lines: usize,
    pub(super) evidence: Evidence,
}

impl Agreement {
    fn add(&mut self, evidence: Evidence) {
        self.lines += 1;
        self.evidence = self.evidence.max(evidence);
    }
}

/// The undisturbed versions of a log.
#[derive(Debug)]
pub(super) struct Log {
    versions: Vec<Shapes>,
    /// The shapes that all versions have, in the order of the first.
    shapes: Vec<u64>,
    /// The shapes whose lines come in any order.
    unordered: HashSet<u64>,
    pub(super) noise: Noise,
}

impl Log {
    pub(super) fn learn(versions: Vec<Shapes>) -> Self {
        let (mut noise, mut seen) = (Noise::default(), HashSet::new());
        let first = versions[0].order.iter().copied().filter(|&shape| seen.insert(shape));
        let (shapes, passing): (Vec<_>, Vec<_>) =
            first.partition(|shape| versions.iter().all(|it| it.lines.contains_key(shape)));
        for shape in passing {
            noise.show(&versions[0].get(shape)[0].1, &[], |_| false);
        }
        let is_unordered = |&shape: &u64| {
            let all = Vec::from_iter(versions.iter().map(|it| it.get(shape)));
            all.iter().any(|it| texts(it, false) != texts(all[0], false))
                && all.iter().all(|it| texts(it, true) == texts(all[0], true))
        };
        let unordered = shapes.iter().copied().filter(is_unordered).collect();
        let mut log = Self { versions, shapes, unordered, noise: Noise::default() };
        for &shape in &log.shapes {
            log.rows(shape).iter().for_each(|(_, row)| noise.learn(row, ""));
        }
        log.noise = noise;
        log
    }

    /// The versions of each line of this shape, lined up at their ends, with the number in the first.
    fn rows(&self, shape: u64) -> Vec<(Option<u64>, Vec<&str>)> {
        let is_unordered = self.unordered.contains(&shape);
        let all = Vec::from_iter(self.versions.iter().map(|it| texts(it.get(shape), is_unordered)));
        let (count, first) = (all.iter().map(Vec::len).min(), self.versions[0].get(shape));
        let row = |from_end: usize| {
            let number = first[first.len() - from_end].0.filter(|_| !is_unordered);
            (number, all.iter().map(|lines| lines[lines.len() - from_end]).collect())
        };
        (1..=count.unwrap_or(0)).rev().map(row).collect()
    }

    /// The most that a comparison could show.
    pub(super) fn evidence(&self) -> Evidence {
        let rows = self.shapes.iter().flat_map(|&shape| self.rows(shape));
        rows.map(|(_, row)| self.noise.evidence(&row)).max().unwrap_or_default()
    }

    pub(super) fn compare(&self, printed: &Printed) -> Result<Agreement, Difference> {
        let mut agreement = Agreement::default();
        for &shape in &self.shapes {
            let (rows, is_unordered) = (self.rows(shape), self.unordered.contains(&shape));
            let Some((_, last_row)) = rows.last() else { continue };
            let mut earlier = printed.earlier.iter().flat_map(|it| it.get(shape)).peekable();
            let is_running = earlier.peek().is_some();
            let found = texts(printed.last.get(shape), is_unordered);
            let agrees = |line: &str| self.noise.difference(last_row, line).is_none();
            if is_running && is_unordered || earlier.any(|(_, line)| agrees(line)) {
                // What a run prints as it starts, it has printed before its first checkpoint.
                let is_of_the_end = printed.first_saver.is_some_and(|it| it.get(shape).is_empty());
                if is_of_the_end && found.last().is_some_and(|line| agrees(line)) {
                    agreement.add(self.noise.evidence(last_row));
                }
                continue;
            }
            let count = if is_running { 1 } else { rows.len() }.min(found.len());
            let pairs = rows[rows.len() - count..].iter().zip(&found[found.len() - count..]);
            for ((number, row), line) in pairs {
                if let Some(difference) = self.noise.difference(row, line) {
                    return Err(Difference { line: *number, ..difference });
                }
                agreement.add(self.noise.evidence(row));
            }
            if !is_running {
                self.check_count(shape, printed)?;
            }
        }
        Ok(agreement)
    }

    /// Of a shape that only the last run has printed, it must have printed all lines, and no more.
    fn check_count(&self, shape: u64, printed: &Printed) -> Result<(), Difference> {
        let (first, last) = (&self.versions[0], printed.last);
        let (ours, theirs) = (first.get(shape), last.get(shape));
        if theirs.len() == ours.len()
            || self.versions.iter().any(|it| it.get(shape).len() != ours.len())
        {
            return Ok(());
        }
        let shown = |(_, line): &Line| Some(excerpt(line, 0));
        if theirs.len() > ours.len() {
            return Err(Difference {
                resumed: shown(&theirs[0]),
                ..Difference::of(Symptom::Longer)
            });
        }
        // A line with other words may stand in its place, as "diverged" for "converged".
        let from_end = first.order.iter().rev().position(|&it| it == shape).unwrap_or(0);
        let other = last.order.iter().rev().nth(from_end);
        let other = other.filter(|it| theirs.is_empty() && !first.lines.contains_key(it));
        let is_the_end = from_end == 0 && theirs.is_empty() && !last.order.is_empty();
        if printed.may_lack_lines && !is_the_end {
            return Ok(());
        }
        Err(Difference {
            line: ours[0].0,
            undisturbed: shown(&ours[0]),
            resumed: other.and_then(|&other| shown(last.get(other).last()?)),
            ..Difference::of(if other.is_some() { Symptom::Value } else { Symptom::Shorter })
        })
    }
}

fn texts(lines: &[Line], sorted: bool) -> Vec<&str> {
    let mut texts = Vec::from_iter(lines.iter().map(|(_, text)| text.as_str()));
    if sorted {
        texts.sort_unstable();
    }
    texts
}

//! What one job used over time.

use std::ops::Range;
use std::time::Duration;

use rt_core::Fraction;

use super::MOST_JOBS;
use crate::input::{Error, quoted};

/// The use of one job, at equal steps of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Track {
    pub(crate) name: String,
    /// The time from one sample to the next.
    pub(super) step: Duration,
    /// Cores.
    pub(crate) cpu: Vec<f64>,
    /// Bytes: as many as `cpu`, or none.
    pub(crate) memory: Vec<f64>,
    pub(super) promise: Fraction,
}

impl Track {
    /// What the job is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Promises the job what it wants for this `share` of the time. Under [`Method::Risk`], its machine
    /// runs no greater risk than that allows; at 1, its peak is set aside.
    ///
    /// [`Method::Risk`]: super::Method::Risk
    pub fn promise(&mut self, share: Fraction) {
        self.promise = share;
    }

    /// A job with no promise of its own.
    pub(super) fn new(
        name: impl Into<String>,
        step: Duration,
        cpu: Vec<f64>,
        memory: Vec<f64>,
    ) -> Self {
        Self { name: name.into(), step, cpu, memory, promise: Fraction::default() }
    }

    /// A track from `intervals` of unequal length that follow each other, each with the cores and
    /// the bytes that were used in it. A step has the mean of its CPU, and the peak of its memory.
    pub(super) fn resampled(name: impl Into<String>, intervals: &[(Duration, f64, f64)]) -> Self {
        let length: Duration = intervals.iter().map(|it| it.0).sum();
        let count = intervals.len();
        let step = length / count.max(1) as u32;
        let (mut cpu, mut memory, mut from) = (vec![0.0; count], vec![0.0; count], 0.0);
        for (interval, cores, bytes) in intervals {
            let to = from + interval.div_duration_f64(step);
            for at in from as usize..(to.ceil() as usize).min(count) {
                let overlap = to.min(at as f64 + 1.0) - from.max(at as f64);
                if overlap > 1e-6 {
                    cpu[at] += cores * overlap;
                    memory[at] = bytes.max(memory[at]);
                }
            }
            from = to;
        }
        Self::new(name, step, cpu, memory)
    }

    pub(super) fn at(&self, sample: usize) -> [f64; 2] {
        [self.cpu[sample], self.memory.get(sample).copied().unwrap_or(0.0)]
    }

    /// Its CPU, and its memory.
    pub(super) fn samples(&self) -> [&[f64]; 2] {
        [&self.cpu, &self.memory]
    }

    pub(super) fn all(&self) -> Range<usize> {
        0..self.cpu.len()
    }

    pub(super) fn first_half(&self) -> Range<usize> {
        0..self.cpu.len() / 2
    }

    pub(super) fn second_half(&self) -> Range<usize> {
        self.cpu.len() / 2..self.cpu.len()
    }
}

/// Refuses tracks that nothing can be learnt from.
pub(super) fn check(tracks: &[Track]) -> Result<(), Error> {
    if !(1..=MOST_JOBS).contains(&tracks.len()) {
        let cause = format!("there are {} jobs", tracks.len());
        return Err(Error::new(cause, format!("give from 1 to {MOST_JOBS}")));
    }
    for track in tracks {
        let refuse =
            |what: &str, remedy| Err(Error::new(format!("{} {what}", quoted(&track.name)), remedy));
        if track.cpu.len() < 2 || track.step < Duration::from_millis(1) {
            return refuse(
                "has too few samples to show how its use varies",
                "let it run longer, or leave it out",
            );
        }
        let is_amount = |it: &f64| (0.0..f64::MAX).contains(it);
        if ![0, track.cpu.len()].contains(&track.memory.len())
            || !track.cpu.iter().chain(&track.memory).all(is_amount)
        {
            return refuse("has samples that are missing or negative", "leave it out");
        }
    }
    Ok(())
}

//! A part of each job's track, played together with those of the others: [`Stretch`].

use std::ops::Range;

use super::Track;

/// The most instants at which a machine's load is looked at.
const MOST_INSTANTS: usize = 20_000;
/// With very many jobs there are fewer, so that all machines together hold about so many loads.
const MOST_LOADS: usize = 8_000_000;

/// Which samples of a track are meant. They are never none.
pub(super) type Part<'a> = &'a dyn Fn(&Track) -> Range<usize>;

/// Equal steps of time, from the start of the parts to the end of the longest. Shorter ones repeat.
pub(super) struct Stretch<'a> {
    part: Part<'a>,
    seconds: f64,
    pub(super) instants: usize,
}

impl<'a> Stretch<'a> {
    pub(super) fn new<'t>(tracks: impl Iterator<Item = &'t Track>, part: Part<'a>) -> Self {
        let (mut finest, mut seconds, mut jobs) = (f64::INFINITY, 0.0_f64, 0);
        for track in tracks {
            let step = track.step.as_secs_f64();
            (finest, seconds) = (finest.min(step), seconds.max(step * part(track).len() as f64));
            jobs += 1;
        }
        let most = MOST_INSTANTS.min(MOST_LOADS / jobs.max(1));
        Self { part, seconds, instants: ((seconds / finest).round() as usize).clamp(1, most) }
    }

    /// What a job uses of a `resource` at each instant.
    pub(super) fn use_of(&self, track: &Track, resource: usize) -> impl Iterator<Item = f64> {
        let samples = track.samples()[resource].get((self.part)(track)).unwrap_or(&[0.0]);
        let pace = self.seconds / self.instants as f64 / track.step.as_secs_f64();
        (0..self.instants)
            .map(move |at| samples[((at as f64 + 0.5) * pace) as usize % samples.len()])
    }

    /// The greatest of a job's samples of a `resource`.
    pub(super) fn peak(&self, track: &Track, resource: usize) -> f64 {
        let samples = track.samples()[resource].get((self.part)(track)).unwrap_or_default();
        samples.iter().copied().fold(0.0, f64::max)
    }

    /// What some jobs use together at each instant.
    pub(super) fn load<'t>(
        &self,
        tracks: impl Iterator<Item = &'t Track>,
        resource: usize,
    ) -> Vec<f64> {
        let mut sums = vec![0.0; self.instants];
        for track in tracks {
            sums.iter_mut().zip(self.use_of(track, resource)).for_each(|(sum, it)| *sum += it);
        }
        sums
    }
}

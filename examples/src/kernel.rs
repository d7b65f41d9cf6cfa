//! A support vector classifier with a Gaussian kernel, trained by sequential minimal optimisation
//! (Platt, 1998), on the pair that most violates the optimum's conditions (Keerthi and others, 2001).

use serde::{Deserialize, Serialize};

const FEATURES: usize = 20;

/// The kernel is `exp(-WIDTH * distance^2)`.
const WIDTH: f32 = 0.025;

/// Training ends once no pair violates the conditions by more than this.
const TOLERANCE: f64 = 1e-3;

/// A point, and its class: 1 or -1.
pub struct Sample {
    features: [f32; FEATURES],
    class: f64,
}

/// The `count` first samples of a `stream` of Breiman's ringnorm problem (1996): a wide Gaussian
/// cloud around a narrow one. The best possible classifier is wrong on about 1.5% of them.
pub fn ringnorm(stream: u64, count: usize) -> Vec<Sample> {
    let mut random = fastrand::Rng::with_seed(stream);
    let mut normal =
        || (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (std::f32::consts::TAU * random.f32()).cos();
    let sample = |index: usize| {
        let (class, mean, deviation) = if index.is_multiple_of(2) {
            (1.0, 0.0, 2.0)
        } else {
            (-1.0, (FEATURES as f32).sqrt().recip(), 1.0)
        };
        Sample { features: std::array::from_fn(|_| mean + deviation * normal()), class }
    };
    (0..count).map(sample).collect()
}

fn kernel(a: &Sample, b: &Sample) -> f32 {
    let squares = a.features.iter().zip(&b.features).map(|(a, b)| (a - b) * (a - b));
    (-WIDTH * squares.sum::<f32>()).exp()
}

/// One row of the Gram matrix. Nearly all the time of training would go to these, were none kept.
pub fn row(samples: &[Sample], index: usize) -> Vec<f32> {
    samples.iter().map(|other| kernel(&samples[index], other)).collect()
}

/// A classifier in training.
#[derive(Serialize, Deserialize)]
pub struct Machine {
    /// For each sample, its multiplier times its class.
    weights: Vec<f64>,
    /// For each sample, its class less what the weights make of it.
    residuals: Vec<f64>,
    /// What a sample on the wrong side costs, which bounds its multiplier.
    penalty: f64,
}

impl Machine {
    /// One that has learnt nothing yet.
    pub fn new(samples: &[Sample], penalty: f64) -> Self {
        let residuals = samples.iter().map(|sample| sample.class).collect();
        Self { weights: vec![0.0; samples.len()], residuals, penalty }
    }

    /// How far the weight of a sample can go up, and down.
    fn room(&self, samples: &[Sample], index: usize) -> (f64, f64) {
        let (bound, weight) = (self.penalty * samples[index].class, self.weights[index]);
        (bound.max(0.0) - weight, weight - bound.min(0.0))
    }

    /// The highest residual whose weight can rise, and the lowest whose weight can fall, with their samples.
    fn extremes(&self, samples: &[Sample]) -> [(f64, usize); 2] {
        let (mut highest, mut lowest) = ((f64::MIN, 0), (f64::MAX, 0));
        for (index, &residual) in self.residuals.iter().enumerate() {
            if residual > highest.0 && self.room(samples, index).0 > 0.0 {
                highest = (residual, index);
            }
            if residual < lowest.0 && self.room(samples, index).1 > 0.0 {
                lowest = (residual, index);
            }
        }
        [highest, lowest]
    }

    /// The two samples to work on next, unless training is over.
    pub fn next_pair(&self, samples: &[Sample]) -> Option<[usize; 2]> {
        let [highest, lowest] = self.extremes(samples);
        (highest.0 - lowest.0 > TOLERANCE).then_some([highest.1, lowest.1])
    }

    /// Moves weight within `pair`, whose `rows` of the Gram matrix are given, as far as that gains.
    pub fn improve(&mut self, samples: &[Sample], [up, down]: [usize; 2], rows: [&[f32]; 2]) {
        let curvature = f64::from(2.0 - 2.0 * rows[0][down]).max(1e-12);
        let most = self.room(samples, up).0.min(self.room(samples, down).1);
        let step = ((self.residuals[up] - self.residuals[down]) / curvature).min(most);
        self.weights[up] += step;
        self.weights[down] -= step;
        for ((residual, a), b) in self.residuals.iter_mut().zip(rows[0]).zip(rows[1]) {
            *residual -= step * f64::from(a - b);
        }
    }

    /// How many samples it rests on.
    pub fn support_vectors(&self) -> usize {
        self.weights.iter().filter(|weight| **weight != 0.0).count()
    }

    /// The share of `unseen` that it puts in the wrong class.
    pub fn error(&self, samples: &[Sample], unseen: &[Sample]) -> f64 {
        let [highest, lowest] = self.extremes(samples);
        let support = Vec::from_iter(samples.iter().zip(&self.weights).filter(|it| *it.1 != 0.0));
        let is_wrong = |sample: &&Sample| {
            let votes =
                support.iter().map(|(known, weight)| *weight * f64::from(kernel(known, sample)));
            sample.class * (votes.sum::<f64>() + highest.0.midpoint(lowest.0)) <= 0.0
        };
        unseen.iter().filter(is_wrong).count() as f64 / unseen.len() as f64
    }
}

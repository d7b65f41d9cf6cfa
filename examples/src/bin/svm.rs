//! Trains a support vector classifier, and keeps rows of its Gram matrix in an elastic cache.
//! The whole matrix would not fit, and the smaller the cache, the more often a row is computed again.

use std::process::ExitCode;

use clap::Parser;
use examples::kernel::{self, Machine};
use qoe::progress::meter;

/// Learns to tell two overlapping clouds of points apart, with a cache that the policy sizes.
#[derive(Parser)]
struct Args {
    /// The points to learn from, of which 20,000 have a Gram matrix of 1.5 GiB
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(2..=10_000_000))]
    samples: u32,
    /// What a point on the wrong side costs
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    penalty: u32,
}

fn main() -> ExitCode {
    let args = Args::parse();
    qoe::run(|rt| {
        let samples = kernel::ringnorm(1, args.samples as usize);
        let fresh = || Machine::new(&samples, args.penalty.into());
        let (mut machine, mut saver) = rt.resume("machine", fresh)?;
        let gram = rt.cache("gram", |_, row: &Vec<f32>| size_of_val(&row[..]).into());
        while let Some(pair) = machine.next_pair(&samples) {
            let [first, second] = pair.map(|at| gram.get(&at, || kernel::row(&samples, at)));
            machine.improve(&samples, pair, [&first, &second]);
            meter!("pairs").tick();
            saver.safepoint(&machine)?;
        }
        println!("support vectors: {}", machine.support_vectors());
        println!("error: {:.4}", machine.error(&samples, &kernel::ringnorm(2, 4000)));
        Ok(())
    })
}

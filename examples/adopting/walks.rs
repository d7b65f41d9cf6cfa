//! Monte Carlo with rand, rayon and csv. The file is the same, byte for byte, however often the program
//! is killed and however many threads it has.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The walks between two safe points.
const BATCH: u64 = 64;
const STEPS: u32 = 10_000;

/// Takes random walks of 10,000 steps on a square lattice.
#[derive(Parser)]
struct Args {
    /// The CSV file to write: where each walk ends
    output: PathBuf,
    /// How many walks to take
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    walks: u64,
    /// Another seed gives other walks
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The most threads to use
    #[arg(long, value_name = "T", default_value_t = 64)]
    threads: usize,
}

#[derive(Serialize, Deserialize)]
struct State {
    done: u64,
    /// It seeds each walk's own generator, so no walk depends on the thread that takes it.
    seeds: Pcg64,
}

#[derive(Serialize)]
struct End {
    walk: u64,
    x: i32,
    y: i32,
}

#[qoe::progress]
fn walk((walk, mut random): (u64, Pcg64)) -> End {
    let mut end = End { walk, x: 0, y: 0 };
    for _ in 0..STEPS {
        let (dx, dy) = [(1, 0), (-1, 0), (0, 1), (0, -1)][random.random_range(0..4_usize)];
        (end.x, end.y) = (end.x + dx, end.y + dy);
    }
    end
}

fn main() -> ExitCode {
    let args = Args::parse();
    qoe::Job::new().ignore_option("--threads").run(|rt| {
        let start = || State { done: 0, seeds: Pcg64::seed_from_u64(args.seed) };
        let (mut state, mut saver) = rt.resume("walks", start)?;
        let table = rt.output(&args.output)?.csv();
        let workers = rt.workers(args.threads);
        rt.set_total(args.walks);
        while state.done < args.walks {
            let numbers = state.done..args.walks.min(state.done + BATCH);
            state.done = numbers.end;
            let batch: Vec<_> =
                numbers.map(|walk| (walk, Pcg64::from_rng(&mut state.seeds))).collect();
            // `collect` keeps the order, which `for_each` would not.
            for end in workers.install(|| batch.into_par_iter().map(walk).collect::<Vec<_>>())? {
                table.serialize(end)?;
            }
            saver.safepoint(&state)?;
        }
        println!("walks: {}", state.done);
        Ok(())
    })
}

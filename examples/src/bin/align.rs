//! The edit distance of two sequences. Only one row of the table is kept, so checkpoints are small.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use examples::sequence;
use qoe::progress::meter;
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: qoe::Allocator = qoe::Allocator::system();

/// The global edit distance of the first record of each file, ignoring case.
#[derive(Parser)]
struct Args {
    /// A FASTA file
    #[arg(value_name = "A.fa")]
    a: PathBuf,
    /// Another
    #[arg(value_name = "B.fa")]
    b: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// How many letters of A are done.
    done: usize,
    /// The distance from those to each prefix of B.
    row: Vec<u32>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    // A checkpoint is refused if either file has changed since.
    qoe::Job::new().input(&args.a).input(&args.b).run(|rt| {
        let (a, b) = (sequence::read_first(&args.a)?, sequence::read_first(&args.b)?);
        let (mut state, mut saver) =
            rt.resume("table", || State { done: 0, row: (0..).take(b.len() + 1).collect() })?;
        rt.set_total(a.len() as u64);
        while let Some(&letter) = a.get(state.done) {
            sequence::advance(&mut state.row, letter, &b);
            state.done += 1;
            meter!("rows").tick();
            saver.safepoint(&state)?;
        }
        println!("distance: {}", state.row[b.len()]);
        Ok(())
    })
}

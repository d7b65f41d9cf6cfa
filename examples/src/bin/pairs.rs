//! The edit distance of every pair in a FASTA file. Each pair is a task, so in a Slurm job the work
//! spills over to the other nodes, and a run that is stopped loses none that it has finished.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use examples::sequence;
use qoe::tasks::{self, Task};

/// That makes 50 million pairs.
const MAX_RECORDS: usize = 10_000;

/// The global edit distance of every pair of records, ignoring case.
#[derive(Parser)]
struct Args {
    /// A FASTA file
    #[arg(value_name = "FILE.fa")]
    file: PathBuf,
}

fn main() -> ExitCode {
    let distance = Task::new("distance", |all: &Vec<Vec<u8>>, (a, b): (usize, usize)| {
        sequence::distance(&all[a], &all[b])
    });
    tasks::serve(&[&distance]);

    let args = Args::parse();
    qoe::Job::new().input(&args.file).run(|rt| {
        let records = sequence::read(&args.file, MAX_RECORDS + 1)?;
        if !(2..=MAX_RECORDS).contains(&records.len()) {
            return Err(format!("{:?} must have from 2 to {MAX_RECORDS} records", args.file).into());
        }
        let (names, all): (Vec<_>, Vec<_>) =
            records.into_iter().map(|it| (it.name, it.letters)).unzip();
        let pairs =
            Vec::from_iter((0..all.len()).flat_map(|a| (a + 1..all.len()).map(move |b| (a, b))));

        let distances = rt.map(&distance, &all, &pairs)?;

        let mut out = BufWriter::new(stdout().lock());
        for ((a, b), distance) in pairs.into_iter().zip(distances) {
            writeln!(out, "{} {}: {distance}", names[a].escape_debug(), names[b].escape_debug())?;
        }
        Ok(out.flush()?)
    })
}

//! Successive over-relaxation, on a grid or on a sparse matrix from a file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use examples::Outcome;
use examples::grid::{self, Grid};
use examples::sparse::{Matrix, Solver};
use qoe::progress::meter;
use qoe::{Array, Job, Runtime};
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: qoe::Allocator = qoe::Allocator::system();

/// Successive over-relaxation. Stop it with Ctrl-C, and the same command goes on.
#[derive(Parser)]
struct Args {
    /// The side of the grid
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u16).range(1..))]
    size: u16,
    /// How often to relax the grid
    #[arg(long, value_name = "K", default_value_t = 6000)]
    sweeps: u64,
    /// The result is the same for any number, and a run may resume with another
    #[arg(long, value_name = "T", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: u16,
    /// Solve A x = 1 for this Matrix Market file, instead of relaxing a grid
    #[arg(long, value_name = "F.mtx", conflicts_with_all = ["size", "sweeps", "threads"])]
    matrix: Option<PathBuf>,
    /// The relaxation factor for --matrix, between 0 and 2 [default: found while solving]
    #[arg(long, value_name = "W", requires = "matrix", conflicts_with_all = ["size", "sweeps", "threads"], value_parser = omega)]
    omega: Option<f64>,
}

fn omega(text: &str) -> Result<f64, &'static str> {
    let omega = text.parse().ok().filter(|&omega| 0.0 < omega && omega < 2.0);
    omega.ok_or("give a number above 0 and below 2, such as 1.5")
}

fn main() -> ExitCode {
    let args = Args::parse();
    // A checkpoint is resumed only if these parameters and inputs are as they were.
    let job = Job::new().ignore_arguments();
    match &args.matrix {
        None => job
            .parameter("size", args.size)
            .parameter("sweeps", args.sweeps)
            .run(|rt| relax(rt, &args)),
        Some(file) => job
            .parameter("omega", args.omega.map_or("auto".to_owned(), |omega| omega.to_string()))
            .input(file)
            .run(|rt| solve(rt, file, args.omega)),
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    sweep: u64,
    cells: Array<f64>,
}

fn relax(rt: &Runtime, args: &Args) -> Outcome {
    let grid = Grid::new(args.size.into());
    let pool = (args.threads > 1).then(|| pool(args.threads)).transpose()?;
    let (mut state, mut saver) = rt.resume("grid", || {
        let mut cells = Array::zeroed(grid.cells());
        grid.fill(&mut cells);
        State { sweep: 0, cells }
    })?;
    rt.set_total(args.sweeps);
    while state.sweep < args.sweeps {
        sweep(grid, &mut state.cells, pool.as_ref());
        state.sweep += 1;
        // The pool is idle here and has no state of its own, so one saver is enough.
        saver.safepoint(&state)?;
    }
    println!("checksum: {:016x}", grid::checksum(&state.cells));
    Ok(())
}

#[qoe::progress]
fn sweep(grid: Grid, cells: &mut [f64], pool: Option<&ThreadPool>) {
    match pool {
        Some(pool) => pool.install(|| grid.par_sweep(cells)),
        None => grid.sweep(cells),
    }
}

/// A rayon pool whose threads count against the policy's `threads`.
fn pool(threads: u16) -> Outcome<ThreadPool> {
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads.into())
        .spawn_handler(|worker| qoe::thread::spawn(|| worker.run()).map(drop))
        .build();
    Ok(pool.map_err(|error| {
        format!("cannot start {threads} threads: {error}\n  help: lower --threads")
    })?)
}

fn solve(rt: &Runtime, file: &Path, omega: Option<f64>) -> Outcome {
    // The matrix never changes, so it is read at each start and stays out of the checkpoints.
    let matrix = Matrix::read(file)?;
    let (mut solver, mut saver) = rt.resume("solver", || Solver::new(&matrix, omega))?;
    while !solver.is_solved() {
        solver.sweep(&matrix)?;
        meter!("sweep").tick();
        // Nobody knows the total in advance, so the bar follows an estimate.
        if let Some(total) = solver.expected_sweeps() {
            rt.set_total(total);
        }
        saver.safepoint(&solver)?;
    }
    println!("sweeps: {}", solver.sweeps());
    println!("norm: {}", solver.norm());
    Ok(())
}

//! The grid of `sor`, divided among MPI ranks that save and resume as one.

mod mpi;

use std::process::ExitCode;

use clap::Parser;
use examples::Outcome;
use examples::grid::{Band, Grid, Side};
use qoe::{Array, Job, Runtime};
use serde::{Deserialize, Serialize};

use self::mpi::World;

/// Successive over-relaxation over MPI, with the checksum of `sor`. Start it with mpiexec or srun.
#[derive(Parser)]
struct Args {
    /// The side of the grid
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u16).range(1..))]
    size: u16,
    /// How often to relax the grid
    #[arg(long, value_name = "K", default_value_t = 6000)]
    sweeps: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let world = World::start();
    let status = Job::new()
        .ignore_arguments()
        .parameter("size", args.size)
        .parameter("sweeps", args.sweeps)
        .ranks(world.rank, world.count, move |words| world.sum(words))
        .run(|rt| relax(rt, world, &args));
    world.end(status)
}

#[derive(Serialize, Deserialize)]
struct State {
    sweep: u64,
    cells: Array<f64>,
}

fn relax(rt: &Runtime, world: World, args: &Args) -> Outcome {
    let band = Grid::new(args.size.into())
        .band(world.rank as usize, world.count as usize)
        .ok_or("there are more ranks than rows; start fewer, or raise --size")?;
    let (mut state, mut saver) = rt.resume("band", || {
        let mut cells = Array::zeroed(band.cells());
        band.fill(&mut cells);
        State { sweep: 0, cells }
    })?;
    rt.set_total(args.sweeps);
    while state.sweep < args.sweeps {
        sweep(world, band, &mut state.cells);
        state.sweep += 1;
        // Every rank comes here equally often, and has received all that was sent to it.
        saver.safepoint(&state)?;
    }

    let mut checksum = [0];
    for (colour, turn) in (0..2).flat_map(|colour| (0..world.count).map(move |turn| (colour, turn)))
    {
        let continued = || band.checksum(checksum[0], colour, &state.cells);
        checksum = [if turn == world.rank { continued() } else { 0 }];
        world.sum(&mut checksum);
    }
    if world.rank == 0 {
        println!("checksum: {:016x}", checksum[0]);
    }
    Ok(())
}

#[qoe::progress]
fn sweep(world: World, band: Band, cells: &mut [f64]) {
    band.sweep(cells, |side, edge, halo| match side {
        Side::Above => world.swap(world.rank - 1, edge, halo),
        Side::Below => world.swap(world.rank + 1, edge, halo),
    });
}

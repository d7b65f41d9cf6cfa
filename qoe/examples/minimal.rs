//! The smallest program that uses all of qoe: a state that is saved, progress, and a domain.

use serde::{Deserialize, Serialize};

#[global_allocator] // Optional: without it, memory is sampled and not counted.
static ALLOCATOR: qoe::Allocator = qoe::Allocator::system();

#[derive(Serialize, Deserialize)]
struct State {
    step: u64,
    grid: qoe::Array<f64>,
    history: Vec<f64>,
}

#[qoe::progress]
fn sweep(grid: &mut [f64]) -> f64 {
    grid.iter_mut()
        .map(|x| {
            *x += 1.0;
            *x
        })
        .sum()
}

fn main() -> std::process::ExitCode {
    qoe::run(|rt| {
        let (mut state, mut saver) = rt.resume("main", || State {
            step: 0,
            grid: qoe::Array::zeroed(1 << 20),
            history: Vec::new(),
        })?;
        rt.set_total(1000);
        while state.step < 1000 {
            state.history.push(sweep(&mut state.grid));
            state.step += 1;
            saver.safepoint(&state)?; // Checkpoints if one is due; otherwise costs two loads.
        }
        let licences = qoe::Domain::builder("licences").limit(8).build();
        let _seat = licences.consume(1)?; // Given back on drop.
        println!("{}", state.history[999]);
        Ok(())
    })
}

//! An ODE integrator from crates.io, lazyivy, with its state in an ndarray. The integrator holds
//! closures and cannot be saved, so each start builds it again from the saved time and values.

use std::f64::consts::TAU;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use lazyivy::{RungeKutta, RungeKuttaMethod};
use ndarray::{Array1, ArrayView1, ArrayViewMut1, array};
use qoe::progress::{MeteredIterator, meter};
use serde::{Deserialize, Serialize};

const STEPS_A_YEAR: u64 = 500;

/// Follows a planet round its ellipse, by Fehlberg's Runge-Kutta method.
#[derive(Parser)]
struct Args {
    /// The CSV file to write: the time and the place after each step
    output: PathBuf,
    /// How often the planet goes round
    #[arg(long, value_name = "N", default_value_t = 2000)]
    years: u32,
}

#[derive(Serialize, Deserialize)]
struct State {
    step: u64,
    time: f64,
    /// The place, and then the velocity.
    values: Array1<f64>,
}

fn gravity(_time: &f64, now: ArrayView1<f64>, mut change: ArrayViewMut1<f64>) {
    let pull = -now[0].hypot(now[1]).powi(-3);
    change.assign(&array![now[2], now[3], pull * now[0], pull * now[1]]);
}

fn main() -> ExitCode {
    let args = Args::parse();
    qoe::run(|rt| {
        let start = || State { step: 0, time: 0.0, values: array![0.5, 0.0, 0.0, 3_f64.sqrt()] };
        let (mut state, mut saver) = rt.resume("orbit", start)?;
        let output = rt.output(&args.output)?;
        if output.is_fresh() {
            writeln!(output, "time,x,y")?;
        }
        let steps = u64::from(args.years) * STEPS_A_YEAR;
        rt.set_total(steps);
        let integrator = RungeKutta::builder(gravity, |_, _| false)
            .method(RungeKuttaMethod::Fehlberg, false)
            .initial_step_size(TAU / STEPS_A_YEAR as f64)
            .initial_condition(state.time, state.values.clone())
            // With a fixed step, lazyivy checks only their length.
            .tolerances(Array1::zeros(4), Array1::zeros(4))
            .build()
            .map_err(|error| error.to_string())?;
        for (step, (time, values)) in
            (state.step + 1..=steps).zip(integrator).metered(meter!("steps"))
        {
            writeln!(output, "{time},{},{}", values[0], values[1])?;
            state = State { step, time, values };
            saver.safepoint(&state)?;
        }
        output.flush()?;
        println!("x: {}", state.values[0]);
        Ok(())
    })
}

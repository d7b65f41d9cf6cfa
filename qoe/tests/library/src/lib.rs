//! A solver in a shared library, whose state is its caller's memory.
#![allow(unsafe_code)]

use std::error::Error;

use qoe::checkpoint::Region;
use qoe::{Job, Runtime};

const STEPS: u64 = 100;

/// Adds each step's number to all of `grid`, and is sent SIGTERM at the step `stop_at`. Gives the status.
#[unsafe(no_mangle)]
pub extern "C" fn solve(grid: &mut [u64; 1 << 18], stop_at: u64) -> u8 {
    let job = Job::new().program("solver", ["100"]).replace_handlers().keep_process();
    let exit = Runtime::start(job).map(|rt| {
        let outcome = work(&rt, grid, stop_at);
        rt.finish(outcome)
    });
    exit.unwrap_or_else(|refusal| refusal).code()
}

fn regions<'a>(grid: &'a mut [u64], step: &'a mut u64) -> [Region<'a>; 2] {
    [Region::new("grid", grid), Region::new("step", std::slice::from_mut(step))]
}

fn work(rt: &Runtime, grid: &mut [u64], stop_at: u64) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut step = 0;
    let mut saver = rt.resume_regions("main")?.restore(regions(grid, &mut step))?;
    while step < STEPS {
        step += 1;
        grid.iter_mut().for_each(|cell| *cell += step);
        if step == stop_at {
            // SAFETY: `raise` has no preconditions.
            unsafe { libc::raise(libc::SIGTERM) };
        }
        saver.safepoint(|| regions(grid, &mut step))?;
    }
    Ok(())
}

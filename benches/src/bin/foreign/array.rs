//! What `large.c` does, with Rust's `Array`.

use std::time::Instant;

use qoe::{Array, Job};

const LEN: usize = 1 << 27;

pub(crate) fn run() -> ! {
    let start = Instant::now();
    let rt = qoe::Runtime::start(Job::new().ignore_arguments()).expect("it starts");
    let (mut grid, mut saver) =
        rt.resume("grid", || Array::<f64>::zeroed(LEN)).expect("it resumes");
    if grid[LEN - 1] == 0.0 {
        saver.safepoint(&grid).expect("nothing stops it");
        grid.iter_mut().enumerate().for_each(|(at, cell)| *cell = at as f64);
        for _ in std::io::stdin().lines() {
            grid.iter_mut().for_each(|cell| *cell += 1.0);
            rt.request_checkpoint();
            println!("{}", benches::time(|| saver.safepoint(&grid)).as_secs_f64());
        }
    } else {
        println!("{}", start.elapsed().as_secs_f64());
    }
    // With a failure, the checkpoints stay for the next restore.
    std::process::exit(1)
}

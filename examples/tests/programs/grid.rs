use examples::grid::{Grid, checksum};

use crate::job::{Job, SOR};
use crate::ordeal::Ordeal;

/// Too few sweeps to converge, so that one more or less changes the checksum.
const ARGS: [&str; 4] = ["--size", "401", "--sweeps", "5000"];
const ENDLESS: [&str; 4] = ["--size", "50", "--sweeps", "1000000000000"];

fn without_qoe(size: usize, sweeps: u64) -> String {
    let grid = Grid::new(size);
    let mut cells = vec![0.0; grid.cells()];
    grid.fill(&mut cells);
    (0..sweeps).for_each(|_| grid.sweep(&mut cells));
    format!("{:016x}", checksum(&cells))
}

fn put_through(commands: &[&[&str]], ordeal: impl Fn(&Ordeal<'_>)) {
    let expected = without_qoe(401, 5000);
    let check =
        &|_: &Job, ended: &crate::job::Ended| assert_eq!(ended.answer("checksum"), expected);
    ordeal(&Ordeal { job: &|| Job::new(SOR), commands, check });
}

#[test]
fn the_checksum_is_that_of_the_bare_loop_for_any_threads() {
    for threads in ["1", "2", "7"] {
        let ended = Job::new(SOR).run(&["--size", "5", "--sweeps", "3", "--threads", threads]);
        assert_eq!(
            (ended.answer("checksum"), ended.stderr.as_str()),
            (without_qoe(5, 3).as_str(), "")
        );
    }
}

#[test]
fn survives_kills() {
    assert_eq!(Job::new(SOR).verify(&ARGS).answer("checksum"), without_qoe(401, 5000));
}

#[test]
fn survives_kills_with_other_threads_each_time() {
    let with = |threads| [&ARGS[..], &["--threads", threads]].concat();
    put_through(&[&with("2"), &with("1"), &with("3")], |ordeal| ordeal.kill());
}

#[test]
fn goes_on_after_ctrl_c() {
    put_through(&[&ARGS], |ordeal| ordeal.press_ctrl_c());
}

#[test]
fn another_size_is_not_resumed() {
    let job = Job::new(SOR).with_policy("checkpoint: { every: 2ms }");
    job.leave_a_checkpoint(&ENDLESS);
    job.run(&["--size", "51", "--sweeps", ENDLESS[3]])
        .assert_failed(1, "size was 50 and is now 51");
}

#[test]
fn threads_over_the_limit_are_denied() {
    let job = Job::new(SOR).with_policy("resources: { threads: { limit: 4, on_limit: deny } }");
    let run = |threads| job.run(&["--size", "5", "--sweeps", "3", "--threads", threads]);
    run("5").assert_failed(1, "cannot start 5 threads");
    assert_eq!(run("3").answer("checksum"), without_qoe(5, 3));
}

#[test]
fn a_grid_over_the_memory_limit_is_saved_and_goes_on_under_a_higher_one() {
    let args = ["--size", "1500", "--sweeps", "4"];
    let job = Job::new(SOR).with_policy("resources: { memory: { limit: 16MiB } }");
    job.run(&args).assert_failed(75, "limit of 16 MiB");
    let ended = job.with_policy("resources: { memory: { limit: 256MiB } }").run(&args);
    assert_eq!(ended.answer("checksum"), without_qoe(1500, 4));
    assert_eq!(ended.events("resumed").count(), 1);
}

#[test]
fn arguments_that_make_no_sense_exit_2() {
    for args in
        ["--size 0", "--threads 0", "--omega 1.5", "--omega 1.5 --size 3", "--matrix a --omega 2"]
    {
        Job::new(SOR).run(&args.split(' ').collect::<Vec<&str>>()).assert_failed(2, "error:");
    }
}

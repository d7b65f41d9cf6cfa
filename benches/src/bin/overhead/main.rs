//! What qoe costs a program that is not being killed: an idle safe point, a whole `sor`, and `sor`
//! with a checkpoint at each fifth. The last takes ten minutes.

mod ranks;
mod subject;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use benches::{Contest, Percent, Row, Series, Suite, time};
use rt_checkpoint::{Checkpointer, Config};

use self::subject::Subject;

#[global_allocator]
static ALLOCATOR: qoe::Allocator = qoe::Allocator::system();

/// Limits and a rule, so that the monitor samples all that it can.
const POLICY: &str = "\
resources: { memory: { limit: 2GiB }, threads: { limit: 15 }, files: { limit: 100 } }
rules: [{ when: { resource: cpu, above: 400%, average_over: 5s }, do: log }]
";

/// The machine's speed wanders by far more than 1% from one minute to the next. So the contenders are
/// processes that take this many short turns, and each is timed only on its own.
const TURNS: usize = 100;

fn main() -> std::process::ExitCode {
    if let Some(status) = subject::serve_if_asked() {
        return status;
    }
    let mut suite = Suite::from_args();
    idle_safepoint(&mut suite);
    ranks::idle_safepoint(&mut suite);
    whole_program(&mut suite);
    for size in [3000, 3600, 4200] {
        checkpoints_by_work(&mut suite, size);
    }
    suite.finish();
    std::process::ExitCode::SUCCESS
}

fn idle_safepoint(suite: &mut Suite) {
    const CASE: &str = "idle safe point";
    const REPEATS: u32 = 20_000_000;
    if !suite.wants(CASE) {
        return;
    }
    let dir = tempfile::tempdir().expect("a folder");
    let checkpointer = Checkpointer::open(&dir, Config::default()).expect("a new folder opens");
    let (state, mut saver) = checkpointer.resume("main", || 0_u64).expect("a new state");
    let flag = black_box(Arc::new(AtomicU32::new(0)));
    let each = |time: Duration| benches::Nanos(time.as_nanos() as f64 / f64::from(REPEATS));
    let times = Contest::new()
        .enter("safe point", || {
            each(time(|| (0..REPEATS).all(|_| saver.safepoint(&state).is_ok())))
        })
        .enter("relaxed load", || {
            each(time(|| (0..REPEATS).all(|_| flag.load(Ordering::Relaxed) == 0)))
        })
        .warm_up()
        .run(21);
    suite.report(Row::ratio(CASE, &times["safe point"], &times["relaxed load"]).at_most(2.0));
}

fn whole_program(suite: &mut Suite) {
    const CASE: &str = "sor with allocator, progress and policy";
    if !suite.wants(CASE) {
        return;
    }
    // A small grid has the most ticks and safe points for its work.
    for size in [100, 2000] {
        let sweeps = Subject::sweeps_in(size, Duration::from_millis(100));
        let (mut ours, mut plain) =
            (Subject::with_qoe(size, u64::MAX, POLICY), Subject::plain(size));
        let times = Contest::new()
            .enter("qoe", || ours.turn(sweeps))
            .enter("without qoe", || plain.turn(sweeps))
            .warm_up()
            .run(TURNS);
        let case = format!("{CASE}, size {size}");
        suite.report(Row::ratio(&case, &times["qoe"], &times["without qoe"]).at_most(1.01));
        // Here it has a core to itself. On a full machine it would take this from the program.
        let monitor = Percent(100.0 * ours.background_share());
        suite.report(Row::figure(format!("{case}: CPU of qoe's own threads"), monitor));
    }
}

/// Each mark of 20% falls between two turns, so its checkpoint is taken and written within the next.
fn checkpoints_by_work(suite: &mut Suite, size: usize) {
    let case = format!("checkpoints in a minute of sor, size {size}");
    if !suite.wants(&case) {
        return;
    }
    let sweeps = Subject::sweeps_in(size, Duration::from_secs(63) / TURNS as u32);
    let with = |mode: &str| {
        let policy = format!("{POLICY}checkpoint: {{ every: 20%, mode: {mode} }}");
        Subject::with_qoe(size, sweeps * TURNS as u64, &policy)
    };
    let (mut auto, mut serial, mut plain) = (with("auto"), with("serial"), Subject::plain(size));
    let turns = Contest::new()
        .enter("auto", || auto.turn(sweeps))
        .enter("serial", || serial.turn(sweeps))
        .enter("without qoe", || plain.turn(sweeps))
        .run(TURNS);
    let whole = |name: &str| Series::new(name, [turns[name].values().iter().sum::<Duration>()]);
    for (mode, subject) in [("auto", auto), ("serial", serial)] {
        let pauses = subject.pauses();
        // The last step is saved too, where that costs little.
        assert!(matches!(pauses.len(), 4 | 5), "there is a checkpoint at each fifth of the work");
        let row = Row::ratio(format!("{case}, {mode}"), &whole(mode), &whole("without qoe"));
        suite.report(if mode == "auto" { row.at_most(1.01) } else { row });
        suite.report(Row::figure(
            format!("{case}, {mode}: its {} pauses", pauses.len()),
            pauses.iter().sum::<Duration>(),
        ));
    }
}

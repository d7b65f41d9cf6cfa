//! Programs of several stages, with files, that are interrupted anywhere.

use std::cell::Cell;
use std::error::Error;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rt_checkpoint::{Mode, Reason, Saver};
use serde::{Deserialize, Serialize};
use tempfile::{TempDir, tempdir};

use crate::support::{Run, config, until};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// One run of a program, which saves at one of its safe points and fails at a later one.
struct Attempt<'a> {
    run: Run,
    dir: &'a Path,
    saves_at: u32,
    fails_at: u32,
    passed: Cell<u32>,
}

impl Attempt<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    fn pass<T: Serialize>(&self, saver: &mut Saver<T>, state: &T) -> Outcome {
        self.passed.set(self.passed.get() + 1);
        if self.passed.get() == self.saves_at {
            // A checkpoint that cannot be taken is no wrong result.
            _ = saver.checkpoint(state);
        }
        if self.passed.get() == self.fails_at {
            return Err("as if killed".into());
        }
        Ok(saver.safepoint(state)?)
    }

    /// A long call with no saver, during which a stage that has finished is saved.
    fn rest(&self) -> Outcome {
        self.passed.set(self.passed.get() + 1);
        if self.passed.get() == self.saves_at {
            let saves = self.run.saves().len();
            self.run.alarm().checkpoint(Reason::Signal);
            until(|| self.run.saves().len() > saves);
        }
        if self.passed.get() == self.fails_at { Err("as if killed".into()) } else { Ok(()) }
    }
}

fn lab() -> TempDir {
    let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempdir()).unwrap();
    let rows: String = (1..=12).map(|row| format!("{row},\"name\n{row}\"\r\n")).collect();
    fs::write(dir.path().join("in.csv"), format!("number,name\r\n{rows}")).unwrap();
    fs::write(
        dir.path().join("in.txt"),
        (1..=12).fold("title\n".to_owned(), |all, n| format!("{all}{n}\n")),
    )
    .unwrap();
    dir
}

/// Gives the number of safe points passed if the program has finished.
fn attempt(
    program: fn(&Attempt<'_>) -> Outcome,
    dir: &Path,
    saves_at: u32,
    fails_at: u32,
) -> Option<u32> {
    let mut config = config(Mode::Serial);
    config.wait_for_threads = Duration::from_millis(10);
    let run = Run::with(dir.join("run"), config);
    let attempt = Attempt { run, dir, saves_at, fails_at, passed: Cell::new(0) };
    match program(&attempt) {
        Ok(()) => attempt.run.complete_outputs().unwrap(),
        Err(error) => {
            assert_eq!(error.to_string(), "as if killed");
            return None;
        }
    }
    Some(attempt.passed.get())
}

fn output(dir: &Path) -> String {
    let bytes = fs::read(dir.join("out")).unwrap();
    let mut text = String::new();
    // This decoder reads only the first member.
    match flate2::read::GzDecoder::new(bytes.as_slice()).read_to_string(&mut text) {
        Ok(_) => text,
        Err(_) => String::from_utf8(bytes).unwrap(),
    }
}

/// Saves at each safe point in turn, and then at random ones again and again. Gives the output.
#[track_caller]
fn survives(program: fn(&Attempt<'_>) -> Outcome) -> String {
    let dir = lab();
    let (points, expected) = (attempt(program, dir.path(), 0, 0).unwrap(), output(dir.path()));
    let mut random = fastrand::Rng::with_seed(1);
    for first in (1..=points).flat_map(|first| [first; 3]) {
        let (dir, mut history) = (lab(), vec![(first, first + random.u32(..4))]);
        while let Some(&(saves_at, fails_at)) = history.last()
            && attempt(program, dir.path(), saves_at, fails_at).is_none()
        {
            let saves_at = if history.len() < 4 { random.u32(1..8) } else { 0 };
            history.push((saves_at, saves_at + random.u32(..4) * saves_at.min(1)));
        }
        assert_eq!(output(dir.path()), expected, "after {history:?}");
    }
    expected
}

/// A stage of `steps` steps, each of which writes a row. It leaves its saver to the caller.
fn count(
    attempt: &Attempt<'_>,
    out: &rt_checkpoint::Output,
    name: &str,
    steps: u32,
) -> Outcome<(u32, Saver<u32>)> {
    let (mut step, mut saver) = attempt.run.resume(name, || 0_u32)?;
    while step < steps {
        step += 1;
        writeln!(out, "{name} {step}")?;
        attempt.pass(&mut saver, &step)?;
    }
    Ok((step, saver))
}

#[test]
fn stages_in_turn_write_nothing_twice_however_each_ends() {
    let text = survives(|attempt| {
        let out = attempt.run.output(attempt.path("out"))?;
        writeln!(out, "title")?;
        let (last, saver) = count(attempt, &out, "finished", 3)?;
        writeln!(out, "before its end")?;
        saver.finish(&last);
        writeln!(out, "after its end")?;
        attempt.rest()?;
        writeln!(out, "after a long call")?;
        count(attempt, &out, "dropped", 3)?;
        writeln!(out, "between")?;
        count(attempt, &out, "discarded", 3)?.1.discard();
        let _shadowed = count(attempt, &out, "shadowed", 3)?;
        writeln!(out, "between")?;
        count(attempt, &out, "last", 3)?;
        Ok(writeln!(out, "end")?)
    });
    assert_eq!(text.lines().count(), 5 * 3 + 7);
}

#[test]
fn a_sweep_with_a_state_of_its_own_resumes_within_a_solve() {
    let text = survives(|attempt| {
        let out = attempt.run.gzip_output(attempt.path("out"))?;
        let (mut case, mut sweep) = attempt.run.resume("sweep", || 0_u32)?;
        while case < 6 {
            // Some solves have nothing to do, and each is ended in its own way.
            let (last, solve) = count(attempt, &out, "solve", case % 4)?;
            let _still_live = if case % 2 == 0 {
                Some(solve)
            } else {
                solve.finish(&last);
                None
            };
            writeln!(out, "case {case}")?;
            case += 1;
            attempt.pass(&mut sweep, &case)?;
        }
        Ok(())
    });
    assert_eq!(text.lines().count(), 6 + 7);
}

#[test]
fn a_resumed_sweep_does_no_earlier_case_again() {
    let program = |attempt: &Attempt<'_>| {
        let out = attempt.run.output(attempt.path("out"))?;
        let (mut case, mut sweep) = attempt.run.resume("sweep", || 0_u32)?;
        while case < 3 {
            count(attempt, &out, "solve", 5)?;
            case += 1;
            attempt.pass(&mut sweep, &case)?;
        }
        Ok(())
    };
    let dir = lab();
    assert_eq!(attempt(program, dir.path(), 8, 8), None);
    assert_eq!(attempt(program, dir.path(), 0, 0), Some(18 - 8));
}

#[test]
fn states_that_are_all_resumed_at_the_top_are_used_in_turn() {
    survives(|attempt| {
        let out = attempt.run.output(attempt.path("out"))?;
        let (mut one, mut first) = attempt.run.resume("first", || 0_u32)?;
        let (mut two, mut second) = attempt.run.resume("second", || 0_u32)?;
        while one < 4 {
            one += 1;
            writeln!(out, "first {one}")?;
            attempt.pass(&mut first, &one)?;
        }
        first.finish(&one);
        while two < 4 {
            two += 1;
            writeln!(out, "second {two}")?;
            attempt.pass(&mut second, &two)?;
        }
        Ok(())
    });
}

#[test]
fn each_stage_reads_its_own_part_of_an_input() {
    let text = survives(|attempt| {
        let (mut input, out) =
            (attempt.run.input(attempt.path("in.txt"))?, attempt.run.output(attempt.path("out"))?);
        let mut line = String::new();
        for name in ["finished", "dropped", "last"] {
            line.clear();
            input.read_line(&mut line)?;
            let (mut step, mut saver) = attempt.run.resume(name, || 0_u32)?;
            while step < 3 {
                let mut row = String::new();
                input.read_line(&mut row)?;
                write!(out, "{} {row}", line.trim())?;
                step += 1;
                attempt.pass(&mut saver, &step)?;
            }
            if name == "finished" {
                saver.finish(&step);
                attempt.rest()?;
            }
        }
        Ok(())
    });
    assert!(text.starts_with("title 1\n") && text.ends_with("4 7\n8 9\n8 10\n8 11\n"), "{text}");
}

#[test]
fn a_header_takes_no_row_of_a_resumed_input_however_it_is_read() {
    fn copy(
        attempt: &Attempt<'_>,
        lines: impl Iterator<Item = Outcome<String>>,
        mut saver: Saver<()>,
    ) -> Outcome {
        let out = attempt.run.output(attempt.path("out"))?;
        for line in lines {
            writeln!(out, "{}", line?)?;
            attempt.pass(&mut saver, &())?;
        }
        Ok(())
    }
    let numbered = survives(|attempt| {
        let ((), saver) = attempt.run.resume("main", || ())?;
        let lines = attempt.run.input(attempt.path("in.txt"))?.lines().skip(1).take(5).enumerate();
        copy(attempt, lines.map(|(index, line)| Ok(format!("{index}:{}", line?))), saver)
    });
    assert_eq!(numbered, "0:1\n1:2\n2:3\n3:4\n4:5\n");
    let by_hand = survives(|attempt| {
        let ((), saver) = attempt.run.resume("main", || ())?;
        let mut lines = attempt.run.input(attempt.path("in.txt"))?.lines();
        let title = lines.next().ok_or("it is empty")??;
        copy(attempt, lines.map(|line| Ok(format!("{title} {}", line?))), saver)
    });
    let asked_for = survives(|attempt| {
        let ((), saver) = attempt.run.resume("main", || ())?;
        let mut input = attempt.run.input(attempt.path("in.txt"))?;
        let title = input.header()?;
        copy(attempt, input.lines().map(|line| Ok(format!("{title} {}", line?))), saver)
    });
    assert!(by_hand == asked_for && by_hand.ends_with("title 12\n"));
}

#[test]
fn files_that_are_opened_and_closed_before_the_loop_are_as_in_the_first_run() {
    let text = survives(|attempt| {
        let (mut step, mut saver) = attempt.run.resume("main", || 0_u32)?;
        let lines = attempt.run.input(attempt.path("in.txt"))?.lines().count();
        writeln!(attempt.run.output(attempt.path("out"))?, "{lines} lines from step {step}")?;
        while step < 3 {
            step += 1;
            assert_eq!(lines, 13);
            attempt.pass(&mut saver, &step)?;
        }
        Ok(())
    });
    assert_eq!(text, "13 lines from step 0\n");
}

#[test]
fn a_table_is_read_and_written_with_one_header_and_every_row() {
    #[derive(Serialize, Deserialize)]
    struct Row {
        number: u32,
        name: String,
    }
    let text = survives(|attempt| {
        let ((), mut saver) = attempt.run.resume("main", || ())?;
        let table = attempt.run.gzip_output(attempt.path("out"))?.csv();
        for row in attempt.run.input(attempt.path("in.csv"))?.csv::<Row>() {
            table.serialize(row?)?;
            attempt.pass(&mut saver, &())?;
        }
        Ok(())
    });
    assert_eq!(text, fs::read_to_string(lab().path().join("in.csv")).unwrap().replace('\r', ""));
}

#[test]
fn a_header_that_is_written_in_each_run_is_in_the_file_once() {
    let program = |attempt: &Attempt<'_>| {
        let (mut step, mut saver) = attempt.run.resume("main", || 0_u32)?;
        let out = attempt.run.output(attempt.path("out"))?;
        writeln!(out, "step,square")?;
        while step < 20 {
            step += 1;
            writeln!(out, "{step},{}", step * step)?;
            attempt.pass(&mut saver, &step)?;
        }
        Ok(())
    };
    let dir = lab();
    assert_eq!([10, 1, 0].map(|at| attempt(program, dir.path(), at, at)), [None, None, Some(9)]);
    assert_eq!(
        (output(dir.path()).matches("step").count(), output(dir.path()).lines().count()),
        (1, 21)
    );
}

#[test]
fn a_stage_that_had_finished_goes_on_if_more_steps_are_asked_for() {
    let dir = lab();
    for steps in [3, 4, 9, 9] {
        let run = Run::start(dir.path().join("run"), Mode::Serial);
        let attempt =
            Attempt { run, dir: dir.path(), saves_at: 0, fails_at: 0, passed: Cell::new(0) };
        let out = attempt.run.output(attempt.path("out")).unwrap();
        let (last, saver) = count(&attempt, &out, "step", steps).unwrap();
        drop(out);
        saver.finish(&last);
        attempt.run.alarm().stop(Reason::Signal);
        until(|| attempt.run.stopped().is_some());
        assert!(attempt.run.is_stopped_in_passing());
        assert_eq!(
            output(dir.path()),
            (1..=steps).map(|step| format!("step {step}\n")).collect::<String>()
        );
    }
}

#[test]
fn what_a_thread_writes_after_its_stage_is_there_once_wherever_another_saves() {
    for saves_after in 0..=2 {
        let dir = lab();
        for is_first in [true, false] {
            let run = Run::start(dir.path().join("run"), Mode::Serial);
            let out = run.output(dir.path().join("out")).unwrap();
            let (state, mut main) = run.resume("main", || 0_u8).unwrap();
            let (tell, told) = std::sync::mpsc::sync_channel(0);
            thread::scope(|scope| {
                scope.spawn(|| {
                    run.resume("worker", || 0_u8).unwrap().1.finish(&1);
                    for line in 0..=2 {
                        (0..2 * u32::from(line == saves_after))
                            .for_each(|_| tell.send(()).unwrap());
                        writeln!(out, "line {line}").unwrap();
                    }
                });
                told.recv().unwrap();
                if is_first {
                    main.checkpoint(&state).unwrap();
                }
                told.recv().unwrap();
            });
        }
        assert_eq!(output(dir.path()), "line 0\nline 1\nline 2\n");
    }
}

#[test]
fn a_stage_within_a_wait_of_another_is_waited_for() {
    let dir = lab();
    let run = Run::start(&dir, Mode::Serial);
    let ((), mut outer) = run.resume("outer", || ()).unwrap();
    let inner = || {
        let (_, mut inner) = run.resume("inner", || 0_u8).unwrap();
        inner.safepoint(&1).unwrap();
        run.alarm().stop(Reason::Signal);
        // Several times as long as the checkpointer takes to notice.
        thread::sleep(Duration::from_millis(200));
        inner.safepoint(&2).unwrap_err();
    };
    outer.blocking(&(), inner).unwrap_err();
    drop((outer, run));
    let run = Run::start(&dir, Mode::Serial);
    let _outer = run.resume("outer", || ()).unwrap();
    assert_eq!(run.resume("inner", || 0_u8).unwrap().0, 2);
}

#[test]
fn two_states_whose_safe_points_alternate_on_one_thread_are_refused() {
    let dir = lab();
    let run = Run::start(&dir, Mode::Serial);
    let [mut x, mut v] = ["x", "v"].map(|name| run.resume(name, || 0_u8).unwrap().1);
    x.safepoint(&1).unwrap();
    v.safepoint(&1).unwrap_err();
    assert!(run.stopped().unwrap().unwrap_err().to_string().contains(r#""x" and of "v" in turn"#));
}

#[test]
fn a_program_that_never_comes_back_to_its_saved_stage_does_not_pass_for_whole() {
    let dir = lab();
    let program = |attempt: &Attempt<'_>| {
        count(attempt, &attempt.run.output(attempt.path("out"))?, "main", 5).map(drop)
    };
    attempt(program, dir.path(), 2, 2);
    let run = Run::start(dir.path().join("run"), Mode::Serial);
    writeln!(run.output(dir.path().join("out")).unwrap(), "other work").unwrap();
    assert!(run.complete_outputs().unwrap_err().to_string().contains(r#"not resumed "main""#));
}

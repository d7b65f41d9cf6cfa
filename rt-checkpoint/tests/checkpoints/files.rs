//! Files that go back with the state.

use std::fs;

use rt_checkpoint::{Error, Mode};
use tempfile::tempdir;

use crate::support::{MODES, Run};

#[test]
fn a_copy_that_is_cut_off_again_and_again_has_no_doubled_or_missing_line() {
    let dir = tempdir().unwrap();
    let (from, to) = (dir.path().join("in.txt"), dir.path().join("out.txt"));
    let text: String = (0..3000).map(|line| format!("line {line}\n")).collect();
    fs::write(&from, &text).unwrap();
    fs::write(&to, "what an earlier job left").unwrap();

    let mut attempts = 0;
    for mode in MODES.into_iter().cycle() {
        attempts += 1;
        let run = Run::start(dir.path().join("run"), mode);
        let (mut lines, mut saver) = run.resume("main", || 0_u32).unwrap();
        let (input, output) = (run.input(&from).unwrap(), run.output(&to).unwrap());
        if output.is_fresh() {
            writeln!(output, "header").unwrap();
        }
        // Each attempt writes 200 lines past its checkpoint.
        let start = lines;
        for line in Iterator::take(input.lines(), 700) {
            writeln!(output, "{}", line.unwrap()).unwrap();
            lines += 1;
            if lines == start + 500 {
                saver.checkpoint(&lines).unwrap();
            }
        }
        if lines == 3000 {
            break;
        }
    }
    assert_eq!((attempts, fs::read_to_string(&to).unwrap()), (6, format!("header\n{text}")));
}

#[test]
fn a_file_that_was_closed_before_the_checkpoint_stays_whole() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("first-phase.txt");
    for _ in 0..3 {
        let run = Run::start(&dir, Mode::Copy);
        let (state, mut saver) = run.resume("main", || 0_u8).unwrap();
        let output = run.output(&path).unwrap();
        if output.is_fresh() {
            output.write_all(b"done").unwrap();
        }
        drop(output);
        assert!(matches!(run.output(&path), Err(Error::OpenedTwice { .. })));
        saver.checkpoint(&state).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"done");
    }
}

#[test]
fn a_file_that_has_changed_is_refused_and_left_as_it_is() {
    let dir = tempdir().unwrap();
    let (from, to) = (dir.path().join("in"), dir.path().join("out"));
    fs::write(&from, "abcdef").unwrap();
    let run = Run::start(&dir, Mode::Serial);
    let (state, mut saver) = run.resume("main", || 0_u8).unwrap();
    let mut input = run.input(&from).unwrap();
    input.read_exact(&mut [0; 3]).unwrap();
    run.output(&to).unwrap().write_all(b"abc").unwrap();
    saver.checkpoint(&state).unwrap();
    drop((input, saver, run));

    let run = Run::start(&dir, Mode::Serial);
    for other in ["ab", "aXcdef"] {
        fs::write(&from, other).unwrap();
        fs::write(&to, other).unwrap();
        assert!(matches!(run.input(&from), Err(Error::FileChanged { .. })));
        assert!(matches!(run.output(&to), Err(Error::FileChanged { .. })));
        assert_eq!(fs::read_to_string(&to).unwrap(), other);
    }
    fs::write(&from, "abcdef and more").unwrap();
    assert_eq!(run.input(&from).unwrap().position(), 3);
    assert!(
        run.output("/dev/null").is_err_and(|error| error.to_string().contains("no regular file"))
    );
}

#[test]
fn an_input_is_never_emptied_as_an_output_under_another_name() {
    let dir = tempdir().unwrap();
    let [read, declared, link] = ["read", "declared", "link"].map(|name| dir.path().join(name));
    let run = Run::start(&dir, Mode::Serial);
    for path in [&read, &declared] {
        fs::write(path, "precious").unwrap();
    }
    run.input(&read).unwrap();
    run.protect(&declared).unwrap();
    for path in [&read, &declared] {
        fs::hard_link(path, &link).unwrap();
        assert!(run.output(&link).is_err_and(|error| error.to_string().contains("already uses")));
        assert_eq!(fs::read(path).unwrap(), b"precious");
        fs::remove_file(&link).unwrap();
    }
}

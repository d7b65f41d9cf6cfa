//! Standard error: on a terminal, elsewhere, and when it is closed, full or locked.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::Signal::{SIGPIPE, SIGTERM};
use nix::sys::signal::{SigHandler, signal};

use crate::progress::reporter;
use crate::rig::subject::worker;
use crate::rig::{Capture, Lab, Launch, cases, eventually};

/// A policy that has the monitor write a line at once, and then ask for a checkpoint.
const TALKATIVE: &str = "rules: [{ when: { resource: memory, above: 1B }, do: [log, checkpoint] }]";

/// Dies of a broken pipe, as programs that are meant for `| head` do.
fn sensitive() -> ExitCode {
    // SAFETY: the default action runs no code.
    unsafe { signal(SIGPIPE, SigHandler::SigDfl) }.unwrap();
    worker()
}

fn locker() -> ExitCode {
    let _held = io::stderr().lock();
    worker()
}

/// A real terminal of 80 columns, and a model of what it shows.
struct Terminal {
    keyboard: File,
    output: Capture,
}

impl Terminal {
    /// Makes it the subject's standard output and error, and its controlling terminal.
    fn attach(launch: &mut Launch<'_>) -> Self {
        let master: PtyMaster =
            posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let open = || {
            let path = ptsname_r(&master).unwrap();
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
        };
        launch.command.stdout(open()).stderr(open());
        // SAFETY: both calls are async-signal-safe, and the request takes no pointer.
        unsafe {
            launch.command.pre_exec(|| {
                nix::unistd::setsid()?;
                Ok(nix::errno::Errno::result(libc::ioctl(2, libc::TIOCSCTTY, 0)).map(drop)?)
            })
        };
        let keyboard = File::from(std::os::fd::OwnedFd::from(master));
        Self { output: Capture::new(keyboard.try_clone().ok()), keyboard }
    }

    fn rows(&self) -> Vec<String> {
        let mut model = vt100::Parser::new(100, 80, 0);
        model.process(self.output.text().as_bytes());
        let rows = model.screen().rows(0, 80).map(|row| row.trim_end().to_owned());
        rows.filter(|row| !row.is_empty()).collect()
    }

    #[track_caller]
    fn shows(&self, is_wanted: impl Fn(&[String]) -> bool) {
        eventually(|| is_wanted(&self.rows()).then_some(()))
            .unwrap_or_else(|| panic!("{:#?}", self.rows()));
    }
}

fn is_bar(row: &str) -> bool {
    row.starts_with("qoe: [")
}

fn a_terminal_gets_a_bar_that_leaves_the_programs_lines_whole() {
    let lab = Lab::new();
    let mut launch = lab.subject(reporter).env("TERM", "xterm");
    let mut terminal = Terminal::attach(&mut launch);
    let mut run = launch.start();
    terminal.shows(|rows| rows.last().is_some_and(|row| is_bar(row)));
    run.tell("add 250");
    terminal.shows(|rows| {
        rows.last().is_some_and(|row| row.starts_with("qoe: [======>   ") && row.contains("] 25."))
    });
    let rows = terminal.rows();
    assert_eq!(rows.iter().filter(|row| !is_bar(row)).collect::<Vec<_>>(), ["from 0", "added"]);
    assert!(rows.len() <= 5, "{rows:#?}");

    terminal.keyboard.write_all(b"\x03").unwrap();
    run.wait().died_of(nix::sys::signal::SIGINT);
    terminal.shows(|rows| rows.iter().any(|row| row.starts_with("qoe: stopped because SIGINT")));
    assert!(!is_bar(terminal.rows().last().unwrap()));
}

fn the_bar_is_gone_when_the_results_come() {
    let lab = Lab::new();
    let mut launch = lab.subject(reporter).env("TERM", "xterm");
    let terminal = Terminal::attach(&mut launch);
    let mut run = launch.start();
    run.tell("add 999");
    run.tell("add 1");
    run.samples(2);
    run.tell("add 0");
    run.finish().exited(0);
    terminal.shows(|rows| {
        rows.ends_with(&["added".to_owned(), "added".to_owned()])
            && rows.iter().filter(|row| !is_bar(row)).count() == 4
    });
}

fn elsewhere_progress_comes_in_occasional_plain_lines() {
    let (piped, dumb) = (Lab::new(), Lab::new());
    let mut launch = dumb.subject(reporter).env("TERM", "dumb");
    let terminal = Terminal::attach(&mut launch);
    let (mut run, _other) =
        (piped.subject(reporter).env("TERM", "xterm").working(), launch.start());
    run.says("left\n");
    run.samples(1);
    let text = run.finish().exited(0).stderr;
    assert!(text.matches("% (").count() < 3 && !text.contains(['\r', '\x1b']), "{text:?}");
    terminal.shows(|rows| rows.iter().any(|row| row.starts_with("qoe: 0.")));
    assert!(!terminal.rows().iter().any(|row| is_bar(row)));
}

fn a_closed_standard_error_ends_nothing() {
    let lab = Lab::with_policy(TALKATIVE);
    let mut broken = lab.subject(sensitive);
    broken.command.stderr(io::pipe().unwrap().1);
    let mut closed = lab.subject(sensitive);
    // SAFETY: `close` is async-signal-safe, and nothing in the child uses the descriptor before `exec`.
    unsafe { closed.command.pre_exec(|| Ok(nix::errno::Errno::result(libc::close(2)).map(drop)?)) };
    for (earlier, launch) in [broken, closed].into_iter().enumerate() {
        let mut run = launch.working();
        run.event("checkpoint", 2 * earlier + 1);
        run.end_with(SIGTERM).exited(75);
    }
}

fn a_reader_that_has_paused_holds_nothing_up_and_misses_nothing() {
    let lab = Lab::with_policy(TALKATIVE);
    let (mut reader, mut writer) = io::pipe().unwrap();
    let mut filling = vec![0; fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap() as usize];
    writer.write_all(&filling).unwrap();
    let launch = || {
        let mut launch = lab.subject(worker);
        launch.command.stderr(writer.try_clone().unwrap());
        launch
    };
    launch().working().end_with(SIGTERM).exited(75);
    let (before, mut run) = (lab.events("rule").len(), launch().working());
    run.event("rule", before + 2);
    reader.read_exact(&mut filling).unwrap();
    let rest = Capture::new(Some(reader));
    run.until("the lines", |_| (rest.text().lines().count() >= 3).then_some(()));
    assert!(rest.text().starts_with("qoe: resumed"), "{}", rest.text());
}

fn a_program_may_keep_the_lock_on_standard_error() {
    let lab = Lab::with_policy(TALKATIVE);
    let mut run = lab.subject(locker).working();
    run.says("memory");
    run.end_with(SIGTERM).exited(75);
}

cases! {
    subjects: [sensitive, locker],
    tests: [
        elsewhere_progress_comes_in_occasional_plain_lines,
        a_terminal_gets_a_bar_that_leaves_the_programs_lines_whole,
        the_bar_is_gone_when_the_results_come,
        a_closed_standard_error_ends_nothing,
        a_reader_that_has_paused_holds_nothing_up_and_misses_nothing,
        a_program_may_keep_the_lock_on_standard_error,
    ],
}

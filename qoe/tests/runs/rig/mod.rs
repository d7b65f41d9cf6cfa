//! What the tests share: a [`Lab`] starts a subject, and a [`Run`] talks to it.

mod allocator;
mod lab;
mod run;
pub(crate) mod subject;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};

pub(crate) use self::lab::{Lab, Launch};
pub(crate) use self::run::{Capture, Ended, Run};

/// Names the subject that this process is to be.
const SUBJECT: &str = "TEST_SUBJECT";

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The tests mostly wait for their subjects, so more of them run at once than there are cores.
const AT_ONCE: usize = 6;

type Subject = fn() -> ExitCode;

pub(crate) struct Cases {
    pub(crate) subjects: Vec<(&'static str, Subject)>,
    pub(crate) tests: Vec<(&'static str, fn())>,
}

/// Lists a module's subjects, which are `fn() -> ExitCode`, and its tests, which are `fn()`.
macro_rules! cases {
    (subjects: [$($subject:ident),* $(,)?], tests: [$($test:ident),* $(,)?] $(,)?) => {
        pub(crate) fn cases() -> $crate::rig::Cases {
            $crate::rig::Cases {
                subjects: vec![$((std::any::type_name_of_val(&$subject), $subject)),*],
                tests: vec![$((std::any::type_name_of_val(&$test), $test)),*],
            }
        }
    };
}
pub(crate) use cases;

pub(crate) fn main(modules: &[fn() -> Cases]) -> ExitCode {
    let modules = modules.iter().map(|cases| cases());
    if let Ok(wanted) = std::env::var(SUBJECT) {
        let mut subjects = modules.flat_map(|cases| cases.subjects);
        let found = subjects.find(|&(name, _)| name == wanted);
        return found.unwrap_or_else(|| panic!("no `cases!` lists the subject {wanted}")).1();
    }
    let trials = modules.flat_map(|cases| cases.tests).map(|(name, test)| {
        Trial::test(name.trim_start_matches("runs::"), move || {
            test();
            Ok(())
        })
    });
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

/// Asks `probe` until it gives something, or gives `None` once a test would have to fail.
pub(crate) fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match probe() {
            None if start.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(5)),
            found => return found,
        }
    }
}

/// Says that a test cannot run on this machine. In CI, that is a failure.
pub(crate) fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test cannot run: {why}");
    eprintln!("skipped: {why}");
}

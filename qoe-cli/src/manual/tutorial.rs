//! Types the tutorial into a shell.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::markdown::Page;
use super::shell::{self, Step};
use super::{Desk, checkout};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// Built for tests, the program would need a quarter of an hour for this, so no run of it ends by itself.
const LONG: &str = "target/release/heat 1000000";
/// What the reader verifies, and what takes about as long when it is built for tests. The shell's input is
/// a pipe here, which `qoe verify` would read to its end.
const VERIFIED: [&str; 2] = ["heat 20000", "heat 300 < /dev/null"];

#[test]
fn the_tutorial_does_what_it_says() {
    let Some(desk) = Desk::new() else { return };
    let mut terminal = Terminal::open(&desk);
    let (mut short, mut answers) = (None, Vec::new());
    for block in Page::read("docs/tutorial.md").blocks {
        match &*block.kind {
            // Cargo has built this very program. `.ci` installs the command, and builds a crate outside.
            "rust,no_run" => {
                let source = fs::read_to_string(checkout().join("qoe/examples/heat.rs")).unwrap();
                assert_eq!(block.text, source);
                desk.link("target/release/heat", &desk.built.join("examples/heat"));
            }
            "yaml" => desk.write("policy.yaml", &block.text),
            "console" => {
                for mut step in shell::steps(&block).unwrap() {
                    let is_to_the_end = step.shown.iter().any(|line| line.starts_with("mean: "));
                    if is_to_the_end {
                        // A few steps more than have been made, from the checkpoint of the long problem.
                        let steps = *short.get_or_insert_with(|| terminal.done().unwrap() + 10.0);
                        let command = format!("QOE_RESUME=force target/release/heat {steps}");
                        step.typed = step.typed.replace(LONG, &command);
                    }
                    step.typed = step.typed.replace(VERIFIED[0], VERIFIED[1]);
                    let printed = terminal.enter(&step);
                    let answer = printed.lines().find(|line| line.starts_with("mean: "));
                    answers.extend(answer.map(|it| (it.to_owned(), printed.contains("resumed"))));
                }
            }
            _ => {}
        }
    }
    let [(resumed, true), (undisturbed, false)] = &answers[..] else { panic!("{answers:?}") };
    assert_eq!(resumed, undisturbed);
    assert!(desk.path("rod/report.html").exists());
}

struct Terminal<'a> {
    desk: &'a Desk,
    bash: Child,
}

impl<'a> Terminal<'a> {
    fn open(desk: &'a Desk) -> Self {
        let screen = File::options().create(true).append(true).open(desk.path("screen")).unwrap();
        // Tests that a script runs in the background ignore SIGINT, and so would their children.
        let mut command = desk.command("env");
        command.args(["--default-signal=INT", "bash"]).process_group(0).stdin(Stdio::piped());
        let bash = command.stdout(screen.try_clone().unwrap()).stderr(screen).spawn().unwrap();
        let mut terminal = Self { desk, bash };
        terminal.send("trap : INT");
        terminal
    }

    /// Gives what the line has printed, which has to be what the tutorial shows, but for its figures.
    fn enter(&mut self, Step { typed, shown }: &Step) -> String {
        self.desk.write("screen", "");
        let is_interrupted = shown.iter().any(|line| line.starts_with("^C"));
        let before = self.done().unwrap_or_default();
        // A reader is slower than the kernel, and types on only when the killed program has gone.
        let settle = if typed.starts_with("kill ") { "; wait $! || :" } else { "" };
        self.send(&format!("{typed}{settle}\necho \"[status $?]\""));
        if is_interrupted || typed.ends_with('&') {
            self.wait_until(typed, || {
                let status = self.desk.json(&["status", "rod", "--json"]).unwrap_or_default();
                status["can_save"] == true
                    && status["state"] == "running"
                    && status["done"].as_f64() > Some(before)
            });
        }
        if is_interrupted {
            killpg(self.group(), Signal::SIGINT).unwrap();
        }
        self.wait_until(typed, || self.screen().contains("[status "));

        let screen = self.screen();
        let status = if is_interrupted { "[status 130]" } else { "[status 0]" };
        assert!(screen.contains(status), "{typed}\n{screen}");
        for line in shown.iter().filter(|line| *line != "…") {
            let mut words = Vec::from_iter(line.trim_start_matches("^C").split_whitespace());
            let figure = words.iter().skip(1).position(|word| word.contains(char::is_numeric));
            words.truncate(figure.map_or(words.len(), |index| index + 1));
            let is_it = |line: &str| Vec::from_iter(line.split_whitespace()).starts_with(&words);
            assert!(screen.lines().any(is_it), "{typed}\nprints no {line:?} in\n{screen}");
        }
        screen
    }

    /// The steps that the program has made.
    fn done(&self) -> Option<f64> {
        self.desk.json(&["status", "rod", "--json"]).ok()?["done"].as_f64()
    }

    fn send(&mut self, line: &str) {
        writeln!(self.bash.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn screen(&self) -> String {
        fs::read_to_string(self.desk.path("screen")).unwrap()
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.bash.id().try_into().unwrap())
    }

    fn wait_until(&self, typed: &str, holds: impl Fn() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < PATIENCE, "it hangs: {typed}\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        _ = killpg(self.group(), Signal::SIGKILL);
        _ = self.bash.wait();
    }
}

//! Programs in C, beside the same without qoe, beside Rust's `Array`, and beside `fwrite`.
//!
//! It needs a C compiler with OpenMP, 4 GiB of memory, and 8 GiB beneath `TMPDIR` on a real disk.

mod array;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use benches::{Contest, Nanos, Row, Suite, time};
use rt_core::Bytes;
use serde_json::Value;
use tempfile::TempDir;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/foreign");
const QOE_C: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../qoe-c");

/// The one argument with which this program is the peer in Rust.
const AS_ARRAY: &str = "as-array";

fn main() {
    if std::env::args().nth(1).as_deref() == Some(AS_ARRAY) {
        array::run();
    }
    let (mut suite, shop) = (Suite::from_args(), Shop::new());
    idle(&mut suite, &shop);
    stencil(&mut suite, &shop);
    saves(&mut suite, &shop, "copy");
    saves(&mut suite, &shop, "fork");
    restores(&mut suite, &shop);
    ranks(&mut suite, &shop);
    suite.finish();
}

/// A folder in which the programs are built, each with a folder of its own to run in.
struct Shop(TempDir);

impl Shop {
    fn new() -> Self {
        let built = benches::build(&["--lib", "--bin", "foreign"]);
        let shop = Self(tempfile::tempdir().expect("a folder"));
        let library = Path::new(&built).with_file_name("libqoe_c.so");
        fs::copy(library, shop.0.path().join("libqoe.so.0")).expect("it has been built");
        shop
    }

    /// `options` come before the library.
    fn compile(&self, name: &str, options: &[&str]) -> PathBuf {
        let mut compiler = Command::new("cc");
        compiler.current_dir(&self.0).args(["-O3", "-o", name]).args(options);
        compiler.args([
            &format!("-I{QOE_C}/include"),
            "-Wl,--as-needed,-rpath,$ORIGIN",
            "libqoe.so.0",
        ]);
        assert!(compiler.status().expect("a C compiler").success());
        self.0.path().join(name)
    }

    fn command(&self, folder: &str, program: &Path, arguments: &[&str]) -> Command {
        let (folder, mut command) = (self.0.path().join(folder), Command::new(program));
        fs::create_dir_all(&folder).expect("a folder");
        command.args(arguments).current_dir(folder).env("QOE_DIR", "run").env_remove("QOE_POLICY");
        command
    }

    /// The commands of C, of Rust, and of C by hand. The first and the last have these actions.
    fn large(&self, [in_c, by_hand]: [&str; 2]) -> [Command; 3] {
        let program = self.compile("large", &[&format!("{HERE}/large.c")]);
        [
            self.command("in-c", &program, &[in_c, "1"]),
            self.command("in-rust", &std::env::current_exe().expect("a path"), &[AS_ARRAY]),
            self.command("by-hand", &program, &[by_hand, "1"]),
        ]
    }

    /// The same three, started afresh.
    fn savers(&self, mode: &str) -> [Saving; 3] {
        let policy = self.0.path().join("policy.yaml");
        fs::write(&policy, format!("checkpoint: {{ mode: {mode}, every: never }}"))
            .expect("a file");
        for folder in ["in-c", "in-rust"] {
            _ = fs::remove_dir_all(self.0.path().join(folder));
        }
        let [c, rust, hand] = self.large(["save", "fwrite"]);
        [(c, true), (rust, true), (hand, false)].map(|(mut command, has_log)| {
            command.env("QOE_POLICY", &policy);
            Saving::start(command, has_log)
        })
    }
}

/// The numbers that it prints.
fn figures(command: &mut Command) -> Vec<f64> {
    let output = command.output().expect("it starts");
    let printed = String::from_utf8_lossy(&output.stdout);
    let figures = Vec::from_iter(printed.split_whitespace().filter_map(|it| it.parse().ok()));
    assert!(!figures.is_empty(), "{output:?}");
    figures
}

fn idle(suite: &mut Suite, shop: &Shop) {
    let case = "an idle safe point";
    if !suite.wants(case) {
        return;
    }
    shop.compile("libempty.so", &["-shared", "-fPIC", &format!("{HERE}/empty.c")]);
    let program = shop.compile("idle", &[&format!("{HERE}/idle.c"), "libempty.so"]);
    let call = |arguments| Nanos(figures(&mut shop.command("calls", &program, arguments))[0]);
    let times = Contest::new()
        .enter("qoe_safepoint", || call(&[]))
        .enter("an empty call", || call(&["empty"]))
        .run(15);
    suite.report(Row::ratio(case, &times["qoe_safepoint"], &times["an empty call"]).at_most(1.5));
}

fn stencil(suite: &mut Suite, shop: &Shop) {
    let case = "the stencil, from its start to its exit";
    if !suite.wants(case) {
        return;
    }
    let source = format!("{QOE_C}/examples/stencil.c");
    let with = shop.compile("with", &["-fopenmp", &source]);
    let without = shop.compile("without", &["-fopenmp", &format!("-I{HERE}/without"), &source]);
    let run = |program| time(|| figures(&mut shop.command("stencils", program, &[])));
    let times =
        Contest::new().enter("with qoe", || run(&with)).enter("without", || run(&without)).run(11);
    suite.report(Row::ratio(case, &times["with qoe"], &times["without"]).at_most(1.01));
}

/// A program that saves whenever it is told to.
struct Saving {
    child: Child,
    log: Option<PathBuf>,
}

impl Saving {
    fn start(mut command: Command, has_log: bool) -> Self {
        let log =
            command.get_current_dir().filter(|_| has_log).map(|it| it.join("run/events.jsonl"));
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("it starts");
        Self { child, log }
    }

    fn checkpoints(&self) -> Vec<Value> {
        let log = self.log.iter().flat_map(fs::read_to_string).collect::<String>();
        let events = log.lines().flat_map(serde_json::from_str::<Value>);
        events.filter(|event| event["event"] == "checkpoint").collect()
    }

    /// The pause, and the time until durable.
    fn save(&mut self) -> (Duration, Duration) {
        let (before, mut line) = (self.checkpoints().len(), String::new());
        writeln!(self.child.stdin.as_mut().expect("a pipe")).expect("it listens");
        let mut printed = BufReader::new(self.child.stdout.as_mut().expect("a pipe"));
        printed.read_line(&mut line).expect("it answers");
        let pause = line.trim().parse().expect("seconds");
        let durable = loop {
            // After the commit, it is still removing the generation that is now too old.
            std::thread::sleep(Duration::from_millis(300));
            match self.checkpoints().get(before) {
                Some(event) => break event["durable_after_s"].as_f64().expect("seconds"),
                None if self.log.is_none() => break pause,
                None => {}
            }
        };
        (Duration::from_secs_f64(pause), Duration::from_secs_f64(durable))
    }
}

impl Drop for Saving {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().expect("it ends");
    }
}

/// The pause and the time until durable, when the whole array has been written to.
fn saves(suite: &mut Suite, shop: &Shop, mode: &str) {
    let case = format!("1 GiB from malloc, saved by {mode}");
    if !suite.wants(&case) {
        return;
    }
    let [mut c, mut rust, mut hand] = shop.savers(mode);
    let saves = Contest::new()
        .enter("C", || c.save())
        .enter("Array", || rust.save())
        .enter("fwrite and fsync", || hand.save())
        .warm_up()
        .run(7);
    for (what, times) in [("pause", saves.map(|it| it.0)), ("until durable", saves.map(|it| it.1))]
    {
        let case = format!("{case}: {what}");
        suite.report(Row::ratio(&case, &times["C"], &times["Array"]).at_most(1.25));
        suite.report(Row::ratio(&case, &times["C"], &times["fwrite and fsync"]));
    }
}

fn restores(suite: &mut Suite, shop: &Shop) {
    let case = "1 GiB from malloc, restored";
    if !suite.wants(case) {
        return;
    }
    // As a job leaves them, there are two generations.
    for mut saver in shop.savers("serial") {
        saver.save();
        saver.save();
    }
    let [mut c, mut rust, mut hand] = shop.large(["restore", "fread"]);
    let restores = Contest::new()
        .enter("C", || figures(&mut c))
        .enter("Array", || figures(&mut rust))
        .enter("fread, from the page cache", || figures(&mut hand))
        .warm_up()
        .run(11);
    let times = restores.map(|it| Duration::from_secs_f64(it[0]));
    suite.report(Row::ratio(case, &times["C"], &times["Array"]).at_most(1.25));
    suite.report(Row::ratio(case, &times["C"], &times["fread, from the page cache"]));
    let most = restores["C"].values().iter().map(|it| Bytes::new(it[1] as u64 * 1024)).max();
    let memory = Row::figure(format!("{case}: memory beyond the region"), most.expect("a round"));
    suite.report(memory.at_most(Bytes::mib(64).get() as f64));
}

fn ranks(suite: &mut Suite, shop: &Shop) {
    let case = "1 GiB that 4 ranks have saved";
    if !suite.wants(case) {
        return;
    }
    let program = shop.compile("large", &[&format!("{HERE}/large.c")]);
    let command = |action, ranks| shop.command("ranks", &program, &[action, ranks]);
    assert!(command("save", "4").status().expect("it starts").success());
    let restore = |ranks| Duration::from_secs_f64(figures(&mut command("restore", ranks))[0]);
    let times = Contest::new()
        .enter("restored by 3", || restore("3"))
        .enter("by 4", || restore("4"))
        .warm_up()
        .run(11);
    suite.report(Row::ratio(case, &times["restored by 3"], &times["by 4"]).at_most(1.5));
}

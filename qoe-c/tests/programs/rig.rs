//! Builds a subject ([`Subject`]), and runs it in a folder of its own ([`Lab`]).

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// What a shell shows for SIGKILL.
pub(crate) const KILLED: i32 = 137;

/// A path from the crate's folder, unless it is absolute.
pub(crate) fn source(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).display().to_string()
}

/// The sums of the steps from 1 to 40, in lines that `row` makes.
pub(crate) fn rows(row: impl Fn(u32, u32) -> String) -> String {
    (1..=40).map(|step| row(step, step * (step + 1) / 2) + "\n").collect()
}

pub(crate) struct Subject(PathBuf);

impl Subject {
    /// `name` tells its folder from those of the others.
    pub(crate) fn build(name: &str, compiler: &str, options: &[&str], sources: &[&str]) -> Self {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("qoe-c").join(name);
        let library = std::env::current_exe().unwrap().with_file_name("libqoe_c.so");
        _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir).unwrap();
        std::os::unix::fs::symlink(library, dir.join("libqoe.so.0")).unwrap();
        let mut command = Command::new(compiler);
        command.current_dir(&dir).args(["-Wall", "-Wextra", "-pedantic"]).args(options);
        command.args(std::env::var_os("CI").map(|_| "-Werror"));
        command.arg("-I").arg(source("include")).args(sources.iter().map(|it| source(it)));
        command.args(["libqoe.so.0", "-Wl,-rpath,$ORIGIN", "-lm", "-o", "subject"]);
        let built = command.output().unwrap_or_else(|error| panic!("{compiler}: {error}"));
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        Self(dir.join("subject"))
    }

    pub(crate) fn lab(&self, arguments: &[&str]) -> Lab {
        let words = [self.0.to_str().unwrap()].into_iter().chain(arguments.iter().copied());
        let (launcher, input) = Default::default();
        Lab {
            dir: tempfile::tempdir().unwrap(),
            words: words.map(Into::into).collect(),
            launcher,
            input,
        }
    }
}

pub(crate) struct Lab {
    pub(crate) dir: TempDir,
    words: Vec<String>,
    /// What comes before the program, as `mpiexec -n 2` does.
    pub(crate) launcher: Vec<String>,
    /// What a pipe gives it.
    pub(crate) input: &'static str,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) printed: String,
    pub(crate) said: String,
}

impl Lab {
    /// Runs it with these variables, as in `QOE_TEST_STOP=3`, and expects this status.
    #[track_caller]
    pub(crate) fn run(&self, variables: &str, status: i32) -> Ran {
        let ran = self.try_run(variables);
        assert_eq!(ran.status, status, "{variables}: {ran:#?}");
        ran
    }

    pub(crate) fn try_run(&self, variables: &str) -> Ran {
        let mut command = Command::new("timeout");
        command.args(["--foreground", "120"]).args(&self.launcher).args(&self.words);
        command
            .current_dir(&self.dir)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
        command.env("HOME", self.dir.path()).env("QOE_DIR", "run");
        command.envs(variables.split_whitespace().map(|it| it.split_once('=').unwrap()));
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(self.input.as_bytes()).unwrap();
        drop(writer);
        let input =
            fs::File::open(self.dir.path().join("input")).map_or(Stdio::from(reader), Stdio::from);
        let output = command.stdin(input).output().unwrap();
        let status = output.status.code().or(output.status.signal().map(|it| 128 + it)).unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into());
        Ran { status, printed, said }
    }

    /// Stops it, kills it some steps after a checkpoint, and lets it finish.
    #[track_caller]
    pub(crate) fn run_through_blows(&self) -> Ran {
        self.run("QOE_TEST_STOP=12", 75);
        self.run("QOE_TEST_SAVE=21 QOE_TEST_KILL=27", KILLED).says("resumed from checkpoint");
        let ran = self.run("", 0);
        ran.says("resumed from checkpoint");
        assert!(!ran.said.contains("warning"), "{ran:#?}");
        ran
    }

    /// Changes a bit in the second MiB of a generation's pack.
    pub(crate) fn damage(&self, store: &str, generation: u64) {
        let mut files = fs::read_dir(self.dir.path().join(store)).unwrap().flatten();
        let is_pack = |name: &str| name.starts_with(&format!("{generation:08}-"));
        let pack = files.find(|it| is_pack(it.file_name().to_str().unwrap())).unwrap().path();
        let mut bytes = fs::read(&pack).unwrap();
        bytes[1 << 20] ^= 1;
        fs::write(pack, bytes).unwrap();
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.path().join(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap()
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(self.said.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn ends_with(&self, line: &str) {
        assert_eq!(self.printed.lines().last(), Some(line), "{self:#?}");
    }
}

/// For subjects whose cases `from-input` and `from-variable` add up the steps times the number that they read.
pub(crate) fn check_standard_input_and_variables(subject: &Subject) {
    let mut lab = subject.lab(&["from-input"]);
    lab.input = "2\n";
    lab.run("QOE_TEST_STOP=5", 75);
    lab.input = "3\n";
    lab.run("", 1).says("standard input has changed");
    lab.input = "2\n";
    lab.run("", 0).says("resumed").ends_with("1640");

    let lab = subject.lab(&["from-input"]);
    lab.write("input", "2\n");
    lab.run("QOE_TEST_STOP=5", 75);
    lab.write("input", "3\n");
    lab.run("", 1).says("standard input has changed");
    lab.write("input", "2\n");
    lab.run("", 0).says("resumed").ends_with("1640");

    let lab = subject.lab(&["from-variable"]);
    lab.run("FACTOR=2 WINDOW=1 QOE_TEST_STOP=5", 75);
    lab.run("FACTOR=3", 1).says("the variable FACTOR has changed");
    lab.run("FACTOR=2 WINDOW=2", 0).says("resumed").ends_with("1640");
}

/// For subjects that add up a number from a file in each step: `careless`, and the cases that are `right`.
pub(crate) fn check_records(subject: &Subject, right: &[&str]) {
    for (file, stored, told) in [("terms", "terms", "\"terms\""), ("-", "input", "standard input")]
    {
        let lab_of = |how| {
            let lab = subject.lab(&[how, file]);
            lab.write(stored, &rows(|step, _| format!("{step:03}")));
            lab
        };
        right.iter().for_each(|how| lab_of(how).run_through_blows().ends_with("820"));

        let (lab, refusal) = (lab_of("careless"), format!("{told} from its start again"));
        lab.run("QOE_TEST_STOP=12", 75);
        // A save of the first step would spoil the checkpoint, before the second shows what is wrong.
        for variables in ["", "QOE_TEST_SAVE=13", "QOE_TEST_STOP=13"] {
            lab.run(variables, 1).says(&refusal);
        }
        lab.run("QOE_TEST_SKIP=1", 0).says("resumed from checkpoint 1").ends_with("820");

        let lab = lab_of("careless");
        lab.run("QOE_TEST_STOP=12", 75);
        lab.run("QOE_RESUME=force", 0).says(&refusal).ends_with("898");
    }
}

/// For subjects with the cases `rows`, `own-rows` and `own-result`.
pub(crate) fn check_outputs(subject: &Subject) -> Lab {
    let lab = subject.lab(&["own-rows"]);
    lab.run("QOE_TEST_STOP=12", 75).says("open it with `qoe_output`");
    let before = lab.read("early.txt");
    lab.run("", 1).says("creates \"early.txt\" anew in each run");
    assert_eq!(lab.read("early.txt"), before);
    lab.run("QOE_RESUME=force", 0);
    assert_eq!(lab.read(".qoe/unfinished-1/early.txt"), before);

    let lab = subject.lab(&["own-result"]);
    lab.run_through_blows();
    assert_eq!(lab.read("result.txt"), "820\n");
    lab.run("", 0);
    assert_eq!([lab.read("result.txt"), lab.read(".qoe/previous/result.txt")], ["820\n"; 2]);

    let sums = format!("before the resume\n{}", rows(|_, it| it.to_string()));
    let table = rows(|step, sum| format!("{step},{sum}"));
    let lab = subject.lab(&["appended"]);
    lab.run_through_blows();
    assert_eq!(lab.read("early.txt"), sums);
    assert_eq!(lab.read("late.txt"), format!("step,sum\n{table}"));

    let lab = subject.lab(&["rows"]);
    lab.run_through_blows();
    assert_eq!(lab.read("early.txt"), sums);
    assert_eq!(lab.read("late.txt"), format!("step,sum\n{table}after the end\n"));
    lab
}

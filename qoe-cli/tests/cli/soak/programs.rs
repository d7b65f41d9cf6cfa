//! The problems that the jobs solve, and the answers of [`Undisturbed`] runs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use fastrand::Rng;
use rt_core::Cores;

use super::site::Site;
use super::subjects::{BY_RECIPE, IN_C, IN_PYTHON};
use crate::lab::Lab;

/// A short job takes from this much CPU time to twice as much, in any build on any machine.
const SHORT: Duration = Duration::from_millis(500);

pub(super) const UNLINKED: &str = "awk";
const AWK: &str = r#"BEGIN { for (s = 1; s <= 20; s++) {
    for (i = 0; i < n; i++) x = (x * 31 + i) % 1000003
    print "step " s "/20"; fflush() } print "checksum: " x }"#;

/// Each program, with an amount of work that is too little.
const KINDS: [(&str, u64); 10] = [
    ("sor", 50),
    ("tiles", 100),
    ("trees", 100),
    ("align", 100),
    ("pairs", 50),
    ("pipeline", 5000),
    (UNLINKED, 10_000),
    (IN_C, 20),
    (IN_PYTHON, 20),
    (BY_RECIPE, 5),
];
/// The programs of the jobs that live through the whole soak.
const ELDERS: [&str; 2] = ["sor", "tiles"];

/// The `name: value` lines that a run has printed, and a digest of the file that it has written.
/// A run that is killed on its way out prints them again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Answer(BTreeSet<String>);

impl Answer {
    pub(super) fn of(stdout: &str, file: Option<&str>) -> Self {
        let printed = stdout.lines().filter(|line| line.contains(": ")).map(str::to_owned);
        // The lines of the file come in any order.
        let digest = |text: &str| {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let sum = text.lines().map(|line| hasher.hash_one(line)).fold(0, u64::wrapping_add);
            format!("file: {sum:016x}")
        };
        Self(printed.chain(file.map(digest)).collect())
    }

    pub(super) fn read(stdout: &Path, file: &Path) -> Self {
        let read = |path| fs::read(path).ok().map(|it| String::from_utf8_lossy(&it).into_owned());
        Self::of(&read(stdout).unwrap_or_default(), read(file).as_deref())
    }
}

#[derive(Clone)]
pub(super) struct Problem {
    pub(super) program: &'static str,
    pub(super) answer: Answer,
    amount: u64,
    cpu_time: Duration,
    /// Where the programs and their inputs are.
    home: PathBuf,
}

impl Problem {
    /// The command of a run that may write `file`.
    pub(super) fn command(&self, file: &Path) -> Vec<String> {
        let (program, amount) = (self.program, self.amount.to_string());
        let path = |name: String| self.home.join(name).to_str().unwrap().to_owned();
        let [a, b] = ["a", "b"].map(|which| path(format!("{program}-{which}.fa")));
        let (file, subject) = (file.to_str().unwrap(), path(format!("subjects/{program}")));
        let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
        let args: &[&str] = match program {
            "sor" => &["--size", "500", "--threads", "2", "--sweeps", &amount],
            "tiles" => &["--side", "16", "--views", &amount],
            "trees" => &["--depth", "13", "--trees", &amount],
            "align" => &[&a, &b],
            "pairs" => &[&a],
            "pipeline" => &[file, "--count", &amount],
            IN_C => return owned(&[&subject, file, &amount]),
            IN_PYTHON => return owned(&["python3", &subject, file, &amount]),
            BY_RECIPE => return owned(&[&subject, "--state", &format!("{file}.state"), &amount]),
            _ => return owned(&["sh", "-c", &format!("awk -v n={amount} '{AWK}' | cat")]),
        };
        [path(program.to_owned())].into_iter().chain(owned(args)).collect()
    }

    fn write_inputs(&self, random: &mut Rng) {
        let mut write = |which: &str, records: usize, letters: u64| {
            let record = |number| {
                let letters = (0..letters).map(|_| random.choice(['A', 'C', 'G', 'T']).unwrap());
                format!(">r{number}\n{}\n", String::from_iter(letters))
            };
            let text = String::from_iter((0..records).map(record));
            fs::write(self.home.join(format!("{}-{which}.fa", self.program)), text).unwrap();
        };
        match self.program {
            "align" => {
                write("a", 1, self.amount);
                write("b", 1, 20_000);
            }
            // The work grows with the square of the length.
            "pairs" => write("a", 12, (self.amount * 1000).isqrt()),
            _ => {}
        }
    }
}

/// Runs programs with no policy and no supervisor, on the ordinary disk.
pub(super) struct Undisturbed {
    lab: Lab,
    home: PathBuf,
    long_runs: Vec<(&'static str, Child)>,
}

impl Undisturbed {
    pub(super) fn new(site: &Site) -> Self {
        let lab = Lab::with_cgroups().unwrap();
        lab.scope().set_quota(Cores::new(0.5)).unwrap();
        Self { lab, home: site.lab.path("bin"), long_runs: Vec::new() }
    }

    fn start(&self, problem: &Problem) -> Child {
        let path = |end: &str| self.lab.path(&format!("{}.{end}", problem.program));
        let words = problem.command(&path("file"));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.lab.path(""));
        command.env_remove("QOE_POLICY").env_remove("QOE_DIR").env("QOE_GROUP", self.lab.path(""));
        command.stdout(File::create(path("out")).unwrap());
        command.stderr(File::create(path("err")).unwrap());
        self.lab.scope().enclose(&mut command).unwrap();
        command.spawn().unwrap()
    }

    fn answer(&self, program: &str, mut run: Child) -> Answer {
        let path = |end: &str| self.lab.path(&format!("{program}.{end}"));
        assert!(run.wait().unwrap().success(), "{:?}", fs::read_to_string(path("err")));
        let answer = Answer::read(&path("out"), &path("file"));
        assert_ne!(answer, Answer::default(), "{program} has printed no answer");
        answer
    }

    /// Doubles the work of each program until it is enough.
    pub(super) fn short_problems(&self, random: &mut Rng) -> Vec<Problem> {
        let spent = || self.lab.scope().counters().cpu_time.unwrap();
        let solve = |(program, amount)| {
            let (answer, cpu_time, home) = (Answer::default(), Duration::ZERO, self.home.clone());
            let mut problem = Problem { program, answer, amount, cpu_time, home };
            while problem.cpu_time < SHORT {
                problem.amount *= 2;
                problem.write_inputs(random);
                let before = spent();
                problem.answer = self.answer(program, self.start(&problem));
                problem.cpu_time = spent() - before;
            }
            problem
        };
        KINDS.map(solve).into()
    }

    /// Problems of about `cpu_time` each, whose answers are worked out during the soak.
    pub(super) fn begin_long_problems(
        &mut self,
        short: &[Problem],
        cpu_time: Duration,
    ) -> Vec<Problem> {
        self.lab.scope().set_quota(Cores::new(0.1)).unwrap();
        let mut long = short.to_vec();
        long.retain(|problem| ELDERS.contains(&problem.program));
        for problem in &mut long {
            let times = cpu_time.div_duration_f64(problem.cpu_time);
            problem.amount = (problem.amount as f64 * times) as u64;
            (problem.cpu_time, problem.answer) = (cpu_time, Answer::default());
            self.long_runs.push((problem.program, self.start(problem)));
        }
        long
    }

    /// In the order of the problems.
    pub(super) fn long_answers(mut self) -> Vec<Answer> {
        self.lab.scope().set_quota(Cores::new(0.3)).unwrap();
        let runs = std::mem::take(&mut self.long_runs);
        runs.into_iter().map(|(program, run)| self.answer(program, run)).collect()
    }
}

#[test]
fn an_answer_may_be_repeated_and_its_file_shuffled_but_no_more() {
    let right = Answer::of("total: 7\n", Some("1 0\n2 1\n"));
    assert_eq!(Answer::of("step 1/2\ntotal: 7\ntotal: 7\n", Some("2 1\n1 0\n")), right);
    for stdout in ["", "total: 8\n", "total: 8\ntotal: 7\n"] {
        assert_ne!(Answer::of(stdout, Some("1 0\n2 1\n")), right);
    }
    for file in [None, Some("1 0\n"), Some("1 0\n2 1\n2 1\n"), Some("1 0\n2 2\n")] {
        assert_ne!(Answer::of("total: 7\n", file), right);
    }
}

//! What a recipe costs a real program, and what a warned stop loses. It needs Debian's `gromacs` and `lammps`.
//!
//! The problems are those of the tests. Their steps are very short, which is the worst case for a cost per step.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use benches::{Contest, Row, Suite, time};
use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../qoe-cli/tests/cli/recipes/inputs");
const ROUNDS: usize = 9;

struct Program {
    name: &'static str,
    words: &'static [&'static str],
    /// What it prints when it is well under way.
    mark: &'static str,
    /// The step at which a run has ended, from its output, and that from which the next has begun.
    last_step: fn(&str) -> Option<u64>,
    first_step: fn(&str) -> Option<u64>,
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    text.split_once(label)?.1.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

const PROGRAMS: [Program; 2] = [
    Program {
        name: "gromacs",
        words: &["gmx", "mdrun", "-deffnm", "md", "-nt", "1"],
        mark: "step 5000,",
        last_step: |text| number_after(&text[text.rfind("\rstep ")?..], "step "),
        first_step: |text| number_after(text, "continuing from step "),
    },
    Program {
        name: "lammps",
        words: &["lmp", "-in", "in.melt"],
        mark: "    2000 ",
        last_step: |text| {
            let run = &text[text.rfind("Current step")?..];
            Some(number_after(run, ":")? + number_after(run, "procs for ")?)
        },
        first_step: |text| number_after(text, "Current step  :"),
    },
];

impl Program {
    fn folder(&self) -> TempDir {
        let dir = tempfile::tempdir().unwrap();
        let line = "cp \"$0\"/* . && if [ -e prepare ]; then sh -e prepare; fi";
        let mut shell = Command::new("sh");
        shell.args(["-c", line, &format!("{INPUTS}/{}", self.name)]).current_dir(&dir);
        assert!(shell.output().unwrap().status.success(), "install {}", self.name);
        dir
    }

    /// All its output goes to the file `out`.
    fn command(&self, qoe: Option<&Path>, dir: &TempDir) -> Command {
        let mut command = Command::new(qoe.unwrap_or(self.words[0].as_ref()));
        if qoe.is_some() {
            command.args(["run", "--", self.words[0]]);
        }
        let out = File::create(dir.path().join("out")).unwrap();
        command.args(&self.words[1..]).current_dir(dir).env("QOE_GROUP", dir.path());
        command.env("OMP_NUM_THREADS", "1").env("OMPI_MCA_ess_singleton_isolated", "1");
        command.env("OMPI_MCA_btl", "self");
        command.stdin(Stdio::null()).stderr(out.try_clone().unwrap()).stdout(out);
        command
    }

    fn run_time(&self, qoe: Option<&Path>) -> Duration {
        let dir = self.folder();
        time(|| assert!(self.command(qoe, &dir).status().unwrap().success()))
    }

    fn steps_lost(&self, qoe: &Path) -> u64 {
        let dir = self.folder();
        let printed = || fs::read_to_string(dir.path().join("out")).unwrap();
        let mut child = self.command(Some(qoe), &dir).spawn().unwrap();
        while !printed().contains(self.mark) && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(10));
        }
        kill(Pid::from_raw(child.id() as i32), SIGTERM).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(75));
        let reached = (self.last_step)(&printed()).unwrap();
        assert!(self.command(Some(qoe), &dir).status().unwrap().success());
        reached - (self.first_step)(&printed()).unwrap()
    }
}

fn main() {
    let mut suite = Suite::from_args();
    let qoe = &benches::build_programs(&["qoe"]).join("qoe");
    for program in &PROGRAMS {
        let case = format!("{}: run time", program.name);
        if suite.wants(&case) {
            let times = Contest::new()
                .enter("qoe run", || program.run_time(Some(qoe)))
                .enter("the bare program", || program.run_time(None))
                .warm_up()
                .run(ROUNDS);
            suite.report(
                Row::ratio(case, &times["qoe run"], &times["the bare program"]).at_most(1.01),
            );
        }
        let case = format!("{}: steps lost at a stop", program.name);
        if suite.wants(&case) {
            suite.report(Row::figure(case, program.steps_lost(qoe) as f64).at_most(0.0));
        }
    }
    suite.finish();
}

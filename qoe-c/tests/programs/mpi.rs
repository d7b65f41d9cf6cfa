//! Programs of several ranks, under MPICH and under Open MPI, by Debian's names for their commands.

use crate::rig::{Lab, Ran, Subject};

#[derive(Clone, Copy)]
struct Mpi {
    name: &'static str,
    options: &'static str,
}

const MPICH: Mpi = Mpi { name: "mpich", options: "" };
const OPEN_MPI: Mpi = Mpi {
    name: "openmpi",
    options: "--allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo",
};

impl Mpi {
    fn build(self, compiler: &str, standard: &str, sources: &[&str]) -> Subject {
        let compiler = format!("{compiler}.{}", self.name);
        Subject::build(&compiler, &compiler, &[standard, "-O3"], sources)
    }

    fn try_run(self, lab: &mut Lab, ranks: u32, variables: &str) -> Ran {
        let launcher = format!("mpiexec.{} {} -n {ranks}", self.name, self.options);
        lab.launcher = launcher.split_whitespace().map(Into::into).collect();
        lab.try_run(variables)
    }

    #[track_caller]
    fn run(self, lab: &mut Lab, ranks: u32, variables: &str, status: i32) -> Ran {
        let ran = self.try_run(lab, ranks, variables);
        assert_eq!(ran.status, status, "{ran:#?}");
        assert!(status == 1 || !ran.said.contains("qoe: warning"), "{ran:#?}");
        ran
    }

    fn check_c(self) {
        let subject = self.build("mpicc", "-std=c11", &["tests/subjects/blocks.c"]);
        let mut lab = subject.lab(&["no-finalize"]);
        self.run(&mut lab, 1, "", 0);
        let undisturbed = lab.read("result.txt");

        let mut lab = subject.lab(&["finalize-first"]);
        self.run(&mut lab, 4, "QOE_TEST_STOP=2", 75).says("a signal arrived at rank 3");
        self.run(&mut lab, 3, "QOE_TEST_STOP=30", 75)
            .says("saved by 4 rank(s), and is divided among 3");
        self.run(&mut lab, 3, "QOE_TEST_STOP=100", 75);
        lab.damage("run/ranks/2/checkpoints", 3);
        let ran = self.try_run(&mut lab, 2, "");
        assert_eq!(ran.says("checkpoint 3 is damaged").says("from checkpoint 2").status, 0);
        assert_eq!(lab.read("result.txt"), undisturbed);
        self.run(&mut lab, 2, "", 0).says("has finished before");

        let mut lab = subject.lab(&["files"]);
        self.run(&mut lab, 2, "QOE_TEST_STOP=30", 75);
        self.run(&mut lab, 1, "", 1).says("\"/step\" was declared neither");
        let failed = self.try_run(&mut lab, 2, "QOE_TEST_FAIL=150");
        assert!(![0, 75, 124].contains(&failed.status), "{failed:#?}");
        failed.says("rank 1: error: qoe_protect");
        self.run(&mut lab, 2, "", 0).says("resumed");
        assert_eq!(lab.read("result.txt"), undisturbed);

        let refused = self.run(&mut subject.lab(&["gap"]), 2, "", 1);
        assert_eq!(refused.said.matches("leave a gap").count(), 1, "{refused:#?}");
        self.run(&mut subject.lab(&["finalize-last"]), 2, "", 0);
    }

    fn check_fortran(self) {
        let sources = ["fortran/qoe.F90", "fortran/qoe_mpi.f90", "examples/poisson.f90"];
        let subject = self.build("mpifort", "-std=f2018", &sources);
        let mut lab = subject.lab(&["40", "60"]);
        let undisturbed = (self.run(&mut lab, 1, "", 0).printed, lab.read("changes.txt"));
        // A limit that every run is over stops it at its first safe point.
        let mut lab = subject.lab(&["40", "60"]);
        lab.write("policy.yaml", "resources: { memory: { limit: 1MiB, on_limit: stop } }");
        for ranks in [2, 3, 1] {
            self.try_run(&mut lab, ranks, "QOE_POLICY=policy.yaml").says("is saved");
        }
        let finished = self.run(&mut lab, 2, "", 0);
        finished.says("saved by 1 rank(s), and is divided among 2");
        assert_eq!((finished.printed, lab.read("changes.txt")), undisturbed);
    }
}

#[test]
#[ignore = "needs MPICH"]
fn c_resumes_on_any_number_of_mpichs_ranks() {
    MPICH.check_c();
}

#[test]
#[ignore = "needs Open MPI"]
fn c_resumes_on_any_number_of_open_mpis_ranks() {
    OPEN_MPI.check_c();
}

#[test]
#[ignore = "needs MPICH and gfortran"]
fn fortran_resumes_on_any_number_of_mpichs_ranks() {
    MPICH.check_fortran();
}

#[test]
#[ignore = "needs Open MPI and gfortran"]
fn fortran_resumes_on_any_number_of_open_mpis_ranks() {
    OPEN_MPI.check_fortran();
}

//! The manual's blocks in C, C++ and Fortran. Each is a whole program, which must compile and finish.

use crate::rig::{Subject, source};

#[test]
#[ignore = "needs MPICH, and compilers for C++ and Fortran"]
fn every_program_of_the_manual_finishes() {
    let pages = ["README.md", "docs/c.md", "docs/fortran.md"];
    let pages =
        pages.map(|page| std::fs::read_to_string(source(&format!("../{page}"))).unwrap()).concat();
    let (dir, mut count) = (tempfile::tempdir().unwrap(), 0);
    for (kind, code) in pages.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n')) {
        let has_ranks = code.contains("qoe_mpi");
        let (extension, compiler, standard) = match (kind, has_ranks) {
            ("c", false) => ("c", "cc", "-std=c99"),
            ("c", true) => ("c", "mpicc.mpich", "-std=c99"),
            ("cpp", _) => ("cpp", "c++", "-std=c++20"),
            ("fortran", false) => ("f90", "gfortran", "-std=f2018"),
            ("fortran", true) => ("f90", "mpifort.mpich", "-std=f2018"),
            _ => continue,
        };
        let file = dir.path().join("block").with_extension(extension);
        std::fs::write(&file, code).unwrap();
        let modules = ["fortran/qoe.F90", "fortran/qoe_mpi.f90"].map(source);
        let modules = &modules[..if kind == "fortran" { 1 + usize::from(has_ranks) } else { 0 }];
        let sources = modules.iter().map(String::as_str).chain(file.to_str());
        let subject =
            Subject::build("manual", compiler, &[standard, "-O1"], &Vec::from_iter(sources));
        assert_eq!(subject.lab(&[]).run("", 0).said, "", "{code}");
        count += 1;
    }
    assert!(count > 0);
}

//! A small problem for each program that has a recipe: [`Package`].

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// One thread, and no traffic but on this host.
pub(crate) const VARIABLES: [(&str, &str); 6] = [
    ("OMP_NUM_THREADS", "1"),
    ("OMPI_MCA_ess_singleton_isolated", "1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];

/// `false`, having said so, if the test must be skipped for lack of `program`.
pub(crate) fn is_installed(program: &str) -> bool {
    let is_found =
        env::split_paths(&env::var_os("PATH").unwrap()).any(|it| it.join(program).exists());
    if !is_found {
        assert!(env::var_os("CI").is_none(), "CI needs {program}");
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(io::stderr(), "skipped: {program} is not installed");
    }
    is_found
}

#[derive(Clone, Copy)]
pub(crate) struct Package {
    /// Its recipe, and its folder among the inputs.
    pub(crate) name: &'static str,
    pub(crate) line: &'static str,
    /// What it prints now and then, and how often it does so in about a tenth of its work.
    pub(crate) mark: (&'static str, usize),
    /// After so many seconds it has looked for a request to stop.
    pub(crate) delay_s: f64,
    /// What must be as in an undisturbed run, from its folder and its output.
    pub(crate) result: fn(&Path, &str) -> Vec<u8>,
}

fn files(folder: &Path, names: &[&str]) -> Vec<u8> {
    names.iter().flat_map(|name| fs::read(folder.join(name)).unwrap()).collect()
}

/// The number after the last `label`, to so many decimal `places`.
fn number(printed: &str, label: &str, places: usize) -> Vec<u8> {
    let rest = printed.rsplit_once(label).unwrap().1.trim_start_matches([' ', ':', '=']);
    format!("{:.places$}", rest.split_whitespace().next().unwrap().parse::<f64>().unwrap()).into()
}

/// The words of these `columns` in each row of a table.
fn columns(folder: &Path, name: &str, columns: usize) -> Vec<u8> {
    let table = fs::read_to_string(folder.join(name)).unwrap();
    let rows = table.lines().filter(|row| !row.starts_with('['));
    rows.flat_map(|row| row.split_whitespace().take(columns))
        .flat_map(|it| it.bytes().chain([b' ']))
        .collect()
}

pub(crate) const GROMACS: Package = Package {
    name: "gromacs",
    line: "gmx mdrun -deffnm md -nt 1 -reprod",
    mark: ("\rstep ", 40),
    delay_s: 0.0,
    result: |folder, _| files(folder, &["md.gro", "md.xtc", "md.edr"]),
};

pub(crate) const LAMMPS: Package = Package {
    name: "lammps",
    line: "lmp -in in.melt",
    // The column E_mol, every 500 steps.
    mark: ("            0 ", 15),
    delay_s: 0.0,
    result: |folder, _| files(folder, &["melt.data", "melt.dump"]),
};

pub(crate) const IQTREE: Package = Package {
    name: "iqtree",
    line: "iqtree2 -s genes.phy -m JC -seed 1 -nt 1 -cptime 1 -n 600",
    mark: ("\nIteration ", 2),
    delay_s: 0.0,
    result: |_, printed| number(printed, "BEST SCORE FOUND", 0),
};

/// Its random numbers start anew, so only which generations it has sampled is the same.
pub(crate) const MRBAYES: Package = Package {
    name: "mrbayes",
    line: "mb chain.nex",
    mark: ("000 -- ", 15),
    delay_s: 0.0,
    result: |folder, _| {
        assert!(folder.join("genes.nex.con.tre").exists());
        columns(folder, "genes.nex.run2.p", 1)
    },
};

pub(crate) const QUANTUM_ESPRESSO: Package = Package {
    name: "quantum-espresso",
    line: "pw.x -in relax.in",
    mark: ("iteration #", 6),
    delay_s: 0.0,
    result: |_, printed| number(printed, "Final energy", 6),
};

/// Its restart file is rounded text, so the last digits of a long run drift.
pub(crate) const CP2K: Package = Package {
    name: "cp2k",
    line: "cp2k -i md.inp",
    mark: ("Step number", 130),
    delay_s: 21.0,
    result: |folder, printed| {
        let frames = fs::read_to_string(folder.join("ar-pos-1.xyz")).unwrap().lines().count();
        let energy = number(printed, "Conserved quantity [hartree]", 4);
        [columns(folder, "ar-1.ener", 2), energy, frames.to_string().into()].concat()
    },
};

fn shell(line: &str, folder: &Path) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", line]).current_dir(folder).envs(VARIABLES).stdin(Stdio::null());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

impl Package {
    /// Gives the folder in `home` that then has its input, unless the test must be skipped.
    pub(crate) fn set_up(&self, home: &Path) -> Option<PathBuf> {
        if !is_installed(self.line.split(' ').next().unwrap()) {
            return None;
        }
        let inputs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/recipes/inputs/.");
        assert!(Command::new("cp").arg("-r").arg(inputs).arg(home).status().unwrap().success());
        let folder = home.join(self.name);
        shell(
            "if [ -e prepare ]; then sh -e prepare; fi; cp -r . ../undisturbed; chmod -R a+rwX .",
            &folder,
        );
        Some(folder)
    }

    pub(crate) fn marks_in(&self, file: &Path) -> usize {
        String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).matches(self.mark.0).count()
    }

    /// Compares what the job in `folder` has written and `printed` with a run without qoe.
    pub(crate) fn assert_undisturbed(&self, folder: &Path, printed: &str) {
        let bare = folder.with_file_name("undisturbed");
        let expected = (self.result)(&bare, &shell(self.line, &bare));
        assert!((self.result)(folder, printed) == expected, "{} has another result", self.name);
    }
}

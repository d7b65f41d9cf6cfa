//! Tells the libraries in a job how many threads its CPU is good for. Most would start one for each core of
//! the machine, which then wait for each other under the quota.

use std::fs;
use std::path::Path;
use std::process::Command;

use rt_core::Cores;

use super::buffering::variable;
use super::launchers;

/// The others take the place of the first in their own library.
const THREADS: [&str; 6] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
];

/// Open MPI, before and from version 5, and Intel MPI pin the ranks of every job to the same first cores.
const UNPINNED: [(&str, &str); 3] = [
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("I_MPI_PIN", "off"),
];

const LARGEST_SCRIPT: u64 = 64 << 10;

/// Sets the variables for a job that has `cpu`, but for those that the user has set.
pub(super) fn fit(command: &mut Command, cpu: Cores) {
    let is_unset = |command: &Command, name: &str| variable(command, name).is_none();
    if UNPINNED.iter().all(|(name, _)| is_unset(command, name)) {
        command.envs(UNPINNED);
    }
    let cores = rt_host::allowed_cores().map_or(usize::MAX, |cores| cores.len());
    let cores = (cpu.get().round() as usize).min(cores);
    if let Some(count) = count(&text_of(command), cores).filter(|_| is_unset(command, THREADS[0])) {
        let unset = Vec::from_iter(THREADS.into_iter().filter(|name| is_unset(command, name)));
        command.envs(unset.into_iter().map(|name| (name, count.to_string())));
    }
}

/// The command's words, and the shell script that it runs.
fn text_of(command: &Command) -> String {
    let words = || [command.get_program()].into_iter().chain(command.get_args());
    let script = |word| {
        let path = command.get_current_dir().unwrap_or(Path::new("")).join(word);
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST_SCRIPT)?;
        let text = fs::read_to_string(&path).ok()?;
        let is_for_shell =
            text.lines().next()?.starts_with("#!") && text.lines().next()?.contains("sh");
        (is_for_shell || path.extension()? == "sh").then_some(text)
    };
    let scripts = words().take(2).filter_map(script);
    let lines =
        Vec::from_iter(words().map(|word| word.to_string_lossy().into_owned()).chain(scripts));
    let code =
        lines.iter().flat_map(|it| it.lines()).filter(|line| !line.trim_start().starts_with('#'));
    Vec::from_iter(code).join(" ")
}

/// The threads of each process on so many `cores`, unless the `text` of the command chooses them itself.
fn count(text: &str, cores: usize) -> Option<usize> {
    let words = Vec::from_iter(text.split_whitespace());
    // GROMACS refuses to start if the variable and its own options disagree.
    let has_option = words.contains(&"mdrun") && words.iter().any(|it| it.starts_with("-nt"));
    if has_option || text.contains("export OMP_NUM_THREADS=") {
        return None;
    }
    let is_launcher = |word: &&str| launchers::is_one(word.rsplit('/').next().unwrap_or(word));
    let ranks = words.iter().position(is_launcher).map_or(1, |at| {
        let option = words[at..].windows(2).find(|pair| ["-n", "-np", "--np"].contains(&pair[0]));
        option.and_then(|pair| pair[1].parse().ok()).unwrap_or(cores)
    });
    Some((cores / ranks.max(1)).max(1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranks_divide_the_cores_and_a_choice_of_the_users_stands() {
        for (text, threads) in [
            ("./solver -n 4", Some(8)),
            ("/usr/bin/mpirun -np 2 ./solver", Some(4)),
            ("mpiexec -n 16 ./solver", Some(1)),
            ("mpirun ./solver", Some(1)),
            ("gmx mdrun -ntomp 2", None),
            ("export OMP_NUM_THREADS=2; ./solver", None),
        ] {
            assert_eq!(super::count(text, 8), threads, "{text}");
        }
    }
}

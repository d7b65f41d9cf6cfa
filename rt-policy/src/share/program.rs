//! Tells which jobs run the same program, and so are likely to need as much memory.

/// Programs that run another, which is named by a later word. A version may follow the name.
const RUNNERS: &str = "apptainer bash conda env exec java julia mamba matlab mpiexec mpirun nice node \
    nohup octave perl python Rscript ruby run sh singularity srun taskset time timeout uv zsh";

/// A key is cut to so many bytes, since a word may be a whole script.
const LONGEST: usize = 200;

/// The same for commands that differ only in their arguments, as in `python3 fit.py`.
pub(super) fn key(command: &[String]) -> String {
    let mut programs = Vec::new();
    collect(command.iter().map(String::as_str), &mut programs);
    let mut key = programs.join(" ");
    key.truncate(key.floor_char_boundary(LONGEST));
    key
}

/// Adds the file names in `words`, up to the first that is no runner.
fn collect<'a>(mut words: impl Iterator<Item = &'a str>, programs: &mut Vec<&'a str>) {
    while let Some(word) = words.next() {
        if word == "-c" && programs.last().is_some_and(|program| program.ends_with("sh")) {
            for part in words.next().unwrap_or_default().split([';', '&', '|', '\n']) {
                collect(Vec::from_iter(part.split_whitespace()).into_iter(), programs);
            }
            return;
        }
        let is_setting = word.split_once('=').is_some_and(|(name, _)| !name.contains(' '));
        if word.starts_with('-') || is_setting || word.parse::<f64>().is_ok() {
            continue;
        }
        let name = word.rsplit('/').next().unwrap_or(word);
        programs.push(name);
        let stem = name.split('.').next().unwrap_or(name);
        let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_script = [".py", ".sh"].iter().any(|ending| name.ends_with(ending));
        if is_script || !RUNNERS.split_whitespace().any(|runner| runner == stem) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_do_not_count_but_the_script_behind_a_runner_does() {
        let key = |line: &str| super::key(&Vec::from_iter(line.split(',').map(str::to_owned)));
        for (a, b, is_same) in [
            ("./solver,a.in", "/opt/solver,b.in", true),
            ("python3.11,-u,fit.py,a", "python3.11,fit.py,b", true),
            ("python3,fit.py", "python3,plot.py", false),
            ("./run.sh,a", "./run.sh,b", true),
            ("mpirun,-n,2,pw.x", "mpirun,-n,2,lmp", false),
            ("/bin/sh,-c,cd a && X=1 ./solver a", "/bin/sh,-c,cd b && X=2 ./solver b", true),
            ("/bin/sh,-c,cd a && ./solver", "/bin/sh,-c,cd a && ./mesher", false),
        ] {
            assert_eq!(key(a) == key(b), is_same, "{a} and {b}");
        }
    }
}

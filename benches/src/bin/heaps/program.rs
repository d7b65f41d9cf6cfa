//! Runs an example program under several heap rules at once, and measures it from outside: [`Program`].

use std::collections::BTreeMap;
use std::fs;
use std::process::Child;

use benches::Series;
use benches::pinned::{Run, finish, on_core};
use tempfile::TempDir;

/// How many rounds run at the same time, each on its own core. A round takes up to 3 GiB.
const LANES: usize = 2;

pub(crate) struct Program {
    path: String,
    args: &'static [&'static str],
}

/// The runs under each rule, round by round.
pub(crate) type Runs<'a> = BTreeMap<&'a str, Series<Run>>;

impl Program {
    pub(crate) fn build(name: &str, args: &'static [&'static str]) -> Self {
        Self { path: benches::build(&["--bin", name]), args }
    }

    /// Runs it with `resize: {rule}` for each rule. Panics unless all runs print the same.
    pub(crate) fn race<'a>(&self, rules: &[&'a str], rounds: usize) -> Runs<'a> {
        let cores = rt_host::allowed_cores().expect("the affinity can be read");
        let cores: Vec<usize> = cores.into_iter().take(LANES).collect();
        let mut ended = Vec::new();
        for lanes in Vec::from_iter(0..rounds).chunks(cores.len()) {
            let entries = cores[..lanes.len()]
                .iter()
                .flat_map(|&core| rules.iter().map(move |&rule| (rule, self.start(rule, core))));
            for (rule, (child, _folder)) in entries.collect::<Vec<_>>() {
                ended.push((rule, finish(child)));
            }
        }
        let (_, (checksum, _)) = &ended[0];
        ended.iter().for_each(|(rule, (output, _))| assert_eq!(output, checksum, "under {rule}"));
        let of = |rule| ended.iter().filter(move |each| each.0 == rule).map(|(_, (_, run))| *run);
        rules.iter().map(|&rule| (rule, Series::new(rule, of(rule)))).collect()
    }

    fn start(&self, rule: &str, core: usize) -> (Child, TempDir) {
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let policy = folder.path().join("policy.yaml");
        // The bounds of the thesis.
        let bounds = if rule.contains("max:") { "min: 1MiB" } else { "min: 50MiB, max: 350MiB" };
        let text = format!("heap: {{ {bounds}, resize: {rule} }}");
        fs::write(&policy, text).expect("it is writable");
        let mut command = on_core(core, &self.path);
        command.args(self.args);
        command.env("QOE_DIR", folder.path().join("run")).env("QOE_POLICY", policy);
        (command.spawn().expect("`taskset` is installed"), folder)
    }
}

use serde_json::Value;

use crate::job::{Ended, Job};

/// Each holds about 1 MiB that it needs, and fills over 30 MiB if it may.
const PROGRAMS: [(&str, &[&str]); 2] = [
    (env!("CARGO_BIN_EXE_trees"), &["--depth", "13", "--trees", "500"]),
    (env!("CARGO_BIN_EXE_tiles"), &["--side", "64", "--views", "500"]),
];

fn peak(job: &Job) -> u64 {
    let samples = job.read("run/samples.jsonl");
    let last: Value = serde_json::from_str(samples.lines().last().unwrap()).unwrap();
    last["heap_peak_bytes"].as_u64().unwrap()
}

#[test]
fn the_checksum_is_the_same_under_each_kind_of_rule_and_under_a_memory_limit() {
    for (program, args) in PROGRAMS {
        let run = |policy: &str| {
            let job = Job::new(program).with_policy(policy);
            (job.run(args).answer("checksum").to_owned(), peak(&job))
        };
        let (checksum, unbounded) = run("heap: { resize: fixed }");
        assert!(unbounded > 25 << 20, "{program}: {unbounded}");
        for rule in ["m1", "balancer", "auto"] {
            let (found, peak) = run(&format!("heap: {{ resize: {rule}, min: 2MiB, max: 8MiB }}"));
            assert!(found == checksum && peak <= 9 << 20, "{program}, {rule}: {found}, {peak}");
        }
        let (found, peak) = run("heap: { resize: fixed }\nresources: { memory: { limit: 16MiB } }");
        assert!(found == checksum && peak < 16 << 20, "{program}: {found}, {peak}");
    }
}

#[test]
fn live_data_over_the_maximum_is_kept_with_a_warning() {
    let (program, args) = PROGRAMS[0];
    let ended = Job::new(program).with_policy("heap: { max: 500KiB }").run(args);
    assert!(ended.status.success() && ended.stderr.contains("raise `heap.max`"), "{ended:?}");
}

#[test]
fn both_survive_stops_and_kills() {
    for (program, args) in PROGRAMS {
        assert_eq!(Job::new(program).verify(args).answer("checksum").len(), 16);
    }
}

#[test]
fn the_classifier_is_near_the_best_possible_whatever_its_cache_and_across_kills() {
    let (program, args) = (env!("CARGO_BIN_EXE_svm"), &["--samples", "1500", "--penalty", "1"]);
    let answers = |ended: Ended| ["support vectors", "error"].map(|it| ended.answer(it).to_owned());
    let ample = answers(Job::new(program).verify(args));
    assert!((0.008..0.025).contains(&ample[1].parse::<f64>().unwrap()), "{ample:?}");
    assert_eq!(answers(Job::new(program).with_policy("heap: { max: 200KiB }").run(args)), ample);
}

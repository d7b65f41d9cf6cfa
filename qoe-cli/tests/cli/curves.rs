//! A program with a cache, under `qoe profile`, `qoe report` and `qoe share`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::share::{row, share};
use crate::watch::says;

/// Shell words that start the subject. It goes round `KEYS` values of 1 MiB, for `STEPS` steps.
const SUBJECT: &str =
    "\"$SUBJECT\" --exact --nocapture curves::one_run_gives_a_profile_and_a_report";

fn be_the_subject(keys: u64, steps: u64) -> ! {
    let status = qoe::run(|rt| {
        let (mut step, mut saver) = rt.resume("step", || 0)?;
        let values = rt.cache("values", |_, value: &Vec<u8>| value.len().into());
        while step < steps {
            values.get(&(step % keys), || {
                std::thread::sleep(Duration::from_millis(10));
                vec![1; 1 << 20]
            });
            std::thread::sleep(Duration::from_millis(1));
            step += 1;
            saver.safepoint(&step)?;
        }
        Ok(())
    });
    std::process::exit(i32::from(status != std::process::ExitCode::SUCCESS))
}

#[test]
fn one_run_gives_a_profile_and_a_report() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    if let Some((keys, steps)) = number("KEYS").zip(number("STEPS")) {
        be_the_subject(keys, steps);
    }
    let (lab, command) = (Lab::new(), format!("echo >> runs; KEYS=20 STEPS=200 exec {SUBJECT}"));
    let profile = lab.run(&["profile", "--json", "--heap-only", "sh", "-c", &command]);
    let profile: Value = serde_json::from_str(&profile.stdout).expect(&profile.stderr);
    let sizes = profile["heap_sizes"].as_array().unwrap();
    let (peak, least) = (&sizes[0], sizes.last().unwrap());
    assert_eq!((lab.read("runs").as_str(), peak["heap_bytes"].as_u64().unwrap() >> 20), ("\n", 20));
    assert!(least["savings"].as_f64() > Some(0.0) && least["degradation"].as_f64() > Some(0.1));

    lab.write("small.yaml", "heap: { resize: fixed, max: 6MiB }");
    says(&lab, &["run", "--policy", "small.yaml", "--dir", "d", "sh", "-c", &command], 0, "");
    says(&lab, &["report", "d"], 0, "MiB more heap this job would be");
    assert!(lab.read("d/report.html").contains("Speed by the size of its heaps"));
}

#[test]
fn a_supervisor_gives_a_loop_all_that_it_needs_in_the_place_of_an_equal_part() {
    let lab = Lab::patient();
    let job = |name, keys| {
        let command = format!("KEYS={keys} STEPS=99999999 exec {SUBJECT}");
        json!({ "name": name, "command": command, "memory": { "min": "24MiB" }, "cpu": { "min": "10%" } })
    };
    let budget = json!({ "cpu": "2 cores", "memory": "160MiB" });
    let jobs = json!({ "budget": budget, "jobs": [job("loop", 100), job("stream", 99_999)] });
    lab.write("jobs.yaml", &jobs.to_string());
    let supervisor = share(&lab);
    lab.wait_for("d/events.jsonl", "by the curves");
    lab.wait_until("the loop fits", || row(&lab, "loop")["heap_bytes"].as_u64() >= Some(100 << 20));
    supervisor.signal(nix::sys::signal::Signal::SIGTERM);
    supervisor.finish();
    assert!(!lab.read("d/events.jsonl").contains("gains from heap"));
}

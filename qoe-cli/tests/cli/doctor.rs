use serde_json::Value;

use crate::lab::Lab;

fn findings(json: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(json).unwrap()["findings"].as_array().unwrap().clone()
}

#[test]
fn it_finds_the_controls_that_work_and_leaves_nothing() {
    let Some(lab) = Lab::with_cgroups() else { return };
    let findings = findings(&lab.run(&["doctor", "--json"]).stdout);
    for name in ["cpu", "cpuset", "memory", "freezer"] {
        assert!(findings.iter().any(|it| it["name"] == name && it["works"] == true), "{name}");
    }
    assert!(lab.cgroups().is_empty());
    assert_eq!(lab.path("").read_dir().unwrap().count(), 2, "only the output");
}

#[test]
fn what_is_missing_has_a_cause_and_advice() {
    let lab = Lab::new();
    let in_slurm = |args| lab.spawn(lab.command(args).env("SLURM_JOB_ID", "1")).finish();
    let cpu = &findings(&in_slurm(&["doctor", "--json"]).stdout)[0];
    assert_eq!((&cpu["name"], &cpu["works"]), (&"cpu".into(), &false.into()));
    let table = in_slurm(&["doctor"]);
    assert_eq!(table.status, Some(0));
    assert!(table.stdout.contains("cpu: this is a Slurm job"), "{}", table.stdout);
    assert!(table.stdout.contains(cpu["advice"].as_str().unwrap()));
}

#[test]
fn it_saves_and_restores_in_the_folder_and_says_if_it_cannot() {
    let lab = Lab::new();
    let check = |command: &mut std::process::Command| {
        let findings = findings(&lab.spawn(command).finish().stdout);
        findings.into_iter().find(|it| it["name"] == "checkpoints").unwrap()
    };
    let here = check(&mut lab.command(&["doctor", "--json"]));
    assert_eq!(here["works"], true, "{here}");
    assert_eq!(lab.path("").read_dir().unwrap().count(), 2, "only the output");
    let nowhere = check(lab.command(&["doctor", "--json"]).current_dir("/proc"));
    assert!(nowhere["works"] == false && nowhere["detail"].as_str().unwrap().contains("/proc"));
}

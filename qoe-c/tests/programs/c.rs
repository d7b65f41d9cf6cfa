//! Programs in C. With `QOE_TEST_CFLAGS`, as for a sanitizer, they are compiled with those options.

use std::process::Command;
use std::sync::LazyLock;

use rt_checkpoint::inspect::Image;

use crate::rig::{self, KILLED, Lab, Subject};

static CASES: LazyLock<Subject> = LazyLock::new(|| build("c", "tests/subjects/cases.c"));

fn build(name: &str, source: &str) -> Subject {
    let options = std::env::var("QOE_TEST_CFLAGS").unwrap_or("-O2".to_owned());
    let options =
        Vec::from_iter(options.split_whitespace().chain(["-std=c11", "-D_DEFAULT_SOURCE"]));
    Subject::build(name, "cc", &options, &[source])
}

#[test]
fn regions_that_move_and_grow_come_back_in_every_mode() {
    for mode in ["fork", "copy", "serial"] {
        let mut lab = CASES.lab(&["growing"]);
        lab.write("policy.yaml", &format!("checkpoint: {{ mode: {mode} }}"));
        lab.launcher = vec!["env".into(), "QOE_POLICY=policy.yaml".into()];
        lab.run_through_blows().ends_with("300040 40 14");
        assert!(lab.read("run/events.jsonl").contains(&format!(r#""call","mode":"{mode}""#)));
    }
}

#[test]
fn an_array_is_exported_with_its_type_and_shape() {
    let lab = CASES.lab(&["growing"]);
    lab.run("QOE_TEST_STOP=1", 75);
    let (image, mut json) = (Image::open(&lab.dir.path().join("run"), 1).unwrap(), Vec::new());
    let mut name = |array: rt_checkpoint::inspect::ArrayView<'_>| Ok(array.bytes.len().to_string());
    image.write_json(&image.summary().parts[0], &mut json, &mut name).unwrap();
    let waves =
        serde_json::json!({ "array": "96", "dtype": "<c16", "shape": [2, 3], "order": "C" });
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&json).unwrap()["waves"], waves);
}

#[test]
fn a_region_of_another_type_is_refused_by_name_with_nothing_overwritten() {
    let lab = CASES.lab(&["plain"]);
    lab.run("QOE_TEST_STOP=5", 75);
    lab.run("QOE_TEST_CHANGED=1", 1).says("\"sum\" was saved as f64").ends_with("-1 0 7");
    assert_eq!(lab.run("", 0).printed, "resumed: 1\n820\n");
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    // The first is checked before the program runs, since its shapes change, and the second as it is restored.
    for (case, last) in [("growing", "300040 40 14"), ("large-rows", "820")] {
        let lab = CASES.lab(&[case]);
        lab.run("QOE_TEST_SAVE=10 QOE_TEST_STOP=19", 75);
        lab.damage("run/checkpoints", 2);
        let ran = lab.run("QOE_TEST_SAVE=15", 0);
        ran.says("checkpoint 2 is damaged").says("resumed from checkpoint 1").ends_with(last);
        assert_eq!(ran.said.matches("resumed").count(), 1);
        assert!(lab.read("run/samples.jsonl").lines().last().unwrap().contains(r#""done":40.0"#));
        if case == "large-rows" {
            let rows = rig::rows(|_, sum| sum.to_string());
            assert_eq!(lab.read("early.txt"), format!("before the resume\n{rows}"));
        }

        lab.run("QOE_TEST_SAVE=10 QOE_TEST_STOP=19", 75);
        (1..=2).for_each(|generation| lab.damage("run/checkpoints", generation));
        lab.run("", 1).says("every checkpoint in");
        assert!(rt_checkpoint::inspect::verify(&lab.dir.path().join("run")).unwrap().len() == 2);
    }
}

#[test]
fn an_input_that_is_read_from_its_start_again_is_refused() {
    let subject = build("records", "tests/subjects/records.c");
    rig::check_records(&subject, &["skips", "skips-late", "seeks"]);

    let lab = subject.lab(&["careless", "terms"]);
    copy_sample("stepwise-v2", &lab);
    lab.run("", 1).says("from its start again");
    lab.run("QOE_TEST_SKIP=1", 0).says("resumed from checkpoint 1").ends_with("820");
}

#[test]
fn each_misuse_is_named_and_remembered() {
    for (how, message) in [
        ("no-start", "qoe_protect: the run has not started"),
        ("twice", "qoe_start: a process starts one run"),
        ("no-name", "qoe_protect: the name is a null pointer"),
        ("null", "the memory of \"empty\" is a null pointer"),
        ("type", "the type of \"empty\" is no qoe_type"),
        ("late-input", "qoe_input: the run has started already"),
        ("late-region", "\"late\" is new, and would not be restored"),
        ("overlap", "overlap"),
        ("freed", "the memory of \"page\" has been freed"),
        ("output", "no/such/folder"),
        ("no-resume", "qoe_safepoint: call qoe_resume first"),
        ("no-due", "ask qoe_due before each safe point"),
    ] {
        for ending in ["", "ignored", "no-finish"] {
            let ran = CASES.lab(&[how, "--ending", ending]).run("", 1);
            ran.says(message).ends_with("-1 1");
            assert_eq!(ran.said.matches("error:").count(), 1, "{ran:#?}");
        }
    }
    CASES.lab(&["none"]).run("", 0).ends_with("0 0");
}

#[test]
fn a_loop_that_ends_at_once_and_a_region_beyond_its_block_are_noticed() {
    CASES.lab(&["careless"]).run("", 0).says("has ended at its first safe point");
    // The sanitizer has an allocator of its own.
    if std::env::var_os("QOE_TEST_CFLAGS").is_none() {
        CASES.lab(&["careless"]).run("QOE_TEST_WHOLE=1", 1).says("a block of only 328 from malloc");
    }
}

#[test]
fn the_status_is_the_runs_whatever_main_returns() {
    for ending in ["ignored", "no-finish"] {
        let lab = CASES.lab(&["plain", "--ending", ending]);
        lab.run("QOE_RESUME=perhaps", 2).says("QOE_RESUME");
        lab.run_through_blows().ends_with("820");
    }
}

#[test]
fn a_changed_input_is_refused_however_it_is_read() {
    let lab = CASES.lab(&["from-file"]);
    lab.write("term.txt", "2");
    lab.run("QOE_TEST_STOP=5", 75);
    lab.write("term.txt", "3");
    lab.run("", 1).says("\"term.txt\" has changed");
    lab.write("term.txt", "2");
    lab.run("", 0).says("resumed").ends_with("1640");
    rig::check_standard_input_and_variables(&CASES);
}

#[test]
fn no_row_is_lost_or_doubled() {
    rig::check_outputs(&CASES);
}

#[test]
fn a_forked_child_leaves_the_run_alone() {
    let mut lab = CASES.lab(&["forking"]);
    // A sanitizer in the child would miss the parent's threads.
    lab.launcher = vec!["env".into(), "ASAN_OPTIONS=detect_leaks=0".into()];
    lab.run_through_blows();
    let rows = rig::rows(|_, sum| sum.to_string());
    assert_eq!(lab.read("early.txt"), format!("before the resume\n{rows}"));
}

#[test]
fn a_swapped_buffer_that_is_not_protected_again_is_refused_in_the_first_steps() {
    let run = |variables, status| CASES.lab(&["swapping"]).run(variables, status);
    run("", 1).says("\"even\" changes only at every second safe point").ends_with("8");
    run("QOE_TEST_PROTECT=both", 0).says("warning: \"even\" changes only").ends_with("40");
    for harmless in ["QOE_TEST_PROTECT=whole", "QOE_TEST_PROTECT=again"] {
        assert_eq!(run(harmless, 0).said, "");
    }
}

#[test]
fn a_step_that_an_earlier_try_has_finished_keeps_its_results() {
    let lab = CASES.lab(&["own-result"]);
    lab.run("QOE_JOB_ID=7", 0);
    lab.run("QOE_JOB_ID=7 QOE_RESTART_COUNT=1", 0).says("finished before");
    assert_eq!(lab.read("result.txt"), "820\n");
}

#[test]
fn a_program_resumes_from_its_own_files() {
    let lab = CASES.lab(&["files"]);
    lab.run("QOE_TEST_STOP=0", 75);
    lab.run("QOE_TEST_STOP=7", 75).says("checkpoint 2 is saved");
    lab.run("QOE_TEST_STOP=9 QOE_TEST_ABANDON=9", 1).says("the tape is full");
    lab.run("QOE_TEST_STOP=9 QOE_TEST_LEAVE_OPEN=9", 1).says("is still open");
    lab.run("QOE_TEST_REQUEST=9 QOE_TEST_ABANDON=9 QOE_TEST_KILL=11", KILLED)
        .says("from checkpoint 2");
    let ran = lab.run("QOE_TEST_REQUEST=20", 0);
    ran.says("from checkpoint 2").ends_with("820");
    assert!(
        !ran.said.contains("warning") && !lab.dir.path().join("run/restart").exists(),
        "{ran:#?}"
    );
}

#[test]
fn the_policy_limits_domains_and_workers() {
    let lab = CASES.lab(&["resources"]);
    assert!(lab.run("", 0).printed.starts_with("1 1 1 "));
    lab.write(
        "policy.yaml",
        "{ domains: { seats: { limit: 2 } }, resources: { threads: { limit: 1 } } }",
    );
    lab.run("QOE_POLICY=policy.yaml", 0).ends_with("1 0 1 1");
}

fn copy_sample(name: &str, lab: &Lab) {
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(rig::source(&format!("tests/samples/{name}/."))).arg(lab.dir.path());
    assert!(copy.status().unwrap().success());
}

#[test]
fn a_stored_job_of_format_2_resumes_with_its_regions_and_its_restart_file() {
    let lab = Subject::build("stored", "cc", &["-std=c11"], &["tests/subjects/stored.c"]).lab(&[]);
    copy_sample("job-v2", &lab);
    lab.run("", 0).says("resumed from checkpoint 1").ends_with("12 9 720");
    assert_eq!(lab.read("rows.txt"), "1\n2\n6\n24\n120\n720\n");
}

#[test]
fn a_run_whose_printed_result_meets_a_full_disk_has_not_finished() {
    let mut lab = CASES.lab(&["growing"]);
    lab.launcher = ["sh", "-c", r#"exec "$@" >/dev/full"#, "sh"].map(Into::into).into();
    lab.run("QOE_TEST_STOP=12", 75);
    lab.run("", 1).says("standard output could not be written");
    lab.launcher.clear();
    lab.run("", 0).says("resumed").ends_with("300040 40 14");
}

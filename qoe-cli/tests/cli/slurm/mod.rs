//! `qoe submit`, and the commands that follow its jobs, on a real Slurm.

mod fortran;
mod recipes;
mod scripts;
mod site;
mod soak;

use std::fs;

use serde_json::json;

use self::site::Site;
use crate::linked::SUBJECT;

#[test]
fn a_job_outlives_a_time_limit_and_a_move_and_is_steered_from_the_login_node() {
    let Some(site) = Site::start("") else { return };
    let program = format!("exec {SUBJECT}");
    let submit = ["submit", "-J", "wing", "--mem", "200M", "-t1", "--margin=57s", "--dir=d", "--"];
    let submit = [&submit[..], &["sh", "-c", &program]].concat();
    assert_eq!(site.qoe(&submit), "wing: submitted as job 1, with the folder d");
    assert!(site.refusal(&submit).contains("job 1 is in the queue"));

    site.wait_for("slurm-1.out", "requeued, since its time limit was near; checkpoint 1 is saved");
    site.run(&["scontrol", "update", "JobId=1", "TimeLimit=10"]);
    let status = site.wait_for_try("d", 1);
    let node = status["host"].as_str().unwrap();
    assert!(site.qoe(&["status"]).contains("wing  running"));
    assert!(site.qoe(&["checkpoint", "wing"]).contains("is saved"));
    let limits = site.json(&["set", "1", "memory=1GiB", "cpu=2 cores", "--json"]);
    let in_force = [&limits["memory_limit_bytes"], &limits["cpu_limit_cores"]];
    assert_eq!(in_force, [&json!(190 << 20), &json!(1.0)], "the allocation bounds them");

    assert!(site.refusal(&["migrate", "d", "--to", "n3"]).contains("no node \"n3\""));
    let other = if node == "n1" { "n2" } else { "n1" };
    assert_eq!(site.qoe(&["migrate", "d"]), format!("wing: runs on {other} now"));
    site.wait_for_try("d", 2);
    assert!(site.qoe(&["stop", "d"]).contains("because `qoe stop` asked for it; checkpoint"));
    site.wait_for_slurm("1", "CANCELLED");
    assert!(site.steps_lost("d").iter().all(|&lost| lost == 0.0));
    assert_eq!(site.read("slurm-1.out").matches("\nfrom ").count(), site.steps_lost("d").len() + 1);
    let report = site.json(&["report", "d", "--json"]);
    assert_eq!(report["runs"].as_array().unwrap().last().unwrap()["host"], other);

    // The same command by hand goes on, and is no longer taken for the job.
    site.write("end", "");
    site.qoe(&["run", "--dir=d", "sh", "-c", &program]);
    assert_eq!(site.status("d")["state"], "finished");
}

#[test]
fn scancel_saves_and_stops_and_a_failure_is_told() {
    let Some(site) = Site::start("") else { return };
    site.submit("script", &[], &format!("{SUBJECT}; echo went on"));
    site.submit("fails", &[], "exit 3");
    site.submit("held", &["--hold"], "true");
    site.wait_for_try("script", 0);
    assert!(site.refusal(&["checkpoint", "held"]).contains("waits in Slurm's queue"));
    site.run(&["scancel", "1"]);
    site.qoe(&["stop", "held"]);

    let why = |dir, state| site.wait_for_state(dir, state)["message"].as_str().unwrap().to_owned();
    assert_eq!(
        why("script", "stopped"),
        "stopped because the job was cancelled; checkpoint 1 is saved"
    );
    assert_eq!(why("fails", "failed"), "it failed with status 3");
    assert!(why("held", "stopped").contains("while it waited"));
    for (job, state) in [("1", "CANCELLED"), ("2", "FAILED"), ("3", "CANCELLED")] {
        site.wait_for_slurm(job, state);
    }
    assert!(!site.read("script.out").contains("went on"));

    // However often they look, the commands of one host ask once in ten seconds.
    let (before, start) = (site.questions(), std::time::Instant::now());
    (0..10).for_each(|_| _ = (site.qoe(&["status"]), site.qoe(&["status", "held"])));
    assert!(site.questions() - before <= 1 + start.elapsed().as_secs() / 10);
}

#[test]
fn a_script_is_read_as_sbatch_reads_it_and_may_be_edited_once_it_is_submitted() {
    let Some(site) = Site::start("") else { return };
    let script = "#!/bin/bash\n\n# A note.\n#SBATCH -J 'a\\'b #c' -c 2 # two\n#SBATCH --output=x' '%j#y\n \
                  #SBATCH --mem=1\n#SBATCH --mem=100M --export=NIL\n\
                  echo \"$SLURM_JOB_NAME|$SLURM_CPUS_PER_TASK|$SLURM_MEM_PER_NODE|$1\"\n#SBATCH -c 1\n";
    site.write("job.sh", script);
    site.run(&["sbatch", "job.sh", "one"]);
    site.qoe(&["submit", "--dir=d", "--hold", "job.sh", "one"]);
    site.run(&[
        "env",
        "SBATCH_MEM_PER_NODE=70",
        "./qoe",
        "submit",
        "--dir=e",
        "-c1",
        "job.sh",
        "two",
    ]);
    site.write("job.sh", "#!/bin/sh\nexit 1\n");
    site.run(&["scontrol", "release", "2"]);
    for (file, line) in [("x 1", "|2|100|one"), ("x 2", "|2|100|one"), ("x 3", "|1|70|two")] {
        site.wait_for(file, &format!("a'b #c{line}\n"));
    }
    site.wait_for_state("d", "finished");
}

#[test]
fn any_text_arrives_unchanged_also_in_arrays_and_jobs_files() {
    let Some(site) = Site::start("") else { return };
    let words = ["a b", "it's \"$HOME\" `id`", "", "\\%j", "x\r\n#PBS -l nodes=9\n#SBATCH -H\n"];
    let (dir, name) = ("a %j\n'b", "a \"b\" \\ #c");
    let print =
        ["--", "sh", "-c", "printf '%s|' $SLURM_ARRAY_TASK_ID \"$SLURM_JOB_NAME\" \"$@\"", "sh"];
    let options = ["submit", "--dir", dir, "--job-name", name, "--array", "2,5", "-o", "%a.out"];
    site.qoe(&[&options[..], &print, &words].concat());
    // The script alone says all that the command line does.
    let dry = ["submit", "--dry-run", "--job-name", name, "-o", "dry.out"];
    site.write("dry.sh", &site.qoe(&[&dry[..], &print, &words].concat()));
    site.run(&["sbatch", "dry.sh"]);

    let homes = ["50%j \n", "back\\slash %j"];
    for home in homes {
        fs::create_dir(site.path(home)).unwrap();
        let job = "{ name: one, command: 'echo $A $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE; cat \"$QOE_POLICY\"', \
                   env: { A: \"it's\" }, cpu: 150%, memory: 100MiB, policy: { progress: { window: 7s } } }";
        site.write(&format!("{home}/jobs.yaml"), &format!("jobs: [{job}]"));
        site.qoe(&["submit", &format!("{home}/jobs.yaml"), "--time", "5"]);
    }

    let array = site.wait_for_state(dir, "finished");
    assert_eq!((&array["done"], &array["jobs"][1]["name"]), (&json!(2.0), &json!("5")));
    for (file, index) in [("2.out", "2|"), ("5.out", "5|"), ("dry.out", "")] {
        site.wait_for(file, &format!("{index}{name}|{}|", words.join("|")));
    }
    for home in homes {
        site.wait_for_state(&format!("{home}/.qoe/jobs/jobs/one"), "finished");
        let printed = site.read(&format!("{home}/.qoe/jobs/jobs/one/stdout"));
        assert!(printed.starts_with("it's 2 100\n") && printed.contains("window: 7s"), "{printed}");
        let again = site.json(&["submit", "--json", &format!("{home}/jobs.yaml")]);
        assert_eq!(again[0]["outcome"], "finished");
    }
}

#[test]
fn the_keys_of_a_queue_hold_and_only_what_has_not_finished_is_submitted_again() {
    let Some(site) = Site::start("") else { return };
    let sweep = json!({
        "name": "sweep", "array": "1-3", "tries": 1, "time_limit": "5min",
        "command": "echo task $QOE_INDEX; [ $QOE_INDEX != 2 -o -e mended ]",
        "on_end": "echo $QOE_JOB $QOE_STATE $QOE_EXIT_STATUS >> ends",
    });
    let sum =
        json!({ "name": "sum", "after": "sweep", "command": "cat .qoe/jobs/jobs/sweep/*/stdout" });
    site.write("jobs.yaml", &json!({ "jobs": [sum, sweep] }).to_string());
    site.qoe(&["submit", "jobs.yaml"]);
    site.wait_for("ends", "sweep:2 failed 1\n");
    let dropped = site.wait_for_state(".qoe/jobs/jobs/sum", "failed");
    assert_eq!(dropped["message"], "not started, since `sweep` has not finished");
    assert!(site.refusal(&["wait", "sweep"]).contains("have not finished"));

    site.write("mended", "");
    site.qoe(&["submit", "jobs.yaml"]);
    site.qoe(&["wait", "sum"]);
    assert!(site.qoe(&["logs", "sum"]).starts_with("task 1\ntask 2\ntask 2\ntask 3"));

    site.write("gpu.yaml", "jobs: [{ name: a, command: 'true', gpus: 2, time_limit: 90s }]");
    let script = site.qoe(&["submit", "--dry-run", "gpu.yaml"]);
    assert!(script.contains("--gres=gpu:2\n") && script.contains("--time=2\n"), "{script}");
}

#[test]
fn a_change_is_noticed_after_a_job_has_finished_and_between_its_tries() {
    let Some(site) = Site::start("") else { return };
    site.write("in", "one\n");
    site.write("job.sh", "cat in; [ -e mended ]\n");
    let job = json!({ "name": "a", "command": ["sh", "job.sh", "in"], "tries": 1 });
    site.write("jobs.yaml", &json!({ "jobs": [job] }).to_string());
    let (dir, submit) = (".qoe/jobs/jobs/a", || site.qoe(&["submit", "jobs.yaml"]));
    submit();
    site.wait_for_state(dir, "failed");
    assert!(site.read(&format!("{dir}/submission.json")).contains(r#""cluster":"test""#));

    site.write("job.sh", "cat in\n");
    submit();
    site.wait_for_state(dir, "finished");
    site.wait_for(&format!("{dir}/stderr"), "\"job.sh\" has changed since the last try");
    assert!(submit().contains("has finished before"));
    site.write("in", "two\n");
    assert!(submit().contains("submitted"));
    site.wait_for(&format!("{dir}/stdout"), "one\none\ntwo\n");
}

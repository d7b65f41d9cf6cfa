//! The cases that take minutes, nearly all of it asleep. `.ci/soak` runs them side by side.

use std::path::Path;

use nix::sys::signal::Signal;

use super::site::Site;
use crate::lab::{is_alive, kill};
use crate::linked::SUBJECT;

/// Fills the cluster with a job of the higher partition, for a moment.
pub(super) fn preempt(site: &Site) {
    site.run(&["sbatch", "-p", "high", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true"]);
}

fn set_partition(site: &Site, settings: &[&str]) {
    site.cluster.run(&[&["scontrol", "update", "PartitionName=low"], settings].concat());
}

#[test]
#[ignore = "takes five minutes"]
fn sor_outlives_time_limits_preemption_a_move_and_a_lost_node() {
    let Some(site) = Site::start("") else { return };
    site.install(&Path::new(env!("CARGO_BIN_EXE_qoe")).with_file_name("sor"), "sor");
    let sor = ["./sor", "--size", "500", "--sweeps", "40000"];
    // It cannot finish at this pace, however fast the machine.
    site.write("p.yaml", "{ resources: { cpu: { limit: 2% } }, checkpoint: { every: 5s } }");
    site.qoe(&[&["submit", "--time=1", "--policy=p.yaml", "--dir=d", "--"], &sor[..]].concat());
    let near =
        || site.read("slurm-1.out").matches("requeued, since its time limit was near").count();
    site.wait_until("two time limits", || near() == 2);
    site.run(&["scontrol", "update", "JobId=1", "TimeLimit=30"]);

    site.wait_for_try("d", 2);
    preempt(&site);
    site.wait_for("slurm-1.out", "requeued, since Slurm preempted it; checkpoint");
    let node = if site.wait_for_try("d", 3)["host"] == "n1" { "n2" } else { "n1" };
    site.qoe(&["migrate", "d"]);
    assert_eq!(site.wait_for_try("d", 4)["host"], node);
    assert_eq!(site.steps_lost("d"), [0.0; 4]);

    // Slurm gives the node up, while the job runs on there until the node is back.
    site.cluster.node("kill-slurmd", node);
    site.wait_for_slurm("1", "PENDING");
    site.cluster.node("start-slurmd", node);
    let node = site.wait_for_try("d", 5)["host"].as_str().unwrap().to_owned();
    site.qoe(&["checkpoint", "d"]);
    site.cluster.node("crash", &node);
    site.wait_for_state("d", "queued");
    site.cluster.node("start-slurmd", &node);
    site.wait_for_try("d", 6);

    site.write("p.yaml", "");
    site.wait_for_state("d", "finished");
    site.wait_for_slurm("1", "COMPLETED");
    let (output, undisturbed) = (site.read("slurm-1.out"), site.run(&sor));
    assert_eq!(
        Vec::from_iter(output.lines().filter(|it| it.starts_with("checksum: "))),
        [undisturbed]
    );
}

#[test]
#[ignore = "takes two minutes"]
fn every_kind_of_preemption_is_outlived() {
    let Some(site) = Site::start("") else { return };
    site.submit("d", &["--margin=1min"], &format!("exec {SUBJECT}"));
    let kinds = [("REQUEUE", 600), ("REQUEUE", 0), ("CANCEL", 0), ("CANCEL", 600)];
    for (restarts, (mode, grace)) in (0..).zip(kinds) {
        set_partition(&site, &[&format!("PreemptMode={mode}"), &format!("GraceTime={grace}")]);
        site.wait_for_try("d", restarts);
        let steps = ["squeue", "--steps", "--format=%j"];
        // Only through it does the job hear of a grace, which here outlasts the test's patience.
        site.wait_until("the sentinel", || site.run(&steps).contains("qoe-sentinel"));
        preempt(&site);
    }
    site.wait_for_try("d", 4);
    assert_eq!(
        site.read("d.out").matches("requeued, since Slurm preempted it; checkpoint").count(),
        4
    );
    assert_eq!(site.steps_lost("d"), [0.0; 4]);
    site.write("end", "");
    site.wait_for_state("d", "finished");
}

#[test]
#[ignore = "takes a minute"]
fn a_script_that_exits_with_0_when_preempted_has_not_finished() {
    let Some(site) = Site::start("") else { return };
    let line = "srun sh -c 'echo began; until test -e end; do sleep 1; done; echo done'; exit 0";
    let job = site.submit("d", &["--tries=3"], line);
    site.wait_for("d.out", "began");
    preempt(&site);
    site.wait_until("a second try", || {
        assert_ne!(site.status("d")["state"], "finished");
        site.read("d.out").matches("began").count() == 2
    });
    site.write("end", "");
    site.wait_for_slurm(&job, "COMPLETED");
    assert_eq!(site.read("d.out").matches("began").count(), 2);
    let runs = &site.json(&["report", "d", "--json"])["runs"];
    assert_eq!([&runs[0]["state"], &runs[1]["state"]], ["stopped", "finished"]);
}

#[test]
#[ignore = "takes two minutes"]
fn a_job_that_gains_nothing_is_given_up_and_one_that_saves_itself_is_not() {
    let Some(site) = Site::start("") else { return };
    site.submit("idle", &["--tries=2"], "exit 75");
    site.submit("long", &["-t1", "--margin=55s"], "sleep 1000");
    let counts = "n=$(cat n || echo 0); trap 'exit 0' TERM; \
                  while [ $n -lt 20 ]; do n=$((n + 1)); echo $n >n; echo step $n; sleep 1; done";
    site.submit("saves", &["-t1", "--margin=54s", "--tries=1", r"--progress=step (\d+)"], counts);
    // Its attendant is held until Slurm ends the job as timed out, which begins with SIGCONT.
    let late = site.submit("late", &["-t1"], &format!("exec {SUBJECT}"));
    let program = site.wait_for_try("late", 0)["process"].to_string();
    let attendant = std::fs::read_to_string(format!("/proc/{program}/stat")).unwrap();
    let attendant = attendant.split(' ').nth(3).unwrap();
    // So does Slurm's warning, which comes within half a minute.
    site.wait_until("the warning", || {
        kill(attendant, Signal::SIGSTOP);
        site.status("late")["elapsed_s"].as_f64() > Some(40.0)
    });

    let why = |dir| site.wait_for_state(dir, "failed")["message"].as_str().unwrap().to_owned();
    assert!(why("idle").starts_with("given up after 2 tries in a row that gained nothing"));
    assert!(why("long").starts_with("given up at its time limit"));
    assert!(site.wait_for_state("saves", "finished")["slurm"]["restarts"].as_u64() >= Some(2));
    assert_eq!(site.read("n"), "20\n");
    site.wait_for("late.out", "DUE TO TIME LIMIT");
    site.wait_for_try("late", 1);
    site.write("end", "");
    site.wait_for_slurm(&late, "COMPLETED");
}

#[test]
#[ignore = "takes a minute"]
fn a_stop_reaches_every_rank_and_waits_for_it() {
    let Some(site) = Site::start("") else { return };
    // One rank has saved and ended long before the other.
    let rank = "trap 'sleep $((7 + 5 * SLURM_PROCID)); echo saved $(hostname); exit 75' TERM; echo began; while :; do sleep 1; done";
    site.write("rank", rank);
    for (dir, line) in [
        ("srun", "exec srun /bin/sh rank"),
        ("script", "srun /bin/sh rank; echo went on"),
        ("mpiexec", "exec mpiexec.hydra /bin/sh rank"),
    ] {
        let output = format!("{dir}.out");
        site.submit(dir, &["-N2", "-n2", "--export=PATH"], line);
        site.wait_until("both ranks", || site.read(&output).matches("began").count() == 2);
        site.qoe(&["stop", dir]);
        let output = site.read(&output);
        assert!(output.contains("saved n1") && output.contains("saved n2"), "{output}");
        assert!(!output.contains("went on"));
    }

    // The tasks of a farm have folders of their own, in which they gain.
    let farm = format!("exec srun sh -c 'QOE_DIR=task-$SLURM_PROCID exec {SUBJECT}'");
    let job = site.submit("farm", &["-N2", "-t1", "--margin=52s", "--tries=1"], &farm);
    site.wait_for("farm.out", "requeued, since its time limit was near");
    site.run(&["scancel", &job]);
    assert!(site.read("task-1/events.jsonl").contains(r#""status":75"#));

    // A linked rank is no child of the batch script, and is known all the same.
    site.submit("linked", &["-t1", "--margin=52s"], &format!("exec srun {SUBJECT}"));
    site.wait_for("linked.out", "requeued, since its time limit was near; checkpoint 1 is saved");
    site.write("end", "");
    assert_eq!(site.wait_for_state("linked", "finished")["kind"], "linked");
}

#[test]
#[ignore = "takes a minute"]
fn two_mpi_ranks_outlive_a_time_limit_under_either_launcher() {
    let Some(site) = Site::start("") else { return };
    site.install(&Path::new(env!("CARGO_BIN_EXE_qoe")).with_file_name("sor-mpi"), "sor-mpi");
    site.write("p.yaml", "resources: { cpu: { limit: 2% } }");
    let (sor, options) = ("./sor-mpi --size 100 --sweeps 20000", ["-N2", "-t1", "--margin=50s"]);
    let options = [&options[..], &["--policy=p.yaml"]].concat();
    let launchers = [("srun", "srun --mpi=pmi2 --kill-on-bad-exit"), ("mpiexec", "mpiexec.hydra")];
    for (dir, launcher) in launchers {
        site.submit(dir, &options, &format!("exec {launcher} {sor}"));
    }
    for (dir, _) in launchers {
        site.wait_for(&format!("{dir}.out"), "requeued, since its time limit was near; checkpoint");
    }
    site.write("p.yaml", "");
    let printed = site.run(&Vec::from_iter(sor.split(' ')));
    let undisturbed = printed.lines().find(|line| line.starts_with("checksum: ")).unwrap();
    for (dir, _) in launchers {
        site.wait_for_state(dir, "finished");
        assert!(site.read(&format!("{dir}.out")).contains(undisturbed));
    }
}

#[test]
#[ignore = "takes two minutes"]
fn a_try_that_was_presumed_dead_gives_way_to_its_successor() {
    let Some(site) = Site::start("") else { return };
    let job = site.submit("d", &[], &format!("exec {SUBJECT}"));
    let first = site.wait_for_try("d", 0);
    site.qoe(&["checkpoint", "d"]);
    site.cluster.node("unplug", first["host"].as_str().unwrap());
    assert_ne!(site.wait_for_try("d", 1)["host"], first["host"]);
    site.wait_for("d.out", "presumed dead and another has begun");
    site.wait_until("the end of the first", || !is_alive(&first["process"].to_string()));
    site.write("end", "");
    site.wait_for_slurm(&job, "COMPLETED");
    assert_eq!(site.status("d")["slurm"]["restarts"], 1);
}

#[test]
#[ignore = "takes three minutes"]
fn a_job_that_is_still_stopping_at_its_time_limit_is_requeued() {
    let Some(site) = Site::start("") else { return };
    let slow =
        "[ -e n ] && exit; trap 'sleep 1000' TERM; echo 1 >n; echo step 1; sleep 1000 & wait";
    let job = site.submit("d", &["-t1", "--tries=2", r"--progress=step (\d+)"], slow);
    site.wait_for("d.out", "DUE TO TIME LIMIT");
    site.wait_for_slurm(&job, "COMPLETED");
}

#[test]
#[ignore = "takes a minute"]
fn a_requeue_that_gets_no_answer_is_asked_for_again_and_a_missing_command_is_not() {
    let Some(site) = Site::start("") else { return };
    site.run(&["mkdir", "slow", "none"]);
    let wrapper =
        "#!/bin/sh\n[ -e asked ] || { : >asked; exec sleep 20; }\nexec /usr/bin/scontrol \"$@\"\n";
    site.run(&["sh", "-c", "printf %s \"$0\" >slow/scontrol; chmod +x slow/scontrol", wrapper]);
    let submit = |dir: &str, line: &str| {
        let path = format!("--export=PATH={}", site.path(dir).display());
        let output = format!("--output={dir}.out");
        site.qoe(&[
            "submit",
            &path,
            &output,
            &format!("--dir={dir}.d"),
            "--",
            "/bin/sh",
            "-c",
            line,
        ])
    };
    submit("none", "exit 75");
    site.run(&["ln", "-s", "/usr/bin/squeue", "/usr/bin/sleep", "slow"]);
    submit("slow", "[ -e asked ] || exit 75");
    site.wait_for("none.out", "stopped, and not requeued");
    site.wait_for("slow.out", "the requeue is asked for again");
    site.wait_for_state("slow.d", "finished");
}

#[test]
#[ignore = "takes two minutes"]
fn a_job_saves_in_time_and_answers_while_the_controller_does_not() {
    let Some(site) = Site::start("SlurmdTimeout=300") else { return };
    site.submit("d", &["-t2", "--margin=80s"], &format!("exec {SUBJECT}"));
    site.wait_until("the time limit", || site.status("d")["slurm"]["ends"].is_string());
    site.wait_for_try("d", 0);
    let controller = std::fs::read_to_string(site.cluster.dir().join("slurmctld.pid")).unwrap();
    kill(&controller, Signal::SIGSTOP);
    assert!(site.qoe(&["checkpoint", "d"]).contains("is saved"));
    site.wait_for("d.out", "stopped because its time limit was near");
    site.wait_for("d.out", "it is asked again");
    assert!(site.qoe(&["status", "d"]).contains("may be out of date"));
    kill(&controller, Signal::SIGCONT);
    site.wait_for_try("d", 1);
}

#[test]
#[ignore = "takes a minute"]
fn a_rule_moves_a_job_once_and_the_move_holds_for_one_start() {
    let Some(site) = Site::start("") else { return };
    site.write("p.yaml", "rules: [{ when: { resource: cpu_time, above: 100ms }, do: migrate }]");
    site.submit("d", &["--policy=p.yaml", "--nodelist=n1"], &format!("exec {SUBJECT}"));
    site.wait_for("d.out", "the job stays where it is: a rule has moved it");
    assert_eq!(site.wait_for_try("d", 1)["host"], "n2");
    site.write("p.yaml", "");
    site.run(&["scontrol", "requeue", "1"]);
    assert_eq!(site.wait_for_try("d", 2)["host"], "n1");
    assert_eq!(site.qoe(&["migrate", "d", "--to=n2"]), "d: runs on n2 now");
}

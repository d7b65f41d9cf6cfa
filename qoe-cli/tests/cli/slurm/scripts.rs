//! The batch script, and what `qoe submit` refuses. These need no Slurm.

use std::process::Command;

use crate::lab::Lab;

/// A script of this form may be waiting in a queue, so a later `qoe attend` must take it too.
#[test]
fn a_dry_run_prints_the_whole_script_and_makes_nothing() {
    let lab = Lab::new();
    lab.write("p.yaml", "");
    let line = "submit -n 2 --policy p.yaml --dry-run -t5 --dir d --margin 2min --progress ^(.) \
                --comment mine -- srun prog --dry-run $x";
    let outcome = lab.run(&Vec::from_iter(line.split(' ')));
    let here = lab.path("").canonicalize().unwrap();
    let script = outcome.stdout.replace(here.to_str().unwrap(), "/here");
    let qoe = std::fs::canonicalize(env!("CARGO_BIN_EXE_qoe")).unwrap();
    let expected = "#!/bin/bash\n#SBATCH --ntasks=2\n#SBATCH --time=5\n#SBATCH --comment=\"qoe:/here/d mine\"\n\
        #SBATCH --requeue\n#SBATCH --job-name=srun\n#SBATCH --open-mode=append\n#SBATCH --signal=B:URG@300\n\
        cd /here || exit\nexec qoe attend --dir=/here/d --policy=/here/p.yaml --progress='^(.)' --tries=3 \
        --margin=120s -- srun prog --dry-run '$x'\n";
    assert_eq!(script.replace(qoe.to_str().unwrap(), "qoe"), expected);
    assert!(!lab.path("d").exists());
}

#[test]
fn a_mistake_is_refused_before_it_waits_in_a_queue() {
    let lab = Lab::new();
    lab.write("bad.yaml", "resources: { memry: {} }");
    lab.write(
        "jobs.yaml",
        "budget: { cpu: 2 cores }\njobs: [{ name: a, command: 'true', class: low }]",
    );
    for (line, cause) in [
        ("", "nothing to submit"),
        ("./solver", "put `--` before a program"),
        ("./solver input.dat", "put `--` before a program"),
        ("--nice 5 -- true", "--nice=10"),
        ("--policy bad.yaml -- true", "memry"),
        ("--progress ( -- true", "unclosed group"),
        ("--array 5-1 -- true", "no part of an array"),
        ("--signal USR1@60 -- true", "--margin"),
        ("-n1 : -n2 -- true", "heterogeneous"),
        ("--wait jobs.yaml", "for one command"),
        ("bad.yaml", "resources"),
    ] {
        let words = ["submit", "--dry-run"].into_iter().chain(line.split_whitespace());
        let outcome = lab.run(&Vec::from_iter(words));
        assert_eq!(outcome.status, Some(2), "{line}");
        assert!(outcome.stderr.contains(cause), "{line}: {}", outcome.stderr);
    }
    let outcome = lab.run(&["submit", "jobs.yaml", "--dry-run"]);
    assert!(
        outcome.stderr.contains("`budget` has no effect") && outcome.stdout.contains("--nice=100")
    );
}

#[test]
fn the_lines_of_a_script_hold_however_it_is_named_and_the_command_line_wins() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "#!/bin/bash -l\n#SBATCH -t 36:00:00 --mem=48G\n#SBATCH --signal=B:USR1@60\n./solver",
    );
    for (form, command) in [
        ("job.sh 7 -- -x", " -- /bin/bash -l /"),
        ("-- bash job.sh 7 -x", " -- bash job.sh"),
        ("-- bash -euo pipefail job.sh 7 -x", " pipefail job.sh"),
        ("-- ./job.sh 7 -x", " -- ./job.sh"),
    ] {
        let outcome = lab.run(&Vec::from_iter(format!("submit --dry-run -t5 {form}").split(' ')));
        let script = &outcome.stdout;
        assert!(
            script.starts_with("#!/bin/bash\n#SBATCH --mem=48G\n"),
            "{form}: {script}{}",
            outcome.stderr
        );
        assert!(
            script.contains("--time=5\n") && !script.contains("36:") && !script.contains("USR1")
        );
        assert!(script.contains(command) && script.ends_with("job.sh 7 -x\n"), "{script}");
        assert!(outcome.stderr.contains("--signal in"), "{}", outcome.stderr);
    }
    for (text, cause) in [
        ("#!/bin/sh\r\n#SBATCH -t5\r\n", "dos2unix"),
        ("\u{feff}#!/bin/sh\n#SBATCH -t5\n", "first line"),
        ("#!/bin/sh\n#SBATCH time=5\n", "line 2"),
    ] {
        lab.write("bad.sh", text);
        let outcome = lab.run(&["submit", "--dry-run", "bad.sh"]);
        assert!(outcome.status == Some(2) && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn the_job_finds_slurms_commands_where_the_login_node_has_them() {
    let lab = Lab::new();
    lab.write("scontrol", "");
    let mut submit = lab.command(&["submit", "--dry-run", "--export=NIL", "--", "/bin/true"]);
    let script = lab.spawn(submit.env("PATH", lab.path(""))).finish().stdout;
    assert!(
        script.contains(&format!("\nexport PATH=\"$PATH\":{}", lab.path("").display())),
        "{script}"
    );
}

#[test]
fn variables_that_sbatch_takes_for_options_count_as_such() {
    let lab = Lab::new();
    let with = |name, value| {
        lab.spawn(lab.command(&["submit", "--dry-run", "--", "true"]).env(name, value)).finish()
    };
    assert!(with("SBATCH_JOB_NAME", "mine").stdout.contains("--job-name=mine\n"));
    let script = with("SBATCH_NO_REQUEUE", "1").stdout;
    assert!(script.contains("--no-requeue\n") && !script.contains("--requeue"), "{script}");
    for name in ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"] {
        let outcome = with(name, "other");
        assert!(outcome.status == Some(2) && outcome.stderr.contains(name), "{}", outcome.stderr);
    }
}

#[test]
fn a_job_that_submits_another_keeps_its_own_shape_to_itself() {
    let lab = Lab::new();
    lab.write("sbatch", "#!/bin/sh\nexport -p > seen; echo 8\n");
    // A file that this process has written could not be run while another test's child holds it open.
    let install = "cp sbatch made && chmod +x made && mv made sbatch";
    Command::new("sh").args(["-c", install]).current_dir(lab.path("")).status().unwrap();
    for (job, is_passed_on) in [("7", false), ("", true)] {
        let dir = format!("--dir=d{job}");
        let mut submit = lab.command(&["submit", &dir, "--", "/bin/true"]);
        submit.env("PATH", lab.path("")).env("XDG_CACHE_HOME", lab.path("cache"));
        submit.env("SLURM_JOB_ID", job).env("SLURM_CPU_BIND", "none").env("SLURM_MPI_TYPE", "pmix");
        assert_eq!(lab.spawn(&mut submit).finish().status, Some(0), "{}", lab.read("err"));
        let has = |name| lab.read("seen").contains(name);
        assert_eq!((has("SLURM_CPU_BIND"), has("SLURM_MPI_TYPE")), (is_passed_on, true));
    }
}

#[test]
fn only_a_submitted_job_can_migrate_and_the_others_say_so() {
    let lab = Lab::new();
    lab.write("p.yaml", "rules: [{ when: { resource: memory, above: 1KiB }, do: migrate }]");
    let run = lab.start(&["run", "--policy=p.yaml", "--dir=d", "sh", "-c", crate::linked::SUBJECT]);
    lab.wait_for("err", "only a job that `qoe submit` has started can move");
    let refused = lab.outsider(&["migrate", "d"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("`qoe submit` has not started it"));
    lab.write("end", "");
    assert_eq!(run.finish().status, Some(0));
}

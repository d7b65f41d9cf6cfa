//! Programs that save themselves, under a recipe.

mod origin;
pub(crate) mod packages;
mod soak;

use nix::sys::signal::Signal;

use self::packages::GROMACS;
use crate::lab::{Lab, is_alive, kill};

/// Counts until the file `end` is there. It saves on SIGUSR2 or the file `STOP` and exits 0, or with the
/// argument `often` at each step. It goes on from its save only if it is told to.
pub(crate) const COUNTER: &str = r#"
save() { echo "$n end" >state; }
trap 'save; exit 0' USR2
n=0
case "$*" in *--restart*) read -r n _ <state ;; esac
echo $$ >pid; echo "from $n"
until [ -e end ]; do
  n=$((n + 1)); echo "step $n"
  if [ -e STOP ]; then save; exit 0; fi
  if [ "$1" = often ]; then save; fi
  sleep 0.3
done
echo "$n" >result
"#;

fn lab_with(recipe: &str) -> Lab {
    let lab = Lab::new();
    lab.write("count", COUNTER);
    lab.write("r.yaml", &format!("saves: [state]\nresume: {{ add: [--restart] }}\n{recipe}"));
    lab
}

fn counting(mode: &str) -> [&str; 7] {
    ["run", "--dir=d", "--recipe=r.yaml", "--", "sh", "count", mode]
}

/// Gives the step that it has saved.
fn stop(lab: &Lab, mode: &str) -> u32 {
    let running = lab.start(&counting(mode));
    lab.wait_until("two steps", || lab.read("out").matches("step").count() >= 2);
    // As Ctrl-C does, which must not reach the program itself.
    running.signal_group(Signal::SIGINT);
    let outcome = running.finish();
    assert_eq!(outcome.status, Some(75), "{}", outcome.stderr);
    lab.read("state").split(' ').next().unwrap().parse().unwrap()
}

fn finish(lab: &Lab, mode: &str) -> crate::Outcome {
    lab.write("end", "");
    lab.run(&counting(mode))
}

#[test]
fn each_way_to_stop_loses_nothing_and_the_same_command_goes_on() {
    for (way, mode) in [
        ("{ signal: SIGUSR2 }", "seldom"),
        ("{ file: STOP }", "seldom"),
        ("{ command: [touch, STOP] }", "seldom"),
        ("after_save", "often"),
    ] {
        let lab = lab_with(&format!("stop: {way}"));
        let saved = stop(&lab, mode);
        assert_eq!(lab.read("out").matches("step").count() as u32, saved, "{way}");
        let status = rt_control::read_status(&lab.path("d")).unwrap();
        assert_eq!((status.state.name(), status.checkpoints.newest.is_some()), ("stopped", true));
        let outcome = finish(&lab, mode);
        assert_eq!((outcome.status, outcome.stdout), (Some(0), format!("from {saved}\n")), "{way}");
    }
}

#[test]
fn a_torn_save_gives_way_to_the_newest_intact_generation() {
    for whole in ["", r"whole: { ends: { state: 'end\n' } }"] {
        let lab = lab_with(&format!("stop: {{ file: STOP }}\n{whole}"));
        let (older, newer) = (stop(&lab, "seldom"), stop(&lab, "seldom"));
        assert!(newer > older);
        lab.write("state", "9");
        lab.write("d/recipe-saves/2/0", "99 end\n");
        let outcome = finish(&lab, "seldom");
        assert_eq!(outcome.stdout, format!("from {older}\n"));
        assert!(outcome.stderr.contains("so generation 1 takes its place"), "{}", outcome.stderr);
        assert_eq!(lab.read("d/recipe-saves/torn/state"), "9");
    }
}

#[test]
fn a_save_is_kept_while_the_program_runs_and_no_try_starts_beside_it() {
    let lab = lab_with("");
    let running = lab.start(&counting("often"));
    lab.wait_for("d/events.jsonl", r#""event":"checkpoint""#);
    running.signal(Signal::SIGKILL);
    running.wait();
    let (beside, program) = (lab.run(&counting("often")), lab.read("pid"));
    kill(&program, Signal::SIGKILL);
    assert!(beside.status == Some(2) && beside.stderr.contains("still runs"), "{}", beside.stderr);
    lab.wait_until("its end", || !is_alive(&program));
    lab.write("state", "");
    let outcome = finish(&lab, "often");
    assert!(outcome.status == Some(0) && !["from \n", "from 0\n"].contains(&&*outcome.stdout));
}

#[test]
fn the_tests_of_a_recipe_decide_the_exit_status() {
    let lab = Lab::new();
    lab.write("stale", "");
    for (recipe, line, status) in [
        ("stopped: { status: [1] }", "exit 1", 75),
        ("stopped: { status: [1] }", "exit 3", 3),
        ("stopped: { output: '^out of time$' }", "seq 99999; echo out of time >&2", 75),
        ("stopped: { status: 2, output: time }", "echo time; :", 0),
        ("stop: { file: STOP }", ": >STOP", 75),
        ("finished: { file: result }", ": >result", 0),
        ("finished: { file: result }", "echo >result; exit 4", 4),
        ("finished: { file: stale }", ":", 1),
        ("finished: [{ status: 5 }, { command: 'false' }]", "exit 5;", 0),
        ("finished: { command: [no-such-test] }", ":", 1),
    ] {
        lab.write("r.yaml", recipe);
        let outcome = lab.run(&["run", "--recipe=r.yaml", "--", "sh", "-ec", line]);
        assert_eq!(outcome.status, Some(status), "{recipe}, {line}: {}", outcome.stderr);
    }
}

#[test]
fn a_save_of_another_input_is_refused_and_can_be_set_aside() {
    let lab = lab_with("stop: { file: STOP }\nvalues: { input: count }");
    let saved = stop(&lab, "seldom");
    lab.write("count", &format!("{COUNTER}# changed"));
    let refusal = finish(&lab, "seldom");
    assert!(refusal.status == Some(2) && refusal.stderr.contains("QOE_RESUME=never"));
    assert_eq!(lab.read("state"), format!("{saved} end\n"));
    let afresh = lab.spawn(lab.command(&counting("seldom")).env("QOE_RESUME", "never")).finish();
    assert_eq!(afresh.stdout, "from 0\n");
    assert_eq!(lab.read("d/saves-old-1/state"), format!("{saved} end\n"));
}

#[test]
fn what_cannot_be_resumed_is_said_before_the_job_is_queued() {
    let lab = Lab::new();
    lab.write(
        "job.sh",
        "#!/bin/sh\nmodule load gromacs\ngmx grompp && srun gmx_mpi mdrun -deffnm $1\n",
    );
    let submit =
        |line: &str| lab.run(&Vec::from_iter(format!("submit --dry-run {line}").split(' ')));
    assert!(submit("job.sh").stderr.contains("cannot reach a program within a script"));
    assert!(!submit("--recipe=none job.sh").stderr.contains("cannot"));
    assert!(submit("-- gmx mdrun -nsteps 9").stderr.contains("gmx convert-tpr -nsteps 9"));
    assert_eq!(submit("-- gmx mdrun -cpi -nsteps 9").status, Some(2));
}

#[test]
fn a_known_program_within_a_script_gets_a_warning_under_run_and_share() {
    let lab = Lab::new();
    lab.write("job.sh", "exit\ngmx mdrun -deffnm md\n");
    lab.write("jobs.yaml", "jobs: [{ name: a, command: [sh, job.sh] }]");
    let warns = |line: &str| {
        lab.run(&Vec::from_iter(line.split(' '))).stderr.contains("cannot reach a program within")
    };
    let lines = ["run sh job.sh", "share jobs.yaml", "run --recipe=none sh job.sh"];
    assert_eq!(lines.map(warns), [true, true, false]);
}

#[test]
fn an_interval_is_passed_on_even_if_it_is_the_default() {
    let lab = Lab::new();
    lab.write("r.yaml", "start: { add: [--every, '{every_s}'] }");
    let job = |name, policy| {
        format!("{{ name: {name}, command: [echo], recipe: r.yaml, policy: {policy} }}")
    };
    let jobs = [job("given", "{ checkpoint: { every: 10min } }"), job("unset", "{}")];
    lab.write("jobs.yaml", &format!("jobs: [{}]", jobs.join(", ")));
    assert_eq!(lab.run(&["share", "jobs.yaml", "--dir=d"]).status, Some(0));
    let printed = ["given", "unset"].map(|name| lab.read(&format!("d/jobs/{name}/stdout")));
    assert_eq!(printed, ["--every 600\n", "\n"]);
    assert!(!lab.read("d/jobs/given/stderr").contains("has no effect"));
}

#[test]
fn verify_finds_what_a_program_does_not_save() {
    let lab = Lab::new();
    lab.write("r.yaml", "saves: [state]\nscratch: [new]");
    for (saved, status) in [("$n $sum", 0), ("$n 0", 1)] {
        let program = format!(
            "save() {{ echo {saved} >new; mv new state; }}; trap 'stop=1' TERM; n=0 sum=0
             [ -e state ] && read -r n sum <state
             while [ $n -lt 30 ]; do
               n=$((n + 1)) sum=$((sum + n)); sleep 0.05
               if [ $stop ]; then save; exit; fi
             done
             echo $sum >result"
        );
        lab.write("sum", &program);
        let outcome = lab.run(&["verify", "--recipe=r.yaml", "--", "sh", "sum"]);
        assert_eq!(outcome.status, Some(status), "{}{}", outcome.stdout, outcome.stderr);
        assert!(!lab.path("state").exists() && !lab.path(".qoe").exists());
    }
}

#[test]
fn a_reservation_suspends_gromacs_and_frees_its_memory() {
    let lab = Lab::new();
    let Some(folder) = GROMACS.set_up(&lab.path("")) else { return };
    let job = format!("{{ name: md, dir: gromacs, command: {} }}", GROMACS.line);
    lab.write("jobs.yaml", &format!("budget: {{ memory: 1GiB, window: 500ms }}\njobs: [{job}]"));
    let share = lab.start(&["share", "jobs.yaml", "--dir=d"]);
    let row = || {
        let status = lab.outsider(&["status", "d", "--json"]).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&status.stdout).unwrap_or_default()["jobs"][0]
            .take()
    };
    let ask = |words: &[&str]| assert!(lab.outsider(words).output().unwrap().status.success());

    // It is held meanwhile, so that it cannot finish first.
    lab.wait_for("d/jobs/md/stderr", "step 1000,");
    let process = lab.log("d/jobs/md/events.jsonl")[0]["process"].to_string();
    kill(&process, Signal::SIGSTOP);
    lab.wait_until("its total", || row()["total"] == 50_000.0 && row()["can_save"] == true);
    ask(&["reserve", "all", "--memory=1GiB"]);
    lab.wait_for("d/jobs/md/stderr", "waiting for the program to save");
    kill(&process, Signal::SIGCONT);
    lab.wait_until("its suspension", || row()["state"] == "suspended");
    assert!(!is_alive(&process) && folder.join("md.cpt").exists());

    ask(&["reserve", "all", "--release"]);
    assert_eq!(share.finish().status, Some(0));
    let printed = lab.read("d/jobs/md/stderr");
    let (before, after) = printed.split_once("continuing from step ").unwrap();
    let last = before.rsplit("\rstep ").next().unwrap().split(',').next();
    assert_eq!(last, after.split(',').next(), "no step is lost");
    GROMACS.assert_undisturbed(&folder, &printed);
}

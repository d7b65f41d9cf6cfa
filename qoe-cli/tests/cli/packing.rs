//! `qoe plan pack`, `reserve` and `colocate`.

use serde_json::{Value, json};

use crate::lab::Lab;

fn plan(lab: &Lab, line: &str) -> crate::Outcome {
    lab.run(&Vec::from_iter(["plan"].into_iter().chain(line.split(' '))))
}

fn answer(lab: &Lab, line: &str) -> Value {
    let outcome = plan(lab, &format!("{line} --json"));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn refusal(lab: &Lab, line: &str) -> String {
    let outcome = plan(lab, line);
    assert_eq!((outcome.status, &outcome.stdout[..]), (Some(2), ""));
    outcome.stderr
}

#[test]
fn pack_gives_the_machines_a_bound_and_an_assignment() {
    let lab = Lab::new();
    lab.write("a.vbp", "2\n10 10\n2\n4 1 2\n6 9 2\n");
    lab.write("a.csv", "cpu,memory\n0.4,0.1\n0.4,0.1\n0.6,0.9\n0.6,0.9\n");
    for file in ["a.vbp", "a.csv"] {
        let best = answer(&lab, &format!("pack {file}"));
        assert_eq!(
            [&best["machines"], &best["lower_bound"], &best["proved"]],
            [&json!(2), &json!(2), &json!(true)]
        );
        assert_eq!(best["assignment"], json!([0, 1, 0, 1]));
    }
    let first = answer(&lab, "pack a.csv --method first-fit");
    assert_eq!([&first["assignment"], &first["proved"]], [&json!([0, 0, 1, 2]), &json!(false)]);

    lab.write("jobs.csv", "name,cores,memory,gpus\n\u{1b}[2Ja,8,4GiB,1\nb,8,60GiB,1\n");
    let text =
        plan(&lab, "pack jobs.csv --machine-cores 16 --machine-memory 64GiB --capacity gpus=4")
            .stdout;
    assert!(
        text.starts_with("1 machine for 2 jobs. That is proved")
            && text.contains("50%  \\u{1b}[2Ja, b"),
        "{text}"
    );
    let refusal =
        refusal(&lab, "pack jobs.csv --machine-cores 16 --machine-memory 32GiB --capacity gpus=4");
    assert!(
        refusal.contains("jobs.csv:3: this job fits no machine: it needs `60GiB`"),
        "{refusal}"
    );
}

/// Writes the samples of two runs of a job, which uses these `cores` in one second after another.
fn write_run(lab: &Lab, dir: &str, cores: &[f64]) {
    std::fs::create_dir_all(lab.path(dir)).unwrap();
    let sample = |second: usize| {
        let cpu: f64 = cores[..second].iter().sum();
        let time = "2026-03-02T09:01:00Z";
        json!({ "version": 1, "time": time, "elapsed_s": second, "cpu_s": cpu, "resident_bytes": 1 << 30 }).to_string() + "\n"
    };
    lab.write(
        &format!("{dir}/samples.jsonl"),
        &String::from_iter((0..=cores.len()).map(sample)).repeat(2),
    );
}

#[test]
fn demand_comes_from_the_samples_of_runs() {
    let lab = Lab::new();
    write_run(&lab, "runs/a", &[1.0, 3.0]);
    write_run(&lab, "runs/b", &[1.0, 3.0]);
    write_run(&lab, "runs/c", &[1.0, 1.0]);
    write_run(&lab, "runs/brief", &[]);
    for question in ["pack", "colocate"] {
        let outcome = plan(&lab, &format!("{question} runs --machine-cores 5"));
        assert!(outcome.stderr.contains("too short to show their use: runs/brief."));
        let alone = refusal(&lab, &format!("{question} runs/brief --machine-cores 5"));
        assert!(alone.contains("too few samples"), "{alone}");
    }
    assert_eq!(answer(&lab, "pack runs --machine-cores 5")["machines"], 2);
    assert_eq!(answer(&lab, "pack runs --machine-cores 5 --headroom 0")["machines"], 1);
    assert_eq!(answer(&lab, "pack runs --machine-cores 5 --machine-memory 1GiB")["machines"], 3);
    assert!(refusal(&lab, "pack runs/a --machine-cores 2").contains("`runs/a` fits no machine"));

    let shared = answer(&lab, "colocate runs/a runs/b runs/c --machine-cores 5");
    assert_eq!([&shared["assignment"], &shared["names"][2]], [&json!([0, 1, 0]), &json!("runs/c")]);
    let (means, risk) = (&shared["methods"][1], &shared["methods"][4]);
    assert_eq!([&means["machines"], &means["cpu_overload"]], [&json!(1), &json!(0.5)]);
    assert_eq!([&risk["method"], &risk["promised_risk"]], [&json!("risk"), &json!(0.01)]);

    lab.write("types.csv", "name,cores,memory,price\nlarge,8,8GiB,2\n");
    let bills = answer(&lab, "colocate runs --catalogue types.csv --gap 0s");
    assert_eq!([&bills["methods"][0]["cost"], &bills["methods"][1]["cost"]], [6.0, 2.0]);
    lab.write("types.csv", "name,cores,memory,price\n");
    assert!(
        refusal(&lab, "colocate runs --catalogue types.csv").contains("the catalogue is empty")
    );
}

#[test]
fn a_price_is_no_resource() {
    let lab = Lab::new();
    lab.write("jobs.csv", "cpu,price per hour\n0.5,0.9\n0.5,0.9\n");
    assert_eq!(answer(&lab, "pack jobs.csv")["machines"], 1);
}

#[test]
fn risk_keeps_its_promise_or_recommends_nothing() {
    let lab = Lab::new();
    let write_jobs = |percent: fn(usize) -> usize| {
        std::fs::create_dir_all(lab.path("jobs")).unwrap();
        let trace = String::from_iter((0..64).map(|at| format!("{}\n", percent(at))));
        (0..8).for_each(|job| lab.write(&format!("jobs/{job}"), &trace));
    };
    let line = "colocate jobs --machine-cores 4 --method risk";
    write_jobs(|at| if at % 8 == 3 { 70 } else { 30 });
    let together = answer(&lab, line);
    let risk = &together["methods"][4];
    assert_eq!(
        [&risk["cpu_overload"], &risk["promised_risk"], &together["machines"]],
        [0.0, 0.01, 2.0]
    );

    let warns = |options: &str| {
        let outcome = plan(&lab, &format!("colocate jobs --machine-cores 2{options}"));
        assert!(outcome.status == Some(0) && outcome.stdout.contains("needs"));
        outcome.stdout.contains("ran short for 8.33% of the time")
    };
    assert_eq!(["", " --risk 20%", " --method peaks"].map(warns), [true, false, false]);

    write_jobs(|at| if at < 40 { 30 } else { at + 20 });
    let (text, json) = (plan(&lab, line), plan(&lab, &format!("{line} --json")));
    assert_eq!([text.status, json.status], [Some(1); 2]);
    assert!(
        text.stdout.contains("cannot be promised") && !text.stdout.contains("needs"),
        "{}",
        text.stdout
    );
    let rising: Value = serde_json::from_str(&json.stdout).unwrap();
    assert!(rising["assignment"].is_null() && rising["methods"][4]["promised_risk"].is_null());
}

#[test]
fn reserve_finds_the_share_that_earns_most() {
    let lab = Lab::new();
    let rows = "0,2,0.6,600M,no\n0.1,2,0.6,600M,no\n0.2,10,0.5,500M,yes\n0.3,5,0.4,300M,no\n0.4,3,0.3,300M,no\n";
    lab.write("jobs.csv", &format!("submit (h),runtime (h),cores,memory,urgent\n{rows}"));
    let line = "reserve jobs.csv --machines 2 --machine-cores 1 --machine-memory 1000M";
    let found = answer(&lab, &format!("{line} --method best-fit,combined"));
    let revenue = |at: usize| (found["methods"][at]["revenue"].as_f64().unwrap() * 1e4).round();
    assert_eq!([revenue(0), revenue(1)], [5512.0, 9464.0]);
    assert_eq!([&found["methods"][1]["reserved"], &found["favoured"]], [1, 3]);
    let text = plan(&lab, line).stdout;
    assert!(text.contains("Keeping 1 (50.0%) earns most") && text.contains("+71.7%"), "{text}");
    assert_eq!(answer(&lab, &format!("{line} --urgent"))["favoured"], 1);
    assert!(
        refusal(&lab, "reserve jobs.csv --machines 2 --machine-cores 0.1")
            .contains("fits no machine")
    );
}

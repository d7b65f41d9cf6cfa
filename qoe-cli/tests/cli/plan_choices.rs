//! `qoe plan rent` and `qoe plan offload`.

use serde_json::{Value, json};

use crate::Outcome;
use crate::lab::Lab;

fn plan(question: &str, table: &str, flags: &str) -> Outcome {
    let lab = Lab::new();
    lab.write("table.csv", table);
    let args = ["plan", question, "table.csv"].into_iter().chain(flags.split(' '));
    lab.run(&Vec::from_iter(args))
}

fn json_of(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr))
}

fn assert_refused(outcome: &Outcome, status: i32, words: &str) {
    assert_eq!(outcome.status, Some(status), "{}", outcome.stdout);
    assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
}

const TYPES: &str = "Prices\n\nName;vCPUs;Memory (GiB);Price\none;5;3;0,5\ntwo;2;4;0,25\n";
const STAGES: &str = "stage,caller,local (s),remote (s),input,output\n\
    main,,1,,,\nA,Main,10,2,1MiB,1MiB\nB,main,1,0.5,3MiB,3MiB\nC,main,8,2,1MiB,1MiB\n";

#[test]
fn rent_gives_each_methods_set() {
    let flags = "--cores 6 --memory 14GiB --machine-cores 7 --machine-memory 7GiB --json";
    let answers = json_of(&plan("rent", TYPES, flags))["methods"].take();
    assert_eq!(answers[0]["price_per_hour"], 1.0);
    assert_eq!(answers[1]["instances"], json!([{ "name": "two", "count": 4 }]));
    assert_eq!((&answers[1]["machines"], &answers[2]["machines"]), (&json!(4), &json!(2)));
    assert_eq!(answers[2]["total"], json!({ "cores": 14.0, "memory_bytes": 14_u64 << 30 }));
}

#[test]
fn rent_reads_price_lists_as_they_are_published() {
    let lists = [
        ("name,cores,memory,price ($/month)\ns,4,16GiB,146\n", "`price ($/month)`"),
        ("name,cores,memory,price per core-hour\ns,4,16GiB,0.05\n", "`price per core-hour`"),
        (
            "Name,API Name,Instance Memory,vCPUs,On Demand,Linux Spot Minimum cost\n\
             Small,s,16.0 GiB,4 vCPUs,$0.2000 hourly,$0.01 hourly\n\
             Large,l,\"1,952 GiB\",128 vCPUs,$13.3380 hourly,unavailable\n\
             Metal,m,512.0 GiB,128 vCPUs,unavailable,unavailable\n",
            "Left out 1 row with no price, from line 4.",
        ),
        (
            "InstanceType,vCPUs,MemoryGiB,Price,Region\ns,4.0,16.0,0.25,b\ns,4.0,16.0,0.2,a\n,,,9,a\n",
            "several prices for 1 type, and the cheapest is taken",
        ),
        (
            "Version,1\nTermType,Unit,PricePerUnit,Currency,Instance Type,vCPU,Memory\n\
             Reserved,Quantity,0.1,USD,s,4,16 GiB\nOnDemand,Hrs,0.00,USD,s,4,16 GiB\n\
             OnDemand,Hrs,0.20,USD,s,4,16 GiB\nOnDemand,GB-Mo,0.08,USD,,,\n",
            "a price that is not on demand",
        ),
    ];
    for (list, note) in lists {
        let outcome = plan("rent", list, "--cores 8 --memory 16GiB --json");
        let best = json_of(&outcome)["methods"][0].take();
        assert_eq!(
            [&best["price_per_hour"], &best["instances"][0]["name"]],
            [&json!(0.4), &json!("s")]
        );
        assert!(outcome.stderr.contains(note), "{}", outcome.stderr);
    }
    let disks =
        "name,cores,memory,storage,price\na,1,1GB,EBS only,1\nb,1,1GB,2 x 900 GB NVMe SSD,2\n";
    assert_eq!(
        json_of(&plan("rent", disks, "--disk 1800GB --json"))["methods"][0]["price_per_hour"],
        2.0
    );
}

#[test]
fn rent_names_the_regions_and_keeps_to_one_if_asked() {
    let list =
        "name,cores,memory,price,region\ns,4,1GiB,2,north\ns,4,1GiB,3,south\nxs,1,1GiB,1,south\n";
    let mixed = plan("rent", list, "--cores 5").stdout;
    assert!(
        mixed.contains("1 x s in north, 1 x xs in south") && mixed.contains("--region"),
        "{mixed}"
    );
    let south = json_of(&plan("rent", list, "--cores 5 --region South --json"));
    assert_eq!(south["methods"][0]["price_per_hour"], 4.0);
    assert_refused(&plan("rent", list, "--cores 5 --region east"), 2, "one of `north`, `south`");
}

#[test]
fn rent_says_why_it_has_no_answer() {
    assert_refused(&plan("rent", "name,cores,memory,price\n", "--cores 1"), 2, "is empty");
    assert_refused(&plan("rent", TYPES, "--gpus 1"), 2, "no column `gpus`");
    assert_refused(&plan("rent", TYPES, "--cores 1 --machine-cores 4"), 2, "`one` fits no machine");
    assert_refused(&plan("rent", &format!("{TYPES}one;1;1;1\n"), "--cores 1"), 2, "also on line 4");
    let no_disk = "name,cores,memory,disk,price\na,1,1GiB,,1\n";
    assert_refused(&plan("rent", no_disk, "--disk 1GiB"), 2, "has any disk");
}

#[test]
fn offload_meets_a_deadline_or_a_budget() {
    let ask = |flags: &str| {
        json_of(&plan("offload", STAGES, &format!("--json --bandwidth 1MiB/s {flags}")))
    };
    let answer = ask("--method min-offload --deadline 4s");
    assert_eq!((&answer["cores"], &answer["time_s"]), (&json!(5), &json!(3.9)));
    assert_eq!(ask("--cores 1")["time_s"], 10.0);
    assert_eq!(ask("--cores 1 --round-trip 1s")["time_s"], 12.0);

    let answer = ask("--cores 2 --price 3600 --budget 3");
    assert_eq!((&answer["cost"], &answer["time_s"]), (&json!(2.0), &json!(13.0)));
    assert_eq!(answer["stages"][1], json!({ "name": "A", "remote": true }));
    assert_eq!(ask("--price 1 --budget 0")["cores"], 0);
}

#[test]
fn offload_says_why_it_has_no_answer() {
    let ask =
        |table: &str, flags: &str| plan("offload", table, &format!("--bandwidth 1MiB/s {flags}"));
    assert_refused(&ask(STAGES, "--deadline 5s"), 1, "no number of cores takes it under 6s");
    assert_refused(&ask(STAGES, "--deadline 7s --cores 2"), 1, "allow more --cores");
    assert_refused(&ask(&STAGES.replace("Main", "mian"), "--json"), 2, ":3: the caller `mian`");
    assert_refused(&ask(&STAGES.replace("main,,", "main,C,"), "--json"), 2, "in a circle");
    assert_refused(&ask(&STAGES.replace("output", "outptu"), "--json"), 0, "not used: `outptu`");
    assert_refused(&plan("offload", STAGES, "--json"), 2, "bandwidth");
    assert_refused(&plan("offload", STAGES, "--bandwidth 100Mb/s"), 2, "125MB/s");
}

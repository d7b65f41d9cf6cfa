use std::iter::successors;

use crate::job::{Ended, Job, PIPELINE};
use crate::ordeal::Ordeal;

const COUNT: u64 = 400_000;

fn steps(start: u64) -> usize {
    let next = |&value: &u64| Some(if value % 2 == 1 { 3 * value + 1 } else { value / 2 });
    successors(Some(start), next).take_while(|&value| value != 1).count()
}

/// Checks that each of the numbers up to [`COUNT`] is in the total once, and on one line.
fn conservation() -> impl Fn(&Job, &Ended) {
    let expected: Vec<(u64, usize)> = (1..=COUNT).map(|number| (number, steps(number))).collect();
    let total: usize = expected.iter().map(|(_, steps)| steps).sum();
    move |job, ended| {
        assert_eq!(ended.answer("total"), total.to_string());
        let parse = |line: &str| {
            let (number, steps) = line.split_once(' ').expect(line);
            (number.parse().expect(line), steps.parse().expect(line))
        };
        let mut lines: Vec<(u64, usize)> = job.read("out.txt").lines().map(parse).collect();
        lines.sort_unstable();
        assert_eq!(lines.len(), expected.len());
        assert_eq!(lines.iter().zip(&expected).find(|(line, expected)| line != expected), None);
    }
}

#[test]
fn numbers_that_it_makes_survive_kills_and_ctrl_c() {
    let args = ["out.txt", "--count", &COUNT.to_string(), "--consumers", "3"];
    let (job, check) = (Job::new(PIPELINE), &conservation());
    check(&job, &job.verify(&args));
    Ordeal { job: &|| Job::new(PIPELINE), commands: &[&args], check }.press_ctrl_c();
}

#[test]
fn numbers_that_it_reads_survive_kills() {
    let numbers: String = (1..=COUNT).rev().map(|number| format!("{number}\n")).collect();
    let job = Job::new(PIPELINE).with_file("in.txt", numbers);
    conservation()(&job, &job.verify(&["out.txt", "--input", "in.txt"]));
}

#[test]
fn an_untidy_input_is_read_and_a_wrong_line_is_named() {
    let run = |text: &str| {
        Job::new(PIPELINE).with_file("in.txt", text).run(&["out.txt", "--input", "in.txt"])
    };
    assert_eq!(run("\u{feff}27\r\n\r\n 97 \r\n1").answer("total"), (111 + 118).to_string());
    assert_eq!(run("").answer("total"), "0");
    run("27\n\n0\n").assert_failed(1, r#"line 3 is "0""#);
}

#[test]
fn the_input_is_not_overwritten() {
    let job = Job::new(PIPELINE).with_file("in.txt", "27");
    job.run(&[job.path("in.txt").to_str().unwrap(), "--input", "in.txt"])
        .assert_failed(1, "already opened");
    assert_eq!(job.read("in.txt"), "27");
}

#[test]
fn consumers_over_the_limit_are_denied() {
    let job =
        Job::new(PIPELINE).with_policy("resources: { threads: { limit: 3, on_limit: deny } }");
    job.run(&["out.txt", "--consumers", "5"]).assert_failed(1, "threads");
}

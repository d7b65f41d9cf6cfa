use crate::job::{Ended, Job, SOR};
use crate::real_input;

const ARGS: [&str; 2] = ["--matrix", "a.mtx"];

fn file(kind: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {kind}\n{}\n", body.replace(", ", "\n"))
}

fn solve(text: &str) -> Ended {
    Job::new(SOR).with_file("a.mtx", text).run(&ARGS)
}

#[track_caller]
fn assert_norm(ended: &Ended, expected: f64) {
    let norm: f64 = ended.answer("norm").parse().unwrap();
    assert!((norm / expected - 1.0).abs() < 1e-7, "{norm} is not {expected}");
}

/// Second differences on a line. The solution is x(i) = i (n + 1 - i) / 2.
fn chain(n: u32) -> (String, f64) {
    let entries: String = (2..=n).map(|i| format!(", {i} {} -1, {i} {i} 2", i - 1)).collect();
    let text =
        file("coordinate integer symmetric", &format!("{n} {n} {}, 1 1 2{entries}", 2 * n - 1));
    (text, (1..=n).map(|i| (f64::from(i * (n + 1 - i)) / 2.0).powi(2)).sum::<f64>().sqrt())
}

#[test]
fn the_power_network_survives_kills() {
    let Some(matrix) = real_input("1138_bus.mtx") else { return };
    let args = ["--matrix", &matrix];
    let undisturbed = Job::new(SOR).verify(&args);
    assert!(undisturbed.answer("norm").starts_with("9573.843"), "{undisturbed:?}");
    // Gauss-Seidel takes millions.
    assert!(undisturbed.answer("sweeps").parse::<u32>().unwrap() < 50_000, "{undisturbed:?}");
}

#[test]
fn a_chain_has_its_exact_solution_and_survives_kills() {
    let (text, norm) = chain(2000);
    assert_norm(&Job::new(SOR).with_file("a.mtx", text).verify(&ARGS), norm);
}

#[test]
fn every_storage_and_spelling_gives_the_same_solution() {
    // The solution is (2, 3) / 11.
    let symmetric =
        file("coordinate real symmetric", "% A comment., 2 2 3, 1 1 4.0, 2 1 1, 2 2 3e0");
    for text in [
        file("coordinate integer general", "2 2 4, 2 2 3, 1 2 1, 2 1 1, 1 1 4"),
        file("array real general", "2 2, 4, 1, 1, 3"),
        format!("\u{feff}{}", symmetric.replace('\n', "\r\n")),
        format!("\n{}", symmetric.replace('\n', " \n\n")),
        symmetric.replacen(" ", "\t ", 1).replacen("x c", "x\u{a0}c", 1),
        symmetric.trim_end().to_uppercase(),
        symmetric,
    ] {
        assert_norm(&solve(&text), 13_f64.sqrt() / 11.0);
    }
    // Not symmetric: the solution is (1, 2) / 6.
    assert_norm(
        &solve(&file("coordinate real general", "2 2 3, 1 1 4, 1 2 1, 2 2 3")),
        5_f64.sqrt() / 6.0,
    );
}

#[test]
fn what_cannot_be_solved_is_explained() {
    for (body, message) in [
        ("2 3 2, 1 1 1, 2 2 1", "2 by 3"),
        ("2 2 3, 1 1 1, 1 2 1, 2 1 1", "the diagonal is zero in row 2"),
        ("2 2 2, 1 1 1, 2 2 NaN", "row 2, column 2 is NaN"),
        ("2 2 4, 1 1 1, 1 2 3, 2 1 3, 2 2 1", "SOR diverges"),
        ("2 2 4, 1 1 1, 1 2 -1, 2 1 -1, 2 2 1", "SOR has stopped converging"),
        ("999999999999 999999999999 1, 1 1 1", "999999999999 rows"),
        ("2 2 3, 1 1 1, 2 2 1", "3 entries"),
        ("2 2 2, 1 1 1, 3 2 1", "a.mtx"),
        ("2 2 2, 1 1 1, 2 2 1,5", "2 2 1,5"),
        ("", "no Matrix Market file"),
    ] {
        solve(&file("coordinate real general", body)).assert_failed(1, message);
    }
    for text in ["", "1 1 1\n1 1 2\n", &file("coordinate real general, by me", "1 1 1, 1 1 2")] {
        solve(text).assert_failed(1, "first line is not five words");
    }
}

#[test]
fn a_changed_matrix_is_not_resumed() {
    let job =
        Job::new(SOR).with_policy("checkpoint: { every: 2ms }").with_file("a.mtx", chain(3000).0);
    // This would take millions of sweeps.
    let args = ["--matrix", "a.mtx", "--omega", "1"];
    job.leave_a_checkpoint(&args);
    job.with_file("a.mtx", chain(3).0).run(&args).assert_failed(1, r#""a.mtx" has changed"#);
}

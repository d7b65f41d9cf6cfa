//! Gives each block of the manual to what really reads its kind. A kind that nothing reads fails.

use std::fs;

use serde_json::Value;

use super::markdown::{Block, Page};
use super::shell::{self, Step};
use super::{Checked, Desk, assert_none, checkout, ensure, printed};

/// Stands in for the reader's own log, which a scenario names.
const LOG: &str = "; Version: 2.2\n1 0 0 60 1 -1 -1 1 60 -1 1 1 1 1 1 1 -1 -1\n";

/// Blocks that describe the bytes on disk, and are samples of nothing. The stored samples pin those bytes.
const DIAGRAMS: [&str; 2] = ["RUN/lock ", "manifest "];

#[test]
fn every_block_is_checked_and_passes() {
    let Some(faults) = Page::all().iter().map(faults).collect::<Option<Vec<_>>>() else { return };
    assert_none(faults.concat());
}

#[test]
fn a_wrong_block_of_each_kind_is_found() {
    let plan = "```\n```console\n$ qoe plan pack jobs.csv --machine-cores 2\n1 machine";
    for (block, fault) in [
        ("text\nanything", "nothing checks"),
        ("rust,ignore\nanything", "nothing checks"),
        ("rust\nlet x = 1;", "doctests"),
        ("fortran\nend", "list the page in qoe-c"),
        ("python\nx = 1", "whole job"),
        ("yaml\nresourcse: {}", "resourcse"),
        ("toml\n[dependencies]\nqoe = { path = \"qoe\", features = [\"taks\"] }", "taks"),
        ("json\n{\"version\":2,\"event\":\"started\"}", "version 2"),
        ("csv\ncores\n1", "no command reads it"),
        (&format!("csv\ncores\n2\n2\n{plan}"), "it prints"),
        ("sh\nqoe status --jsno", "--jsno"),
        ("sh\nqoe run --policy a.yaml", "required"),
        ("sh\nqoe check examples/absent.yaml", "there is no"),
        ("sh\nqeo status", "qeo"),
        ("sh\nsrun -n 2 target/release/sor --size huge", "huge"),
        ("sh\ncargo run --bin sro", "sro"),
        ("console\nqoe status", "no prompt"),
    ] {
        let page = Page::parse("new.md", &format!("```{block}\n```\n"));
        let Some(faults) = faults(&page) else { return };
        assert!(faults.concat().contains(fault), "{block}: {faults:?}");
    }
    let page = Page::parse("new.md", "Type:\n\n    qoe status\n");
    assert!(faults(&page).unwrap().concat().contains("indented"));
}

fn faults(page: &Page) -> Option<Vec<String>> {
    let desk = Desk::new()?;
    desk.write("last-year.swf", LOG);
    let faults = page.blocks.iter().enumerate().filter_map(|(index, block)| {
        let fault = check(&desk, page, block, page.blocks.get(index + 1)).err()?;
        Some(format!("{}:{}: {fault}", page.path, block.line))
    });
    Some(faults.collect())
}

fn check(desk: &Desk, page: &Page, block: &Block, next: Option<&Block>) -> Checked {
    match &*block.kind {
        "rust" | "rust,no_run" => check_rust(page, &block.text),
        "c" | "cpp" | "fortran" => {
            let test = "qoe-c/tests/programs/manual.rs";
            let is_listed = fs::read_to_string(checkout().join(test)).unwrap().contains(&page.path);
            ensure(
                is_listed,
                format!("list the page in {test}, which compiles and runs its programs"),
            )
        }
        // That takes the wheel, so `qoe-py/tests/test_manual.py` runs each.
        "python" => ensure(block.text.contains("qoe.run("), "only a whole job can be run"),
        "yaml" => {
            desk.write("sample.yaml", &block.text);
            desk.qoe(&["check", "sample.yaml"]).map(drop)
        }
        "toml" => check_manifest(desk, &block.text),
        "json" => check_record(desk, &block.text),
        "csv" => {
            // The transcript that follows names the file, and is compared when its turn comes.
            let plan = next.filter(|next| next.text.starts_with("$ qoe plan "));
            let name = plan.and_then(|it| it.text.split_whitespace().nth(4));
            desk.write(name.ok_or("no command reads it")?, &block.text);
            Ok(())
        }
        "sh" | "console" => {
            let steps = shell::steps(block)?;
            shell::check(desk, &steps)?;
            steps.iter().try_for_each(|step| compare_a_plan(desk, step))
        }
        "text" if DIAGRAMS.iter().any(|start| block.text.starts_with(start)) => Ok(()),
        kind => Err(format!("nothing checks a block of the kind `{kind}`; see {}", file!())),
    }
}

fn check_rust(page: &Page, code: &str) -> Checked {
    let doctests = fs::read_to_string(checkout().join("examples/src/lib.rs")).unwrap();
    let is_listed = doctests.contains(&format!("#[doc = include_str!(\"../../{}\")]", page.path));
    ensure(is_listed, "list the page among the doctests of examples/src/lib.rs")?;
    let hides = code.lines().any(|line| line.trim_start().starts_with("# "));
    ensure(!hides, "only rustdoc hides a line that begins with `# `")
}

/// Has cargo resolve the dependencies and their features, with ours taken from this checkout.
fn check_manifest(desk: &Desk, text: &str) -> Checked {
    let localise = |line: &str| {
        let (name, rest) = line.split_once(" = { ")?;
        let source = rest.strip_prefix("path = \"").or(rest.strip_prefix("git = \""))?;
        Some(format!("{name} = {{ path = {:?}{}", checkout().join(name), source.split_once('"')?.1))
    };
    let lines = text.lines().map(|line| localise(line).unwrap_or(line.to_owned()) + "\n");
    let package = "[workspace]\n[package]\nname = \"reader\"\nedition = \"2024\"\n";
    desk.write("Cargo.toml", &format!("{package}{}", String::from_iter(lines)));
    desk.write("src/lib.rs", "");
    fs::copy(checkout().join("Cargo.lock"), desk.path("Cargo.lock")).unwrap();
    printed(desk.command(env!("CARGO")).args(["update", "--workspace", "--offline"])).map(drop)
}

/// Puts the lines into a run's folder, and looks whether they come out of its readers. That a run
/// writes these fields is tested in `qoe`.
fn check_record(desk: &Desk, text: &str) -> Checked {
    let lines = text.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>();
    let lines = lines.map_err(|error| error.to_string())?;
    let first = lines.first().ok_or("it is empty")?;
    if first.get("event").is_some() {
        desk.write("run/events.jsonl", text);
        let report = desk.json(&["report", "run", "--json"])?;
        let count = |event: &str| lines.iter().filter(|line| line["event"] == event).count();
        let is_read = report["runs"].as_array().map(Vec::len) == Some(count("started"))
            && report["totals"]["checkpoints"] == count("checkpoint");
        ensure(is_read, format!("it is read as {report}"))
    } else if first.get("elapsed_s").is_some() {
        desk.write("run/samples.jsonl", text);
        let status = desk.json(&["status", "run", "--json"])?;
        ensure(status["cpu_s"] == first["cpu_s"], format!("it is read as {status}"))
    } else {
        ensure(first.get("finished").is_some(), "it is no file of a run's folder")?;
        desk.write("new/run.json", text);
        let mut heat = desk.command(desk.built.join("examples/heat"));
        printed(heat.arg("1").env("QOE_DIR", "new")).map(drop)
    }
}

/// A planner always gives the same answer, so if the manual has its input, it must print what is shown.
fn compare_a_plan(desk: &Desk, step: &Step) -> Checked {
    let words = Vec::from_iter(step.typed.split_whitespace());
    let ["qoe", "plan", _, input, ..] = words[..] else { return Ok(()) };
    if step.shown.is_empty() || !desk.path(input).exists() {
        return Ok(());
    }
    let printed = desk.qoe(&words[1..])?;
    let shown = step.shown.join("\n") + "\n";
    let is_same = match shown.strip_suffix("…\n") {
        Some(beginning) => printed.starts_with(beginning),
        None => printed == shown,
    };
    ensure(is_same, format!("it prints\n{printed}"))
}

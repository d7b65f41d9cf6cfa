use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use rt_checkpoint::{Array, Checkpointer, Config, Folder, Host, Mode, Notes};
use rt_progress::Totals;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Outcome, qoe};

#[derive(Serialize, Deserialize)]
struct State {
    step: u8,
    points: Array<[i16; 2]>,
    fields: BTreeMap<String, Array<f64>>,
}

/// Stores the notes that the runtime does.
struct Noting;

impl Host for Noting {
    fn notes(&self, _: rt_checkpoint::CutKind) -> Notes {
        let problem = json!({ "arguments": [], "parameters": { "size": "3" }, "inputs": [{ "path": "a.fa" }] });
        let progress = json!(Totals::default().with("sweeps", 9999, 1.0));
        [("problem", problem), ("progress", progress), ("total", json!(10_000))]
            .map(|(key, value)| (key.to_owned(), value.to_string()))
            .into()
    }
}

const LARGE: usize = 300_000;

/// A folder with checkpoints 1 and 2 of a state of this name in `run`.
struct Scratch(TempDir);

impl Scratch {
    fn new(name: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config = Config { mode: Mode::Serial, ..Config::default() };
        let restored = Folder::lock(dir.path().join("run")).unwrap().restore().unwrap();
        let checkpointer = Checkpointer::start(restored, config, Arc::new(Noting)).unwrap();
        let field = |name: &str, len| (name.to_owned(), Array::from_fn(len, |index| index as f64));
        let init = || State {
            step: 0,
            points: Array::from_fn(3, |index| [index as i16, -1]),
            fields: [field("../p", LARGE), field("P", 0)].into(),
        };
        let (mut state, mut saver) = checkpointer.resume(name, init).unwrap();
        for _ in 0..2 {
            state.step += 1;
            saver.checkpoint(&state).unwrap();
        }
        Self(dir)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn inspect(&self, flags: &[&str]) -> Outcome {
        qoe(&[&["inspect", &self.path("run")], flags].concat())
    }

    fn export(&self, flags: &[&str]) -> Outcome {
        self.inspect(&[&["--export", &self.path("out")], flags].concat())
    }

    fn exported_state(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("out/main.json")).unwrap()).unwrap()
    }

    fn list(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(dir)).unwrap();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn damage(&self, generation: u64, extension: &str) {
        let is_it = |name: &String| {
            name.starts_with(&format!("{generation:08}")) && name.ends_with(extension)
        };
        let name = self.list("run/checkpoints").into_iter().find(is_it).unwrap();
        let path = Path::new(&self.path("run/checkpoints")).join(name);
        let mut bytes = fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
    }
}

#[track_caller]
fn assert_fails(outcome: &Outcome, status: i32, message: &str) {
    assert_eq!(outcome.status, Some(status), "{}", outcome.stderr);
    assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
}

#[test]
fn the_parts_of_ranks_are_taken_together() {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../rt-checkpoint/tests/samples/v1-ranks");
    let out = Scratch(tempfile::tempdir().unwrap());
    let table = qoe(&["inspect", sample, "--export", &out.path("")]);
    assert_eq!(table.status, Some(0));
    assert!(table.stdout.contains("incomplete\n\ncheckpoint 2: rank 2 has not saved its part"));
    assert_eq!(out.list(""), ["rank0.step.json", "rank1.step.json", "rank2.step.json"]);
    assert_eq!(fs::read_to_string(out.path("rank1.step.json")).unwrap().trim(), "1");

    let report: Value = serde_json::from_str(&qoe(&["inspect", sample, "--json"]).stdout).unwrap();
    let fields = |at: usize| {
        json!(
            ["whole", "lacking_ranks", "ranks", "bytes"].map(|key| &report["checkpoints"][at][key])
        )
    };
    assert_eq!([fields(0), fields(1)], [json!([true, [], 3, 30]), json!([false, [2], 3, 20])]);
    assert_fails(&qoe(&["inspect", sample, "--generation", "2"]), 1, "lacks its part");
}

#[test]
fn whole_checkpoints_are_listed() {
    let scratch = Scratch::new("main");
    let table = scratch.inspect(&[]);
    assert_eq!((table.status, table.stderr.as_str()), (Some(0), ""));
    let lines: Vec<Vec<&str>> =
        table.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(lines[0].join(" "), "problem: size = 3, input a.fa");
    assert_eq!(lines[3][0], "1");
    assert_eq!(lines[3][3..].join(" "), "serial call 99.9% 2.3 MiB 2.3 MiB 1 whole");
    assert_eq!(lines[7].join(" "), "state main 2.3 MiB");

    let report: Value = serde_json::from_str(&scratch.inspect(&["--json"]).stdout).unwrap();
    let newest = &report["checkpoints"][1];
    let fields = ["generation", "whole", "damage", "mode", "done", "total"].map(|key| &newest[key]);
    assert_eq!(json!(fields), json!([2, true, null, "serial", 9999.0, 10_000]));
    assert_eq!(
        newest["parts"],
        json!([{ "kind": "state", "name": "main", "rank": 0, "bytes": newest["bytes"] }])
    );
}

#[test]
fn states_are_exported_as_json_and_arrays_as_npy() {
    let scratch = Scratch::new("main");
    assert_eq!(scratch.export(&[]).status, Some(0));
    assert_eq!(
        scratch.list("out"),
        ["main.fields.P~2.npy", "main.fields.p.npy", "main.json", "main.points.npy"]
    );
    let state = scratch.exported_state();
    assert_eq!(state["step"], 2);
    assert_eq!(
        state["points"],
        json!({ "array": "main.points.npy", "dtype": "<i2", "shape": [3, 2] })
    );

    let npy = |dictionary: &str, elements: &[u8]| {
        [b"\x93NUMPY\x01\x00\x76\x00", format!("{dictionary:117}\n").as_bytes(), elements].concat()
    };
    let read = |name: &str| fs::read(scratch.path(&format!("out/{name}"))).unwrap();
    let points = [0, 0, 255, 255, 1, 0, 255, 255, 2, 0, 255, 255];
    assert_eq!(
        read("main.points.npy"),
        npy("{'descr': '<i2', 'fortran_order': False, 'shape': (3,2,)}", &points)
    );
    let field: Vec<u8> = (0..LARGE).flat_map(|index| (index as f64).to_le_bytes()).collect();
    assert!(
        read("main.fields.p.npy")
            == npy("{'descr': '<f8', 'fortran_order': False, 'shape': (300000,)}", &field)
    );
}

#[test]
fn an_older_generation_can_be_chosen() {
    let scratch = Scratch::new("main");
    assert_fails(&scratch.export(&["--generation", "3"]), 2, "the oldest is 1, and the newest 2");
    assert_eq!(scratch.export(&["--generation", "1"]).status, Some(0));
    assert_eq!(scratch.exported_state()["step"], 1);
}

#[test]
fn damage_is_reported_and_the_newest_whole_one_exported() {
    let scratch = Scratch::new("main");
    scratch.damage(2, "pack");
    assert_fails(&scratch.export(&["--generation", "2"]), 1, "damaged, so nothing is exported");
    let outcome = scratch.export(&[]);
    assert_fails(&outcome, 1, "checkpoint 2 is damaged");
    assert!(
        outcome.stdout.contains("DAMAGED") && outcome.stdout.contains("\ncheckpoint 2: "),
        "{}",
        outcome.stdout
    );
    assert_eq!(scratch.exported_state()["step"], 1);

    scratch.damage(1, "manifest");
    assert_fails(&scratch.inspect(&[]), 1, "checkpoints 1, 2 are damaged");
    let report: Value = serde_json::from_str(&scratch.inspect(&["--json"]).stdout).unwrap();
    assert_eq!(report["checkpoints"][0]["whole"], false);
    assert!(report["checkpoints"][0]["damage"].is_string());
}

#[test]
fn an_export_replaces_no_file_and_leaves_none_if_it_fails() {
    for name in ["main.json", "main.fields.p.npy"] {
        let scratch = Scratch::new("main");
        let precious = scratch.path(&format!("out/{name}"));
        fs::create_dir(scratch.path("out")).unwrap();
        fs::write(&precious, "precious").unwrap();
        assert_fails(&scratch.export(&[]), 1, &format!("{name}\" exists"));
        assert_eq!(scratch.list("out"), [name]);
        assert_eq!(fs::read_to_string(precious).unwrap(), "precious");
    }
}

#[test]
fn a_name_stays_text_on_the_terminal_and_within_the_folder() {
    let scratch = Scratch::new("../a\n\x1b[0m");
    let outcome = scratch.export(&[]);
    assert!(outcome.stdout.contains(r"../a\n\u{1b}[0m"), "{}", outcome.stdout);
    assert_eq!(scratch.list("."), ["out", "run"]);
    assert!(scratch.list("out").contains(&"a.0m.json".to_owned()));
}

#[test]
fn a_folder_without_checkpoints_is_explained() {
    let scratch = Scratch::new("main");
    fs::create_dir_all(scratch.path("young/checkpoints")).unwrap();
    fs::create_dir(scratch.path("empty")).unwrap();
    for (dir, status, message) in [
        ("missing", 2, "is no folder"),
        ("empty", 1, "there is no checkpoint"),
        ("young", 1, "the run has saved none"),
        ("", 1, "one of the runs in it"),
    ] {
        assert_fails(&qoe(&["inspect", &scratch.path(dir)]), status, message);
    }
}

//! Gives each command line of the manual to the parser of its program, and runs none of them.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use clap::error::ErrorKind;
use clap::{Args, Parser};
use serde_json::Value;

use super::markdown::Block;
use super::{Checked, Desk, checkout, ensure, printed};
use crate::{Cli, submit};

/// Programs that are not ours, and those that stand for the reader's own.
const OTHERS: &str = "[ : cat cc cd cmp done echo export for gfortran git kill ls make mkdir mv pip python3 reboot rustup \
                      sacct solver tail tar wait";
/// These start a later word of their line.
const LAUNCHERS: &str = "do mpiexec sbatch srun sudo systemd-run timeout while";

static WORKSPACE: LazyLock<Value> = LazyLock::new(|| {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    serde_json::from_str(&printed(cargo.current_dir(checkout())).unwrap()).unwrap()
});

/// A line that the reader types, and the lines that the manual shows after it.
pub(super) struct Step {
    pub(super) typed: String,
    pub(super) shown: Vec<String>,
}

pub(super) fn steps(block: &Block) -> Checked<Vec<Step>> {
    let prompt = if block.kind == "console" { "$ " } else { "" };
    let mut steps = Vec::<Step>::new();
    for line in block.text.replace("\\\n", "").lines() {
        match line.strip_prefix(prompt) {
            Some(typed) => steps.push(Step { typed: typed.to_owned(), shown: Vec::new() }),
            None => steps.last_mut().ok_or("it has no prompt")?.shown.push(line.to_owned()),
        }
    }
    Ok(steps)
}

/// The commands of a line, each without its redirections.
pub(super) fn commands(line: &str) -> Checked<Vec<Vec<String>>> {
    let mut words = shlex::split(line).ok_or("a quotation is not closed")?.into_iter();
    let mut commands = vec![Vec::new()];
    while let Some(word) = words.next() {
        let command = commands.last_mut().unwrap();
        match (&*word, word.strip_suffix(';')) {
            ("|" | "&" | "&&" | "||", _) => commands.push(Vec::new()),
            ("<" | ">" | ">>" | "2>", _) => _ = words.next(),
            (_, None) => command.push(word),
            (_, Some(last)) => {
                command.push(last.to_owned());
                commands.push(Vec::new());
            }
        }
    }
    Ok(commands)
}

pub(super) fn check(desk: &Desk, steps: &[Step]) -> Checked {
    let script = String::from_iter(steps.iter().flat_map(|step| [&step.typed, "\n"]));
    printed(desk.command("bash").args(["-n", "-c", &script]))?;
    for Step { typed, .. } in steps {
        for words in commands(typed)? {
            let words = Vec::from_iter(words.iter().map(String::as_str));
            check_command(desk, &words).map_err(|fault| format!("`{typed}`: {fault}"))?;
        }
    }
    Ok(())
}

fn check_command(desk: &Desk, words: &[&str]) -> Checked {
    for path in words.iter().filter_map(|word| word.rsplit('=').next()) {
        let is_ours = path.starts_with("examples/") || path.starts_with(".ci/");
        ensure(!is_ours || checkout().join(path).exists(), format!("there is no {path}"))?;
    }
    let is_in = |list: &str, name| list.split_whitespace().any(|it| it == name);
    let [program, args @ ..] = words else { return Ok(()) };
    let after_dashes = args.splitn(2, |word| *word == "--").nth(1).unwrap_or_default();
    match name(program) {
        _ if program.contains('=') => check_command(desk, args),
        "qoe" => check_qoe(words).and_then(|()| check_launched(desk, after_dashes)),
        "cargo" => check_cargo(desk, args, after_dashes),
        example if is_program(example) => check_example(desk, example, args),
        launcher if is_in(LAUNCHERS, launcher) => check_launched(desk, args),
        other => ensure(
            is_in(OTHERS, other) || program.starts_with(".ci/"),
            format!("`{other}` is no program of the workspace, and not in {}", file!()),
        ),
    }
}

/// Checks what another program is told to start, if that is ours.
fn check_launched(desk: &Desk, words: &[&str]) -> Checked {
    // As in `sbatch --wrap`, a whole line may be one word.
    let words = match words.last() {
        Some(line) if line.starts_with("target/") => Vec::from_iter(line.split(' ')),
        _ => words.to_vec(),
    };
    let start = words.iter().position(|word| word.starts_with("target/") || *word == "qoe");
    start.map_or(Ok(()), |start| check_command(desk, &words[start..]))
}

fn name(program: &str) -> &str {
    program.rsplit('/').next().unwrap()
}

fn check_qoe(words: &[&str]) -> Checked {
    let own = submit::Args::augment_args(clap::Command::new("submit"));
    let (words, _) = submit::words::split(words.iter().map(OsString::from), &own)?;
    match Cli::try_parse_from(words) {
        Err(it) if ![ErrorKind::DisplayHelp, ErrorKind::DisplayVersion].contains(&it.kind()) => {
            Err(it.to_string())
        }
        _ => Ok(()),
    }
}

fn check_example(desk: &Desk, example: &str, args: &[&str]) -> Checked {
    if args.is_empty() {
        return Ok(());
    }
    let places = [desk.built.join(example), desk.built.join("examples").join(example)];
    let program = places.iter().find(|it| it.exists()).ok_or("the tests do not build it")?;
    // Clap comes to `--help` only if it has accepted the rest. A program without clap ends at the policy.
    let mut command = desk.command(program);
    let ended = printed(command.args(args).arg("--help").env("QOE_POLICY", "absent.yaml"));
    ended.map(drop).or_else(|fault| ensure(fault.contains("absent.yaml"), fault))
}

fn check_cargo(desk: &Desk, args: &[&str], after_dashes: &[&str]) -> Checked {
    let own = args.split(|word| *word == "--").next().unwrap();
    printed(desk.command(env!("CARGO")).args(own).arg("--help"))?;
    for (option, value) in own.iter().copied().zip(own.iter().copied().skip(1)) {
        let is_feature = |feature| packages().any(|it| it["features"].get(name(feature)).is_some());
        let exists = match option {
            "-p" => packages().any(|it| it["name"] == value),
            "--bin" | "--example" | "--test" => has_target(&option[2..], value),
            "--features" => own[0] == "add" || value.split(',').all(is_feature),
            "--path" => own[0] == "add" || checkout().join(Path::new(value)).exists(),
            _ => true,
        };
        ensure(exists, format!("the workspace has nothing for `{option} {value}`"))?;
        if own[0] == "run" && ["--bin", "--example"].contains(&option) && !own.contains(&"benches")
        {
            check_example(desk, value, after_dashes)?;
        }
    }
    Ok(())
}

fn packages() -> impl Iterator<Item = &'static Value> {
    WORKSPACE["packages"].as_array().unwrap().iter()
}

fn has_target(kind: &str, name: &str) -> bool {
    let mut targets = packages().flat_map(|it| it["targets"].as_array().unwrap());
    targets.any(|it| it["kind"][0] == kind && it["name"] == name)
}

fn is_program(name: &str) -> bool {
    has_target("bin", name) || has_target("example", name)
}

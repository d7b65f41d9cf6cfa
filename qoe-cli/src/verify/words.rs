//! The steps and the report of a verification, in sentences. Pure.

use std::path::{Path, PathBuf};

use rt_control::screen::roughly;
use rt_core::text::counted;
use rt_node::verify::{
    Difference, Doubt, Failed, Fault, Interruption, LeftOut, Outcome, Part, Record, Report, Step,
    Symptom, Trial, Verdict,
};

use crate::output::printable;

/// A longer list is cut short.
const MOST_LISTED: usize = 8;

const SKIPPED: &str =
    "a variable is not saved: it lacks `qoe_protect`, or is a field with `#[serde(skip)]`";
const OUTSIDE: &str = "a sum, a counter or a random generator is kept outside the state";
const MID_STEP: &str =
    "a safe point is in the middle of a step, so a part is done twice or not at all";
const SETUP: &str =
    "code before the loop changes the state, or reads an input from its top, again after a resume";
const HASH_MAP: &str =
    "in Rust, a `HashMap` or `HashSet` comes back in another order; use a `BTreeMap`";
const RECOMPUTED: &str = "a value is rounded or computed anew at a resume, instead of being saved";
const APPENDED: &str =
    "the file is appended to through a handle that stays open, so it is not cut back at a resume";
const REWRITTEN: &str = "a line is written at each start; write it only if `is_fresh()`";
const EMPTIED: &str = "the file is made outside `rt.output`, so a resume empties it";
const BUFFERED: &str = "rows were still in a buffer of the program's own at a checkpoint";
const COLLECTED: &str = "rows are collected outside the state, and written at the end";
const THREADS: &str = "threads write the rows, and happened to keep one order when undisturbed";
const ENCODER: &str = "an encoder of the program's own was not finished at a checkpoint";
const INEXACT: &str = "the program does not save all its state, such as that of a random generator";
const REPEATED: &str = "it adds rows to a file again, or empties it; see `appends` for a recipe";
const UNLISTED: &str = "the recipe's `saves` or `resume` lacks something that the program needs";

pub(super) fn step(step: Step) -> String {
    match step {
        Step::SilentInput => "standard input has given nothing for 2s, so the runs get none".into(),
        Step::AwaitingInput => {
            "waiting for the end of standard input; if the program reads none, add `< /dev/null`"
                .into()
        }
        Step::Building => {
            "cargo builds anew outside your folder; to save that time, name the built program"
                .into()
        }
        Step::Undisturbed { number: number @ ..=2 } => format!("undisturbed run {number} of 2"),
        Step::Undisturbed { .. } => {
            "something differs; one more run, with pauses, shows whether it is a timing".into()
        }
        Step::Trial { number, of, by: Interruption::Stop, .. } => {
            format!("trial {number} of {of}: stops")
        }
        Step::Trial { of: 2, .. } => "trial 2 of 2: kills".into(),
        Step::Trial { number, of, mode, .. } => {
            format!("trial {number} of {of}: kills, in the mode {mode:?}").to_lowercase()
        }
        Step::Running { elapsed, is_linked: false } => {
            format!("after {}, no program that links qoe has started yet", roughly(elapsed))
        }
        Step::Running { elapsed, .. } => format!(
            "this run has taken {}; all take about seven times one, so a small problem serves best",
            roughly(elapsed)
        ),
    }
}

pub(super) fn report(report: &Report) -> String {
    let Report { verdict, record, .. } = report;
    let mut lines = vec![headline(report)];
    match verdict {
        Verdict::Differ(Fault::Result(difference)) => lines.extend(values(difference)),
        Verdict::Differ(Fault::Failed(Failed { said, .. }))
        | Verdict::CannotTell(Doubt::FailsUndisturbed(Failed { said, .. })) => {
            lines.extend(said.iter().map(|line| format!("  | {line}")));
        }
        Verdict::CannotTell(
            Doubt::Refused { message } | Doubt::NeverResumed { warning: Some(message) },
        ) => lines.extend(message.lines().map(|line| format!("  | {line}"))),
        _ => {}
    }
    if let Verdict::CannotTell(doubt) = verdict {
        let is_too_short = record.recipe.is_some() && matches!(doubt, Doubt::NeverResumed { .. });
        let longer =
            "it must run long enough to save several times, and its recipe must have `saves`";
        lines.push(format!("  help: {}", if is_too_short { longer } else { remedy(doubt) }));
    }
    let mut section = |title: &str, mut items: Vec<String>| {
        if items.len() > MOST_LISTED {
            let more = items.split_off(MOST_LISTED - 1).len();
            items.push(format!("and {more} more"));
        }
        lines.extend((!items.is_empty()).then(|| format!("{title}:")));
        lines.extend(items.iter().map(|item| format!("  {item}")));
    };
    section("Likely causes", likely_causes(report).iter().map(|it| format!("- {it}")).collect());
    let trials = record.trials.iter().map(trial);
    let rest = record.out_of_time.then(|| "the time ran out before the other trials".to_owned());
    let rest = rest.filter(|_| !record.trials.is_empty());
    section(&format!("Trials, with --seed {}", record.seed), trials.chain(rest).collect());
    if record.trials.iter().any(|it| it.outcome == Outcome::Agrees) {
        section("Compared", compared(record));
    }
    section("Left out", record.left_out.iter().map(left_out).collect());
    let not_copied = record.not_copied.iter().map(|path| path.display().to_string());
    section("Too large to copy, unless --input names it", not_copied.collect());
    Vec::from_iter(lines.iter().map(printable)).join("\n")
}

pub(super) fn headline(Report { verdict, record, .. }: &Report) -> String {
    let after = match record.trials.last().map(|trial| trial.by) {
        Some(Interruption::Kill) => "After kills",
        _ => "After stops",
    };
    match verdict {
        Verdict::Agree => "The program resumes to the same results.".into(),
        Verdict::Differ(Fault::Result(it)) => format!("{after}, {}.", difference(it)),
        Verdict::Differ(Fault::Failed(Failed { status, .. })) => {
            format!(
                "{after}, the program fails with status {status}, though it succeeds undisturbed."
            )
        }
        Verdict::Differ(Fault::Hung { waited_s }) => format!(
            "{after}, the program hangs: a run had not ended after {waited_s:.0}s, which is over ten \
             times an undisturbed one."
        ),
        Verdict::CannotTell(doubt) => format!("Cannot tell: {}.", cause(doubt, record)),
    }
}

fn place(file: Option<&PathBuf>) -> String {
    file.map(PathBuf::as_path).unwrap_or(Path::new("standard output")).display().to_string()
}

fn difference(difference: &Difference) -> String {
    let file = place(difference.file.as_ref());
    let at = match (difference.line, difference.byte) {
        (Some(line), _) => format!(" at line {line}"),
        (_, Some(byte)) => format!(" at byte {byte}"),
        _ => String::new(),
    };
    match difference.symptom {
        Symptom::Value => format!("{file} differs{at}"),
        Symptom::LastDigits => format!("{file} differs{at}, in the last digits of a number"),
        Symptom::HeaderAgain => format!("{file} differs{at}, and has its first line again"),
        Symptom::Longer => format!("{file} differs{at}, and is too long"),
        Symptom::Shorter => format!("{file} differs{at}, and is too short"),
        Symptom::Order => format!("{file} differs{at}, and has the same rows in another order"),
        Symptom::Damaged => format!("{file} cannot be decompressed"),
        Symptom::FileMissing => format!("{file} is not written"),
        Symptom::FileAdded => format!("{file} is written, which no undisturbed run writes"),
    }
}

fn values(Difference { undisturbed, resumed, .. }: &Difference) -> Vec<String> {
    if undisturbed.is_none() && resumed.is_none() {
        return Vec::new();
    }
    let shown = |value: &Option<String>| value.as_deref().unwrap_or("(nothing)").replace('\t', " ");
    vec![
        format!("  undisturbed: {}", shown(undisturbed)),
        format!("  resumed:     {}", shown(resumed)),
    ]
}

/// The likeliest comes first.
pub(super) fn likely_causes(report: &Report) -> &'static [&'static str] {
    let Verdict::Differ(fault) = &report.verdict else { return &[] };
    if report.record.recipe.is_some() {
        return &[INEXACT, REPEATED, UNLISTED];
    }
    let Fault::Result(difference) = fault else { return &[SKIPPED, OUTSIDE, SETUP, MID_STEP] };
    match difference.symptom {
        Symptom::Value => &[SKIPPED, OUTSIDE, MID_STEP, SETUP, HASH_MAP],
        Symptom::LastDigits => &[HASH_MAP, RECOMPUTED, SKIPPED, OUTSIDE],
        Symptom::HeaderAgain => &[REWRITTEN, APPENDED],
        Symptom::Longer if difference.file.is_some() => &[APPENDED, REWRITTEN, MID_STEP, OUTSIDE],
        Symptom::Shorter if difference.file.is_some() => {
            &[EMPTIED, BUFFERED, COLLECTED, MID_STEP, SETUP]
        }
        Symptom::Shorter => &[COLLECTED, SKIPPED, MID_STEP],
        Symptom::Order => &[HASH_MAP, THREADS],
        Symptom::Damaged => &[ENCODER, APPENDED],
        Symptom::Longer | Symptom::FileMissing | Symptom::FileAdded => {
            &[OUTSIDE, SKIPPED, MID_STEP]
        }
    }
}

fn cause(doubt: &Doubt, record: &Record) -> String {
    let stops_agree =
        record.trials.iter().any(|it| it.by == Interruption::Stop && it.outcome == Outcome::Agrees);
    match doubt {
        Doubt::FailsUndisturbed(Failed { status, .. }) => {
            format!("the program fails with status {status} though nothing interrupts it")
        }
        Doubt::Unlinked => {
            "the command does not link qoe and has no recipe, so it is never resumed".into()
        }
        Doubt::OwnPolicy => "the command sets or clears QOE_POLICY itself".into(),
        Doubt::WritesToOriginal { file } => {
            format!("the program was ended, as it writes to your own {file:?} and not to the copy")
        }
        Doubt::NoSuchOutput { pattern } => format!("it writes no file that matches {pattern:?}"),
        Doubt::NoResults => {
            "the program writes no result to a file, and prints none at its end".into()
        }
        Doubt::DoesNotRepeat => "the results do not repeat even when it is undisturbed".into(),
        Doubt::NeverResumed { .. } if stops_agree => {
            "the results agree after stops, but it was never resumed after a kill".into()
        }
        Doubt::NeverResumed { .. } => "the program was never resumed".into(),
        Doubt::Refused { .. } if stops_agree => {
            "the results agree after stops, but the program refuses to resume after a kill".into()
        }
        Doubt::Refused { .. } => "the program refuses to resume".into(),
        Doubt::OutOfTime if record.undisturbed_runs == 0 => {
            "the time ran out before the first run had finished, so there is no result to compare"
                .into()
        }
        Doubt::OutOfTime if stops_agree => {
            "the results agree after stops, but the time ran out before kills were judged".into()
        }
        Doubt::OutOfTime => "the time ran out before a resumed run was judged".into(),
        Doubt::Cancelled => "the verification was interrupted".into(),
    }
}

fn remedy(doubt: &Doubt) -> &'static str {
    match doubt {
        Doubt::FailsUndisturbed(_) => {
            "it runs in a copy of this folder; if it lacks a file there, name that with --input"
        }
        Doubt::Unlinked => {
            "name a program that links qoe or give --recipe, with no `qoe run` or `qoe submit` before it"
        }
        Doubt::OwnPolicy => "set it before `qoe verify`, which then adds its own checkpoints to it",
        Doubt::WritesToOriginal { .. } => {
            "check that file, and give the program a relative path, or the path as an argument"
        }
        Doubt::NoSuchOutput { .. } => "give --output a path from this folder, or leave it out",
        Doubt::NoResults => "have it print a number or a checksum that depends on all its work",
        Doubt::DoesNotRepeat => {
            "fix its random seed and the order in which its threads add up, or name the files that \
             do repeat with --output"
        }
        Doubt::NeverResumed { .. } => {
            "it must call `safepoint` in its loop, and run for a few tenths of a second or more"
        }
        Doubt::Refused { .. } => "a refusal is no wrong result; do as it says, and verify again",
        Doubt::OutOfTime => {
            "verify a smaller problem, such as fewer steps, or give --time seven times one run"
        }
        Doubt::Cancelled => "run it again",
    }
}

fn trial(trial: &Trial) -> String {
    let modes = Vec::from_iter(trial.modes.iter().map(String::as_str)).join(" and ");
    let done = match trial.by {
        Interruption::Stop => counted(trial.interruptions, "stop"),
        Interruption::Kill if modes.is_empty() || trial.interruptions == 0 => {
            counted(trial.interruptions, "kill")
        }
        Interruption::Kill => format!(
            "{} ({} in mid-save) in the mode {modes}",
            counted(trial.interruptions, "kill"),
            trial.in_mid_save
        ),
    };
    let outcome = match trial.outcome {
        Outcome::Agrees => "agrees",
        Outcome::Differs => "differs",
        Outcome::Refused => "refused",
        Outcome::NeverResumed => "shows nothing",
    };
    format!("{done}, {}: {outcome}", counted(trial.resumes, "resume"))
}

fn compared(record: &Record) -> Vec<String> {
    let lines = record.printed_lines;
    let printed = (lines > 0).then(|| format!("{} of standard output", counted(lines, "line")));
    printed.into_iter().chain(record.files.iter().map(|it| it.display().to_string())).collect()
}

fn left_out(LeftOut { file, part, .. }: &LeftOut) -> String {
    let part = match part {
        Part::Fields { like } => format!("what differs by itself in `{}`", like.replace('\t', " ")),
        Part::Order => "the order of the rows, which differs by itself".into(),
        Part::Bytes => "a few bytes that differ by themselves".into(),
        Part::Whole => "all, as it differs by itself".into(),
        Part::LogLines => "lines that repeat or are missing, as it is named like a log".into(),
        Part::Outside => "all, as it is written outside the copy".into(),
    };
    format!("{}: {part}", place(file.as_ref()))
}

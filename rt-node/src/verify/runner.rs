//! Makes one run of the command in the copy, and disturbs it as it is told to: [`Runner`].

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rt_policy::CheckpointMode;

use super::input::Input;
use super::processes::Processes;
use super::save_watch::{self, SaveWatch, Seen};
use super::{Doubt, Failed, Halt, Step, Verifier};
use crate::linked::LinkedPrograms;
use crate::measure::written_files;
use crate::{Error, sys, tail};

/// What is done to a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Disturbance {
    None,
    /// It is suspended for this long after each such stretch of work, so that its timings change.
    Pauses {
        pause: Duration,
        after: Duration,
    },
    /// It is stopped once it has saved, and has run for this long.
    Stop(Duration),
    /// It is killed once it has saved, and has run for this long.
    Kill(Duration),
    /// The same, but not before its next save has begun.
    KillInSave(Duration),
    /// It is killed after this long, whether it has saved or not, as during its restore.
    KillEarly(Duration),
}

/// How a run is to go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) disturbance: Disturbance,
    /// The interval and the mode of its checkpoints, if not those of the user's policy.
    pub(super) saves: Option<(Duration, CheckpointMode)>,
    /// After this time it counts as hung.
    pub(super) patience: Duration,
}

/// How a run went.
pub(super) struct Run {
    pub(super) status: i32,
    pub(super) seen: Seen,
    /// From the start of its first linked program, which leaves a build out.
    pub(super) elapsed: Duration,
    pub(super) was_interrupted: bool,
    pub(super) was_saving: bool,
    pub(super) has_hung: bool,
    /// The file with its standard output.
    pub(super) printed: PathBuf,
}

/// So many pauses are made in one run.
pub(super) const PAUSES: u32 = 6;

pub(super) struct Runner<'a> {
    /// The same for all runs, as a resume may be refused if the environment has changed.
    command: Command,
    linked: LinkedPrograms,
    input: Input,
    pub(super) saves: SaveWatch,
    /// Without this, each run seems to have printed nothing.
    pub(super) keeps_printed: bool,
    scratch: &'a Path,
    folder: &'a Path,
    /// The files outside the copy that a program was seen to write.
    pub(super) outside: BTreeSet<PathBuf>,
    halt: &'a dyn Fn() -> Option<Doubt>,
    tell: &'a dyn Fn(Step),
    runs: usize,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        mut command: Command,
        input: Input,
        verifier: &Verifier,
        [scratch, folder]: [&'a Path; 2],
        halt: &'a dyn Fn() -> Option<Doubt>,
        tell: &'a dyn Fn(Step),
    ) -> io::Result<Self> {
        let temporary = scratch.join("tmp");
        fs::create_dir(&temporary)?;
        command.env("TMPDIR", temporary).process_group(0);
        sys::end_with_this_thread(&mut command);
        let linked = LinkedPrograms::listen_for(&mut command)?;
        let saves =
            SaveWatch::new(verifier.policy.clone(), scratch.join("policy.yaml"), &mut command);
        let outside = BTreeSet::new();
        Ok(Self {
            command,
            linked,
            input,
            saves,
            keeps_printed: true,
            scratch,
            folder,
            outside,
            halt,
            tell,
            runs: 0,
        })
    }

    /// The status and the last words of the run that has just ended.
    pub(super) fn failure(&self, run: &Run) -> Failed {
        let said = tail::last_lines(&self.scratch.join("stderr"));
        Failed { status: run.status, said }
    }

    fn prepare(&mut self, plan: &Plan) -> io::Result<PathBuf> {
        self.runs += 1;
        let printed = self.scratch.join(format!("stdout-{}", self.runs));
        let kept = File::create(&printed)?;
        let stdout = if self.keeps_printed { kept.into() } else { Stdio::null() };
        self.command.stdin(self.input.open()?).stdout(stdout);
        self.command.stderr(File::create(self.scratch.join("stderr"))?);
        self.saves.begin_run(plan.saves).map(|()| printed)
    }

    pub(super) fn run(&mut self, plan: &Plan) -> Result<Run, Halt> {
        let printed = self.prepare(plan).map_err(Error::of("prepare a run"))?;
        let program = self.command.get_program().to_owned();
        let mut processes = Processes::start(&mut self.command, &mut self.linked)
            .map_err(|source| Error::Spawn { program, source })?;
        let inherited = BTreeSet::from_iter(written_files(std::process::id()));
        let (start, mut linked_since) = (Instant::now(), None);
        let mut disturber = Disturber::new(plan.disturbance);
        let (mut next_look, mut next_word) = (Duration::ZERO, Duration::from_secs(10));
        let mut has_hung = false;
        while !processes.have_ended() && !has_hung {
            let tick = (start.elapsed() / 200).clamp(Duration::from_millis(1), crate::TICK);
            let tick =
                if disturber.known_files.is_some() { Duration::from_millis(1) } else { tick };
            processes.attend(tick, |process| self.saves.meet(process));
            self.saves.look(processes.take_folders());
            let elapsed = start.elapsed();
            if let Some(doubt) = (self.halt)() {
                return Err(doubt.into());
            } else if self.saves.seen.has_own_policy {
                return Err(Doubt::OwnPolicy.into());
            } else if self.saves.seen.is_linked {
                let since = *linked_since.get_or_insert_with(Instant::now);
                disturber.act(since.elapsed(), &mut processes, &self.saves);
            }
            if elapsed >= next_look {
                next_look = elapsed + 5 * tick;
                let mut files = processes.written_files(self.saves.folder_of_recipe.is_some());
                files.retain(|it| !it.starts_with(self.scratch) && !inherited.contains(it));
                if let Some(file) = files.iter().find(|file| file.starts_with(self.folder)) {
                    return Err(Doubt::WritesToOriginal { file: file.clone() }.into());
                }
                let is_the_kernels =
                    |it: &PathBuf| it.starts_with("/proc") || it.starts_with("/sys");
                self.outside.extend(files.into_iter().filter(|it| !is_the_kernels(it)));
            }
            if elapsed >= next_word {
                next_word = elapsed + elapsed.min(Duration::from_mins(10));
                (self.tell)(Step::Running { elapsed, is_linked: self.saves.seen.is_linked });
            }
            has_hung = elapsed > plan.patience;
        }
        let status = processes.end();
        self.saves.look(processes.take_folders());
        let seen = std::mem::take(&mut self.saves.seen);
        let was_saving = disturber.known_files.is_some_and(|(_, saves)| saves == seen.checkpoints);
        Ok(Run {
            status,
            seen,
            elapsed: linked_since.unwrap_or(start).elapsed(),
            was_interrupted: disturber.has_interrupted,
            was_saving,
            has_hung,
            printed,
        })
    }
}

/// Carries a [`Disturbance`] out.
struct Disturber {
    disturbance: Disturbance,
    has_interrupted: bool,
    /// While a save is awaited, the files and the number of the checkpoints before it.
    known_files: Option<(BTreeSet<PathBuf>, usize)>,
    /// How often the run has been suspended or continued, and when it last was.
    turns: (u32, Duration),
}

impl Disturber {
    fn new(disturbance: Disturbance) -> Self {
        Self { disturbance, has_interrupted: false, known_files: None, turns: (0, Duration::ZERO) }
    }

    fn act(&mut self, elapsed: Duration, processes: &mut Processes, saves: &SaveWatch) {
        let seen = &saves.seen;
        if let Disturbance::Pauses { pause, after } = self.disturbance {
            let (turns, last) = self.turns;
            let (stretch, signal) =
                if turns % 2 == 0 { (after, Signal::SIGSTOP) } else { (pause, Signal::SIGCONT) };
            if turns < 2 * PAUSES && elapsed >= last + stretch {
                processes.signal(signal);
                self.turns = (turns + 1, elapsed);
            }
        }
        if self.has_interrupted || seen.has_finished {
            return;
        }
        let has_recipe = saves.folder_of_recipe.is_some();
        let has_saved = seen.checkpoints > 0 || has_recipe && seen.has_resumed;
        let is_due = |after| elapsed >= after && has_saved;
        let signal = match self.disturbance {
            // It is for `qoe run` to ask the program in its own way.
            Disturbance::Stop(after) if has_recipe && elapsed >= after => {
                processes.signal_first(save_watch::STOP);
                self.has_interrupted = true;
                return;
            }
            Disturbance::Stop(after) if is_due(after) => save_watch::STOP,
            Disturbance::Kill(after) if is_due(after) => Signal::SIGKILL,
            Disturbance::KillEarly(after) if elapsed >= after => Signal::SIGKILL,
            Disturbance::KillInSave(after) if is_due(after) => {
                let files = saves.files();
                let before = self.known_files.replace((files.clone(), seen.checkpoints));
                if before.is_none_or(|(known, _)| files.is_subset(&known)) {
                    return;
                }
                Signal::SIGKILL
            }
            _ => return,
        };
        processes.signal(signal);
        self.has_interrupted = true;
    }
}

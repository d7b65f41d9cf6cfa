//! From a folder's name to a checkpoint that is this problem's, or a refusal: [`Started`].

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rt_checkpoint::inspect::Summary;
use rt_checkpoint::{Check, Error, Folder, Notes, Ranks, Reason, Restored};
use rt_progress::Totals;

use crate::environment::{self, Environment, Resume};
use crate::exit::{Exit, Status};
use crate::inputs::{Inputs, Readings};
use crate::journal::{Event, Journal};
use crate::notes::{self, Context};
use crate::observe::{self, name_of};
use crate::outputs::Prepared;
use crate::problem::Problem;
use crate::record::{Finished, Plan, Record};
use crate::refusal::Refusal;
use crate::{foreign, ranks};

const ONE_OF_SEVERAL: &str = "\n  help: independent tasks need a folder each, as with \
    QOE_DIR=run-$SLURM_PROCID; ranks that work together call `Job::ranks`";

/// A run that owns its folder, and has restored what there was.
pub(crate) struct Started {
    pub(crate) dir: PathBuf,
    pub(crate) new_folder: NewFolder,
    /// Rank 0 keeps it for all.
    pub(crate) record: Option<Record>,
    pub(crate) restored: Restored,
    pub(crate) outputs: Prepared,
    pub(crate) context: Arc<Context>,
    /// Whether a limit stopped the run that this one resumes.
    pub(crate) after_a_limit: bool,
}

/// The run's folder and then its parents, as far as they were not there before.
#[derive(Default)]
pub(crate) struct NewFolder(Vec<PathBuf>);

impl NewFolder {
    fn of(dir: &Path) -> Self {
        let dir = std::path::absolute(dir).unwrap_or_default();
        Self(dir.ancestors().take_while(|dir| !dir.exists()).map(Path::to_owned).collect())
    }

    /// For a run that has turned out to be none. What stays behind does no harm.
    pub(crate) fn remove(&self) {
        if let [dir, parents @ ..] = self.0.as_slice() {
            _ = fs::remove_dir_all(dir).and_then(|()| parents.iter().try_for_each(fs::remove_dir));
        }
    }
}

pub(crate) fn start(
    env: &Environment,
    problem: &Problem,
    mut inputs: Inputs,
    ranks: &Ranks,
    journal: &Arc<Journal>,
) -> Result<Started, Exit> {
    let mut new_folder = NewFolder::default();
    let mut lead = || {
        let dir = choose_folder(env, problem);
        new_folder = NewFolder::of(&dir);
        let folder = lock(dir, env, problem, journal).map_err(|error| {
            let help = match error {
                Error::Busy { .. } if ranks.count() == 1 && env.is_one_of_several => ONE_OF_SEVERAL,
                Error::Busy { .. } => {
                    ", and runs that differ only in a variable or in standard input need one each"
                }
                _ => "",
            };
            Exit::new(
                Status::Failed,
                format!("{error}\n  help: QOE_DIR names the folder of a run{help}"),
            )
        })?;
        enter(&folder, env, problem, ranks, journal);
        Ok((prepare(&folder, env, problem, &inputs, journal)?, folder))
    };
    let (record, locked) =
        ranks::agree(ranks, (ranks.rank() == 0).then(&mut lead).transpose())?.unzip();
    let folder = ranks::agree(ranks, Folder::share(locked, ranks).map_err(Exit::from))?;
    if ranks.rank() > 0 {
        enter(&folder, env, problem, ranks, journal);
    }
    let (dir, run) = (folder.path().to_owned(), folder.run_path().to_owned());
    inputs.ignore_folder(&run);
    let refusal = Arc::new(Refusal::new(env, &run));

    let check = if foreign::is_in_use() { Check::Late(notes::OF_THE_MOMENT) } else { Check::Early };
    let restored =
        folder.restore_with(check).map_err(|error| Exit::new(Status::Failed, with_help(&error)));
    let restored = ranks::agree(ranks, restored)?;
    let (movable, is_forced) = (problem.within(observe::home()), env.resume == Resume::Force);
    let context = Arc::new(Context::new(Arc::clone(journal), movable, inputs, refusal, env));
    let mut outputs = Prepared::new(&run, &dir);
    let checkpoint = restored.checkpoint();
    if let Some(checkpoint) = &checkpoint {
        let accepted = accept(checkpoint, restored.adopted(), problem, &context, &mut outputs)
            .map_err(|cause| Exit::new(Status::Refused, context.refusal.of_the_checkpoint(cause)));
        ranks::agree(ranks, accepted)?;
        match restored.is_unchecked() {
            true => *context.unchecked.lock() = Some(checkpoint.clone()),
            false => resume(checkpoint, ranks.count(), journal),
        }
        if context.inputs.has_doubts() {
            journal
                .say("a large input has been touched or copied, so it is compared beside the run");
        }
    } else if is_forced && env.restarts == 0 {
        let dir = name_of(&run);
        journal.say(format_args!(
            "starting afresh, as {dir:?} has no checkpoint; QOE_DIR names another folder"
        ));
    }
    let after_a_limit =
        checkpoint.is_some_and(|checkpoint| checkpoint.reason == Reason::Limit.to_string());
    Ok(Started { dir, new_folder, record, restored, outputs, context, after_a_limit })
}

fn enter(folder: &Folder, env: &Environment, problem: &Problem, ranks: &Ranks, journal: &Journal) {
    environment::hide_dir_from_children();
    journal.open(folder.path(), folder.fence());
    journal.start(env, problem, ranks.count());
}

fn choose_folder(env: &Environment, problem: &Problem) -> PathBuf {
    let as_given = env.default_dir(problem.folder_key());
    if env.asks_for_help() {
        // The folder here may be another problem's, in use, or not ours to write to.
        return std::env::temp_dir().join(format!("qoe-help-{}", std::process::id()));
    }
    // Release 0.1 named a folder after the paths as they were given.
    let dir = env.dir.clone().or_else(|| as_given.exists().then_some(as_given));
    dir.unwrap_or_else(|| env.default_dir(problem.within(observe::home()).folder_key()))
}

/// A process that one of the run's own children started gets a folder within the run's.
fn lock(
    mut dir: PathBuf,
    env: &Environment,
    problem: &Problem,
    journal: &Journal,
) -> Result<Folder, Error> {
    let attempt = env.job.as_deref().map(|job| (job, env.restarts));
    let waiting = |most: Duration| {
        journal.say(format_args!(
            "a run on another machine has not let go of the folder; waiting up to {:.0}s for a sign \
             of life from it",
            most.as_secs_f64().ceil()
        ));
    };
    loop {
        match Folder::lock_as(&dir, attempt, &waiting) {
            Err(Error::Busy { process: Some(owner), .. }) if rt_host::is_ancestor(owner) => {
                dir.push(env.default_dir(problem.folder_key()));
                journal.say(format_args!(
                    "the folder belongs to a parent process, so this one uses {dir:?}"
                ));
            }
            locked => return locked,
        }
    }
}

/// Deals with the checkpoints of a run that finished, or that the user has disowned.
fn prepare(
    folder: &Folder,
    env: &Environment,
    problem: &Problem,
    inputs: &Inputs,
    journal: &Journal,
) -> Result<Record, Exit> {
    let (before, damage) =
        Record::read(folder.path()).map_err(|cause| Exit::new(Status::Failed, cause))?;
    damage.iter().for_each(|warning| journal.warn(warning));
    let (mut record, movable) = (before.clone(), problem.within(observe::home()));
    let is_this = |finished: &Finished, must_be_sure| match finished {
        Finished::Digest(digest) => *digest == problem.digest_in_format_1(),
        Finished::Read { problem, read } => {
            *problem == movable && inputs.are_those_of(read, must_be_sure)
        }
    };
    let whereabouts = |aside: PathBuf| format!("the old checkpoints are in {:?}", name_of(&aside));
    match record.begin(is_this, env.job.as_deref(), env.restarts > 0, env.resume) {
        Plan::Resume => {}
        Plan::Retire { is_same } => {
            let aside = folder.retire()?.map(|aside| format!("; {}", whereabouts(aside)));
            if is_same {
                let aside = aside.unwrap_or_default();
                journal.say(format_args!(
                    "this command has finished before, and starts afresh{aside}"
                ));
            }
        }
        Plan::SetAside => {
            if let Some(aside) = folder.set_aside()? {
                journal.record(Event::SetAside);
                journal.say(format_args!("starting afresh; {}", whereabouts(aside)));
            }
        }
        Plan::Skip => {
            return Err(Exit::new(
                Status::FinishedBefore,
                "this step finished before the job was restarted",
            ));
        }
    }
    // One that has not changed is written too, so that it has a spare and comes back after a purge.
    if (record != before || record != Record::default() || damage.is_some())
        && let Err(error) = record.write(folder.path(), folder.fence())
    {
        // A record that still says "finished" would have the next run set this one's checkpoints aside.
        if before.spent {
            Record::forget(folder.path(), folder.fence())
                .map_err(|cause| Exit::new(Status::Failed, cause))?;
        }
        journal.warn(format_args!("this run cannot be recorded in {:?}: {error}", folder.path()));
    }
    Ok(record)
}

fn accept(
    checkpoint: &Summary,
    adopted: &[Notes],
    problem: &Problem,
    context: &Context,
    outputs: &mut Prepared,
) -> Result<(), String> {
    let saved = &checkpoint.notes;
    let was: Problem = notes::read(saved, notes::PROBLEM)?.unwrap_or_default();
    let (mut changes, mut read) = match notes::read::<Readings>(saved, notes::READ)? {
        Some(read) => (context.problem.changes(&was, |name| read.has_file(name)), read),
        None => (problem.in_format_1().changes(&was, |_| false), Readings::default()),
    };
    // A rank that is new has been given the notes of rank 0, and has not read or created those files.
    let is_new = context.journal.rank >= checkpoint.ranks;
    if is_new {
        read = Readings::default();
    }
    for notes in adopted {
        read.adopt(notes::read(notes, notes::READ)?.unwrap_or_default());
    }
    read.rename(&changes.moves);
    let of_contents = context.inputs.resume(&read, outputs.written());
    if !of_contents.is_empty() {
        let moves = changes
            .moves
            .iter()
            .map(|(from, to)| format!("{to:?} is given in the place of {from:?}"));
        changes.differences.extend(moves.chain(of_contents));
    }
    context.judge(&changes.differences)?;
    if notes::read::<String>(saved, notes::BUILD)? != context.build && context.journal.rank == 0 {
        context.journal.warn(format_args!("the checkpoint was saved by {}", context.other_build));
    }
    let created = if is_new { Some(Vec::new()) } else { notes::read(saved, notes::CREATED)? };
    let appended = if is_new { None } else { notes::read(saved, notes::APPENDED)? };
    outputs.resume(checkpoint, created, appended.unwrap_or_default());
    context.stepwise.lock().resume(notes::read(saved, notes::STEPWISE)?.unwrap_or_default());
    work_in(checkpoint).map(drop)
}

/// The work that is done, and the total.
fn work_in(checkpoint: &Summary) -> Result<(Totals, Option<u64>), String> {
    let totals = notes::read(&checkpoint.notes, notes::PROGRESS)?.unwrap_or_default();
    Ok((totals, notes::read(&checkpoint.notes, notes::TOTAL)?))
}

/// The message of a failure to load a checkpoint.
pub(crate) fn with_help(error: &Error) -> String {
    match error {
        Error::Damaged { .. } | Error::RankCount { .. } => {
            format!("{error}\n  help: QOE_RESUME=never sets them aside")
        }
        _ => error.to_string(),
    }
}

/// Takes up the progress of the checkpoint that so many `ranks` go on from, and tells of it.
pub(crate) fn resume(checkpoint: &Summary, ranks: u32, journal: &Journal) {
    let (totals, total) = work_in(checkpoint).unwrap_or_default();
    totals.restore();
    let (generation, done) = (checkpoint.generation, totals.work());
    journal.record(Event::Resumed {
        generation,
        done: Some(done),
        saved: Some(checkpoint.created.into()),
    });
    journal.say(format_args!(
        "resumed from checkpoint {generation}, saved {} ago{}",
        rt_control::screen::roughly(checkpoint.created.elapsed().unwrap_or(Duration::ZERO)),
        if done > 0.0 {
            format!(" at {}", rt_control::screen::share(done, total.map(|total| total as f64)))
        } else {
            String::new()
        },
    ));
    if checkpoint.ranks != ranks {
        let saved = checkpoint.ranks;
        journal.say(format_args!("it was saved by {saved} rank(s), and is divided among {ranks}"));
    }
}

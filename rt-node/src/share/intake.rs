//! Takes jobs in, from the jobs file or one at a time, and keeps what their runs have taught.

use std::collections::HashSet;
use std::process::Command;

use rt_core::text::shell_word;
use rt_policy::recipe::{Choice, CommandLine};
use rt_policy::share::{
    Array, JobSpec, JobState, JobsFile, NO_WAY_TO_RESUME, Needs, Profile, TimeZone,
};

use super::description::Description;
use super::link::{UniqueId, cut};
use super::state::{Digests, StoredJob};
use super::{Supervisor, gpus};
use crate::jobs_file::{now, work_digests, zone};
use crate::recipe::Place;
use crate::stored::{self, Durability, digest};
use crate::{Error, Review, profile, run_folder};

/// The name under which profiles of the job's command are kept.
fn command_name(spec: &JobSpec) -> String {
    let mut command = Command::new(spec.command.first().map_or("", String::as_str));
    run_folder::name(command.args(spec.command.iter().skip(1)))
}

/// Whether the job has a recipe, or is of a program that has one.
fn has_recipe(spec: &JobSpec) -> bool {
    !spec.recipe.candidates(&CommandLine::new(spec.command.clone(), None)).is_empty()
}

fn script_warning(spec: &JobSpec) -> Option<String> {
    let words = spec.command.iter().map(Into::into).collect();
    let place =
        Place { words, folder: spec.dir.clone(), env: spec.env.clone(), ..Place::default() };
    Some(place.script_warning(&spec.recipe)?.replace("\n  help:", ";"))
}

/// A job with a recipe is known in advance to save itself.
fn needs_of(spec: &JobSpec) -> Needs {
    let zone = spec.deadline.map_or(TimeZone::UTC, |_| zone());
    let needs = spec.needs_at(now(), &zone);
    Needs { is_linked: needs.is_linked || has_recipe(spec), ..needs }
}

/// The command as a user would type it.
fn shown(spec: &JobSpec) -> String {
    cut(&match &spec.command[..] {
        [shell, flag, line] if shell == "/bin/sh" && flag == "-c" => line.trim().to_owned(),
        words => Vec::from_iter(words.iter().map(shell_word)).join(" "),
    })
}

/// What the jobs file means for one job, given how that has fared so far.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Submit,
    /// It runs or waits.
    Amend,
    /// It has ended, and stays so.
    Keep,
    /// It has ended unfinished, and a second start would overwrite its results.
    Spare,
}

/// `has_new_input` if one of its forerunners is to run again, or a file that it has read has changed.
fn fate(
    job: Option<&StoredJob>,
    spec: &JobSpec,
    entry: &Digests,
    has_new_input: bool,
    is_concluded: bool,
) -> Fate {
    let Some(job) = job else { return Fate::Submit };
    let is_same = job.entry.is_some_and(|before| before.is_same_work(entry)) && !has_new_input;
    let may_repeat =
        spec.needs.may_start_over || !matches!(spec.recipe, Choice::Auto | Choice::None);
    match job.end {
        None => Fate::Amend,
        _ if !is_same => Fate::Submit,
        _ if job.would_start_over => {
            if may_repeat {
                Fate::Submit
            } else {
                Fate::Spare
            }
        }
        Some(JobState::Finished) => Fate::Keep,
        _ => {
            if is_concluded {
                Fate::Submit
            } else {
                Fate::Keep
            }
        }
    }
}

impl Supervisor {
    /// The finished jobs of `file` whose program or inputs have changed since. The user is told of them.
    pub(super) fn review(&mut self, file: &JobsFile) -> HashSet<String> {
        let mut review = Review::new(&file.jobs, &self.store.folder.0);
        let mut changed = HashSet::new();
        let has_finished = |(_, job): (_, &StoredJob)| job.end == Some(JobState::Finished);
        for spec in file.jobs.iter().filter(|spec| self.state.named(&spec.name).any(has_finished)) {
            let found = review.of(spec);
            found.cause.inspect(|cause| self.journal.decide(Some(&spec.name), cause, true));
            found.warnings.iter().for_each(|it| self.journal.warn(format!("{}: {it}", spec.name)));
            changed.extend(found.names);
        }
        changed
    }

    /// Brings the state in line with `file`, which may have been edited since it was last read. Gives how many
    /// of its jobs have finished before. Those that have `changed` run again.
    pub(super) fn take_in(
        &mut self,
        file: JobsFile,
        changed: &HashSet<String>,
    ) -> Result<usize, Error> {
        if self.file.budget.gpus.is_some() && file.budget.gpus.is_none() {
            self.state.arbiter.set_gpus(gpus::find());
        }
        self.state.arbiter.set_budget(&file.budget, self.state.machine);
        self.rows.set_budget(&file.budget, self.state.machine);
        self.store.is_dirty = true;
        self.reserve_as_written(&file);
        self.drop_unlisted(&file);
        self.outdated.clear();
        let (mut finished, mut spared, mut submitted) = (0, Vec::new(), HashSet::new());
        for spec in file.in_order() {
            if file.budget.gpus.is_none() {
                self.find_gpus_for(spec);
            }
            let [work, moved_work] = work_digests(spec, &self.store.folder.0);
            let needs =
                digest(&(&spec.needs, spec.deadline, spec.array.as_ref().map(|it| it.at_once)));
            let entry = Digests { work, moved_work: Some(moved_work), needs };
            let has_new_input = spec.needs.after.iter().any(|name| submitted.contains(name));
            let mut new = Vec::new();
            for name in spec.names() {
                let job = self.state.jobs.get_mut(&name);
                let is_outdated = has_new_input || changed.contains(&name);
                match (
                    fate(job.as_deref(), spec, &entry, is_outdated, self.state.is_concluded),
                    job,
                ) {
                    (Fate::Amend, _) => self.amend(&name, spec, entry, has_new_input)?,
                    (Fate::Keep, Some(job)) => {
                        (job.entry, job.command) = (Some(entry), Some(shown(spec)));
                        finished += usize::from(job.end == Some(JobState::Finished));
                    }
                    (Fate::Spare, _) => spared.push(name),
                    _ => new.push(name),
                }
            }
            if !new.is_empty() {
                self.submit(spec, &new, Some(entry))?;
                submitted.insert(&spec.name);
                script_warning(spec)
                    .inspect(|it| self.journal.warn(format!("{}: {it}", spec.name)));
            }
        }
        let is_first_reading = self.file.jobs.is_empty();
        if let [first, others @ ..] = &spared[..]
            && is_first_reading
        {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            self.journal
                .warn(format!("not started again: {first}{more}, since {NO_WAY_TO_RESUME}"));
        }
        if is_first_reading {
            self.spared.extend(spared);
        }
        self.file = file;
        Ok(finished)
    }

    /// Forgets or cancels the jobs that `file` no longer has.
    fn drop_unlisted(&mut self, file: &JobsFile) {
        let listed: HashSet<String> = file.jobs.iter().flat_map(JobSpec::names).collect();
        let is_gone = |name: &str, job: &StoredJob| job.entry.is_some() && !listed.contains(name);
        let over = self.state.jobs.extract_if(.., |name, it| it.end.is_some() && is_gone(name, it));
        let over: HashSet<String> = over.map(|(name, _)| name).collect();
        self.state.arbiter.forget(|name| over.contains(name));
        over.iter().for_each(|name| self.store.touch(name));
        for (name, job) in self.state.jobs.iter_mut().filter(|(name, it)| is_gone(name, it)) {
            (job.entry, job.is_withdrawn) = (None, job.attempt.is_none());
            self.store.touch(name);
            if job.attempt.is_some() {
                self.journal.warn(format!("{name} runs on, though the jobs file no longer has it"));
            } else {
                _ = self.state.arbiter.cancel(name);
            }
        }
    }

    /// Gives a job that runs or waits what its `entry` in the file says now.
    fn amend(
        &mut self,
        name: &str,
        spec: &JobSpec,
        entry: Digests,
        has_new_input: bool,
    ) -> Result<(), Error> {
        let Some(job) = self.state.jobs.get_mut(name) else { return Ok(()) };
        let before = job.entry.replace(entry);
        if before != Some(entry) {
            self.store.touch(name);
            let amend = |needs: &mut Needs| {
                // A deadline such as `8h` counts from when it was written.
                let kept =
                    needs.deadline.filter(|_| before.is_some_and(|it| it.needs == entry.needs));
                *needs = needs_of(spec);
                needs.deadline = kept.or(needs.deadline);
            };
            self.state.arbiter.amend(name, amend).map_err(Error::invalid)?;
        }
        // What runs is the old work, so its end must not count for the new.
        let running = match has_new_input {
            true => Some(Digests { work: 0, moved_work: None, ..entry }),
            false => before.filter(|before| !before.is_same_work(&entry)),
        };
        if let Some(running) = running.filter(|_| job.attempt.is_some()) {
            job.entry = Some(Digests { needs: entry.needs, ..running });
            self.store.touch(name);
            self.outdated.insert(name.to_owned());
            self.journal
                .warn(format!("{name} runs on with its old command or input, and then anew"));
        } else {
            job.command = Some(shown(spec));
        }
        Ok(())
    }

    /// To ask the driver takes time, so that waits for the first job that needs a device.
    pub(super) fn find_gpus_for(&mut self, spec: &JobSpec) {
        if spec.needs.gpus > 0 && !self.has_found_gpus {
            let devices = gpus::find();
            self.has_found_gpus = !devices.is_empty();
            self.state.arbiter.set_gpus(devices);
        }
    }

    /// What the file says of a job or a task, if it is one of the file's.
    pub(super) fn spec_in_file(&self, name: &str) -> Option<&JobSpec> {
        self.state.jobs.get(name)?.entry?;
        self.file.jobs.iter().find(|spec| spec.name == Array::split(name).0)
    }

    /// Each is made once, so that `14:00` does not come to mean the next day.
    fn reserve_as_written(&mut self, file: &JobsFile) {
        let mut before = std::mem::take(&mut self.state.reservations);
        for spec in &file.reservations {
            let digest = digest(spec);
            if before.remove(&spec.name) != Some(digest)
                && let Err(refusal) = self.state.arbiter.reserve(now(), spec.at(now(), &zone()))
            {
                self.journal.warn(format!("the reservation {} is refused: {refusal}", spec.name));
                continue;
            }
            self.state.reservations.insert(spec.name.clone(), digest);
        }
        for removed in before.keys() {
            _ = self.state.arbiter.release(removed);
        }
    }

    /// Queues the job of `spec`, or some of its tasks, by their `names`.
    pub(super) fn submit(
        &mut self,
        spec: &JobSpec,
        names: &[String],
        entry: Option<Digests>,
    ) -> Result<(), Error> {
        let (needs, profile, command) = (needs_of(spec), self.kept_profile(spec), shown(spec));
        for name in names {
            let submitted = self.state.arbiter.submit(now(), name, needs.clone(), profile.clone());
            submitted.map_err(Error::invalid)?;
            let job = StoredJob {
                command: Some(command.clone()),
                submission: UniqueId::new(),
                entry,
                attempt: None,
                end: None,
                would_start_over: false,
                is_withdrawn: false,
                untold: None,
            };
            self.state.jobs.insert(name.clone(), job);
            self.store.touch(name);
            self.rows.forget(name);
        }
        Ok(())
    }

    /// Forgets the jobs that have ended and that `goes` picks, and gives their names. That one of the file's has
    /// finished is still stored, so that it does not run again.
    pub(super) fn forget(&mut self, goes: impl Fn(&StoredJob) -> bool) -> HashSet<String> {
        let jobs = &mut self.state.jobs;
        let is_picked =
            |name: &str| jobs.get(name).is_none_or(|job| job.end.is_some() && goes(job));
        let known = self.state.arbiter.states().filter(|(_, state)| state.has_ended());
        let mut names = HashSet::from_iter(
            known.map(|it| it.0).filter(|name| is_picked(name)).map(str::to_owned),
        );
        let added =
            jobs.extract_if(.., |_, job| job.entry.is_none() && job.end.is_some() && goes(job));
        names.extend(added.map(|(name, _)| name));
        self.state.arbiter.forget(|name| names.contains(name));
        for name in &names {
            self.store.touch(name);
            self.rows.forget(name);
        }
        names
    }

    /// Drops the added jobs that have finished so long ago that the arbiter has forgotten them.
    pub(super) fn forget_the_oldest(&mut self) {
        let known: HashSet<&str> = self.state.arbiter.states().map(|(name, _)| name).collect();
        let is_old =
            |name: &String, job: &mut StoredJob| job.entry.is_none() && !known.contains(&**name);
        self.state.jobs.extract_if(.., is_old).for_each(|(name, _)| self.store.touch(&name));
        self.rows.retain(|name| known.contains(name));
    }

    /// What an earlier run here has shown, or else `qoe profile` in the job's folder.
    fn kept_profile(&mut self, spec: &JobSpec) -> Option<Profile> {
        let name = command_name(spec);
        let own = stored::read(&self.store.folder.profile(&name)).unwrap_or_else(|error| {
            self.journal.warn(error);
            None
        });
        own.or_else(|| profile::for_supervisor(&spec.dir, &name))
    }

    pub(super) fn keep_profile(&mut self, name: &str, Description { spec, .. }: &Description) {
        if let Some(profile) = self.state.arbiter.profile(name)
            && let Err(error) = stored::write(
                &self.store.folder.profile(&command_name(spec)),
                &profile,
                Durability::Cached,
            )
        {
            self.journal.warn(error);
        }
    }
}

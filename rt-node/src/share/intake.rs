//! Takes jobs in, from the jobs file or one at a time, and keeps what their runs have taught.

use std::collections::HashSet;
use std::process::Command;

use rt_policy::recipe::{Choice, CommandLine};
use rt_policy::share::{JobSpec, JobState, JobsFile, NO_WAY_TO_RESUME, Needs, Profile, TimeZone};

use super::Supervisor;
use super::link::UniqueId;
use super::state::{Digests, StoredJob};
use crate::jobs_file::{now, work_digests, zone};
use crate::stored::{self, Durability, digest};
use crate::{Error, profile, run_folder};

/// The name under which profiles of the job's command are kept.
fn command_name(spec: &JobSpec) -> String {
    let mut command = Command::new(spec.command.first().map_or("", String::as_str));
    run_folder::name(command.args(spec.command.iter().skip(1)))
}

/// Whether the job has a recipe, or is of a program that has one.
fn has_recipe(spec: &JobSpec) -> bool {
    !spec.recipe.candidates(&CommandLine::new(spec.command.clone(), None)).is_empty()
}

/// A job with a recipe is known in advance to save itself.
fn needs_of(spec: &JobSpec, zone: &TimeZone) -> Needs {
    let needs = spec.needs_at(now(), zone);
    Needs { is_linked: needs.is_linked || has_recipe(spec), ..needs }
}

impl Supervisor {
    /// Brings the state in line with `file`, which may have been edited since the last supervisor.
    pub(super) fn take_in(&mut self, file: JobsFile) -> Result<(), Error> {
        self.reserve_as_written(&file);
        let listed: HashSet<&str> = file.jobs.iter().map(|spec| spec.name.as_str()).collect();
        let is_gone = |name: &str, job: &StoredJob| job.entry.is_some() && !listed.contains(name);
        let over = self.state.jobs.extract_if(.., |name, it| it.end.is_some() && is_gone(name, it));
        self.store.departed.extend(over.map(|(name, _)| name));
        for (name, job) in self.state.jobs.iter_mut().filter(|(name, it)| is_gone(name, it)) {
            job.entry = None;
            if job.attempt.is_some() {
                self.journal.warn(format!("{name} runs on, though the jobs file no longer has it"));
            } else {
                _ = self.state.arbiter.cancel(name);
            }
        }
        let (zone, mut finished, mut unsafe_to_repeat) = (zone(), 0, Vec::new());
        for spec in file.jobs {
            let [work, moved_work] = work_digests(&spec, &self.store.folder.0);
            let needs = digest(&(&spec.needs, spec.deadline));
            let entry = Digests { work, moved_work: Some(moved_work), needs };
            let may_repeat =
                spec.needs.may_start_over || !matches!(spec.recipe, Choice::Auto | Choice::None);
            let is_concluded = self.state.is_concluded;
            match self.state.jobs.get_mut(&spec.name) {
                Some(job) if job.end.is_none() => {
                    let before = job.entry.replace(entry);
                    if before.is_none_or(|before| before.needs != entry.needs) {
                        let amend = |needs: &mut _| *needs = needs_of(&spec, &zone);
                        self.state.arbiter.amend(&spec.name, amend).map_err(Error::invalid)?;
                    }
                    // What runs is the old command, so its end must not count for the new one.
                    if let Some(before) =
                        before.filter(|it| !it.is_same_work(&entry) && job.attempt.is_some())
                    {
                        job.entry = Some(Digests { needs, ..before });
                        self.journal.warn(format!("{} runs on with its old command", spec.name));
                    }
                }
                Some(StoredJob {
                    entry: Some(before),
                    end: Some(_),
                    would_start_over: true,
                    ..
                }) if before.is_same_work(&entry) => {
                    if may_repeat {
                        self.submit(&spec, Some(entry))?;
                    } else {
                        unsafe_to_repeat.push(spec.name.clone());
                    }
                }
                Some(StoredJob { entry: Some(before), end: Some(end), .. })
                    if before.is_same_work(&entry)
                        && (*end == JobState::Finished || !is_concluded) =>
                {
                    (before.work, before.moved_work) = (work, entry.moved_work);
                    finished += usize::from(*end == JobState::Finished);
                }
                _ => self.submit(&spec, Some(entry))?,
            }
            self.specs.insert(spec.name.clone(), spec);
        }
        if finished > 0 {
            let line = format!("jobs that finished earlier: {finished}; --fresh runs them again");
            self.journal.lines.push(line);
        }
        if let [first, others @ ..] = &unsafe_to_repeat[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            self.journal
                .warn(format!("not started again: {first}{more}, since {NO_WAY_TO_RESUME}"));
        }
        Ok(())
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

    pub(super) fn submit(&mut self, spec: &JobSpec, entry: Option<Digests>) -> Result<(), Error> {
        let (needs, profile) = (needs_of(spec, &zone()), self.kept_profile(spec));
        self.state.arbiter.submit(now(), &spec.name, needs, profile).map_err(Error::invalid)?;
        let job = StoredJob {
            submission: UniqueId::new(),
            entry,
            attempt: None,
            end: None,
            would_start_over: false,
        };
        self.state.jobs.insert(spec.name.clone(), job);
        self.rows.forget(&spec.name);
        Ok(())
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

    pub(super) fn keep_profile(&mut self, name: &str) {
        let spec: Option<JobSpec> = stored::read(&self.store.folder.spec(name)).ok().flatten();
        if let Some((spec, profile)) = spec.zip(self.state.arbiter.profile(name))
            && let Err(error) = stored::write(
                &self.store.folder.profile(&command_name(&spec)),
                &profile,
                Durability::Cached,
            )
        {
            self.journal.warn(error);
        }
    }
}

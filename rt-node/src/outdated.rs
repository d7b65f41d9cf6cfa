//! Finds the finished jobs of a jobs file whose program or inputs have changed since: [`Review`].

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rt_control::Time;
use rt_policy::share::JobSpec;

use crate::job::FileRecord;
use crate::named_files::{Fingerprint, Likeness};
use crate::share::job_dir;

/// What has changed for one job or array.
#[derive(Debug, Default)]
pub struct Outdated {
    /// The job, or those of its tasks, that must run again.
    pub names: HashSet<String>,
    /// A line for the user that says why, if any must.
    pub cause: Option<String>,
    /// The changes that may or may not matter, and for which nothing runs again.
    pub warnings: BTreeSet<String>,
}

/// Compares the files that the commands of jobs name with what those jobs have found.
pub struct Review<'a> {
    jobs: &'a [JobSpec],
    /// The supervisor's folder.
    folder: &'a Path,
    /// Thousands of tasks may name the same file, which is read once.
    compared: HashMap<(PathBuf, Fingerprint), Likeness>,
}

impl<'a> Review<'a> {
    /// For the `jobs` of a file, which have their run folders within `folder`.
    pub fn new(jobs: &'a [JobSpec], folder: &'a Path) -> Self {
        Self { jobs, folder, compared: HashMap::new() }
    }

    /// What has changed for `spec`, which is one of those jobs.
    pub fn of(&mut self, spec: &JobSpec) -> Outdated {
        let (mut found, mut followers) = (Outdated::default(), None);
        for (name, record) in self.records(spec).into_iter().filter(|(_, it)| it.is_finished) {
            for (path, input) in record.files.inputs {
                let file = spec.dir.join(&path);
                let likeness = self.compare(&file, input.print);
                if likeness == Likeness::Similar {
                    found
                        .warnings
                        .insert(doubt(&path, "may have changed, and is too large to tell"));
                }
                if likeness != Likeness::Different {
                    continue;
                }
                // To run again for what a follower writes would have that follower write it again, without end.
                let followers = followers.get_or_insert_with(|| self.followers(spec));
                match writer(followers, &file) {
                    Writer::Named => {}
                    Writer::Perhaps(follower) => {
                        let what =
                            format!("has changed while `{follower}` ran, and counts as its output");
                        found.warnings.insert(doubt(&path, &what));
                    }
                    Writer::Nobody => {
                        let cause =
                            format!("{path:?} has changed since it finished, so it runs again");
                        found.cause.get_or_insert(cause);
                        found.names.insert(name.clone());
                    }
                }
            }
        }
        found
    }

    fn compare(&mut self, file: &Path, print: Fingerprint) -> Likeness {
        *self.compared.entry((file.to_owned(), print)).or_insert_with(|| print.compare(file))
    }

    /// Those of the job or its tasks, with their names.
    fn records(&self, spec: &JobSpec) -> Vec<(String, FileRecord)> {
        let read =
            |name: String| Some((name.clone(), FileRecord::read(&job_dir(self.folder, &name))?));
        spec.names().into_iter().filter_map(read).collect()
    }

    /// The jobs that come after `spec`, also by way of others.
    fn followers(&self, spec: &JobSpec) -> Vec<(&'a JobSpec, FileRecord)> {
        let (mut all, mut seen, mut unvisited) = (Vec::new(), HashSet::new(), vec![&spec.name]);
        while let Some(name) = unvisited.pop() {
            for job in self.jobs.iter().filter(|job| job.needs.after.contains(name)) {
                if seen.insert(&job.name) {
                    unvisited.push(&job.name);
                    all.extend(self.records(job).into_iter().map(|(_, record)| (job, record)));
                }
            }
        }
        all
    }
}

/// Which follower of a job has last written a file.
enum Writer<'a> {
    /// One that names it as an output.
    Named,
    /// This one was running then.
    Perhaps(&'a str),
    Nobody,
}

fn writer<'a>(followers: &[(&'a JobSpec, FileRecord)], file: &Path) -> Writer<'a> {
    let (Ok(time), Ok(real)) = (file.metadata().and_then(|it| it.modified()), file.canonicalize())
    else {
        return Writer::Nobody;
    };
    let mut running = followers.iter().filter(|(_, record)| record.spans(Time::from(time)));
    let names_it = |(job, record): &(&JobSpec, FileRecord)| {
        let mut outputs =
            record.files.outputs.iter().flat_map(|it| job.dir.join(it).canonicalize());
        outputs.any(|output| output == real)
    };
    if running.clone().any(names_it) {
        return Writer::Named;
    }
    running.next().map_or(Writer::Nobody, |(job, _)| Writer::Perhaps(&job.name))
}

fn doubt(path: &Path, what: &str) -> String {
    format!("it does not run again, though {path:?} {what}; --fresh runs all jobs again")
}

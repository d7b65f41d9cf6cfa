//! Lets an arbiter with many jobs be stored by what has changed.

use std::collections::HashMap;

use super::Arbiter;

impl Arbiter {
    /// A copy that has only the jobs which `is_wanted` picks by name. Once a step has given orders, it is
    /// enough to store the jobs that those are for.
    pub fn excerpt(&mut self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let jobs = std::mem::take(&mut self.jobs);
        let wanted = jobs.iter().filter(|job| is_wanted(&job.name)).cloned().collect();
        let excerpt = Self { jobs: wanted, ..self.clone() };
        self.jobs = jobs;
        excerpt
    }

    /// Becomes the arbiter that the last of these [excerpts](Self::excerpt) was taken from, which no longer
    /// had the jobs that `is_gone` picks.
    pub fn absorb(
        &mut self,
        excerpts: impl IntoIterator<Item = Self>,
        is_gone: impl Fn(&str) -> bool,
    ) {
        let mut jobs = std::mem::take(&mut self.jobs);
        let mut places: HashMap<String, usize> =
            jobs.iter().enumerate().map(|(at, job)| (job.name.clone(), at)).collect();
        for mut excerpt in excerpts {
            for job in std::mem::take(&mut excerpt.jobs) {
                match *places.entry(job.name.clone()).or_insert(jobs.len()) {
                    at if at < jobs.len() => jobs[at] = job,
                    _ => jobs.push(job),
                }
            }
            *self = excerpt;
        }
        jobs.retain(|job| !is_gone(&job.name));
        self.jobs = jobs;
    }
}

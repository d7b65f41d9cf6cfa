//! Gives each job whole GPUs, which it keeps for as long as it keeps its memory.

use super::Arbiter;
use crate::share::job::Job;

impl Job {
    /// How many devices it has, or would get.
    pub(in crate::share) fn gpus(&self) -> u64 {
        if self.holds_memory() { self.attempt.devices.len() as u64 } else { self.needs.gpus }
    }
}

impl Arbiter {
    /// Names the devices that jobs may be given. A job keeps one that is no longer among them.
    pub fn set_gpus(&mut self, devices: Vec<String>) {
        self.gpus = devices;
        self.review_queue();
    }

    fn devices_in_use(&self) -> impl Iterator<Item = &String> {
        self.jobs.iter().flat_map(|job| &job.attempt.devices)
    }

    /// How many there are, with those that jobs have kept.
    pub(super) fn gpu_count(&self) -> usize {
        self.gpus.len() + self.devices_in_use().filter(|it| !self.gpus.contains(it)).count()
    }

    /// The devices for `job`, if enough are free.
    pub(super) fn free_devices(&self, job: &Job) -> Option<Vec<String>> {
        if job.holds_memory() {
            return Some(job.attempt.devices.clone());
        }
        let free = self.gpus.iter().filter(|it| self.devices_in_use().all(|used| used != *it));
        let devices = Vec::from_iter(free.take(job.needs.gpus as usize).cloned());
        (devices.len() as u64 == job.needs.gpus).then_some(devices)
    }
}

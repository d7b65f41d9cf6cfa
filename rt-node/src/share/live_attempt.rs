//! A supervisor's view of one attempt: [`LiveAttempt`].

use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use procfs::process::Process;
use rt_control::{Status, Time};
use rt_core::Bytes;
use rt_host::cgroup::Cgroup;
use rt_policy::share::{Ending, Observation, Sample};

use super::folder::Folder;
use super::link::{Instruction, Link, Reading};
use super::record::Record;
use super::state::Attempt;
use super::tree;
use crate::job::TryEnd;
use crate::job::saving::logged;
use crate::measure;
use crate::recipe::generations::Store;

pub(super) enum Contact {
    /// The attempt is not stored yet, or its keeper is not started.
    Pending,
    /// Whether it has a keeper is still to be found out.
    Unknown,
    Kept(Link),
    /// Its keeper was killed, and these processes run on.
    Orphaned(Vec<Process>),
    Over(Ending),
}

pub(super) struct LiveAttempt {
    pub(super) contact: Contact,
    /// Why it starts, until it has a log to write that to.
    pub(super) why: Option<String>,
    /// What the keeper is in, on cgroup v2.
    pub(super) scope: Option<Cgroup>,
    /// Whether this supervisor has started the keeper.
    pub(super) is_ours: bool,
    pub(super) status: Status,
    /// How it has ended, if its keeper has recorded that.
    pub(super) outcome: Option<TryEnd>,
    /// Whether it has ended, and has shown no way to resume.
    pub(super) would_start_over: bool,
    /// How long a stop is likely to take, and how long it may.
    stop_time: Option<Duration>,
    grace: Option<Duration>,
    is_awaited: bool,
    is_new: bool,
    has_asked_orphans: bool,
}

impl LiveAttempt {
    pub(super) fn new(contact: Contact) -> Self {
        Self {
            contact,
            why: None,
            scope: None,
            is_ours: false,
            status: Status::default(),
            outcome: None,
            would_start_over: false,
            stop_time: None,
            grace: None,
            is_awaited: false,
            is_new: false,
            has_asked_orphans: false,
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.contact, Contact::Pending)
    }

    pub(super) fn send(&mut self, instruction: &Instruction) {
        if let Contact::Kept(link) = &self.contact {
            // The next instruction repeats what is desired, and a keeper that has closed is found out by reading.
            link.send(instruction);
            self.is_awaited |= instruction.look;
        }
    }

    /// Whether a reading is still to come.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited && matches!(self.contact, Contact::Kept(_))
    }

    /// Takes in what the keeper has sent.
    pub(super) fn listen(&mut self) {
        while let Contact::Kept(link) = &self.contact {
            match link.receive::<Reading>() {
                Ok(Some(reading)) => {
                    (self.stop_time, self.grace) = (time(reading.stop_s), time(reading.grace_s));
                    self.status = reading.status;
                    self.is_new = !reading.is_stale;
                    self.is_awaited = false;
                }
                Ok(None) => break,
                Err(_) => self.contact = Contact::Unknown,
            }
        }
    }

    /// Finds out what has become of an attempt that has no link. Says whether it has just been
    /// found to be orphaned.
    pub(super) fn investigate(&mut self, folder: &Folder, name: &str, attempt: &Attempt) -> bool {
        let was_orphaned = match &mut self.contact {
            Contact::Unknown => false,
            Contact::Orphaned(orphans) => {
                orphans.retain(measure::is_alive);
                if !orphans.is_empty() {
                    self.signal_orphans(attempt);
                    return false;
                }
                true
            }
            _ => return false,
        };
        // In this order: once there is no keeper, its record is final.
        self.contact = match Link::connect(attempt.id) {
            Err(_) => return false,
            Ok(Some(link)) => Contact::Kept(link),
            Ok(None) => match Record::read(&folder.record(name), attempt.id) {
                None if self.is_ours => Contact::Over(Ending::Failed(
                    "its keeper could not start; see its stderr".to_owned(),
                )),
                // The last supervisor died between storing the attempt and starting it.
                None => Contact::Pending,
                Some(Record { outcome: Some(outcome), .. }) => {
                    // A linked program may have been ended before it could say that it is one.
                    self.would_start_over =
                        outcome.would_start_over && !has_way_to_resume(&folder.job(name));
                    Contact::Over(self.outcome.insert(outcome).ending())
                }
                Some(_) => match Vec::from_iter(tree::holders(attempt.id)) {
                    none if none.is_empty() => {
                        self.would_start_over = !has_way_to_resume(&folder.job(name));
                        Contact::Over(unrecorded(&folder.job(name), was_orphaned, attempt))
                    }
                    orphans => Contact::Orphaned(orphans),
                },
            },
        };
        !was_orphaned && matches!(self.contact, Contact::Orphaned(_))
    }

    fn signal_orphans(&mut self, Attempt { id, desired, .. }: &Attempt) {
        if desired.kill {
            tree::signal(*id, Signal::SIGKILL);
        } else if desired.stop.is_some() && !std::mem::replace(&mut self.has_asked_orphans, true) {
            tree::signal(*id, Signal::SIGTERM);
        }
    }

    pub(super) fn observation(&mut self) -> Observation {
        match &self.contact {
            Contact::Over(ending) => Observation::Ended(ending.clone()),
            _ if std::mem::take(&mut self.is_new) => {
                let sample = sample(&self.status);
                let save_cost = self.stop_time.or(sample.save_cost);
                Observation::Running(Sample { save_cost, grace: self.grace, ..sample })
            }
            _ => Observation::Silent,
        }
    }
}

/// Whether the folder of a job shows that it has had a recipe, or has run a linked program.
fn has_way_to_resume(dir: &Path) -> bool {
    Store::of(dir).exists() || logged::saves([dir.to_owned()].iter(), Time::default()).is_some()
}

/// How a job has ended whose keeper did not live to see it. Only a linked program tells that itself.
fn unrecorded(dir: &Path, was_orphaned: bool, attempt: &Attempt) -> Ending {
    let logged = rt_control::read_status(dir).ok().filter(|it| it.kind == rt_control::Kind::Linked);
    match logged.map(|status| status.exit_status) {
        Some(Some(0)) if was_orphaned => Ending::Finished,
        // It may have finished, and to run it again could spoil its results.
        None if was_orphaned && attempt.desired.stop.is_none() => Ending::Unusable(
            "it has ended without its keeper, so its exit status is unknown".to_owned(),
        ),
        _ => Ending::Lost,
    }
}

fn time(seconds: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds?).ok()
}

fn sample(status: &Status) -> Sample {
    Sample {
        elapsed: time(status.elapsed_s).unwrap_or_default(),
        cpu_time: time(status.usage.cpu_s).unwrap_or_default(),
        done: status.progress.done,
        total: status.progress.total,
        memory: Bytes::new(status.usage.resident_bytes.unwrap_or(0)),
        heap: status.usage.heap_bytes.map(Bytes::new),
        heap_wanted: status.usage.heap_wanted_bytes.map(Bytes::new),
        outlook: status.usage.heap_outlook.clone(),
        is_linked: status.checkpoints.can_save,
        save_cost: status.checkpoints.newest.and_then(|newest| time(newest.durable_after_s)),
        grace: None,
    }
}

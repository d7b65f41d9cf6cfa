//! Carries out what the arbiter has decided.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rt_control::{Allocation, Event, logs};
use rt_policy::share::{self, Action, Ending, JobState, Notice, Order};

use super::Supervisor;
use super::keeper::{self, Brief};
use super::link::{self, Call, Ticket, cut};
use super::state::Attempt;
use super::watch::{Contact, Watch};
use crate::Error;
use crate::stored::{self, Durability};

pub(super) fn ceilings(allocation: share::Allocation) -> Allocation {
    Allocation::new(Some(allocation.cpu), allocation.memory, Some(allocation.heap))
}

impl Supervisor {
    /// Starts wait until the state is stored. All else is safe to lose, as the arbiter repeats it.
    pub(super) fn obey(&mut self, order: Order) {
        let Order { job, action, reason, is_probe, .. } = order;
        let Some(name) = job else {
            self.is_dirty = true;
            return self.journal.decide(None, &reason, true);
        };
        let Some(known) = self.state.jobs.get_mut(&name) else { return };
        if let Action::Start { attempt: number, allocation } = action {
            let wish = link::Wish { allocation: ceilings(allocation), ..Default::default() };
            known.attempt = Some(Attempt { ticket: Ticket::new(), number, wish });
            self.watches.insert(name.clone(), Watch::new(Contact::Pending));
            self.is_dirty = true;
            self.journal.decide(Some(&name), &reason, true);
            self.greetings.insert(name, reason);
            return;
        }
        let Some(Attempt { wish, .. }) = &mut known.attempt else {
            return self.note_without_process(&name, action, &reason);
        };
        let before = wish.clone();
        match action {
            Action::Allocate(allocation) => wish.allocation = ceilings(allocation),
            Action::Thaw(allocation) => {
                (wish.allocation, wish.frozen) = (ceilings(allocation), false)
            }
            Action::Freeze => wish.frozen = true,
            Action::Stop => {
                // Its last checkpoint should be quick.
                (wish.frozen, wish.allocation.cpu_cores) = (false, None);
                wish.stop.get_or_insert_with(|| cut(&format!("its supervisor says: {reason}")));
            }
            Action::Kill => wish.kill = true,
            Action::Start { .. } | Action::Note(_) => {}
        }
        // A new supervisor is given all standing orders again, which are no news.
        let is_news = matches!(action, Action::Note(_))
            || (wish.frozen, &wish.stop, wish.kill) != (before.frozen, &before.stop, before.kill);
        let is_logged = is_news
            || matches!(action, Action::Allocate(_))
                && !is_probe
                && self.journal.admits(&name, self.start.elapsed());
        let call =
            Call { wish: wish.clone(), why: is_logged.then(|| cut(&reason)), ..Call::default() };
        match self.watches.get_mut(&name) {
            Some(watch) if watch.is_pending() && call.wish.stop.is_some() => {
                watch.contact = Contact::Over(Ending::Lost)
            }
            Some(watch) => watch.call(&call),
            None => {}
        }
        self.is_dirty |= is_news;
        if is_logged {
            self.journal.decide(Some(&name), &reason, is_news);
        }
    }

    fn note_without_process(&mut self, name: &str, action: Action, reason: &str) {
        // Of a long queue, the user needs no line for each job.
        let is_news = action != Action::Note(Notice::Queued) || self.state.jobs.len() <= 20;
        self.journal.decide(Some(name), reason, is_news);
        logs::add_afterwards(&self.folder.job(name), Event::decided(None, reason));
        let end = match action {
            Action::Note(Notice::Finished) => JobState::Finished,
            Action::Note(Notice::GivenUp) => JobState::GivenUp,
            Action::Note(Notice::Cancelled) => JobState::Cancelled,
            _ => return,
        };
        self.is_dirty = true;
        self.state.given_up += u64::from(end == JobState::GivenUp);
        if end != JobState::GivenUp {
            self.keep_profile(name);
        }
        match self.state.jobs.get_mut(name) {
            Some(known) if known.entry.is_some() => known.end = Some(end),
            _ => {
                self.state.jobs.remove(name);
                self.departed.push(name.to_owned());
            }
        }
    }

    /// Starts the keepers of the attempts that are stored.
    pub(super) fn start_pending(&mut self) {
        let pending = self.watches.iter().filter(|(_, watch)| watch.is_pending());
        for name in Vec::from_iter(pending.map(|(name, _)| name.clone())) {
            let mut watch = Watch::new(Contact::Unknown);
            if let Err(error) = self.start_keeper(&name, &mut watch) {
                watch.contact = Contact::Over(Ending::Failed(error.to_string()));
            }
            self.watches.insert(name, watch);
        }
    }

    fn start_keeper(&mut self, name: &str, watch: &mut Watch) -> Result<(), Error> {
        let (known, why) = (&self.state.jobs[name], self.greetings.remove(name));
        let Some(attempt) = known.attempt.as_ref().filter(|it| it.wish.stop.is_none()) else {
            watch.contact = Contact::Over(Ending::Lost);
            return Ok(());
        };
        if let Some(spec) = self.specs.get(name).filter(|_| known.entry.is_some()) {
            stored::write(&self.folder.spec(name), spec, Durability::Cached)?;
        }
        let dir = self.folder.job(name);
        let output = |path: PathBuf| {
            let open = || File::options().append(true).create(true).open(&path);
            fs::create_dir_all(&dir)
                .and_then(|()| open())
                .map_err(Error::of(format!("write to {dir:?}")))
        };
        let brief = Brief {
            folder: self.folder.0.clone(),
            name: name.to_owned(),
            ticket: attempt.ticket,
            submission: known.submission,
            attempt: attempt.number,
            allocation: attempt.wish.allocation,
            why,
        };
        // This path holds even after the file has been replaced by another version.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("qoe-keeper").args(&self.keeper_arguments).arg(name);
        let [stdout, stderr] = self.folder.output(name).map(output);
        command.stdout(stdout?).stderr(stderr?);
        if let Some(scopes) = &self.scopes {
            let scope = scopes.create(name).and_then(|it| it.enclose(&mut command).map(|()| it));
            watch.scope = scope.inspect_err(|error| self.journal.warn(error)).ok();
        }
        let spawn = || -> io::Result<_> {
            command.env(keeper::VARIABLE, serde_json::to_string(&brief)?);
            command.stdin(link::listen(attempt.ticket)?).spawn()
        };
        self.keepers.push({ spawn }().map_err(Error::of("start its keeper"))?);
        watch.is_ours = true;
        Ok(())
    }
}

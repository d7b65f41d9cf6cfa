//! Carries out what the arbiter has decided.

use rt_control::{Allocation, Event, logs};
use rt_policy::share::{self, Action, Ending, JobState, Notice, Order};

use super::Supervisor;
use super::keeper::Brief;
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
            self.store.is_dirty = true;
            return self.journal.decide(None, &reason, true);
        };
        let Some(known) = self.state.jobs.get_mut(&name) else { return };
        if let Action::Start { attempt: number, allocation } = action {
            let wish = link::Wish { allocation: ceilings(allocation), ..Default::default() };
            known.attempt = Some(Attempt { ticket: Ticket::new(), number, wish });
            self.store.is_dirty = true;
            self.journal.decide(Some(&name), &reason, true);
            let mut watch = Watch::new(Contact::Pending);
            watch.why = Some(reason);
            self.watches.insert(name, watch);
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
        self.store.is_dirty |= is_news;
        if is_logged {
            self.journal.decide(Some(&name), &reason, is_news);
        }
    }

    fn note_without_process(&mut self, name: &str, action: Action, reason: &str) {
        // Of a long queue, the user needs no line for each job.
        let is_news = action != Action::Note(Notice::Queued) || self.state.jobs.len() <= 20;
        self.journal.decide(Some(name), reason, is_news);
        logs::add_afterwards(&self.store.folder.job(name), Event::decided(None, reason));
        let end = match action {
            Action::Note(Notice::Finished) => JobState::Finished,
            Action::Note(Notice::GivenUp) => JobState::GivenUp,
            Action::Note(Notice::Cancelled) => JobState::Cancelled,
            _ => return,
        };
        self.store.is_dirty = true;
        self.state.given_up += u64::from(end == JobState::GivenUp);
        if end != JobState::GivenUp {
            self.keep_profile(name);
        }
        match self.state.jobs.get_mut(name) {
            Some(known) if known.entry.is_some() => known.end = Some(end),
            _ => {
                self.state.jobs.remove(name);
                self.store.departed.push(name.to_owned());
            }
        }
    }

    /// Starts the keepers of the attempts that are stored.
    pub(super) fn start_pending(&mut self) {
        let pending = self.watches.iter().filter(|(_, watch)| watch.is_pending());
        for name in Vec::from_iter(pending.map(|(name, _)| name.clone())) {
            let why = self.watches.remove(&name).and_then(|watch| watch.why);
            let watch = self.start_keeper(&name, why).unwrap_or_else(|error| {
                Watch::new(Contact::Over(Ending::Failed(error.to_string())))
            });
            self.watches.insert(name, watch);
        }
    }

    fn start_keeper(&mut self, name: &str, why: Option<String>) -> Result<Watch, Error> {
        let known = &self.state.jobs[name];
        let Some(attempt) = known.attempt.as_ref().filter(|it| it.wish.stop.is_none()) else {
            return Ok(Watch::new(Contact::Over(Ending::Lost)));
        };
        if let Some(spec) = self.specs.get(name).filter(|_| known.entry.is_some()) {
            stored::write(&self.store.folder.spec(name), spec, Durability::Cached)?;
        }
        let brief = Brief {
            folder: self.store.folder.0.clone(),
            name: name.to_owned(),
            ticket: attempt.ticket,
            submission: known.submission,
            attempt: attempt.number,
            allocation: attempt.wish.allocation,
            why,
        };
        let mut watch = Watch::new(Contact::Unknown);
        watch.scope = self.keepers.start(&brief, &mut self.journal)?;
        watch.is_ours = true;
        Ok(watch)
    }
}

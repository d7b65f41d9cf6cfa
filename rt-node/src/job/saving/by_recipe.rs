//! The way of a program that saves itself as a recipe says: [`ByRecipe`].

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rt_control::{Event, event};
use rt_policy::recipe::{End, Fitted, LastTry, Stop, Verdict};
use rt_policy::share::Saved;

use super::copier::{Copier, WholeSave};
use super::{Exit, Saves, Saving};
use crate::recipe::checks::{self, Evidence, WholeTest};
use crate::recipe::files::{Listing, Stamp};
use crate::recipe::generations::{Generation, State, Store};
use crate::recipe::origin::Origin;
use crate::recipe::start::{self, Prepared};

/// A larger save is copied at the next start, so that it does not hold up a stop.
const QUICK_TO_COPY: u64 = 256 << 20;

/// How often the files among the arguments are looked at. After a kill, one that was not seen to be written
/// counts as edited by the user.
const WATCHING: Duration = Duration::from_secs(1);

pub(crate) struct ByRecipe {
    fitted: Fitted,
    store: Store,
    state: State,
    origin: Option<Origin>,
    next_watch: Duration,
    copier: Copier,
    /// The save, and the files of the recipe's tests, as they were at the start.
    first_save: Listing,
    first_evidence: Listing,
    /// The last save that was seen whole, and the newest generation.
    whole: Option<Listing>,
    generation: Option<Generation>,
    /// When the last save was seen, or else the start, and the longest wait for one.
    last_save: Instant,
    longest_wait: Duration,
    asked: Option<Instant>,
    has_saved_since_asked: bool,
    stop_command: Option<Child>,
    /// The user may make that file too, and so may another job in the same folder.
    has_seen_stop_file: bool,
    has_gained: bool,
    has_failed_to_copy: bool,
    events: Vec<Event>,
}

fn signal(name: &str) -> Option<Signal> {
    format!("SIG{name}").parse().ok()
}

impl ByRecipe {
    pub(crate) fn new(prepared: Prepared, has_far_writers: bool) -> Self {
        let Prepared { fitted, store, state, generation, origin, events, .. } = prepared;
        let (globs, test) = (start::globs(&fitted), WholeTest::of(&fitted));
        Self {
            first_save: globs.list().unwrap_or_default(),
            first_evidence: Evidence::files(&fitted),
            copier: Copier::new(globs, test, store.clone(), has_far_writers),
            origin,
            next_watch: Duration::ZERO,
            whole: None,
            last_save: Instant::now(),
            longest_wait: Duration::ZERO,
            asked: None,
            has_saved_since_asked: false,
            stop_command: None,
            has_seen_stop_file: false,
            has_gained: false,
            has_failed_to_copy: false,
            fitted,
            store,
            state,
            generation,
            events,
        }
    }

    /// Stores the first process, so that no later try starts beside it if this one's parent is killed.
    pub(crate) fn note_process(&mut self, id: u32) {
        self.state.process = rt_host::start_time(id).map(|start| (rt_control::host(), id, start));
        self.store_state();
    }

    fn store_state(&mut self) {
        self.events.extend(self.store.store(&self.state).err().map(Event::warning));
    }

    fn store_origin(&mut self) {
        let failure = self.origin.as_ref().and_then(|origin| origin.store(&self.fitted).err());
        self.events.extend(failure.map(Event::warning));
    }

    fn watch_arguments(&mut self, now: Duration) {
        if now >= self.next_watch {
            self.next_watch = now + WATCHING;
            if self.origin.as_mut().is_some_and(Origin::notice_writes) {
                self.store_origin();
            }
        }
    }

    fn is_after_save(&self) -> bool {
        matches!(self.fitted.recipe.stop, Stop::AfterSave(_))
    }

    fn take_in(&mut self, WholeSave { listing, kept }: WholeSave, took: Option<Duration>) {
        self.longest_wait = self.longest_wait.max(self.last_save.elapsed());
        self.last_save = Instant::now();
        self.has_saved_since_asked = self.asked.is_some();
        let bytes = listing.values().map(|stamp| stamp.len).sum();
        self.whole = Some(listing);
        match kept {
            Ok(new) => {
                self.has_gained |=
                    self.generation.as_ref().is_none_or(|old| !old.holds_the_same_as(&new));
                self.events.push(Event::Checkpoint(event::Saved {
                    generation: new.number,
                    reason: if self.asked.is_some() { "signal" } else { "time" }.to_owned(),
                    mode: "recipe".to_owned(),
                    why: "the program saves itself".to_owned(),
                    bytes: Some(bytes),
                    durable_after_s: took.as_ref().map(Duration::as_secs_f64),
                    ..event::Saved::default()
                }));
                self.generation = Some(new);
            }
            Err(error) => {
                self.has_gained = true;
                let is_news = !std::mem::replace(&mut self.has_failed_to_copy, true);
                self.events.extend(is_news.then(|| Event::warning(error)));
            }
        }
    }

    fn mind_requests(&mut self) {
        if let Stop::File(name) = &self.fitted.recipe.stop {
            self.has_seen_stop_file |= self.fitted.text(name).and_then(Stamp::of).is_some();
        }
        if let Some(Ok(Some(status))) = self.stop_command.as_mut().map(Child::try_wait) {
            self.stop_command = None;
            let warning = format!("the recipe's command to stop has failed: {status}");
            self.events.extend((!status.success()).then(|| Event::warning(warning)));
        }
    }

    fn judge(&mut self, exit: &Exit) -> Verdict {
        let (fitted, before) = (&self.fitted, &self.first_evidence);
        let evidence = Evidence { fitted, status: exit.status, output: exit.output, before };
        let recipe = &fitted.recipe;
        let tests = evidence
            .meets(&recipe.stopped, None)
            .and_then(|has_stopped| Ok((has_stopped, evidence.meets(&recipe.finished, Some(0))?)));
        match tests {
            _ if exit.has_lost_a_process => Verdict::Failed,
            Ok((has_stopped, has_finished)) => End {
                status: exit.status,
                was_asked: exit.was_asked || self.has_seen_stop_file,
                has_stopped,
                has_finished: (!recipe.finished.is_empty()).then_some(has_finished),
            }
            .verdict(),
            Err(error) => {
                self.events
                    .push(Event::warning(format!("a test of the recipe has failed: {error}")));
                Verdict::Failed
            }
        }
    }

    /// Records the save of a try that has stopped, if that is whole.
    fn leave(&mut self, exit: &Exit) {
        let Ok(listing) = self.copier.globs.list() else { return };
        let is_known = self.whole.as_ref() == Some(&listing);
        let is_whole = is_known
            || WholeTest::of(&self.fitted)
                .map_or(exit.is_orderly, |test| test.holds().unwrap_or(false));
        if !is_whole || listing.is_empty() {
            return;
        }
        let took = self.asked.map(|asked| asked.elapsed());
        self.state.last = LastTry::Stopped;
        self.state.stop_s = took.as_ref().map(Duration::as_secs_f64).or(self.state.stop_s);
        self.state.left.clone_from(&listing);
        // First, since Slurm may kill us while we copy.
        self.store_state();
        if is_known || listing == self.first_save {
            return;
        }
        if listing.values().map(|stamp| stamp.len).sum::<u64>() > QUICK_TO_COPY {
            self.has_gained = true;
        } else if let Some(kept) = self.store.keep(&listing, || true).transpose() {
            self.take_in(WholeSave { listing, kept }, took);
        }
    }
}

impl Saving for ByRecipe {
    fn can_save(&self) -> bool {
        true
    }

    fn may_resume(&self) -> bool {
        true
    }

    fn savers(&self) -> BTreeSet<u32> {
        BTreeSet::new()
    }

    fn request_checkpoint(&mut self, _: &dyn Fn(u32) -> bool) -> Result<(), String> {
        Err("a program with a recipe saves only at its own times, and when it stops".to_owned())
    }

    fn request_stop(&mut self, _: &str) {
        if self.asked.is_some() {
            return;
        }
        self.asked = Some(Instant::now());
        let (fitted, unknown) = (&self.fitted, || std::io::Error::other("a value is not known"));
        let asked = match &fitted.recipe.stop {
            Stop::Signal(_) | Stop::AfterSave(_) => Ok(()),
            Stop::File(name) => fitted
                .text(name)
                .ok_or_else(unknown)
                .and_then(|name| File::options().append(true).create(true).open(name).map(drop)),
            Stop::Command(words) => fitted.words(words).ok_or_else(unknown).and_then(|words| {
                checks::spawn(&words).map(|child| self.stop_command = Some(child))
            }),
        };
        let failure = asked.err().map(|why| format!("the program cannot be asked to stop: {why}"));
        self.events.extend(failure.map(Event::warning));
    }

    fn stop_signal(&self, _: Signal) -> Option<Signal> {
        match self.fitted.recipe.stop {
            Stop::Signal(name) => signal(name),
            Stop::AfterSave(name) if self.has_saved_since_asked => signal(name),
            _ => None,
        }
    }

    fn awaited(&self) -> Option<&'static str> {
        Some(if self.is_after_save() { "the program's next save" } else { "the program to save" })
    }

    fn stop_time(&self) -> Option<Duration> {
        let recipe = &self.fitted.recipe;
        let last = self.state.stop_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let wait = self.is_after_save().then(|| self.longest_wait.max(self.last_save.elapsed()));
        last.max(wait).max(recipe.delay)
    }

    fn grace(&self) -> Option<Duration> {
        self.fitted.recipe.grace
    }

    fn tick(&mut self, now: Duration, processes: &dyn Fn() -> BTreeSet<u32>) -> Vec<Event> {
        self.mind_requests();
        self.watch_arguments(now);
        let is_awaited =
            self.asked.is_some() && self.is_after_save() && !self.has_saved_since_asked;
        // A stop's own save is dealt with at the end.
        if (is_awaited || self.asked.is_none())
            && !self.fitted.recipe.whole.is_at_stop
            && let Some(save) = self.copier.tick(now, is_awaited, processes)
        {
            self.take_in(save, self.asked.map(|asked| asked.elapsed()));
        }
        std::mem::take(&mut self.events)
    }

    fn conclude(&mut self, exit: &Exit) -> (Option<Verdict>, Vec<Event>) {
        self.mind_requests();
        if let Some(save) = self.copier.finish() {
            self.take_in(save, None);
        }
        let verdict = self.judge(exit);
        self.events.extend(start::remove_stop_file(&self.fitted).err().map(Event::warning));
        self.state.process = None;
        self.origin
            .iter_mut()
            .for_each(|origin| origin.end(&self.fitted, verdict == Verdict::Finished));
        self.store_origin();
        match verdict {
            Verdict::Stopped => self.leave(exit),
            Verdict::Finished => self.state.last = LastTry::Finished,
            Verdict::Failed => {}
        }
        if self.state.last != LastTry::Stopped {
            self.store_state();
        }
        if verdict == Verdict::Finished {
            self.store.retain(&[]);
            _ = fs::remove_dir_all(self.fitted.dir());
        } else if verdict == Verdict::Stopped && self.state.last != LastTry::Stopped {
            let warning = match self.copier.globs.list().is_ok_and(|it| it.is_empty()) {
                true if self.fitted.recipe.saves.is_empty() => None,
                true => Some("no file matches `saves`, so the next try starts from the beginning"),
                false => Some("it has ended without a save that is known to be whole"),
            };
            self.events.extend(warning.map(Event::warning));
        }
        (Some(verdict), std::mem::take(&mut self.events))
    }

    fn saves(&self) -> Option<Saves> {
        let saved = match self.has_gained {
            true => Saved::More,
            false if self.fitted.recipe.saves.is_empty() => Saved::Unknown,
            false => Saved::Nothing,
        };
        Some(Saves { saved, program: None })
    }
}

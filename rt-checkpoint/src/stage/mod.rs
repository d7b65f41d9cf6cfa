//! The stages of a program, which follow one another or nest: [`Stages`]. Pure.
//!
//! A *stage* is the life of one saver. Only a saver that is at a safe point can give its state to a
//! cut. For any other stage, which has ended or has an inner one running on its thread, a checkpoint
//! carries the last state that is known. A resumed run goes on from that, and its files ignore it
//! until it is back where the cut was made (see `course`).

mod course;
mod note;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub(crate) use self::course::{Bookmark, Course, Place, Undecided};
pub(crate) use self::note::{Entry, Note, Position, Positions, Role};
use crate::Error;
use crate::part::{Captured, Rehearsal};

/// Tells the savers of one run apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SaverId(pub(crate) u64);

/// The last known state of a stage.
#[derive(Clone)]
pub(crate) enum Known {
    Copy(Arc<Captured>, Option<Rehearsal>),
    /// Whatever the newest checkpoint has of it.
    Stored,
    Nothing,
}

/// Which use of a name a stage is.
#[derive(Clone, Debug)]
pub(crate) struct Use {
    name: String,
    count: u32,
}

impl Use {
    /// The name of its part in a checkpoint.
    pub(crate) fn part(&self) -> String {
        match self.count {
            1 => self.name.clone(),
            count => format!("{}#{count}", self.name),
        }
    }
}

/// A stage that has not ended.
struct Open {
    which: Use,
    /// The thread that began it, or that has last been seen at one of its safe points.
    thread: i32,
    /// The times, on [`Stages::clock`], of its start and of the last safe point that was seen.
    began: u64,
    passed: Option<u64>,
    /// What the checkpoint said of it.
    saved: Option<Entry>,
    is_past: bool,
    /// Whether a state of the outer stage accounts for it, so that nothing of it need be kept.
    is_covered: bool,
    /// Whether an inner stage has had a safe point while this one could not give its state.
    needs_copy: bool,
    inner: BTreeMap<String, u32>,
    /// The inner stages that have ended since its last safe point.
    just_ended: Vec<Use>,
    /// Those that ended earlier, and after its last known state.
    uncovered: Vec<String>,
}

/// How a stage begins.
pub(crate) enum Beginning {
    /// It is new to the job.
    New,
    /// It is within a stage that is done again, and so is done again too.
    Again,
    Saved(Role, Positions),
}

/// What follows from a safe point.
pub(crate) struct Passing {
    pub(crate) is_first: bool,
    /// Whether to [`Stages::remember`] a copy of the state.
    pub(crate) wants_copy: bool,
    /// An outer stage that has had a safe point since this one began.
    pub(crate) in_turn_with: Option<String>,
}

#[derive(Default)]
pub(crate) struct Stages {
    /// What the checkpoint says of the stages that have not begun yet.
    saved: Note,
    uses: HashMap<String, u32>,
    open: BTreeMap<SaverId, Open>,
    /// For every stage that a cut may have to carry.
    known: BTreeMap<String, (Entry, Known)>,
    /// The stage that ended last.
    last: Option<String>,
    clock: u64,
}

impl Stages {
    pub(crate) fn new(saved: Note) -> Self {
        Self { saved, ..Self::default() }
    }

    /// Takes the next use of `name`. Only within an outer stage, whose state says how far the program
    /// is, can a resumed run tell one use from another.
    pub(crate) fn reserve(&mut self, name: &str, thread: i32) -> Result<Use, Error> {
        let is_inner = self.open.values().any(|open| open.thread == thread);
        let is_open = self.open.values().any(|open| open.which.name == name);
        let count = self.uses.entry(name.to_owned()).or_default();
        if *count > 0 && (is_open || !is_inner) {
            return Err(Error::NameTaken { name: name.to_owned() });
        }
        *count += 1;
        Ok(Use { name: name.to_owned(), count: *count })
    }

    /// Undoes [`Self::reserve`], and [`Self::open`] if it was called.
    pub(crate) fn give_back(&mut self, id: SaverId) {
        let Some(Open { which, saved, .. }) = self.open.remove(&id) else { return };
        self.known.remove(&which.part());
        self.saved.stages.extend(saved.map(|entry| (which.part(), entry)));
        self.uses.insert(which.name, which.count - 1);
    }

    /// Adds a stage. It has no effect on others until [`Self::begin`].
    pub(crate) fn open(&mut self, id: SaverId, which: Use, thread: i32) {
        self.clock += 1;
        let saved = self.saved.stages.remove(&which.part());
        self.known.insert(which.part(), (Entry::default(), Known::Stored));
        let open = Open {
            which,
            thread,
            began: self.clock,
            passed: None,
            inner: saved.as_ref().map(|entry| entry.inner.clone()).unwrap_or_default(),
            saved,
            is_past: false,
            is_covered: false,
            needs_copy: false,
            just_ended: Vec::new(),
            uncovered: Vec::new(),
        };
        self.open.insert(id, open);
    }

    /// The program has been given the stage's state.
    pub(crate) fn begin(&mut self, id: SaverId) -> Beginning {
        let is_in_the_past = self.others(id).any(|(_, other)| other.is_past);
        let stage = self.stage(id);
        let beginning = match &stage.saved {
            Some(entry) => Beginning::Saved(entry.role, entry.read.clone()),
            None if is_in_the_past => Beginning::Again,
            None => Beginning::New,
        };
        stage.is_past = true;
        let inner = stage.inner.clone();
        self.uses.extend(inner);
        if matches!(beginning, Beginning::New | Beginning::Saved(Role::Live, _)) {
            self.go_live(id);
        }
        beginning
    }

    /// What this stage's thread does from now on is new.
    pub(crate) fn go_live(&mut self, id: SaverId) {
        let thread = self.open[&id].thread;
        for stage in self.open.values_mut().filter(|stage| stage.thread == thread) {
            stage.is_past = false;
        }
    }

    pub(crate) fn is_past(&self, id: SaverId) -> bool {
        self.open[&id].is_past
    }

    pub(crate) fn thread(&self, id: SaverId) -> i32 {
        self.open[&id].thread
    }

    /// Notes on which thread a stage is.
    pub(crate) fn locate(&mut self, id: SaverId, thread: i32) {
        let stage = self.stage(id);
        if std::mem::replace(&mut stage.thread, thread) != thread {
            // Those ended on the thread that it had left, and so beside it.
            stage.just_ended.clear();
            stage.needs_copy = false;
        }
    }

    /// A safe point. `is_blocked` tells the savers that can give their states at any time.
    pub(crate) fn pass(&mut self, id: SaverId, is_blocked: impl Fn(SaverId) -> bool) -> Passing {
        self.clock += 1;
        let (now, Open { began, thread, .. }) = (self.clock, &self.open[&id]);
        let (began, thread, mut in_turn_with) = (*began, *thread, None);
        for (&other, outer) in &mut self.open {
            if outer.thread == thread && outer.began < began && !is_blocked(other) {
                outer.needs_copy = true;
                if outer.passed > Some(began) {
                    in_turn_with = Some(outer.which.name.clone());
                }
            }
        }
        let is_unclear = self.has_unclear_inner(id);
        let stage = self.stage(id);
        stage.count_ended();
        stage.is_covered = false;
        let (is_first, wants_copy) = (stage.passed.replace(now).is_none(), stage.needs_copy);
        if !wants_copy {
            self.forget_inner(id);
        }
        Passing { is_first, wants_copy: wants_copy && !is_unclear, in_turn_with }
    }

    /// Keeps a copy of the state at the safe point that has just been passed.
    pub(crate) fn remember(&mut self, id: SaverId, state: Known, read: Positions) {
        let entry = Entry { role: Role::Behind, inner: self.cover_inner(id, |_| false), read };
        self.known.insert(self.open[&id].which.part(), (entry, state));
    }

    /// Ends a stage, with its `last` state if that is known. Gives the stage that its thread is back in.
    pub(crate) fn end(
        &mut self,
        id: SaverId,
        last: Option<(Role, Known, Positions)>,
    ) -> Option<SaverId> {
        let outer = self.others(id).next_back().map(|(other, _)| other);
        let mut stage = self.open.remove(&id)?;
        let part = stage.which.part();
        stage.count_ended();
        if let Some((role, state, read)) = last {
            let inner = if role == Role::Finished { stage.inner.clone() } else { BTreeMap::new() };
            self.known.insert(part.clone(), (Entry { role, inner, read }, state));
            stage.uncovered.drain(..).for_each(|inner| _ = self.known.remove(&inner));
        }
        let mut around = self.open.values_mut().rev();
        match around.find(|outer| outer.thread == stage.thread && outer.began < stage.began) {
            Some(outer) => {
                if stage.is_covered {
                    self.known.remove(&part);
                }
                outer.uncovered.extend(stage.uncovered);
                outer
                    .just_ended
                    .extend(stage.inner.into_iter().map(|(name, count)| Use { name, count }));
                outer.just_ended.push(stage.which);
            }
            None => self.last = Some(part),
        }
        outer
    }

    /// Whether a resumed run is back at the checkpoint once this stage has ended.
    pub(crate) fn is_the_last_saved(&self, id: SaverId) -> bool {
        self.saved.last.as_ref() == Some(&self.open[&id].which.part())
    }

    /// The other stages that are open on this one's thread.
    pub(crate) fn beside(&self, id: SaverId) -> Vec<SaverId> {
        self.others(id).map(|(other, _)| other).collect()
    }

    /// Whether a cut cannot be made at this stage's safe point, for want of knowing where another saver is.
    pub(crate) fn has_unclear_inner(&self, id: SaverId) -> bool {
        self.others(id).any(|(_, other)| other.is_unclear_within(self.open[&id].began))
    }

    /// Whether a cut can do without the saver `id`, because its thread is stopped with another.
    ///
    /// Savers can be handed to other threads, and that shows only at their next safe point. So one
    /// that has had none is waited for, if its thread `may_have_acted` on files or channels.
    /// A saver that is only blocked may be running an inner stage in its wait.
    pub(crate) fn is_dormant(
        &self,
        id: SaverId,
        may_have_acted: bool,
        is_stopped: impl Fn(SaverId) -> bool,
        is_blocked: impl Fn(SaverId) -> bool,
    ) -> bool {
        let stage = &self.open[&id];
        let holds_the_thread = |(other, open): (SaverId, &Open)| {
            is_stopped(other)
                && (stage.began < open.began
                    || !is_blocked(other) && !stage.is_unclear_within(open.began))
        };
        (stage.passed.is_some() || !may_have_acted) && self.others(id).any(holds_the_thread)
    }

    /// The parts whose last known state is to be looked for in the newest checkpoint, for a cut that
    /// has the states of `members`.
    pub(crate) fn stored(&mut self, members: &[SaverId]) -> Vec<String> {
        for &id in members {
            self.cover_inner(id, |other| members.contains(&other));
        }
        let carried =
            self.carried(members).filter(|(_, (_, known))| matches!(known, Known::Stored));
        carried.map(|(part, _)| part.clone()).collect()
    }

    /// Says what the newest checkpoint has of a part that [`Self::stored`] gave.
    pub(crate) fn learn(&mut self, part: &str, found: Option<(Entry, Captured)>) {
        let Some(known) = self.known.get_mut(part) else { return };
        *known = match found {
            Some((Entry { role: Role::Live, inner, read }, state)) => {
                (Entry { role: Role::Behind, inner, read }, Known::Copy(Arc::new(state), None))
            }
            Some((entry, state)) => (entry, Known::Copy(Arc::new(state), None)),
            None => (Entry::default(), Known::Nothing),
        };
    }

    /// The note of a cut that has the states of `members`, and the other states that it carries.
    pub(crate) fn describe(
        &mut self,
        members: &[SaverId],
        read: &Positions,
        is_catching_up: bool,
    ) -> (Note, Vec<Known>) {
        let (mut note, mut states) = (self.saved.clone(), Vec::new());
        for (part, (entry, known)) in self.carried(members) {
            note.stages.insert(part.clone(), entry.clone());
            states.push(known.clone());
        }
        for &id in members {
            let inner = self.cover_inner(id, |other| members.contains(&other));
            let stage = &self.open[&id];
            let role = if stage.is_past { Role::Behind } else { Role::Live };
            note.stages.insert(stage.which.part(), Entry { role, inner, read: read.clone() });
            self.known.insert(stage.which.part(), (Entry::default(), Known::Stored));
        }
        if !is_catching_up {
            note.last = self.last.clone().filter(|_| members.is_empty());
        }
        (note, states)
    }

    fn carried(&self, members: &[SaverId]) -> impl Iterator<Item = (&String, &(Entry, Known))> {
        let left_out =
            self.open.iter().filter(|(id, open)| members.contains(id) || open.is_covered);
        let left_out: Vec<String> = left_out.map(|(_, open)| open.which.part()).collect();
        self.known.iter().filter(move |(part, _)| !left_out.contains(part))
    }

    /// The stage's state is being taken, and accounts for the inner stages so far. Gives their counts.
    ///
    /// An inner saver may still be live, as when it is dropped at the end of the outer loop's body.
    fn cover_inner(
        &mut self,
        id: SaverId,
        is_member: impl Fn(SaverId) -> bool,
    ) -> BTreeMap<String, u32> {
        self.forget_inner(id);
        let Open { thread, began, inner, .. } = &self.open[&id];
        let (thread, began, mut inner) = (*thread, *began, inner.clone());
        for (&other, open) in &mut self.open {
            if open.thread == thread && open.began > began && !is_member(other) {
                open.is_covered = true;
                inner.extend(open.inner.clone());
                inner.insert(open.which.name.clone(), open.which.count);
            }
        }
        inner
    }

    /// Lets go of the inner stages that have ended.
    pub(crate) fn forget_inner(&mut self, id: SaverId) {
        self.stage(id).count_ended();
        for part in std::mem::take(&mut self.stage(id).uncovered) {
            self.known.remove(&part);
        }
    }

    fn others(&self, id: SaverId) -> impl DoubleEndedIterator<Item = (SaverId, &Open)> {
        let thread = self.open[&id].thread;
        let all = self.open.iter().map(|(&other, open)| (other, open));
        all.filter(move |(other, open)| *other != id && open.thread == thread)
    }

    fn stage(&mut self, id: SaverId) -> &mut Open {
        self.open.get_mut(&id).expect("a stage is open as long as its saver lives")
    }
}

impl Open {
    fn count_ended(&mut self) {
        for ended in self.just_ended.drain(..) {
            self.uncovered.push(ended.part());
            self.inner.insert(ended.name, ended.count);
        }
    }

    /// Whether this began within a stage that `began` earlier, was restored, and has had no safe point.
    /// Then it either had nothing left to do, or has been handed to another thread.
    fn is_unclear_within(&self, began: u64) -> bool {
        self.began > began && self.passed.is_none() && self.saved.is_some()
    }
}

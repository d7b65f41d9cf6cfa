//! A cache of keys only, which stands for the real one at another size: [`Miniature`]. Pure.

use super::sample::{Key, Place};
use crate::queues::{Generation, Holder, MAX_USES, Queues};

#[derive(Clone, Copy)]
enum Mark {
    Absent,
    Ghost(Generation),
    Held { uses: u8 },
}

#[derive(Clone)]
pub(super) struct Miniature {
    queues: Queues<Place>,
    /// By the key's place in the sample.
    marks: Vec<Mark>,
}

struct Marks<'a> {
    marks: &'a mut [Mark],
    keys: &'a [Key],
}

impl Holder for Marks<'_> {
    type Item = Place;

    fn size(&self, place: &Place) -> u64 {
        self.keys[usize::from(*place)].size
    }

    fn spend_use(&mut self, place: &Place) -> bool {
        let Mark::Held { uses: uses @ 1.. } = &mut self.marks[usize::from(*place)] else {
            return false;
        };
        *uses -= 1;
        true
    }

    fn evict(&mut self, place: Place, ghost: Option<Generation>) {
        self.marks[usize::from(place)] = ghost.map_or(Mark::Absent, Mark::Ghost);
    }
}

impl Miniature {
    pub(super) fn new() -> Self {
        Self { queues: Queues::new(0), marks: Vec::new() }
    }

    /// Asks for the key at `place`, and gives whether it was there.
    pub(super) fn access(&mut self, place: Place, keys: &[Key]) -> bool {
        if self.marks.len() < keys.len() {
            self.marks.reserve_exact(keys.len().next_power_of_two() - self.marks.len());
            self.marks.resize(keys.len(), Mark::Absent);
        }
        let mark = &mut self.marks[usize::from(place)];
        let ghost = match mark {
            Mark::Held { uses } => {
                *uses = MAX_USES.min(*uses + 1);
                return true;
            }
            Mark::Ghost(generation) => Some(*generation),
            Mark::Absent => None,
        };
        *mark = Mark::Held { uses: 0 };
        self.queues.admit(place, ghost, &mut Marks { marks: &mut self.marks, keys });
        false
    }

    pub(super) fn resize(&mut self, limit: u64, keys: &[Key]) {
        self.queues.resize(limit, &mut Marks { marks: &mut self.marks, keys });
    }

    /// Forgets the keys at `places`, which are about to be given to others.
    pub(super) fn forget(&mut self, places: &[Place], keys: &[Key]) {
        for place in places {
            self.marks[usize::from(*place)] = Mark::Absent;
        }
        let is_held = |place: &Place| matches!(self.marks[usize::from(*place)], Mark::Held { .. });
        self.queues.retain(is_held, &Marks { marks: &mut [], keys });
    }
}

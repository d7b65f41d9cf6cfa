//! What a rank's manifest says of the whole that it is a part of: [`Place`].

use serde::{Deserialize, Serialize};

use crate::Notes;

/// It is a note, in JSON. The names of the fields are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) rank: u32,
    pub(crate) count: u32,
    /// Drawn at each start, and the same on all ranks, so that parts of different cuts are never mixed.
    pub(crate) run: u32,
    /// Whether an earlier generation was known to be complete.
    pub(crate) follows: bool,
}

impl Place {
    pub(crate) const KEY: &str = "ranks";

    /// A checkpoint without the note is that of a single process.
    pub(crate) fn of(notes: &Notes) -> Self {
        let noted = notes.get(Self::KEY).and_then(|json| serde_json::from_str::<Self>(json).ok());
        let sound = noted.filter(|place| place.rank < place.count && place.count <= super::MOST);
        sound.unwrap_or(Self { rank: 0, count: 1, run: 0, follows: true })
    }

    pub(crate) fn add_to(self, notes: &mut Notes) {
        notes.insert(
            Self::KEY.to_owned(),
            serde_json::to_string(&self).expect("it holds only numbers"),
        );
    }
}

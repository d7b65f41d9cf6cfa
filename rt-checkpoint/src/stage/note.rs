//! What a checkpoint says of each stage, beside its state: [`Note`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Notes;
use crate::part::Kind;
use crate::store::manifest::Manifest;

const KEY: &str = "stages";

/// How much of a file has been taken. The names of the fields are part of the format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) bytes: u64,
    /// The lines or records among them.
    pub(crate) items: u64,
}

/// How far each input had been read, by the input's name.
pub(crate) type Positions = BTreeMap<String, Position>;

/// It is stored as JSON, so the names of the fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    /// By the name of the state's part. A stage that is to be done again from its start has no part.
    pub(crate) stages: BTreeMap<String, Entry>,
    /// If the cut was made with no saver: the stage that had ended last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) role: Role,
    /// How often each name had been resumed within this stage, when its state was taken.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) inner: BTreeMap<String, u32>,
    /// Where the inputs were then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) read: Positions,
}

/// How a stage's saved state stands to the moment of the cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// It is of that moment.
    Live,
    /// It is the stage's last, from before that moment.
    Finished,
    /// It is from an earlier safe point, or there is none. A resumed run does the rest again.
    #[default]
    Behind,
}

impl Note {
    /// A checkpoint of format 1 has no note, and each of its states is taken to be live.
    pub(crate) fn of(manifest: &Manifest) -> serde_json::Result<Self> {
        if let Some(json) = manifest.notes.get(KEY) {
            return serde_json::from_str(json);
        }
        let states = manifest.parts.iter().filter(|part| part.label.kind == Kind::State);
        let live = Entry { role: Role::Live, ..Entry::default() };
        Ok(Self {
            stages: states.map(|part| (part.label.name.clone(), live.clone())).collect(),
            last: None,
        })
    }

    pub(crate) fn add_to(&self, notes: &mut Notes) {
        notes.insert(KEY.to_owned(), serde_json::to_string(self).expect("all keys are strings"));
    }
}

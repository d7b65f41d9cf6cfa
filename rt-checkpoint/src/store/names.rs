//! The names of the files in a store: [`Name`]. Files with other names are not ours to touch.

use std::fmt;

use super::manifest::PackId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Manifest(u64),
    Pack(PackId),
    /// A manifest that is not committed yet.
    Draft(PackId),
}

impl Name {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (stem, extension) = text.split_once('.')?;
        let id = || {
            let (generation, token) = stem.split_once('-')?;
            let token = u32::from_str_radix(token, 16).ok()?;
            Some(PackId { generation: generation.parse().ok()?, token })
        };
        let name = match extension {
            "manifest" => Self::Manifest(stem.parse().ok()?),
            "pack" => Self::Pack(id()?),
            "draft" => Self::Draft(id()?),
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }

    pub(crate) fn generation(self) -> u64 {
        match self {
            Self::Manifest(generation) => generation,
            Self::Pack(id) | Self::Draft(id) => id.generation,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest(generation) => write!(f, "{generation:08}.manifest"),
            Self::Pack(id) => write!(f, "{:08}-{:08x}.pack", id.generation, id.token),
            Self::Draft(id) => write!(f, "{:08}-{:08x}.draft", id.generation, id.token),
        }
    }
}

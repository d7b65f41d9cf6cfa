//! Finds where two values differ, in bounded memory: it sums the hashes of everything that stands
//! at the same path, with the elements of a sequence taken together.

use std::collections::BTreeMap;

use super::error::{Fault, Step};
use super::format::Tag;

// A difference beyond these bounds is reported at the nearest place within them.
const MAX_PLACES: usize = 1 << 15;
const MAX_STEPS: usize = 12;
const MAX_CHILDREN: usize = 256;

/// A path that the tally keeps.
#[derive(Clone, Copy)]
pub(super) struct Place(usize);

impl Place {
    pub(super) const ROOT: Self = Self(0);
}

/// Records the saved value, and after [`Tally::turn_to_restored`] the one that came back.
pub(super) struct Tally {
    nodes: Vec<Node>,
    is_restored: bool,
}

#[derive(Default)]
struct Node {
    steps: usize,
    children: BTreeMap<Step, Place>,
    saved: Sum,
    restored: Sum,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Sum {
    hash: u64,
    /// One bit for each tag.
    tags: u64,
}

impl Tally {
    pub(super) fn new() -> Self {
        Self { nodes: vec![Node::default()], is_restored: false }
    }

    pub(super) fn turn_to_restored(&mut self) {
        self.is_restored = true;
    }

    /// The place one step below `parent`, if there is room. A step that was refused once is always
    /// refused, so both values are summed over the same places.
    pub(super) fn child(&mut self, parent: Place, step: Step) -> Option<Place> {
        let unused = Place(self.nodes.len());
        let parent = &mut self.nodes[parent.0];
        if let Some(&child) = parent.children.get(&step) {
            return Some(child);
        }
        let steps = parent.steps + 1;
        let is_crowded = parent.children.len() >= MAX_CHILDREN && step != Step::Any;
        if unused.0 >= MAX_PLACES || steps > MAX_STEPS || is_crowded {
            return None;
        }
        parent.children.insert(step, unused);
        self.nodes.push(Node { steps, ..Node::default() });
        Some(unused)
    }

    pub(super) fn record(&mut self, place: Place, tag: Tag, hash: u64) {
        let node = &mut self.nodes[place.0];
        let sum = if self.is_restored { &mut node.restored } else { &mut node.saved };
        sum.hash = sum.hash.wrapping_add(hash);
        sum.tags |= 1 << tag as u8;
    }

    /// Describes a difference at or below `place`: the deepest one that both values have.
    pub(super) fn difference(&self, place: Place) -> Fault {
        let Node { children, saved, restored, .. } = &self.nodes[place.0];
        let (lost, gained) = (saved.tags & !restored.tags, restored.tags & !saved.tags);
        let differs = |child: &Place| self.nodes[child.0].saved != self.nodes[child.0].restored;
        if lost | gained == 0
            && let Some((step, &child)) = children.iter().find(|(_, child)| differs(child))
        {
            return self.difference(child).within(step.clone());
        }
        let change = match (saved.tags, restored.tags) {
            (_, 0) => "it is saved, but missing afterwards".to_owned(),
            (0, _) => "it is not saved, but present afterwards".to_owned(),
            _ if lost | gained == 0 => "it has another value afterwards".to_owned(),
            (saved, restored) => format!(
                "it is saved as {}, but restored as {}",
                describe(if lost == 0 { saved } else { lost }),
                describe(if gained == 0 { restored } else { gained }),
            ),
        };
        Fault::new(format_args!(
            "{change}; look for an untagged enum whose variants overlap, or a Serialize and a \
             Deserialize that disagree"
        ))
    }
}

fn describe(tags: u64) -> String {
    let present = (0..Tag::COUNT as u8).filter(|bit| tags >> bit & 1 == 1);
    present.filter_map(Tag::from_byte).map(|tag| tag.to_string()).collect::<Vec<_>>().join(" or ")
}

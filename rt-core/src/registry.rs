//! The process's domains by name, and the operator's terms for names that may not exist yet.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::builder::BuildError;
use crate::constraint::Terms;
use crate::local::Unaccounted;
use crate::tree::{Node, Tree};
use crate::{Attributes, Resource, sync};

/// Domains are never freed, so a program that names one for each task must be told in time.
pub(crate) const MOST_DOMAINS: usize = 100_000;

struct Registry {
    /// All but the built-in roots, which the allocator must reach without this lock.
    nodes: BTreeMap<&'static str, &'static Node>,
    terms: BTreeMap<String, Terms>,
    interrupted: bool,
}

/// Runs `work` on the registry. Ledgers may only be locked quietly meanwhile.
fn with<R>(work: impl FnOnce(&mut Registry) -> R) -> R {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { nodes: BTreeMap::new(), terms: BTreeMap::new(), interrupted: false });
    let _pause = Unaccounted::begin();
    work(&mut REGISTRY.lock().unwrap_or_else(PoisonError::into_inner))
}

#[inline]
pub(crate) fn built_in(resource: Resource) -> &'static Node {
    static ROOTS: [OnceLock<&Node>; Resource::ALL.len()] = [const { OnceLock::new() }; _];
    let root = &ROOTS[resource as usize];
    root.get().unwrap_or_else(|| {
        let _pause = Unaccounted::begin();
        root.get_or_init(|| {
            Tree::plant(resource.attributes(), Some(resource)).grow(resource.name(), None)
        })
    })
}

/// A path without empty parts, and without blanks around its parts.
pub(crate) fn normalise(path: &str) -> String {
    path.split('/').map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

impl Registry {
    fn find(&self, path: &str) -> Option<&'static Node> {
        Resource::named(path).map(built_in).or_else(|| self.nodes.get(path).copied())
    }

    fn all(&self) -> Vec<&'static Node> {
        Resource::ALL.iter().copied().map(built_in).chain(self.nodes.values().copied()).collect()
    }

    fn declare(&mut self, path: &str, attributes: Attributes) -> &'static Node {
        if let Some(node) = self.find(path) {
            return node;
        }
        let parent = path.rsplit_once('/').map(|(parent, _)| self.declare(parent, attributes));
        let tree = parent.map_or_else(|| Tree::plant(attributes, None), |parent| parent.tree);
        let node = tree.grow(path, parent);
        self.nodes.insert(&node.path, node);
        if parent.is_none() {
            tree.lock_quietly().set_interrupted(self.interrupted);
        }
        self.apply(path);
        node
    }

    /// Brings a domain, if it exists, in line with the operator's terms.
    fn apply(&self, path: &str) -> Option<&'static Node> {
        let node = self.find(path)?;
        let terms = self.terms.get(path).copied().unwrap_or_default();
        node.tree.lock_quietly().impose(node, terms, sync::now());
        Some(node)
    }
}

/// The domain with this normalised path, which is created with its ancestors if need be.
pub(crate) fn declare(
    path: &str,
    attributes: Option<Attributes>,
) -> Result<&'static Node, BuildError> {
    with(|registry| {
        let root = path.split('/').next().and_then(|root| registry.find(root));
        if root.zip(attributes).is_some_and(|(root, wanted)| root.tree.attributes != wanted) {
            return Err(BuildError::OtherAttributes(path.into()));
        }
        if registry.nodes.len() >= MOST_DOMAINS && registry.find(path).is_none() {
            return Err(BuildError::TooMany(path.into()));
        }
        Ok(registry.declare(path, attributes.unwrap_or_default()))
    })
}

pub(crate) fn find(path: &str) -> Option<&'static Node> {
    with(|registry| registry.find(&normalise(path)))
}

pub(crate) fn all() -> Vec<&'static Node> {
    with(|registry| registry.all())
}

pub(crate) fn trees() -> impl Iterator<Item = &'static Tree> {
    all().into_iter().filter(|node| node.parent.is_none()).map(|root| root.tree)
}

/// Lets `edit` change the operator's terms, and applies those that it changed.
pub(crate) fn edit_terms(edit: impl FnOnce(&mut BTreeMap<String, Terms>) -> Vec<String>) {
    let changed: Vec<&Node> = with(|registry| {
        edit(&mut registry.terms).iter().filter_map(|path| registry.apply(path)).collect()
    });
    run_effects(changed);
}

pub(crate) fn set_interrupted(interrupted: bool) {
    let roots = with(|registry| {
        registry.interrupted = interrupted;
        let mut roots = registry.all();
        roots.retain(|node| node.parent.is_none());
        roots.iter().for_each(|root| root.tree.lock_quietly().set_interrupted(interrupted));
        roots
    });
    run_effects(roots);
}

fn run_effects(nodes: Vec<&'static Node>) {
    nodes.into_iter().for_each(|node| drop(node.tree.lock()));
}

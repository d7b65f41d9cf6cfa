//! Search trees by place that know the least need below each node: treaps (Seidel and Aragon, 1996).

use super::Place;
use crate::model::Span;

/// The root of a tree in a [`Forest`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tree(u32);

impl Tree {
    pub(super) const EMPTY: Self = Self(u32::MAX);

    /// A scramble of the node's number, which has nothing to do with its place.
    fn priority(self) -> u64 {
        fastrand::Rng::with_seed(self.0.into()).u64(..)
    }
}

struct Node {
    place: Place,
    need: Span,
    least: Span,
    /// Those before it, and those behind.
    children: [Tree; 2],
}

/// The nodes of many trees.
#[derive(Default)]
pub(super) struct Forest {
    nodes: Vec<Node>,
    unused: Vec<Tree>,
}

impl Forest {
    fn node(&self, tree: Tree) -> Option<&Node> {
        self.nodes.get(tree.0 as usize)
    }

    pub(super) fn least(&self, tree: Tree) -> Span {
        self.node(tree).map_or(Span::FOREVER, |node| node.least)
    }

    pub(super) fn first(&self, tree: Tree) -> Option<Place> {
        let node = self.node(tree)?;
        self.first(node.children[0]).or(Some(node.place))
    }

    /// The first place from `from` on whose need is at most `gap`.
    pub(super) fn first_within(&self, tree: Tree, from: Place, gap: Span) -> Option<Place> {
        let node = self.node(tree).filter(|node| node.least <= gap)?;
        let behind = || self.first_within(node.children[1], from, gap);
        if node.place < from {
            return behind();
        }
        let here = (node.need <= gap).then_some(node.place);
        self.first_within(node.children[0], from, gap).or(here).or_else(behind)
    }

    pub(super) fn insert(&mut self, tree: Tree, place: Place, need: Span) -> Tree {
        let node = Node { place, need, least: need, children: [Tree::EMPTY; 2] };
        let new = self.unused.pop().unwrap_or(Tree(self.nodes.len() as u32));
        match self.nodes.get_mut(new.0 as usize) {
            Some(unused) => *unused = node,
            None => self.nodes.push(node),
        }
        let [before, behind] = self.split(tree, place);
        let before = self.join(before, new);
        self.join(before, behind)
    }

    pub(super) fn remove(&mut self, tree: Tree, place: Place) -> Tree {
        let Some(&Node { place: here, children, .. }) = self.node(tree) else { return tree };
        if here == place {
            self.unused.push(tree);
            return self.join(children[0], children[1]);
        }
        let side = usize::from(here < place);
        let child = self.remove(children[side], place);
        self.attach(tree, side, child)
    }

    /// The places before `place`, and the others.
    fn split(&mut self, tree: Tree, place: Place) -> [Tree; 2] {
        let Some(node) = self.node(tree) else { return [tree; 2] };
        let side = usize::from(node.place < place);
        let mut parts = self.split(node.children[side], place);
        parts[1 - side] = self.attach(tree, side, parts[1 - side]);
        parts
    }

    fn join(&mut self, before: Tree, behind: Tree) -> Tree {
        let (Some(left), Some(right)) = (self.node(before), self.node(behind)) else {
            return if before == Tree::EMPTY { behind } else { before };
        };
        if before.priority() > behind.priority() {
            let child = self.join(left.children[1], behind);
            self.attach(before, 1, child)
        } else {
            let child = self.join(before, right.children[0]);
            self.attach(behind, 0, child)
        }
    }

    fn attach(&mut self, tree: Tree, side: usize, child: Tree) -> Tree {
        let index = tree.0 as usize;
        self.nodes[index].children[side] = child;
        let [before, behind] = self.nodes[index].children.map(|child| self.least(child));
        self.nodes[index].least = self.nodes[index].need.min(before).min(behind);
        tree
    }
}

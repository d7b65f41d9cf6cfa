//! Who calls whom.

use std::iter::successors;

use super::Stage;

pub(super) struct Tree {
    /// The stages by breadth: those with no caller, and then each one's own, together and in order.
    /// Stages that nothing starts are missing.
    pub(super) order: Vec<usize>,
    /// Where in `order` the stages called by `order[n]` begin. One more entry ends the last.
    pub(super) called_from: Vec<usize>,
}

impl Tree {
    pub(super) fn of(stages: &[Stage]) -> Self {
        let count = stages.len();
        // Each caller's stages as a linked list.
        let (mut started, mut first, mut next) = (None, vec![None; count], vec![None; count]);
        for (index, stage) in stages.iter().enumerate().rev() {
            let list = stage.caller.map_or(Some(&mut started), |caller| first.get_mut(caller));
            next[index] = list.and_then(|list| list.replace(index));
        }
        let mut order = Vec::from_iter(successors(started, |&it| next[it]));
        let mut called_from = Vec::with_capacity(count + 1);
        while let Some(&caller) = order.get(called_from.len()) {
            called_from.push(order.len());
            order.extend(successors(first[caller], |&it| next[it]));
        }
        called_from.push(order.len());
        Self { order, called_from }
    }
}

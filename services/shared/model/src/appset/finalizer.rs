//! The steps from the deletion of an ApplicationSet to the removal of its finalizer.

use crate::{
    AppRef,
    api::{ApplicationSet, Stored},
    deletion::app_tree::{AppTree, HandOver, Node},
};

/// The next step for a terminating ApplicationSet.
pub enum SetFinalizeStep {
    /// Another parent wants these children, so they are handed over before anything is deleted.
    HandOver(Vec<HandOver>),
    /// Delete the Applications in `delete`, and wait until all in `awaited` are gone. Each has a deadline of its own.
    TearDown {
        delete: Vec<AppRef>,
        awaited: Vec<AppRef>,
    },
    RemoveFinalizer,
}

impl SetFinalizeStep {
    /// Decides the next step. `tree` must hold the current version of `set`.
    pub fn next(set: &ApplicationSet, tree: &AppTree) -> Self {
        let hand_overs = tree.hand_overs_below(&Node::Set(set.reference()));
        if !hand_overs.is_empty() {
            return Self::HandOver(hand_overs);
        }

        let (mut delete, mut awaited) = (Vec::new(), Vec::new());
        for application in tree.due_children(&set.reference()).into_iter().filter_map(|name| tree.application(name)) {
            awaited.push(application.reference());
            if !application.is_terminating() {
                delete.push(application.reference());
            }
        }
        if awaited.is_empty() { Self::RemoveFinalizer } else { Self::TearDown { delete, awaited } }
    }
}

//! Unmoor's resource types and every decision it makes, as pure functions.
//!
//! Nothing here waits, reads a clock or talks to a server. A service gathers facts, calls a function of this
//! crate, and acts on the value it returns.

pub mod app_tree;
pub mod apply;
pub mod cause;
pub mod comparison;
pub mod dependencies;
pub mod drift;
pub mod fleet;
pub mod foreign;
pub mod graph;
pub mod health;
pub mod ids;
pub mod kinds;
pub mod labels;
pub mod leftover;
pub mod lifecycle;
pub mod live;
pub mod manifest;
pub mod marks;
pub mod neighbours;
pub mod operation;
pub mod outcome;
pub mod ownership;
pub mod pattern;
pub mod plan;
pub mod policy;
pub mod problem;
pub mod project;
pub mod record;
pub mod registration;
pub mod resources;
pub mod set;
pub mod share;
pub mod source;
pub mod status;
pub mod text;
pub mod why;

#[cfg(test)]
mod fixtures;

pub use ids::{AppRef, ClusterId, GroupKind, InstallationId, ObjectKey, Uid};
pub use problem::{Problem, Reason};

//! Unmoor's resource types, and every decision that it makes, as pure functions.
//!
//! Nothing here waits, reads a clock or talks to a server. A service gathers facts, calls a function of this crate, and
//! acts on the value that it returns.
//!
//! The modules are layers, in the order below. Each imports only those above it, and `tests/layers.rs` checks that.

pub mod base;

pub mod api;

pub mod object;

pub mod cluster;

pub mod render;

pub mod inventory;

pub mod project;

pub mod deletion;

pub mod sync;

pub mod appset;

pub mod interop;

#[cfg(test)]
mod fixtures;

pub use base::{
    ids::{AppRef, ClusterId, GroupKind, InstallationId, ObjectKey, Uid},
    problem::{Interrupt, Problem, Reason},
};

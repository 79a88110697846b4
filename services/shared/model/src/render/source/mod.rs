//! Decides how a source is rendered: with which tool, from which files, and with which credentials. This module does no
//! I/O.

pub mod access;
mod digest;
mod directory;
mod environment;
mod helm;
mod kustomize;
mod render_plan;
mod revision;
#[cfg(test)]
mod tests;
pub mod tree;
pub mod webhook;

pub use digest::{InputsDigest, RenderPlanDigest, StoredDigest};
pub use environment::Environment;
pub use helm::HelmRun;
pub use kustomize::KustomizeRun;
pub use render_plan::{Input, NeedInput, RenderInputs, RenderPlan, Tool};
pub use revision::{find_ref, newer_than};

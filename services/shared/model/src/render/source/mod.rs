//! Where manifests come from, and how they are made of a repository's files.

pub mod access;
mod digest;
mod directory;
mod environment;
mod helm;
mod kustomize;
mod recipe;
mod revision;
#[cfg(test)]
mod tests;
pub mod tree;
pub mod webhook;

pub use digest::{InputsDigest, RecipeDigest, StoredDigest};
pub use environment::Environment;
pub use helm::HelmRun;
pub use kustomize::KustomizeRun;
pub use recipe::{Ingredients, Input, Lack, Recipe, Tool};
pub use revision::{find_ref, newer_than};

//! Turns the files of a source into the manifests that a sync applies.

pub mod manifest;
pub mod source;

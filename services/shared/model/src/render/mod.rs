//! From the files of a source to the manifests that are applied.

pub mod manifest;
pub mod source;

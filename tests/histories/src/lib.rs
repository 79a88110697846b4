//! Generates trees of parents, ApplicationSets and Applications, and histories of commits that reorganise them.
//!
//! This crate uses none of Unmoor's code, so what it says that Git wants is an oracle. The simulation beside it plays
//! the histories on the pure model, and the black-box tests play them on real servers.

mod commits;
mod manifests;
mod repository;

pub use commits::{Commit, history};
pub use manifests::{Directory, Place};
pub use repository::{CLUSTERS, Object, ObjectKind, ROOT, Repository};

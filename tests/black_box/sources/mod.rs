//! Reading and rendering Git repositories, charts and Kustomize overlays.

mod cache;
mod charts;
mod git;
mod kustomize;
mod limits;
mod private_repositories;

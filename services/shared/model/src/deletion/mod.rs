//! Every decision to delete. Start at [`plan::plan`], which gives each object its fate.

pub mod app_tree;
pub mod finalizer;
pub mod leftover;
pub mod outcome;
pub mod plan;
pub mod why;

//! Handles the changes that `kubectl apply` can make and server-side apply cannot, and interprets the API server's
//! refusals.

mod collision;
mod merge;
mod refusal;
#[cfg(test)]
mod tests;

pub use collision::Cause;
pub use merge::{ThreeWayMerge, replacement_patch};
pub use refusal::{explain_unreadable, is_about_immutability};

//! Where server-side apply falls short of `kubectl apply`, and what the API server's refusals mean.

mod collision;
mod merge;
mod refusal;
#[cfg(test)]
mod tests;

pub use collision::Cause;
pub use merge::{ThreeWayMerge, replacement_patch};
pub use refusal::{explain_unreadable, is_about_immutability};

//! Where server-side apply falls short of `kubectl apply`, and what the API server's refusals mean.

mod body;
mod collision;
mod field_set;
mod merge;
mod refusal;
#[cfg(test)]
mod tests;

pub use body::prepare;
pub use collision::Cause;
pub(crate) use field_set::{FieldSet, is_element_with};
pub use merge::{ThreeWayMerge, replacement_patch};
pub use refusal::{explain_unreadable, is_about_immutability};

//! What can be told from one object on a cluster: its metadata, its owner and its health.

pub mod graph;
pub mod health;
pub mod managed_fields;
pub mod marks;
pub mod metadata;

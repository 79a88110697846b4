//! Which clusters are registered, how they register themselves, and which replica works on each.

pub mod lookup;
pub mod registration;
pub mod shard;

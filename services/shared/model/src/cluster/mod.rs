//! Looks up registered clusters, registers clusters from other tools' resources, and assigns clusters to replicas.

pub mod lookup;
pub mod registration;
pub mod shard;

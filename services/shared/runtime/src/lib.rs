//! The runtime that all services share: the event bus, gRPC, work queues, sharding and telemetry.
//!
//! A service may be killed at any moment, and rebuilds its state from the hub. So shutdown does not wait for work to
//! finish. It stops the work, and flushes the remaining events and spans.

mod admission;
mod audit;
mod backlog;
mod bus;
mod fleet;
mod follow;
mod gate;
pub mod grpc;
pub mod metrics;
mod peers;
mod priority;
mod probes;
mod queue;
mod replay;
mod replicas;
mod runtime;
mod server;
pub mod telemetry;
pub mod tls;
pub mod tunnel;

use std::time::Duration;

pub use audit::AuditOptions;
pub use bus::Bus;
pub use fleet::Fleet;
pub use follow::{Feed, StreamEvent};
pub use gate::{Caller, namespace_of, unless_dry};
pub use peers::{MAX_BATCH_REQUESTS, Peers, batch_list_objects, list_objects, list_objects_request};
pub use priority::{Priority, PriorityLines};
pub use queue::{Action, Queue};
pub use replicas::Replicas;
pub use runtime::{Runtime, interrupted, weak_callback};
pub use server::serve;

/// How often the list of clusters and the pending deletions are read again, even if no event arrives.
pub const REREAD: Duration = Duration::from_secs(10);
/// How often everything else is reconciled again, even if no event arrives.
pub const RESYNC: Duration = Duration::from_mins(3);

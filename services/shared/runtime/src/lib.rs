//! The process shell, written once for the four services.
//!
//! A service may be killed at any instant and rebuilds from the hub, so shutdown has nothing to drain: it stops the
//! work, and flushes the events and spans that are on their way.

mod bus;
mod fleet;
mod follow;
mod gate;
pub mod grpc;
pub mod metrics;
mod peers;
mod probes;
mod queue;
mod replay;
mod replicas;
mod runtime;
mod server;
pub mod telemetry;
pub mod tls;

use std::time::Duration;

pub use bus::Bus;
pub use fleet::Fleet;
pub use follow::{Feed, News};
pub use gate::{Caller, namespace_of, unless_dry};
pub use peers::{Peers, list_objects};
pub use queue::{Action, Queue};
pub use replicas::Replicas;
pub use runtime::{Runtime, interrupted, weak_callback};
pub use server::serve;

/// How often the cluster list and pending deletions are read again, events or not.
pub const REREAD: Duration = Duration::from_secs(10);
/// How often everything else is.
pub const RESYNC: Duration = Duration::from_mins(3);

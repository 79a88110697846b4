//! The API, the CLI, the page, metrics and traces, as their users see them.

mod access;
mod cli;
mod grpc;
mod manual;
mod metrics;
mod page;
mod traces;

//! Black-box tests of the built binary, against real API servers, NATS and Git, all on loopback.
//!
//! `make test` builds the binary first. Tests share a hub and two clusters, each in namespaces of its own; one that
//! would disturb its neighbours starts a cluster for itself.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]
#![allow(clippy::disallowed_methods, reason = "a test acts as someone else, who may do anything")]

mod access;
mod app_trees;
mod application_sets;
mod applying;
mod bad_input;
mod benchmark;
mod charts;
mod churn;
mod clients;
mod commands;
mod containers;
mod delegation;
mod drift;
mod endings;
mod faults;
mod hand_over;
mod hangs;
mod harness;
mod health;
mod hooks;
mod hooks_of_deletion;
mod installation;
mod kustomize;
mod leaks;
mod leftovers;
mod limits;
mod manual;
mod metrics;
mod only_ours;
mod page;
mod private_repositories;
mod projects;
mod real_clusters;
mod real_projects;
mod registration;
mod release;
mod replicas;
mod restore;
mod source_cache;
mod sources;
mod story;
mod syncs;
mod take_over;
mod traces;
mod trees;
mod unsticking;
mod why;

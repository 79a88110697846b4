//! The three ways to name a cluster.

use std::fmt;

use crate::{ClusterId, base::url::normal_server};

/// Finds a registered cluster by its name, the URL of its API server, or its identity.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Selector {
    Name(String),
    Server(String),
    Identity(ClusterId),
}

impl Selector {
    /// Selects by server. The URL is normalised, so that all its spellings match.
    pub fn server(url: &str) -> Self {
        Self::Server(normal_server(url))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "name {name}"),
            Self::Server(server) => write!(f, "server {server}"),
            Self::Identity(identity) => write!(f, "identity {identity}"),
        }
    }
}

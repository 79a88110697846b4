//! The three ways to name a cluster.

use std::fmt;

use crate::{ClusterId, base::url::normal_server};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Selector {
    Name(String),
    Server(String),
    Identity(ClusterId),
}

impl Selector {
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

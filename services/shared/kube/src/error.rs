//! What a failed request says, and what it does not.

use kube::core::Status;
use unmoor_model::{Problem, Reason};

use crate::Path;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{} ({})", .0.message, .0.code)]
    Status(Box<Status>),
    /// No usable reply came. A write may have landed.
    #[error("{0}")]
    Unanswered(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            Self::Unanswered(_) => None,
        }
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the server says that this very object does not exist. A proxy or an unserved version says 404 too.
    pub fn says_gone(&self, path: &Path) -> bool {
        let Self::Status(status) = self else { return false };
        let names_it = status.details.as_ref().is_some_and(|it| !it.name.is_empty() && path.ends_in(&it.name));
        status.code == 404 && status.reason == "NotFound" && names_it
    }

    /// Whether a write certainly did not land.
    pub fn is_refusal(&self) -> bool {
        self.code().is_some_and(|code| (400..500).contains(&code) && code != 408)
    }

    /// The fields that a refusal blames, each with its message.
    pub fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        let details = if let Self::Status(status) = self { status.details.as_ref() } else { None };
        let causes = details.into_iter().flat_map(|details| &details.causes).filter(|cause| !cause.field.is_empty());
        causes.map(|cause| (cause.field.as_str(), cause.message.as_str()))
    }

    pub fn on_hub(&self, doing: impl std::fmt::Display) -> Problem {
        Reason::HubUnavailable.because(format!("cannot {doing} on the hub: {self}"))
    }

    pub fn on_cluster(&self, name: &str) -> Problem {
        match self.code() {
            Some(403) if self.to_string().contains(r#"namespaces "kube-system" is forbidden"#) => {
                Reason::ClusterUnauthorized.because(format!(
                    "Cluster {name} refuses our credentials: {self}; if they reach only some namespaces, list those in the Cluster's spec.namespaces"
                ))
            }
            Some(401 | 403) => {
                Reason::ClusterUnauthorized.because(format!("Cluster {name} refuses our credentials: {self}"))
            }
            _ => Reason::ClusterUnreachable.because(format!("Cluster {name} does not answer: {self}")),
        }
    }

    pub(crate) fn unanswered(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        // It may quote a proxy's URL.
        Self::Unanswered(unmoor_model::base::url::without_credentials(&root.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_not_found_that_names_the_object_means_gone() {
        let path = Path::secrets("shop").join("db");
        let error = |status| Error::Status(Box::new(serde_json::from_value(status).unwrap()));
        assert!(error(json!({"code": 404, "reason": "NotFound", "details": {"name": "db"}})).says_gone(&path));
        assert!(!error(json!({"code": 404, "reason": "NotFound", "details": {"name": "shop"}})).says_gone(&path));
        assert!(!error(json!({"code": 404, "reason": "NotFound", "details": {}})).says_gone(&path));
        assert!(!error(json!({"code": 404})).says_gone(&path));
    }
}

//! Filters, sorts and counts Applications, so that a client needs only the page that it shows.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::of_application;
use crate::{
    ObjectKey, Reason,
    api::{Application, Stored},
    base::url::public_url,
    deletion::app_tree::{Node, named_parents},
};

/// How an Application is doing. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Failing,
    Waiting,
    Ready,
}

impl Standing {
    pub fn of(application: &Application, now: Timestamp) -> Self {
        let is_ready = application.is_ready();
        let is_cut_off = application.reason().is_some_and(|reason| {
            reason == Reason::ClusterNotFound || (reason.is_about_cluster() && reason != Reason::ClusterConnecting)
        });
        if is_cut_off || of_application(application, now).is_some() {
            Self::Failing
        } else if is_ready && application.current_status().is_some() && !application.is_terminating() {
            Self::Ready
        } else {
            Self::Waiting
        }
    }
}

/// An empty field matches every Application.
#[derive(Default)]
pub struct Search {
    /// Each of its words must be part of the name, the Cluster, the Project, a source or the reason.
    pub text: String,
    pub cluster: String,
    pub project: String,
    /// `Terminating`, or a sync status.
    pub sync: String,
    pub health: String,
    pub standing: Option<Standing>,
    pub parent: Option<ObjectKey>,
}

pub struct Found {
    /// The worst come first.
    pub applications: Vec<(Standing, Arc<Application>)>,
    /// For each Cluster, the number of Applications with each [`Standing`]. The counts ignore the filters by Cluster and by
    /// standing, because a user picks those from the counts.
    pub counts: BTreeMap<String, [u32; 3]>,
}

impl Search {
    pub fn among(&self, applications: Vec<Arc<Application>>, now: Timestamp) -> Found {
        let text = self.text.to_lowercase();
        let words: Vec<_> = text.split_whitespace().collect();
        let mut found = Found { applications: Vec::new(), counts: BTreeMap::new() };
        for application in applications.into_iter().filter(|it| self.matches(it) && has_words(it, &words)) {
            let (standing, cluster) = (Standing::of(&application, now), application.cluster_name());
            found.counts.entry(cluster.to_owned()).or_default()[standing as usize] += 1;
            if (self.cluster.is_empty() || self.cluster == cluster) && self.standing.is_none_or(|it| it == standing) {
                found.applications.push((standing, application));
            }
        }
        found.applications.sort_by(|(a, one), (b, other)| {
            (a, one.name(), one.namespace()).cmp(&(b, other.name(), other.namespace()))
        });
        found
    }

    fn matches(&self, application: &Application) -> bool {
        let status = application.status.as_ref();
        let sync = || match application.is_terminating() {
            true => "Terminating".to_owned(),
            false => status.map(|status| status.sync.status).unwrap_or_default().to_string(),
        };
        let health = || status.map(|status| status.health.status).unwrap_or_default().to_string();
        let has_parent = |key: &ObjectKey| {
            named_parents(&Node::Application(application.reference()), application).any(|it| it.key() == *key)
        };
        (self.project.is_empty() || self.project == application.spec.project)
            && (self.sync.is_empty() || self.sync == sync())
            && (self.health.is_empty() || self.health == health())
            && self.parent.as_ref().is_none_or(has_parent)
    }
}

fn has_words(application: &Application, words: &[&str]) -> bool {
    if words.is_empty() {
        return true;
    }
    let (spec, reason) = (&application.spec, application.reason().map_or("", Reason::as_str));
    let mut text = format!("{} {} {} {reason}", application.reference(), application.cluster_name(), spec.project);
    // A search must not reveal a password in a URL letter by letter.
    text.extend(spec.sources().iter().map(|it| format!(" {} {} {}", public_url(&it.repo_url), it.path, it.chart)));
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::application;

    #[test]
    fn the_counts_ignore_the_chosen_cluster_and_no_word_matches_a_password() {
        let source = json!({"repoURL": "https://me:hunter2@example.com/Shop.git"});
        let on =
            |name, cluster| Arc::new(application(name, json!({"source": source, "destination": {"name": cluster}})));
        let fleet = vec![on("b", "east"), on("a", "east"), on("c", "west")];
        let search = |text: &str| {
            Search { text: text.into(), cluster: "east".into(), ..Search::default() }
                .among(fleet.clone(), Timestamp::UNIX_EPOCH)
        };
        let found = search(" SHOP  example ");
        assert_eq!(Vec::from_iter(found.applications.iter().map(|(_, it)| it.name())), ["a", "b"]);
        assert_eq!(found.counts, [("east".into(), [0, 2, 0]), ("west".into(), [0, 1, 0])].into());
        assert!(search("hunter").counts.is_empty());
    }
}

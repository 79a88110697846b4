//! What an Application or ApplicationSet remembers of the last time that it had nothing to delete.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MicroTime, is_default};
use crate::base::url::public_url;

/// What a revision of a Git repository stood for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// Without credentials.
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    /// The branch, tag or commit, as the spec names it.
    pub revision: String,
    pub commit: String,
}

impl Commit {
    pub fn new(repo_url: &str, revision: &str, commit: &str) -> Self {
        Self { repo_url: public_url(repo_url), revision: revision.to_owned(), commit: commit.to_owned() }
    }
}

/// A moment at which there was nothing to delete, and the commits that were in force then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastSync {
    pub at: MicroTime,
    #[serde(default, skip_serializing_if = "is_default")]
    pub commits: Vec<Commit>,
}

/// A deletion does not wait for a broken Application whose spec and files have not changed since the last sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Milestones {
    /// When the spec was first seen as it is now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec_since: Option<MicroTime>,
    /// When it last had nothing to delete, and at which commits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_synced: Option<LastSync>,
    /// The last sync of its parents, as it was then. A child can sync a commit before its parent gives it the spec of that
    /// commit, so a deletion that follows from a new spec counts from this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parents_synced: Option<LastSync>,
}

/// What one pass has found.
pub struct Pass {
    pub began: Timestamp,
    /// The commits that it has read, if it has left nothing to delete.
    pub synced: Option<Vec<Commit>>,
    pub parents_synced: Option<LastSync>,
}

impl Pass {
    /// One that has not synced.
    pub fn at(began: Timestamp) -> Self {
        Self { began, synced: None, parents_synced: None }
    }
}

impl Milestones {
    /// `has_news` says that the status is written anyway. Otherwise no time is renewed, or nothing would ever settle.
    pub fn note(&mut self, pass: Pass, has_new_spec: bool, has_news: bool) {
        if has_new_spec || self.spec_since.is_none() {
            self.spec_since = Some(MicroTime(pass.began));
        }
        let Some(commits) = pass.synced else { return };
        let own = LastSync { at: MicroTime(pass.began), commits };
        for (stored, found) in [(&mut self.last_synced, Some(own)), (&mut self.parents_synced, pass.parents_synced)] {
            let is_due = |found: &LastSync| has_news || stored.as_ref().is_none_or(|it| it.commits != found.commits);
            if let Some(found) = found.filter(is_due) {
                *stored = Some(found);
            }
        }
    }

    /// The last sync of this resource and of all its parents together. Of two commits of one revision, the parents' counts.
    pub fn synced_with_parents(&self) -> Option<LastSync> {
        let own = self.last_synced.clone()?;
        let Some(mut both) = self.parents_synced.clone() else { return Some(own) };
        let is_new = |commit: &Commit| {
            !both.commits.iter().any(|it| it.repo_url == commit.repo_url && it.revision == commit.revision)
        };
        let more: Vec<_> = own.commits.into_iter().filter(is_new).collect();
        both.commits.extend(more);
        both.at.0 = both.at.0.min(own.at.0);
        Some(both)
    }
}

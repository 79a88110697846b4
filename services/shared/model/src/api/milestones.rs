//! Records when an Application or ApplicationSet last had nothing to delete, and at which commits. Unmoor uses this to
//! decide which other Applications a deletion must wait for.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MicroTime, is_default};
use crate::base::url::public_url;

/// The commit that a revision of a Git repository pointed to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// The URL of the repository, without credentials.
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    /// The branch, tag or commit, as the spec names it.
    pub revision: String,
    /// The hash of the commit that the revision pointed to.
    pub commit: String,
}

impl Commit {
    pub fn new(repo_url: &str, revision: &str, commit: &str) -> Self {
        Self { repo_url: public_url(repo_url), revision: revision.to_owned(), commit: commit.to_owned() }
    }
}

/// A time at which there was nothing to delete, and the commits that were current then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastSync {
    /// The time at which there was nothing to delete.
    pub at: MicroTime,
    /// The commits that were current at that time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commits: Vec<Commit>,
}

/// The times and commits that decide which Applications a deletion waits for. A deletion does not wait for a broken
/// Application whose spec and files have not changed since the last sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Milestones {
    /// When Unmoor first saw the current spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec_since: Option<MicroTime>,
    /// The last time that this resource had nothing to delete, and the commits that were current then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_synced: Option<LastSync>,
    /// The last sync of this resource's parents, as it was at the time of `lastSynced`. A child can sync a commit
    /// before its parent has given it the spec from that commit. So when a new spec causes a deletion, Unmoor looks for
    /// changes since this sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parents_synced: Option<LastSync>,
}

/// The findings of one reconcile that [`Milestones::note`] records.
pub struct ReconcileResult {
    pub began: Timestamp,
    /// The commits that the reconcile read. `None` unless it left nothing to delete.
    pub synced: Option<Vec<Commit>>,
    pub parents_synced: Option<LastSync>,
}

impl ReconcileResult {
    /// A reconcile that began at this time, and has not synced.
    pub fn at(began: Timestamp) -> Self {
        Self { began, synced: None, parents_synced: None }
    }
}

impl Milestones {
    /// Records the findings of one reconcile.
    ///
    /// `has_news` means that the status will be written anyway. Without it, a time is renewed only when the commits
    /// have changed. Otherwise every reconcile would write the status, and each write would trigger another reconcile.
    pub fn note(&mut self, pass: ReconcileResult, has_new_spec: bool, has_news: bool) {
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

    /// Combines the last sync of this resource with the last sync of its parents, and takes the earlier time. If both
    /// have a commit for the same revision, the parents' commit is used.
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

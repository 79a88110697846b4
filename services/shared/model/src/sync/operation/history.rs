//! Keeps the history of successful syncs, to which a rollback can return.

use jiff::Timestamp;

use super::whole_seconds;
use crate::{
    AppRef, Problem, Reason,
    api::{ApplicationSpec, Deployed, InventorySpec, Operation, Progress, Source},
    base::url::public_url,
};

const DEFAULT_LIMIT: u32 = 10;
/// The size limit of the history. Inline Helm values can be large, and must not use up the Inventory's room for
/// entries.
const MAX_BYTES: usize = 128 << 10;

impl InventorySpec {
    /// Adds a successful sync to the history, unless it was partial, and drops the oldest syncs beyond the limits.
    /// Credentials in repository URLs are not stored.
    pub fn add_to_history(
        &mut self,
        operation: &Operation,
        sources: &[Source],
        spec: &ApplicationSpec,
        now: Timestamp,
    ) {
        if operation.is_partial() || self.history.last().is_some_and(|last| last.number == operation.number) {
            return;
        }
        self.history.push(Deployed {
            number: operation.number,
            revision: operation.revision.clone(),
            at: Some(whole_seconds(now)),
            sources: sources.iter().map(|it| Source { repo_url: public_url(&it.repo_url), ..it.clone() }).collect(),
            rollback: operation.request.as_ref().and_then(|request| request.rollback),
        });
        let limit = spec.revision_history_limit.unwrap_or(DEFAULT_LIMIT) as usize;
        while self.history.len() > limit || serde_json::to_vec(&self.history).is_ok_and(|json| json.len() > MAX_BYTES) {
            self.history.remove(0);
        }
    }

    /// The sources and revision of the last successful sync of all objects.
    pub fn last_synced(&self, spec: &ApplicationSpec) -> Option<(Vec<Source>, &str)> {
        let remembered = self.history.last().and_then(|last| self.sources_of_sync(last.number, spec).ok());
        // With `revisionHistoryLimit: 0` only the revision is known.
        let succeeded = self.operation.as_ref().filter(|operation| operation.progress == Progress::Succeeded);
        remembered.or_else(|| Some((spec.sources().to_vec(), succeeded?.revision.as_str())))
    }

    /// The sources and revision of an earlier sync. The history stores URLs without credentials, so these are taken
    /// from the current spec.
    pub fn sources_of_sync(&self, number: u32, spec: &ApplicationSpec) -> Result<(Vec<Source>, &str), Problem> {
        let AppRef { namespace, name } = &self.application;
        let missing = || {
            Reason::NotFound
                .because(format!("sync {number} is not in the history; see `unmoor app history {name} -n {namespace}`"))
        };
        let deployed = self.history.iter().find(|it| it.number == number).ok_or_else(missing)?;
        let restore = |old: &Source| {
            let current = spec.sources().iter().find(|it| public_url(&it.repo_url) == old.repo_url);
            Source { repo_url: current.unwrap_or(old).repo_url.clone(), ..old.clone() }
        };
        Ok((deployed.sources.iter().map(restore).collect(), &deployed.revision))
    }
}

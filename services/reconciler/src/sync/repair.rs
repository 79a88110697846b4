//! Repairs drift while a new sync waits for the Applications in `dependsOn`.

use unmoor_model::{Interrupt, api::Application, cluster::lookup::Registration, sync::policy};

use super::{SyncEngine, apply::Applier};
use crate::record::Record;

impl SyncEngine {
    /// Repairs drift at the revision that was last synced, without running hooks or pruning.
    ///
    /// The claims in the Inventory stay those of the newest commit, because other Applications' prunes rely on them.
    pub(crate) async fn repair_at_last_sync(
        &self,
        application: &Application,
        cluster: &Registration,
        record: &mut Record<'_>,
    ) -> Result<(), Interrupt> {
        let Some(last) = self.last_synced(application, cluster, record.spec()).await? else { return Ok(()) };
        let comparison = self.compare(application, &last, record.spec(), false).await?;
        let repairs: Vec<_> = (comparison.changes.iter())
            .filter(|change| change.can_be_applied() && record.spec().is_repair(change))
            .cloned()
            .collect();
        if repairs.is_empty() {
            return Ok(());
        }

        self.may_repair(&application.reference(), &comparison)?;
        let unsent_before = record.spec().never_sent(&repairs);
        record.try_edit(|spec| spec.write_ahead(&repairs)).await?;
        let applier = Applier::new(self, &application.spec, &last.target, record.spec());
        let results = applier.apply(&repairs, &comparison.objects).await;
        record.edit(|spec| spec.settle(&results, &unsent_before)).await?;
        policy::refusal(&results)
            .or_else(|| policy::delay([].into_iter(), &results))
            .map_or(Ok(()), |problem| Err(problem.into()))
    }
}

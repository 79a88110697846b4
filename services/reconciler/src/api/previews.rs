//! The dry run of a sync. This module writes nothing.

use std::sync::Arc;

use tokio::time::Instant;
use unmoor_model::{
    Problem, Reason,
    api::{Application, Hook, Origin, Phase, SyncRequest},
    cluster::lookup::Registration,
    inventory::{Change, Difference},
};
use unmoor_proto::v1::{ObjectAction, ObjectChange, SyncApplicationResponse};

use super::Api;
use crate::{record::Record, sync::Desired};

impl Api {
    /// Returns the inputs of a sync: the destination cluster, the Inventory and the freshly rendered manifests.
    pub(super) async fn dry_run<'a>(
        &'a self,
        application: &'a Application,
        request: Option<&SyncRequest>,
    ) -> Result<(Registration, Record<'a>, Desired), Problem> {
        let (cluster, mut record) = self.destination_of(application).await?;
        let desired =
            self.engine.desired(application, &cluster, record.spec(), request.cloned(), Some(Instant::now())).await?;
        Arc::make_mut(&mut record.inventory).spec.reopen_expiring_jobs(&desired.render, desired.request.as_ref());
        Ok((cluster, record, desired))
    }

    /// Returns the destination cluster and the Inventory, if the Project allows them.
    pub(super) async fn destination_of<'a>(
        &'a self,
        application: &'a Application,
    ) -> Result<(Registration, Record<'a>), Problem> {
        application.spec.validate().and(self.projects.admit(application))?;
        if application.spec.engine.is_some() {
            return Err(Reason::Refused.because(
                "this Application is delegated to Argo CD (spec.engine.argocd); use Argo CD for this operation",
            ));
        }
        let selector = application.spec.destination.selector()?;
        let cluster = self.fleet.confirm(&selector).await.required(&selector)?;
        let mut record = self.records.record(application, cluster.usable()?, None).await?;
        Arc::make_mut(&mut record.inventory).spec.account =
            self.projects.permit(application, &cluster, record.spec())?;
        Ok((cluster, record))
    }

    pub(super) async fn preview_sync(
        &self,
        application: &Application,
        request: &SyncRequest,
    ) -> Result<SyncApplicationResponse, Problem> {
        if application.spec.engine.is_some() {
            let reason = "Argo CD decides what it applies and prunes, without Unmoor's guards".to_owned();
            let change = ObjectChange::new(&application.key(), ObjectAction::Sync, reason);
            return Ok(SyncApplicationResponse { changes: vec![change], ..Default::default() });
        }
        let (cluster, record, desired) = self.dry_run(application, Some(request)).await?;
        let comparison = self.engine.compare(application, &desired, record.spec(), true).await?;
        let run = |hook: &Hook| ObjectChange::new(&hook.key, ObjectAction::Run, format!("it is a {} hook", hook.phase));
        let hooks = desired
            .render
            .sync_hooks()
            .filter(|hook| request.objects.is_empty() && hook.phase != Phase::SyncFail)
            .map(run);
        let changes = comparison
            .changes
            .iter()
            .filter(|it| request.covers(&it.manifest.key) && desired.holds.on(&it.manifest.key).is_none())
            .map(described)
            .chain(hooks)
            .collect();
        let mut assumed = record.spec().clone();
        assumed.describe(application, &cluster);
        assumed.note_claims(&desired.render.keys(), &comparison.changes);
        assumed.note_pending_children(&comparison.changes, &[]);
        let (mut prune, mut teardowns) = (None, Vec::new());
        if (request.prune || application.spec.sync_policy.prunes_during(Some(request))) && record.is_stored() {
            let wanted = desired.wanted(record.spec());
            let plans = self.preview_prune(application, &desired, &record.inventory, assumed.clone(), &wanted).await?;
            (prune, teardowns) = (Some(plans.prune), plans.teardowns);
        }
        for old in self.inventories.of(&self.runtime.hub.namespace, &assumed.application) {
            if old.spec.cluster.identity != assumed.cluster.identity && old.spec.was_left_for(&assumed) {
                teardowns.extend(self.preview_move(application, &old).await?);
            }
        }
        Ok(SyncApplicationResponse { sync_id: String::new(), revision: desired.revision, changes, prune, teardowns })
    }
}

fn described(change: &Change) -> ObjectChange {
    let (action, reason) = match &change.difference {
        Difference::Absent => (ObjectAction::Create, String::new()),
        Difference::Outdated(existing) if existing.origin == Origin::Borrowed => (
            ObjectAction::Update,
            "it is borrowed: it existed before this Application, so Unmoor never deletes it".to_owned(),
        ),
        Difference::Outdated(_) => (ObjectAction::Update, String::new()),
        Difference::Theirs(owner) => (ObjectAction::Skip, format!("it belongs to {owner}")),
        Difference::Blocked(why) => (ObjectAction::Skip, why.clone()),
    };
    ObjectChange::new(&change.manifest.key, action, reason)
}

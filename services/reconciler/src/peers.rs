//! Calls to the pruner and the watcher.

use std::{collections::HashMap, time::Duration};

use unmoor_model::{
    AppRef, Problem, Uid,
    api::{Health, Inventory, InventorySpec, Stored},
    deletion::outcome::Line,
};
use unmoor_proto::v1::{
    PlanRequest, Preview, PruneRequest, RebuildRequest, plan_request::Suppose,
    pruner_service_client::PrunerServiceClient,
};
use unmoor_runtime::grpc::{self, Channel, MAX_MESSAGE_BYTES};

use crate::Reconciler;

/// Longer than a pass of the pruner may take.
const PRUNER_DEADLINE: Duration = Duration::from_mins(3);

impl Reconciler {
    fn pruner(&self) -> PrunerServiceClient<Channel> {
        PrunerServiceClient::new(self.runtime.peers.pruner.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) async fn prune(&self, inventory: &Inventory) -> Result<Vec<Line>, Problem> {
        let request = PruneRequest { inventory: inventory.name().to_owned() };
        let report = grpc::call("pruner", PRUNER_DEADLINE, self.pruner().prune(request)).await?;
        // The pruner has dropped entries, and what follows must not be decided on the copy from before.
        self.inventories.fetch(inventory.namespace(), inventory.name()).await?;
        Ok(unmoor_proto::lines(report.outcomes))
    }

    pub(crate) async fn rebuild(&self, inventory: &Inventory) -> Result<(), Problem> {
        let request = RebuildRequest { inventory: inventory.name().to_owned() };
        grpc::call("pruner", PRUNER_DEADLINE, self.pruner().rebuild(request)).await.map(drop)
    }

    pub(crate) async fn preview(
        &self,
        inventory: &Inventory,
        suppose: Suppose,
        along_with: &[AppRef],
    ) -> Result<Preview, Problem> {
        let along_with = along_with.iter().map(Into::into).collect();
        let request = PlanRequest { inventory: inventory.name().to_owned(), suppose: Some(suppose), along_with };
        Ok(grpc::call("pruner", PRUNER_DEADLINE, self.pruner().plan(request)).await?.preview.unwrap_or_default())
    }

    /// The health of each object whose fields the watcher shows as we left them. Without the watcher there are none,
    /// and each object is read from the cluster.
    pub(crate) async fn watched(&self, inventory: &InventorySpec) -> HashMap<Uid, Health> {
        let listed = self.runtime.peers.watched(inventory).await;
        let recorded: HashMap<_, _> =
            inventory.entries.iter().filter_map(|entry| Some((&entry.uid.as_ref()?.0, &entry.fields))).collect();
        let intact = listed.into_iter().filter(|object| {
            recorded
                .get(&object.uid)
                .is_some_and(|fields| unmoor_model::object::managed_fields::is_unchanged(fields, &object.fingerprint))
        });
        intact.map(|object| (Uid(object.uid), object.health.unwrap_or_default().into())).collect()
    }
}

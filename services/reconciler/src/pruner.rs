//! The reconciler's gRPC client for the pruner.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use unmoor_kube::Store;
use unmoor_model::{
    AppRef, Problem, Reason,
    api::{Inventory, Stored},
    deletion::outcome::Line,
    proposal::Assumptions,
};
use unmoor_proto::v1::{
    PlanAssumedRequest, PlanRequest, Preview, PruneRequest, RebuildRequest, plan_request::Suppose,
    pruner_service_client::PrunerServiceClient,
};
use unmoor_runtime::{
    Runtime,
    grpc::{self, Channel, MAX_MESSAGE_BYTES},
};

use crate::removals::{Pending, plan_request};

/// How many of a tree's Applications are planned at once.
const PLANS_AT_ONCE: usize = 8;
/// The timeout of each call. It is longer than the pruner may take to process one Inventory.
const PRUNER_DEADLINE: Duration = Duration::from_mins(3);

/// How current the reconciler's copy of an Inventory is.
pub enum Freshness {
    /// The copy is the reply to a write of a moment ago, so it saves the pruner a live read.
    JustWritten,
    Cached,
}

/// Asks the pruner to carry out or to preview the deletions of an Inventory.
pub struct PrunerClient {
    pub runtime: Arc<Runtime>,
    pub inventories: Arc<Store<Inventory>>,
}

impl PrunerClient {
    fn client(&self) -> PrunerServiceClient<Channel> {
        PrunerServiceClient::new(self.runtime.peers.pruner.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) async fn prune(&self, inventory: &Inventory, freshness: Freshness) -> Result<Vec<Line>, Problem> {
        let written_version = match freshness {
            Freshness::JustWritten => inventory.metadata.resource_version.clone().unwrap_or_default(),
            Freshness::Cached => String::new(),
        };
        let request = PruneRequest { inventory: inventory.name().to_owned(), written_version };
        let report = grpc::call("pruner", PRUNER_DEADLINE, self.client().prune(request)).await?;
        // The pruner may have removed entries. The next decision must not use an older copy than the pruner has left.
        let cached = self.inventories.get(inventory.namespace(), inventory.name());
        if cached.is_none_or(|it| it.metadata.resource_version.as_ref() != Some(&report.inventory_version)) {
            self.inventories.fetch(inventory.namespace(), inventory.name()).await?;
        }
        Ok(unmoor_proto::lines(report.outcomes))
    }

    pub(crate) async fn rebuild(&self, inventory: &Inventory) -> Result<(), Problem> {
        let request = RebuildRequest { inventory: inventory.name().to_owned() };
        grpc::call("pruner", PRUNER_DEADLINE, self.client().rebuild(request)).await.map(drop)
    }

    pub(crate) async fn preview(
        &self,
        inventory: &Inventory,
        suppose: Suppose,
        along_with: &[AppRef],
    ) -> Result<Preview, Problem> {
        self.plan(plan_request(inventory, Some(suppose), along_with)).await
    }

    /// Completes each plan, in order. An Inventory that no longer exists is left out, because the teardown on a cluster
    /// that its Application has left may have just finished.
    pub(crate) async fn preview_each(&self, pending: Vec<Pending>) -> Result<Vec<Preview>, Problem> {
        let complete = |pending| async move {
            match pending {
                Pending::Known(preview) => Ok(vec![preview]),
                Pending::Ask(request) => match self.plan(request).await {
                    Err(problem) if problem.reason == Reason::NotFound => Ok(Vec::new()),
                    preview => Ok(vec![preview?]),
                },
            }
        };
        stream::iter(pending).map(complete).buffered(PLANS_AT_ONCE).try_concat().await
    }

    /// Completes the plans for a hub that has `assumptions` in place of its stored resources.
    pub(crate) async fn preview_all(
        &self,
        pending: Vec<Pending>,
        assumptions: &Assumptions,
    ) -> Result<Vec<Preview>, Problem> {
        let (mut previews, mut plans) = (Vec::new(), Vec::new());
        for pending in pending {
            match pending {
                Pending::Known(preview) => previews.push(preview),
                Pending::Ask(request) => plans.push(request),
            }
        }
        if !plans.is_empty() {
            let request = PlanAssumedRequest { assumptions_json: serde_json::json!(assumptions).to_string(), plans };
            previews.extend(grpc::call("pruner", PRUNER_DEADLINE, self.client().plan_assumed(request)).await?.previews);
        }
        Ok(previews)
    }

    async fn plan(&self, request: PlanRequest) -> Result<Preview, Problem> {
        Ok(grpc::call("pruner", PRUNER_DEADLINE, self.client().plan(request)).await?.preview.unwrap_or_default())
    }
}

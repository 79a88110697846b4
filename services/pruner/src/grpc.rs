//! Serves the pruner's gRPC API.

use tonic::Request;
use unmoor_model::api::Inventory;
use unmoor_proto::{
    status_of,
    v1::{pruner_service_server::PrunerService, *},
};
use unmoor_runtime::{
    Caller,
    grpc::{Reply, reply},
};

use crate::Pruner;

#[tonic::async_trait]
impl PrunerService for Pruner {
    async fn prune(&self, request: Request<PruneRequest>) -> Reply<PruneResponse> {
        let (caller, PruneRequest { inventory, written_version }) = Caller::and(request)?;
        caller.may::<Inventory>("update", &self.runtime.hub.namespace, &inventory).await.map_err(status_of)?;
        let lines = Pruner::prune(self, &inventory, written_version.parse().ok()).await;
        let after = self.inventories.get(&self.runtime.hub.namespace, &inventory);
        let inventory_version = after.and_then(|it| it.metadata.resource_version.clone()).unwrap_or_default();
        reply(lines.map(|lines| PruneResponse { outcomes: unmoor_proto::outcomes(lines), inventory_version }))
    }

    async fn rebuild(&self, request: Request<RebuildRequest>) -> Reply<RebuildResponse> {
        let (caller, RebuildRequest { inventory }) = Caller::and(request)?;
        let rebuild = async {
            caller.may::<Inventory>("update", &self.runtime.hub.namespace, &inventory).await?;
            let lost = self.inventory(&inventory).await?;
            Pruner::rebuild(self, &*self.reach(&lost.spec.cluster).await?, lost).await
        };
        reply(rebuild.await.map(|(_, gaps)| RebuildResponse { gaps }))
    }

    async fn plan(&self, request: Request<PlanRequest>) -> Reply<PlanResponse> {
        let (caller, request) = Caller::and(request)?;
        let preview = self.preview(&caller, request).await;
        reply(preview.map(|it| PlanResponse { preview: Some(it) }))
    }

    async fn plan_assumed(&self, request: Request<PlanAssumedRequest>) -> Reply<PlanAssumedResponse> {
        let (caller, request) = Caller::and(request)?;
        reply(self.preview_assumed(&caller, request).await.map(|previews| PlanAssumedResponse { previews }))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        let (caller, request) = Caller::and(request)?;
        let found = self.why(&caller, request).await;
        reply(found.map(ExplainResponse::from))
    }
}

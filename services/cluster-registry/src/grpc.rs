//! The registry's gRPC service. It checks the caller's permissions, and audits the requests that change a Cluster.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tonic::Request;
use unmoor_model::{
    Problem,
    api::{self, Selector},
    base::labels::LabelSelector,
};
use unmoor_proto::{
    page, status_of,
    v1::{cluster_service_server::ClusterService, *},
};
use unmoor_runtime::{
    Caller, StreamEvent,
    grpc::{Reply, Streamed, reply},
    namespace_of, unless_dry,
};

use crate::Registry;

pub struct Api(pub Arc<Registry>);

impl Api {
    async fn allow(&self, caller: &Caller, verb: &str, name: &str) -> Result<(), tonic::Status> {
        caller.may::<api::Cluster>(verb, &self.0.runtime.hub.namespace, name).await.map_err(status_of)
    }

    fn audit(&self, caller: &Caller, verb: &str, name: &str) {
        self.0.runtime.audit(caller, Event::of_cluster("cluster.requested", name, format!("{verb} Cluster {name}")));
    }

    async fn list(&self, caller: Caller, request: ListClustersRequest) -> Result<ListClustersResponse, Problem> {
        let hub = &self.0.runtime.hub;
        let selector = LabelSelector::parse(&request.selector)?;
        let mut fleet = match (caller.sees::<api::Cluster>(&hub.namespace).await?, request.live) {
            (false, _) => Vec::new(),
            (true, true) => self.0.live_fleet().await?,
            (true, false) => self.0.matching(&selector),
        };
        fleet.retain(|cluster| selector.matches(&cluster.labels));
        let (clusters, next_page_token) = page(fleet, |it| it.name.clone(), request.page_size, &request.page_token)?;
        Ok(ListClustersResponse {
            clusters: clusters.into_iter().map(Into::into).collect(),
            next_page_token,
            control_namespace: hub.namespace.clone(),
            hub_identity: hub.identity.0.clone(),
            installation_id: hub.installation.0.clone(),
        })
    }
}

#[tonic::async_trait]
impl ClusterService for Api {
    type WatchClustersStream = Streamed<WatchClustersResponse>;

    async fn list_clusters(&self, request: Request<ListClustersRequest>) -> Reply<ListClustersResponse> {
        let (caller, request) = Caller::and(request)?;
        reply(self.list(caller, request).await)
    }

    async fn watch_clusters(&self, request: Request<WatchClustersRequest>) -> Reply<Self::WatchClustersStream> {
        let (caller, request) = Caller::and(request)?;
        let registry = self.0.clone();
        let selector = LabelSelector::parse(&request.selector).map_err(status_of)?;
        let list = move || {
            registry
                .fleet(&registry.clusters.all())
                .into_iter()
                .map(|it| (it.name.clone(), Cluster::from(it)))
                .collect()
        };
        let feed = self.0.feed.follow(list, move |cluster| selector.matches(&cluster.labels)).map_err(status_of)?;
        let control = self.0.runtime.hub.namespace.clone();
        let show = move |news| {
            let (caller, control) = (caller.clone(), control.clone());
            async move {
                let news = match news {
                    StreamEvent::CaughtUp => watch_clusters_response::News::CaughtUp(true),
                    _ if !caller.sees::<api::Cluster>(&control).await.map_err(status_of)? => return Ok(None),
                    StreamEvent::Changed(cluster) => watch_clusters_response::News::Changed(cluster),
                    StreamEvent::Removed(cluster) => watch_clusters_response::News::Removed(cluster),
                };
                Ok(Some(WatchClustersResponse { news: Some(news) }))
            }
        };
        reply(Ok(feed.map_err(status_of).try_filter_map(show).boxed()))
    }

    async fn resolve_clusters(&self, request: Request<ResolveClustersRequest>) -> Reply<ResolveClustersResponse> {
        let (caller, request) = Caller::and(request)?;
        self.allow(&caller, "list", "").await?;
        let selectors: Result<Vec<_>, _> = request.selectors.into_iter().map(Selector::try_from).collect();
        let selectors = selectors.map_err(status_of)?;
        let lookups = match request.trust_cache && self.0.clusters.is_current() {
            true => self.0.resolve_from_cache(&selectors),
            false => self.0.resolve(&selectors).await,
        };
        reply(Ok(ResolveClustersResponse { resolutions: lookups.into_iter().map(Into::into).collect() }))
    }

    async fn register_cluster(&self, request: Request<RegisterClusterRequest>) -> Reply<RegisterClusterResponse> {
        let (caller, request) = Caller::and(request)?;
        self.allow(&caller, "create", "").await?;
        self.allow(&caller, "patch", &request.name).await?;
        self.audit(&caller, "register", &request.name);
        let mut earlier_labels = self.0.earlier_labels(&request.name).await;
        let registered = self.0.register(request).await.map_err(status_of)?;
        earlier_labels.retain(|key, _| !registered.cluster.iter().any(|cluster| cluster.labels.contains_key(key)));
        reply(Ok(RegisterClusterResponse { earlier_labels, ..registered }))
    }

    async fn remove_cluster(&self, request: Request<RemoveClusterRequest>) -> Reply<RemoveClusterResponse> {
        let (caller, request) = Caller::and(request)?;
        self.allow(&caller, unless_dry("delete", request.dry_run), &request.name).await?;
        if request.drain {
            self.allow(&caller, unless_dry("patch", request.dry_run), &request.name).await?;
        }
        if !request.dry_run {
            self.audit(&caller, if request.drain { "drain and remove" } else { "remove" }, &request.name);
        }
        let removal = self.0.remove(request, caller.name()).await.map_err(status_of)?;
        let visible = caller.visible::<api::Application, _>(removal.dependents, |it| namespace_of(&it.application));
        reply(visible.await.map(|dependents| RemoveClusterResponse { dependents, cluster: removal.cluster }))
    }

    async fn rebind_cluster(&self, request: Request<RebindClusterRequest>) -> Reply<RebindClusterResponse> {
        let (caller, RebindClusterRequest { name }) = Caller::and(request)?;
        self.allow(&caller, "patch", &name).await?;
        self.audit(&caller, "rebind", &name);
        reply(self.0.rebind(&name).await.map(|it| RebindClusterResponse { cluster: Some(it.into()) }))
    }
}

//! A client of Unmoor's gRPC API, for the CLI and the page.

pub mod json;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;

use clap::Args;
use tonic::Status;
use unmoor_kube::kubeconfig;
use unmoor_model::{Problem, Reason, base::url::without_credentials};
use unmoor_proto::v1::{
    self, application_service_client::ApplicationServiceClient,
    application_set_service_client::ApplicationSetServiceClient, cluster_service_client::ClusterServiceClient,
    pruner_service_client::PrunerServiceClient, watcher_service_client::WatcherServiceClient,
};
use unmoor_runtime::{
    grpc::{self, Channel, Headers, MAX_MESSAGE_BYTES, Reply},
    tls::Trust,
};

/// A preview reads every object of an Application.
const DEADLINE: Duration = Duration::from_mins(4);

#[derive(Args)]
pub struct Server {
    /// The address of Unmoor's gRPC API
    #[arg(long, global = true, value_name = "URL", default_value = "http://127.0.0.1:7700")]
    server: String,
    /// For an https:// server, the authorities that its certificate is from [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    server_ca: Option<PathBuf>,
    /// The name in its certificate [default: the URL's host]
    #[arg(long, global = true, value_name = "NAME")]
    server_name: Option<String>,
    /// A token of the hub's. Prefer the variable, which `ps` does not show [default: the kubeconfig's]
    #[arg(long, global = true, value_name = "TOKEN")]
    token: Option<String>,
}

pub struct Client {
    url: String,
    channel: Channel,
}

impl Server {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.connect_as(None, None).await
    }

    /// The kubeconfig's token is sent only over TLS.
    pub async fn connect_as(&self, file: Option<&Path>, context: Option<&str>) -> anyhow::Result<Client> {
        if !self.server.starts_with("https://") {
            return Client::new(&self.server);
        }
        let authorization = match &self.token {
            Some(token) => format!("Bearer {}", token.trim()).parse().ok().context("--token is not a token")?,
            None => kubeconfig::authorization(&kubeconfig::trusted(file, context).await?).await?.context(
                "the kubeconfig's user has no token; set UNMOOR_TOKEN, for example from `kubectl create token`",
            )?,
        };
        let trust = Trust::Person { authorities: self.server_ca.clone(), name: self.server_name.clone() };
        let channel = grpc::channel(&self.server, Some(trust), Headers { authorization: Some(authorization) })?;
        Ok(Client { channel, url: without_credentials(&self.server) })
    }
}

impl Client {
    /// For a server without TLS.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        Ok(Self { channel: grpc::channel(url, None, Headers::default())?, url: without_credentials(url) })
    }

    pub fn applications(&self) -> ApplicationServiceClient<Channel> {
        ApplicationServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn untyped(&self) -> tonic::client::Grpc<Channel> {
        tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn sets(&self) -> ApplicationSetServiceClient<Channel> {
        ApplicationSetServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn clusters(&self) -> ClusterServiceClient<Channel> {
        ClusterServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn pruner(&self) -> PrunerServiceClient<Channel> {
        PrunerServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn watcher(&self) -> WatcherServiceClient<Channel> {
        WatcherServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// All of a stream that ends by itself, and how it ended.
    pub async fn collect<T>(&self, mut stream: tonic::Streaming<T>) -> (Vec<T>, Result<(), Problem>) {
        let mut items = Vec::new();
        let read = async {
            while let Some(item) = stream.message().await? {
                items.push(item);
            }
            Ok(tonic::Response::new(()))
        };
        let ended = self.call(read).await;
        (items, ended)
    }

    pub async fn call<T>(&self, call: impl Future<Output = Reply<T>>) -> Result<T, Problem> {
        let reply = tokio::time::timeout(DEADLINE, call)
            .await
            .unwrap_or_else(|_| Err(Status::deadline_exceeded("no reply in time")));
        reply.map(tonic::Response::into_inner).map_err(|status| self.problem(&status))
    }

    pub fn problem(&self, status: &Status) -> Problem {
        unmoor_proto::reported_problem(status).unwrap_or_else(|| {
            let root = std::iter::successors(Some(status as &dyn std::error::Error), |it| it.source()).skip(1).last();
            let (url, why) = (&self.url, root.map_or(status.message().to_owned(), ToString::to_string));
            Reason::ServiceUnavailable
                .because(format!("Unmoor does not answer at {url} ({why}); start `unmoor run`, or pass --server"))
        })
    }
}

/// Defines a method that reads every page of a list into one reply.
macro_rules! all_pages {
    ($($name:ident: $service:ident.$call:ident($request:ident) -> $reply:ident.$items:ident,)*) => {
        impl Client {
            $(pub async fn $name(&self, request: v1::$request) -> Result<v1::$reply, Problem> {
                let mut all = self.call(self.$service().$call(request.clone())).await?;
                while !all.next_page_token.is_empty() {
                    let mut next = request.clone();
                    next.page_token = all.next_page_token;
                    let page = self.call(self.$service().$call(next)).await?;
                    all.$items.extend(page.$items);
                    all.next_page_token = page.next_page_token;
                }
                Ok(all)
            })*
        }
    };
}

all_pages! {
    all_applications: applications.list_applications(ListApplicationsRequest) -> ListApplicationsResponse.applications,
    all_leftovers: applications.list_leftovers(ListLeftoversRequest) -> ListLeftoversResponse.leftovers,
    all_sets: sets.list_application_sets(ListApplicationSetsRequest) -> ListApplicationSetsResponse.application_sets,
    all_clusters: clusters.list_clusters(ListClustersRequest) -> ListClustersResponse.clusters,
}

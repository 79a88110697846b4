//! The connection to the hub, which is the cluster that stores Unmoor's own resources.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Config;
use tokio::{sync::Semaphore, time::Instant};
use unmoor_model::{
    ClusterId, InstallationId, Problem, Reason, api,
    base::{ids::digest, url::normal_server},
    object::metadata::Live,
};

use crate::{AllowedPlugins, Api, Error, Fresh, Path, Target, View, kubeconfig, shared_caches::SharedCaches};

/// The longest time that each step of a sync waits for finalizer removals.
const MAX_SYNC_PAUSE: Duration = Duration::from_secs(2);
/// How many teardowns may wait for the same check for an uninstall. Any more would only wait for the hub afterwards.
const MAX_UNINSTALL_CHECKS: usize = 96;

/// The settings of a process that concern the hub.
pub struct HubOptions {
    /// The name of this process, which is sent as the User-Agent.
    pub service: String,
    pub control_namespace: String,
    /// Handle only the Applications in the control namespace. Other installations may handle the rest.
    pub control_namespace_only: bool,
    /// With `None`, the ID is derived from the hub's identity and the control namespace.
    pub installation: Option<InstallationId>,
    pub plugins: AllowedPlugins,
    pub is_read_only: bool,
}

/// The clients for the hub, and the facts about this installation.
pub struct Hub {
    pub api: Api,
    /// The client for removing finalizers. It has its own connection and concurrency limit, so that deletions do not
    /// wait behind syncs.
    pub priority_client: Api,
    /// The hub as the destination `in-cluster`.
    pub target: Arc<Target>,
    /// The URL of the hub's API server.
    pub server: String,
    pub identity: ClusterId,
    pub installation: InstallationId,
    /// The control namespace.
    pub namespace: String,
    /// The namespace whose Applications this installation handles. Empty means all namespaces.
    pub application_scope: String,
    pub service: String,
    /// Whether `--read-only` is set. If so, nothing may be written to any destination.
    pub is_read_only: bool,
    pub(crate) caches: SharedCaches,
    plugins: AllowedPlugins,
    uninstalling: Fresh<bool, Problem>,
    uninstall_checks: Semaphore,
}

impl Hub {
    /// Connects to the hub, and reads its identity.
    pub async fn new(config: Config, options: &HubOptions) -> Result<Self, Problem> {
        let server = normal_server(&config.cluster_url.to_string());
        let connect = || {
            Api::for_service(config.clone(), &options.service).map_err(|error| Reason::InvalidKubeconfig.because(error))
        };
        let api = connect()?;
        let target = Arc::new(Target::new(api.separate_lane().read_only_if(options.is_read_only)));
        let identity = target
            .identity()
            .await
            .map_err(|error| error.on_hub(format_args!("read Namespace kube-system at {server}")))?;
        let namespace = options.control_namespace.clone();
        let application_scope = if options.control_namespace_only { namespace.clone() } else { String::new() };
        Ok(Self {
            installation: options.installation.clone().unwrap_or_else(|| InstallationId::derive(&identity, &namespace)),
            caches: SharedCaches::new(&namespace, &application_scope),
            application_scope,
            service: options.service.clone(),
            plugins: options.plugins.clone(),
            is_read_only: options.is_read_only,
            uninstalling: Fresh::paced(Duration::from_millis(200)),
            uninstall_checks: Semaphore::new(MAX_UNINSTALL_CHECKS),
            api: api.separate_lane(),
            priority_client: connect()?.separate_lane(),
            target,
            server,
            identity,
            namespace,
        })
    }

    /// Waits until a new reconcile would not have to queue for its first request to the hub.
    pub async fn until_free(&self) {
        drop(self.uninstall_checks.acquire().await);
        drop(self.api.lane.enter().await);
    }

    /// Waits briefly while many finalizers are being removed, so that those requests get the hub's capacity. Do not
    /// call this from work that has a deadline.
    pub async fn yield_to_finalizers(&self) {
        let began = Instant::now();
        while self.priority_client.lane.is_crowded() && began.elapsed() < MAX_SYNC_PAUSE {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Whether Unmoor's CRDs or the control namespace are being deleted, or are gone. Kubernetes then deletes the
    /// Applications, but that does not mean that the user wants the workloads deleted.
    ///
    /// This is always a live read, because a cache may not show a deletion that has just begun.
    pub async fn is_uninstalling(&self) -> Result<bool, Problem> {
        self.was_uninstalling_at(Instant::now()).await
    }

    /// Like [`is_uninstalling`](Self::is_uninstalling), but accepts any read that began after `moment`. All deletions
    /// that were seen before a read began can share that read.
    pub async fn was_uninstalling_at(&self, moment: Instant) -> Result<bool, Problem> {
        let read = async {
            // Losing the CRD of the bin or of Notifiers takes no Application with it, so it is no sign of an uninstall.
            let is_essential = |name: &&str| !name.starts_with("binitems.") && !name.starts_with("notifiers.");
            let crds = api::crd_names().into_iter().filter(is_essential);
            let crds = crds.map(|name| Path::crds().join(name));
            let is_going = async |path| {
                let found = self.priority_client.get(&path, View::Metadata).await?;
                Ok::<_, Error>(found.as_ref().and_then(Live::of).is_none_or(|live| live.is_terminating()))
            };
            let paths = crds.chain([Path::namespaces().join(&self.namespace)]);
            let going = futures::future::try_join_all(paths.map(is_going)).await;
            Ok(going.map_err(|error| error.on_hub("check for an uninstall of Unmoor"))?.contains(&true))
        };
        let _place = self.uninstall_checks.acquire().await;
        self.uninstalling.after(Some(moment), read).await
    }

    /// Builds a client from the kubeconfig under `key` in a Secret of the control namespace. Returns the client, the
    /// server's URL and the [`secret_version`].
    pub async fn connect(&self, secret: &str, key: &str) -> Result<(Api, String, String), Problem> {
        let name = format!("Secret {}/{secret}", self.namespace);
        let invalid = |why: String| Reason::InvalidKubeconfig.because(why);
        if !unmoor_model::base::text::is_dns_name(secret) {
            return Err(invalid(format!("{secret:?} is not a valid Secret name")));
        }
        let found = self.api.get(&Path::secrets(&self.namespace).join(secret), View::Whole).await;
        let found = found.map_err(|error| error.on_hub(format_args!("read {name}")))?;
        let found = found.ok_or_else(|| invalid(format!("the kubeconfig is missing: there is no {name}")))?;
        let bytes = found["data"][key].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
        let bytes = bytes.ok_or_else(|| invalid(format!("the kubeconfig is missing: {name} has no key {key:?}")))?;
        let connected = kubeconfig::untrusted(&bytes, &self.service, &self.plugins).await;
        let (api, server) =
            connected.map_err(|why| invalid(format!("the kubeconfig in {name} cannot be used: {why}")))?;
        Ok((api.read_only_if(self.is_read_only), server, secret_version(&Live::of(&found).unwrap_or_default())))
    }
}

/// A short digest that changes whenever the Secret is changed or created again.
pub fn secret_version(secret: &Live) -> String {
    digest(&[&secret.uid.0, &secret.resource_version], 8)
}

//! Reads from one cluster: its identity, the kinds that it serves, and its objects. A read distinguishes "the object
//! does not exist" from "the answer is unknown".

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use serde_json::Value;
use unmoor_model::{
    ClusterId, GroupKind, ObjectKey, Problem, Reason,
    api::ClusterRef,
    base::{
        json::text,
        kinds::{Catalog, Served, is_built_in},
    },
    cluster::lookup::{self, SYSTEM_NAMESPACE},
    object::metadata::{Live, Observed},
};

use crate::{Api, Error, Fresh, Path, View, discovery::discover};

const CATALOG_AGE: Duration = Duration::from_mins(5);

/// A cluster that Unmoor works on: its client, and its cached discovery results.
pub struct Target {
    pub api: Api,
    /// The namespaces that the credentials are limited to. Empty means that they are not limited.
    pub namespaces: Vec<String>,
    catalog: Fresh<Arc<Catalog>, Error>,
    /// The identity, and the Namespace that the read tried first.
    identity: Fresh<(ClusterId, String), Error>,
}

impl Target {
    pub fn new(api: Api) -> Self {
        Self::limited_to(api, Vec::new())
    }

    /// Creates a target whose credentials can access only `namespaces`.
    pub fn limited_to(api: Api, namespaces: Vec<String>) -> Self {
        Self { api, namespaces, catalog: Fresh::default(), identity: Fresh::default() }
    }

    /// Returns the served kinds from a cache that may be five minutes old. Use it to find a kind, but not to prove that
    /// a kind does not exist.
    pub async fn catalog(&self) -> Result<Arc<Catalog>, Error> {
        self.catalog_within(CATALOG_AGE).await
    }

    /// Returns the served kinds from a discovery that began after this call.
    pub async fn current_catalog(&self) -> Result<Arc<Catalog>, Error> {
        self.catalog_within(Duration::ZERO).await
    }

    async fn catalog_within(&self, max_age: Duration) -> Result<Arc<Catalog>, Error> {
        // The box keeps the large future of a discovery out of each caller that the cache can answer.
        self.catalog.get(max_age, async { Box::pin(discover(&self.api)).await }).await
    }

    /// Reads the identity of the cluster that answers at this address now.
    pub async fn identity(&self) -> Result<ClusterId, Error> {
        self.identity_like(None).await
    }

    /// Like [`identity`](Self::identity), but first tries the Namespace that `pinned` was read from, so that the two
    /// identities can be compared.
    pub async fn identity_like(&self, pinned: Option<&ClusterId>) -> Result<ClusterId, Error> {
        let first = pinned.map_or(SYSTEM_NAMESPACE, ClusterId::namespace);
        let read = async { Ok((self.read_identity(first).await?, first.to_owned())) };
        let (identity, tried_first) = self.identity.get(Duration::ZERO, read).await?;
        // Concurrent callers share one read. One that began with another Namespace gives another identity.
        if tried_first == first { Ok(identity) } else { self.read_identity(first).await }
    }

    async fn read_identity(&self, first: &str) -> Result<ClusterId, Error> {
        let mut names = vec![first, SYSTEM_NAMESPACE];
        names.dedup();
        names.extend(self.namespaces.iter().map(String::as_str));

        let mut failure = Error::Unanswered("the cluster has no kube-system namespace".into());
        for name in names {
            match self.api.get(&Path::namespaces().join(name), View::Metadata).await {
                Ok(found) => {
                    if let Some(live) = found.as_ref().and_then(Live::of) {
                        return Ok(ClusterId::of_namespace(name, &live.uid));
                    }
                }
                Err(error) if error.code() == Some(403) => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    /// Fails unless the cluster at this address still has the identity in `cluster`.
    pub async fn confirm(&self, cluster: &ClusterRef) -> Result<(), Problem> {
        match self.identity_like(Some(&cluster.identity)).await.map_err(|error| error.on_cluster(&cluster.name))? {
            found if found == cluster.identity => Ok(()),
            found => Err(lookup::replaced(&cluster.name, &cluster.identity, &found)),
        }
    }

    /// Looks up a kind at `version`, or else at its preferred version. If the cache lacks the kind, discovery runs
    /// again before this returns `None`.
    pub async fn served(&self, kind: &GroupKind, version: Option<&str>) -> Result<Option<Served>, Error> {
        let find = |catalog: Arc<Catalog>| {
            version.map_or(catalog.preferred(kind), |version| catalog.at(kind, version)).cloned()
        };
        match find(self.catalog().await?) {
            None => Ok(find(self.current_catalog().await?)),
            found => Ok(found),
        }
    }

    /// Resolves a kind and a name, typed as for kubectl, to an object key. Fails if the object is known not to exist.
    pub async fn find(&self, kind: &str, namespace: &str, name: &str) -> Result<(Served, ObjectKey), Problem> {
        let unknown = |error| Reason::ReadFailed.because(format!("cannot discover the cluster's kinds: {error}"));
        let served = match self.current_catalog().await.map_err(unknown)?.matching(kind).as_slice() {
            [] => return Err(Reason::NotFound.because(format!("the cluster does not serve the kind {kind:?}"))),
            [first, second, ..] if !is_built_in(&first.kind.group) => {
                let message = format!("{kind:?} could mean {} or {}; write it as KIND.GROUP", first.kind, second.kind);
                return Err(Reason::InvalidRequest.because(message));
            }
            [first, ..] => (*first).clone(),
        };
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let key = served.kind.named(if served.namespaced { namespace } else { "" }, name);
        if name.is_empty() || self.observe(&key).await == Observed::Gone {
            return Err(Reason::NotFound.because(format!("{key} does not exist")));
        }
        Ok((served, key))
    }

    /// The path of an object, at the preferred version of its kind. Fails if the kind is not served.
    pub async fn path(&self, key: &ObjectKey) -> Result<Path, Error> {
        let served = self.served(&key.group_kind(), None).await?;
        let served =
            served.ok_or_else(|| Error::Unanswered(format!("the cluster does not serve {}", key.group_kind())))?;
        Ok(Path::of_object(&served, key))
    }

    /// Reads one object live. Any failure gives `Unknown`, and never `Gone`.
    pub async fn read(&self, key: &ObjectKey, view: View) -> Observed<Value> {
        let attempt = async || match self.served(&key.group_kind(), None).await? {
            Some(served) => self.api.get(&Path::of_object(&served, key), view).await,
            None => self.confirm_undefined(&key.group_kind()).await.map(|()| None),
        };
        let mut result = attempt().await;
        // The kind or its version may have been removed since the catalog was cached, so discover and retry.
        if result.as_ref().is_err_and(|error| error.code() == Some(404)) && self.current_catalog().await.is_ok() {
            result = attempt().await;
        }
        match result {
            Ok(found) => found.map_or(Observed::Gone, Observed::Present),
            Err(error) => Observed::Unknown(error.to_string()),
        }
    }

    /// Reads the metadata of one object live. A webhook configuration is read in full.
    pub async fn observe(&self, key: &ObjectKey) -> Observed<Live> {
        let view = if key.is_webhook_configuration() { View::Whole } else { View::Metadata };
        self.read(key, view).await.metadata()
    }

    /// Reads several objects in full, concurrently.
    pub async fn read_all(&self, keys: Vec<ObjectKey>) -> BTreeMap<ObjectKey, Observed<Value>> {
        let read = |key| async move {
            let observed = self.read(&key, View::Whole).await;
            (key, observed)
        };
        stream::iter(keys).map(read).buffer_unordered(16).collect().await
    }

    /// Calls [`observe`](Self::observe) for several objects, concurrently.
    pub async fn observe_all(&self, keys: Vec<ObjectKey>) -> BTreeMap<ObjectKey, Observed<Live>> {
        let observe = |key| async move {
            let observed = self.observe(&key).await;
            (key, observed)
        };
        stream::iter(keys).map(observe).buffer_unordered(16).collect().await
    }

    /// Succeeds only if no object of this unserved kind can exist. That requires that the kind is not built in, that no
    /// CRD defines it, and that the APIService of its group is not down.
    async fn confirm_undefined(&self, kind: &GroupKind) -> Result<(), Error> {
        let unknown = |why: String| Err(Error::Unanswered(why));
        if let Some(version) = self.catalog().await?.stale.get(&kind.group) {
            return unknown(format!("the APIService {version}.{} does not answer", kind.group));
        }
        if is_built_in(&kind.group) {
            return unknown(format!("the cluster does not serve {kind}"));
        }
        for crd in self.api.list(&Path::crds(), "", View::Metadata).await? {
            let name = text(&crd["metadata"]["name"]);
            if name.split_once('.').is_some_and(|(_, group)| group == kind.group)
                && let Some(crd) = self.api.get(&Path::crds().join(name), View::Whole).await?
                && crd["spec"]["names"]["kind"] == kind.kind
            {
                return unknown(format!("the CRD {name} exists, but serves no version"));
            }
        }
        Ok(())
    }
}

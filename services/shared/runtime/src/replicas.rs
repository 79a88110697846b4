//! The replicas of one service. Each holds a Lease, and works on its share of the clusters.
//!
//! A share only saves work. Two replicas can believe that they own one cluster, so no guard rests on it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::watch, time::Instant};
use unmoor_kube::{Change, Hub, Patch, Path, Store};
use unmoor_model::{
    api::{Lease, MicroTime, Stored},
    cluster::shard,
};

use crate::weak_callback;

const RENEWAL: Duration = Duration::from_secs(5);
/// By the observer's own clock, so that clocks need not agree.
const DURATION: Duration = Duration::from_secs(20);
/// A replica stops a little before the others take over.
const OWN_DURATION: Duration = Duration::from_secs(17);
const SERVICE_LABEL: &str = "unmoor.dev/service";

pub struct Replicas(Option<Arc<Membership>>);

pub(crate) struct Membership {
    hub: Arc<Hub>,
    service: String,
    /// Of its Lease.
    name: String,
    url: String,
    pub leases: Store<Lease>,
    /// When each Lease was last seen to change.
    heard: Mutex<HashMap<String, Instant>>,
    /// When its own last renewal was sent.
    renewed: Mutex<Option<Instant>>,
    /// The URL of each live replica, by name.
    members: watch::Sender<BTreeMap<String, String>>,
}

impl Replicas {
    /// `url` is where the others reach this replica. Without one it is alone, and holds no Lease.
    pub fn new(hub: &Arc<Hub>, url: Option<&str>) -> Self {
        let service = &hub.service;
        Self(url.map(|url| {
            Arc::new_cyclic(|this| Membership {
                leases: Store::new(&hub.api, &hub.namespace, weak_callback(this, Membership::hear))
                    .labelled(&format!("{SERVICE_LABEL}={service}")),
                // A restarted replica takes its own Lease back.
                name: format!("{service}-{}", unmoor_model::base::ids::digest(&[url], 5)),
                hub: hub.clone(),
                service: service.clone(),
                url: url.to_owned(),
                heard: Mutex::default(),
                renewed: Mutex::default(),
                members: watch::Sender::default(),
            })
        }))
    }

    pub(crate) fn membership(&self) -> Option<&Arc<Membership>> {
        self.0.as_ref()
    }

    pub fn may_be_several(&self) -> bool {
        self.0.is_some()
    }

    pub fn owns(&self, key: &str) -> bool {
        self.0
            .as_ref()
            .is_none_or(|it| it.is_current() && shard::owner(key, it.members.borrow().keys()) == Some(&it.name))
    }

    /// The URL of the replica that owns this key, if that is another.
    pub fn other_owner(&self, key: &str) -> Option<String> {
        let (own, members) = self.0.as_ref().map(|it| (&it.name, it.members.borrow()))?;
        shard::owner(key, members.keys()).filter(|owner| *owner != own).map(|owner| members[owner].clone())
    }

    pub async fn changed(&self) {
        let Some(it) = &self.0 else { return std::future::pending().await };
        let _ = it.members.subscribe().changed().await;
    }

    /// Calls `changed` whenever the shares may have. Runs until it is dropped.
    pub async fn follow(&self, changed: impl Fn()) {
        let Some(mut members) = self.0.as_ref().map(|it| it.members.subscribe()) else {
            return std::future::pending().await;
        };
        loop {
            changed();
            let _ = members.changed().await;
        }
    }

    /// Hands its share over now, and not when the Lease runs out.
    pub async fn leave(&self) {
        let Some(it) = &self.0 else { return };
        it.members.send_replace(BTreeMap::new());
        *it.renewed.lock() = None;
        if let Some(lease) = it.leases.get(&it.hub.namespace, &it.name) {
            let _ = tokio::time::timeout(Duration::from_secs(2), it.leases.delete(&lease)).await;
        }
    }
}

impl Membership {
    pub fn is_current(&self) -> bool {
        self.renewed.lock().is_some_and(|at| at.elapsed() < OWN_DURATION)
    }

    fn hear(&self, change: Change<Lease>) {
        match (change.after, change.before) {
            (Some(lease), _) => self.heard.lock().insert(lease.name().to_owned(), Instant::now()),
            (None, gone) => gone.and_then(|lease| self.heard.lock().remove(lease.name())),
        };
        self.count();
    }

    fn has_lapsed(&self, lease: &Lease) -> bool {
        self.heard.lock().get(lease.name()).is_some_and(|at| at.elapsed() > DURATION)
    }

    fn count(&self) {
        let live = self.leases.all().into_iter().filter(|it| self.is_current() && !self.has_lapsed(it));
        let now =
            live.filter_map(|it| Some((it.name().to_owned(), it.spec.as_ref()?.holder_identity.clone()?))).collect();
        self.members.send_if_modified(|members| std::mem::replace(members, now) != *members);
    }

    /// Runs until it is dropped.
    pub async fn keep(&self) {
        let renewing = async {
            loop {
                let pause = if self.renew().await { RENEWAL } else { RENEWAL / 10 };
                tokio::time::sleep(pause).await;
            }
        };
        let counting = async {
            loop {
                self.count();
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::join!(renewing, counting);
    }

    async fn renew(&self) -> bool {
        let (began, path) = (Instant::now(), Path::of::<Lease>(&self.hub.namespace).join(&self.name));
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": self.name, "labels": {SERVICE_LABEL: self.service}},
            "spec": {"holderIdentity": self.url, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": MicroTime(Timestamp::now())},
        });
        // What it knew before a lapse is out of date, so the others' Leases are read before its share counts again.
        let had_lapsed = !self.is_current();
        self.count();
        if let Err(error) = self.hub.api.separate_lane().patch(&path, Patch::Apply, &lease).await {
            tracing::warn!("{}", error.on_hub("renew this replica's Lease"));
            return false;
        }
        if had_lapsed && self.leases.fetch_all().await.is_err() {
            return false;
        }
        *self.renewed.lock() = Some(began);
        self.count();
        for lapsed in self.leases.all().iter().filter(|it| self.has_lapsed(it) && it.name() != self.name) {
            let _ = self.leases.delete_unchanged(lapsed).await;
        }
        true
    }
}

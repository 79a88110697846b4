//! The reconciler's integration with Argo CD and Flux. It delegates Applications to Argo CD, takes objects over from
//! Argo CD, and removes the finalizers of both tools' stuck resources.
//!
//! The Application controller calls four methods of [`ArgoCd`]: `delegate`, `take_over`, `reconcile_delegates` and
//! `finalize_delegation`.

mod delegate;
mod finalize;
mod take_over;
mod unstick;

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use unmoor_kube::{Path, Step, Store, WatchEvent};
use unmoor_model::{
    AppRef, ObjectKey, Problem,
    api::{Application, Inventory},
    base::ids::digest,
    interop::{
        ARGOCD_APPLICATION,
        delegation::{DELEGATE_LABEL, MARK_ANNOTATION, mark, marked_for, mirrored},
    },
    object::metadata::Live,
};
use unmoor_runtime::{Fleet, Queue, Runtime};

use crate::{project::Projects, record::Records, sync::SyncEngine};

pub use self::unstick::{Unstick, start_unsticking};

/// One watch for each namespace that has a delegate. A delegate is an Argo CD Application that Unmoor manages.
type DelegateWatches = Mutex<HashMap<String, AbortOnDropHandle<()>>>;

/// Delegates the Applications that have `spec.engine.argocd`, and takes objects over from Argo CD.
pub struct ArgoCd {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub inventories: Arc<Store<Inventory>>,
    pub fleet: Arc<Fleet>,
    pub projects: Arc<Projects>,
    pub queue: Arc<Queue<AppRef>>,
    pub records: Arc<Records>,
    pub engine: Arc<SyncEngine>,
    pub delegates: DelegateWatches,
}

async fn follow_delegates(runtime: &Runtime, queue: &Queue<AppRef>, namespace: &str) {
    // Argo CD writes its status after every comparison, usually with no real change. Only a change to these fields
    // triggers a reconcile.
    let summary = |object: &Value| {
        let (live, status) = (Live::of(object)?, &object["status"]);
        let fields = json!([
            object["spec"],
            object["operation"],
            status["resources"],
            status["operationState"]["phase"],
            live.finalizers,
            live.deletion_timestamp,
            live.labels
        ]);
        let (sync, health, problem) = mirrored(object, Timestamp::now());
        let mirrored = json!([sync, health, problem.map(|problem| (problem.reason.as_str(), problem.message))]);
        Some((marked_for(&live)?, digest(&[&fields.to_string(), &mirrored.to_string()], 8)))
    };
    let (labels, mut known) = (format!("{DELEGATE_LABEL}={}", runtime.hub.installation), HashMap::new());
    let see = |seen: WatchEvent<(AppRef, String)>| match seen {
        WatchEvent::Changed((name, now)) if known.insert(name.clone(), now.clone()).as_ref() != Some(&now) => {
            queue.add(name)
        }
        WatchEvent::Deleted((name, _)) => {
            known.remove(&name);
            queue.add(name);
        }
        WatchEvent::Listed(all) => {
            known
                .drain()
                .map(|(name, _)| name)
                .chain(all.into_iter().map(|(name, _)| name))
                .for_each(|name| queue.add(name));
        }
        _ => {}
    };
    runtime.hub.target.follow_kind(&ARGOCD_APPLICATION.into(), (namespace, &labels), summary, see).await;
}

impl ArgoCd {
    fn watch_delegates(&self, namespace: &str) {
        let (runtime, queue, own) = (self.runtime.clone(), self.queue.clone(), namespace.to_owned());
        let start =
            || AbortOnDropHandle::new(tokio::spawn(async move { follow_delegates(&runtime, &queue, &own).await }));
        self.delegates.lock().entry(namespace.to_owned()).or_insert_with(start);
    }

    /// Reads an Argo CD Application and makes the writes that `decide` asks for. If that Application is not marked for
    /// `ours`, it is left unchanged, and the result is [`NotOwned`].
    async fn settle_delegate(
        &self,
        ours: &AppRef,
        key: &ObjectKey,
        decide: impl Fn(Option<(&Value, &Live)>) -> Step,
    ) -> Result<Result<Option<Value>, NotOwned>, Problem> {
        let (hub, expected) = (&self.runtime.hub, mark(&self.runtime.hub.installation, ours, key));
        let is_ours = |object: &Value| object["metadata"]["annotations"][MARK_ANNOTATION] == *expected;
        let guarded = |found: Option<(&Value, &Live)>| {
            if found.is_none_or(|it| is_ours(it.0)) { decide(found) } else { Step::Nothing }
        };
        let settled =
            hub.target.api.settle(&Path::of_argocd("applications", &key.namespace).join(&key.name), guarded).await;
        match settled.map_err(|error| error.on_hub(format_args!("read or update {key}")))? {
            Some(object) if !is_ours(&object) => Ok(Err(NotOwned)),
            found => {
                found.as_ref().inspect(|_| self.watch_delegates(&key.namespace));
                Ok(Ok(found))
            }
        }
    }
}

/// The Argo CD Application exists, but is not marked as belonging to this Unmoor Application.
struct NotOwned;

//! Writes to Unmoor's own resources. Each update and deletion names a UID, so it cannot hit a new resource with the
//! same name. Edits also name a resourceVersion, and are retried after a conflict.

use std::sync::Arc;

use kube::core::object::HasStatus;
use serde::Serialize;
use serde_json::{Value, json};
use unmoor_model::{
    Problem, Reason,
    api::{
        Stored,
        cause::{self, CAUSE_ANNOTATION},
    },
};

use crate::{Api, Error, Patch, Path, Store};

/// How many conflicts in a row a write accepts before it fails and is left to a later reconcile. The limit matters when
/// another client patches the resource in a loop.
pub(crate) const CONFLICT_TRIES: usize = 50;

fn path_of<K: Stored>(object: &K) -> Path {
    Path::of::<K>(object.namespace()).join(object.name())
}

/// This value for `managedFields` makes the server stop tracking field owners, which is much of the cost of a write.
fn untracked_fields() -> Value {
    json!([{}])
}

/// The body of a request that writes the whole of `object`.
fn body_of<K: Stored>(object: &K) -> Value {
    let mut body = json!(object);
    for (name, value) in object.implied_labels().into_iter().flatten() {
        body["metadata"]["labels"][name] = value.into();
    }
    body
}

fn failed<K: Stored>(verb: &str, object: &K, error: &Error) -> Problem {
    error.on_hub(format_args!("{verb} {} {}/{}", K::kind(&()), object.namespace(), object.name()))
}

impl<K: Stored> Store<K> {
    /// Creates a resource. If one with that name already exists, returns the existing resource unchanged.
    pub async fn create(&self, object: &K) -> Result<Arc<K>, Problem> {
        match self.api.create(&Path::of::<K>(object.namespace()), &body_of(object)).await {
            Ok(created) => self.cache.store_reply(created, Some(&self.subscriber)),
            Err(error) if error.is_conflict() => {
                self.fetch(object.namespace(), object.name()).await?.ok_or_else(|| failed("create", object, &error))
            }
            Err(error) => Err(failed("create", object, &error)),
        }
    }

    /// Applies `edit` and writes the result, if it differs. After a conflict, `edit` is called again on the newer
    /// version. Returns `None` if the resource is gone.
    pub async fn edit(
        &self,
        current: &Arc<K>,
        edit: impl Fn(&mut K) -> Result<(), Problem>,
    ) -> Result<Option<Arc<K>>, Problem>
    where
        K: PartialEq,
    {
        self.try_edit(current, edit).await
    }

    /// Works as [`Self::edit`] does, for an edit that fails with an error type of its own.
    pub async fn try_edit<E: From<Problem>>(
        &self,
        current: &Arc<K>,
        edit: impl Fn(&mut K) -> Result<(), E>,
    ) -> Result<Option<Arc<K>>, E>
    where
        K: PartialEq,
    {
        let body = |current: &K| {
            let mut edited = current.clone();
            edit(&mut edited)?;
            let mut body = (edited != *current).then(|| body_of(&edited));
            // Nobody needs the field owners of a kind that only Unmoor writes.
            body.iter_mut()
                .filter(|_| K::HAS_ONE_WRITER)
                .for_each(|body| body["metadata"]["managedFields"] = untracked_fields());
            Ok(body)
        };
        self.compare_and_swap(&self.api, current, None, body).await
    }

    /// Merges the result of `patch` into the metadata, using the client `api`. After a conflict, `patch` is called
    /// again on the newer version. Returns `None` if the resource is gone.
    pub async fn edit_metadata(
        &self,
        api: &Api,
        current: &Arc<K>,
        patch: impl Fn(&K) -> Option<Value>,
    ) -> Result<Option<Arc<K>>, Problem> {
        self.merge(api, current, |current| Some(json!({"metadata": patch(current)?}))).await
    }

    /// Like [`edit_metadata`](Self::edit_metadata), for a merge patch of any part of the resource.
    pub async fn merge(
        &self,
        api: &Api,
        current: &Arc<K>,
        patch: impl Fn(&K) -> Option<Value>,
    ) -> Result<Option<Arc<K>>, Problem> {
        let body = |current: &K| {
            Ok(patch(current).map(|mut patch| {
                patch["metadata"]["uid"] = json!(current.meta().uid);
                patch["metadata"]["resourceVersion"] = json!(current.meta().resource_version);
                patch
            }))
        };
        self.compare_and_swap(api, current, Some(Patch::Merge), body).await
    }

    /// Adds a finalizer, unless the resource already has it or is being deleted.
    pub async fn add_finalizer(&self, current: &Arc<K>, finalizer: &str) -> Result<Option<Arc<K>>, Problem> {
        self.edit_metadata(&self.api, current, |object| {
            let finalizers = object.meta().finalizers.iter().flatten().map(String::as_str).chain([finalizer]);
            let is_due = !object.has_finalizer(finalizer) && !object.is_terminating();
            is_due.then(|| json!({"finalizers": finalizers.collect::<Vec<_>>()}))
        })
        .await
    }

    /// Removes the finalizers for which `goes` returns true, and keeps all others.
    pub async fn remove_finalizers(
        &self,
        api: &Api,
        current: &Arc<K>,
        goes: impl Fn(&K, &str) -> bool,
    ) -> Result<Option<Arc<K>>, Problem> {
        self.edit_metadata(api, current, |object| {
            let (going, staying): (Vec<_>, Vec<_>) =
                object.meta().finalizers.iter().flatten().partition(|name| goes(object, name));
            let mut patch = json!({"finalizers": staying});
            // This patch deletes the resource, so nobody needs its field owners any more.
            if staying.is_empty() && object.is_terminating() {
                patch["managedFields"] = untracked_fields();
            }
            (!going.is_empty()).then_some(patch)
        })
        .await
    }

    /// Replaces the status that `base` has, and returns the result, or `None` if the resource is gone.
    ///
    /// A new status carries parts of the old one forward. So this fails if the hub has another status than `base`,
    /// which happens when the cache is behind. A change to any other part of the resource does not make it fail.
    pub async fn set_status(&self, base: &K, status: &K::Status) -> Result<Option<Arc<K>>, Problem>
    where
        K: HasStatus<Status: PartialEq + Serialize + Sync>,
    {
        let is_same_resource = |object: &Arc<K>| object.meta().uid == base.meta().uid;
        let cached = self.get(base.namespace(), base.name()).filter(is_same_resource);
        let newest = cached.as_deref().filter(|cached| cached.status() == base.status()).unwrap_or(base);
        let mut reply = self.patch_status(base, newest.meta().resource_version.as_deref(), status).await;
        if reply.as_ref().is_err_and(Error::is_conflict) {
            let Some(live) = self.fetch(base.namespace(), base.name()).await?.filter(is_same_resource) else {
                return Ok(None);
            };
            if live.status() != base.status() {
                let (kind, namespace, name) = (K::kind(&()), base.namespace(), base.name());
                let why = format!("the status of {kind} {namespace}/{name} has changed since Unmoor read it");
                return Err(Reason::HubUnavailable.because(why));
            }
            // The second write has no resourceVersion, because a client that patches the resource in a loop could
            // otherwise block the status for ever. Only the replica that owns the resource writes its status.
            reply = self.patch_status(base, None, status).await;
        }
        match reply {
            Ok(written) => self.cache.store_reply(written, None).map(Some),
            Err(error) if error.says_gone(&path_of(base)) => Ok(None),
            Err(error) => Err(failed("write the status of", base, &error)),
        }
    }

    async fn patch_status(
        &self,
        object: &K,
        resource_version: Option<&str>,
        status: &(impl Serialize + Sync),
    ) -> Result<Value, Error> {
        let mut patch = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": object.meta().uid}),
            json!({"op": "add", "path": "/status", "value": status}),
        ];
        // A `test` would fail with 422, as an invalid status does. A replaced resourceVersion fails with 409.
        patch.extend(
            resource_version.map(|it| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": it})),
        );
        self.api.patch(&path_of(object).join("status"), Patch::Json, &Value::Array(patch)).await
    }

    /// Records in an annotation why a resource is about to be deleted. The events of the deletions that follow from it
    /// name this cause.
    pub async fn note_deletion_cause(&self, current: &Arc<K>, cause: &str) -> Result<Option<Arc<K>>, Problem> {
        let note = cause::note(&current.uid(), cause, jiff::Timestamp::now());
        let annotate =
            |object: &K| (!object.is_terminating()).then(|| json!({"annotations": {CAUSE_ANNOTATION: note}}));
        self.edit_metadata(&self.api, current, annotate).await
    }

    /// Deletes the resource with this UID, even if it has changed since it was read.
    pub async fn delete(&self, current: &K) -> Result<(), Problem> {
        self.delete_at(current, None).await.map(drop)
    }

    /// Deletes the resource only if it is unchanged since it was read. Returns false if it has changed or is gone.
    pub async fn delete_unchanged(&self, current: &K) -> Result<bool, Problem> {
        self.delete_at(current, current.meta().resource_version.as_deref()).await
    }

    async fn delete_at(&self, current: &K, resource_version: Option<&str>) -> Result<bool, Problem> {
        match self.api.delete(&path_of(current), &current.uid(), resource_version).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_conflict() || error.says_gone(&path_of(current)) => Ok(false),
            Err(error) => Err(failed("delete", current, &error)),
        }
    }

    async fn compare_and_swap<E: From<Problem>>(
        &self,
        api: &Api,
        first: &Arc<K>,
        patch: Option<Patch>,
        body: impl Fn(&K) -> Result<Option<Value>, E>,
    ) -> Result<Option<Arc<K>>, E> {
        let mut current = first.clone();
        for _ in 0..CONFLICT_TRIES {
            let Some(body) = body(&current)? else { return Ok(Some(current)) };
            let path = path_of(&*current);
            let replacing = self.cache.replacing(&current, &self.subscriber);
            let reply = match patch {
                Some(patch) => api.patch(&path, patch, &body).await,
                None => api.replace(&path, &body).await,
            };
            drop(replacing);
            let error = match reply {
                Ok(written) => return Ok(self.written(written, &current)?),
                Err(error) if matches!(error.code(), Some(404 | 409 | 422)) => error,
                Err(error) => return Err(failed("write", &*current, &error).into()),
            };
            match self.fetch(first.namespace(), first.name()).await? {
                Some(newer) if newer.meta().uid != first.meta().uid => return Ok(None),
                Some(newer) if newer.meta().resource_version != current.meta().resource_version => {
                    self.subscriber.report_conflict(&current, &newer);
                    current = newer;
                }
                Some(_) => return Err(failed("write", &*current, &error).into()),
                None => return Ok(None),
            }
        }
        let name = first.name();
        Err(Reason::HubUnavailable
            .because(format!(
                "cannot write {} {name} on the hub, because another client keeps changing it",
                K::kind(&())
            ))
            .into())
    }

    /// Updates the cache after a write. Removing the last finalizer deletes the resource, but the reply still shows it
    /// and has no new resourceVersion. In that case this removes it from the cache and returns `None`.
    fn written(&self, reply: Value, before: &Arc<K>) -> Result<Option<Arc<K>>, Problem> {
        let after = self.cache.store_reply(reply, Some(&self.subscriber))?;
        let is_last =
            |object: &K| object.is_terminating() && object.meta().finalizers.as_ref().is_none_or(Vec::is_empty);
        if is_last(&after) {
            self.cache.remove(before);
            return Ok(None);
        }
        Ok(Some(after))
    }
}

//! Writes to our own kinds. Each names the UID that it means, and none overwrites a change that it has not seen.

use std::sync::Arc;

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

/// Someone who patches without pause can win this many times in a row before the write is left to a later pass.
pub(crate) const CONFLICT_TRIES: usize = 50;

fn path_of<K: Stored>(object: &K) -> Path {
    Path::of::<K>(object.namespace()).join(object.name())
}

fn failed<K: Stored>(verb: &str, object: &K, error: &Error) -> Problem {
    error.on_hub(format_args!("{verb} {} {}/{}", K::kind(&()), object.namespace(), object.name()))
}

impl<K: Stored> Store<K> {
    /// Returns the existing resource if there is one.
    pub async fn create(&self, object: &K) -> Result<Arc<K>, Problem> {
        match self.api.create(&Path::of::<K>(object.namespace()), &json!(object)).await {
            Ok(created) => self.learned(created, true),
            Err(error) if error.is_conflict() => {
                self.fetch(object.namespace(), object.name()).await?.ok_or_else(|| failed("create", object, &error))
            }
            Err(error) => Err(failed("create", object, &error)),
        }
    }

    /// Writes the edited resource, if it differs. On a conflict `edit` decides afresh. `None` if the resource is gone.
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
            let mut body = (edited != *current).then(|| json!(edited));
            // This makes the server stop tracking who owns which field, which is much of the cost of a write.
            body.iter_mut().filter(|_| K::IS_OURS_ALONE).for_each(|it| it["metadata"]["managedFields"] = json!([{}]));
            Ok(body)
        };
        self.compare_and_swap(&self.api, current, None, body).await
    }

    /// Merges what `patch` returns into the metadata, through `api`. On a conflict it decides afresh.
    pub async fn edit_metadata(
        &self,
        api: &Api,
        current: &Arc<K>,
        patch: impl Fn(&K) -> Option<Value>,
    ) -> Result<Option<Arc<K>>, Problem> {
        self.merge(api, current, |current| Some(json!({"metadata": patch(current)?}))).await
    }

    /// The same for a patch of any part of the resource.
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

    /// Adds one finalizer, unless it is too late for that.
    pub async fn add_finalizer(&self, current: &Arc<K>, finalizer: &str) -> Result<Option<Arc<K>>, Problem> {
        self.edit_metadata(&self.api, current, |it| {
            let finalizers = it.meta().finalizers.iter().flatten().map(String::as_str).chain([finalizer]);
            let is_due = !it.has_finalizer(finalizer) && !it.is_terminating();
            is_due.then(|| json!({"finalizers": finalizers.collect::<Vec<_>>()}))
        })
        .await
    }

    /// Removes the finalizers that `goes` picks, and no other.
    pub async fn remove_finalizers(
        &self,
        api: &Api,
        current: &Arc<K>,
        goes: impl Fn(&K, &str) -> bool,
    ) -> Result<Option<Arc<K>>, Problem> {
        self.edit_metadata(api, current, |it| {
            let (going, staying): (Vec<_>, Vec<_>) =
                it.meta().finalizers.iter().flatten().partition(|name| goes(it, name));
            (!going.is_empty()).then(|| json!({"finalizers": staying}))
        })
        .await
    }

    /// The status has one writer, so it needs no resourceVersion. The UID keeps it off a successor.
    pub async fn set_status(&self, current: &K, status: &(impl Serialize + Sync)) -> Result<(), Problem> {
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": current.meta().uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        match self.api.patch(&path_of(current).join("status"), Patch::Json, &patch).await {
            Ok(written) => self.learned(written, false).map(drop),
            Err(error) if error.says_gone(&path_of(current)) => Ok(()),
            Err(error) => Err(failed("write the status of", current, &error)),
        }
    }

    /// Notes why a resource is about to be deleted, for the events of all that goes with it.
    pub async fn note_deletion_cause(&self, current: &Arc<K>, cause: &str) -> Result<Option<Arc<K>>, Problem> {
        let note = cause::note(&current.uid(), cause, jiff::Timestamp::now());
        let annotate = |it: &K| (!it.is_terminating()).then(|| json!({"annotations": {CAUSE_ANNOTATION: note}}));
        self.edit_metadata(&self.api, current, annotate).await
    }

    /// Deletes this incarnation, whatever has become of it.
    pub async fn delete(&self, current: &K) -> Result<(), Problem> {
        self.delete_at(current, None).await.map(drop)
    }

    /// Returns false, and deletes nothing, if it has changed since it was read.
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
        let (path, mut current) = (path_of(&**first), first.clone());
        for _ in 0..CONFLICT_TRIES {
            let Some(body) = body(&current)? else { return Ok(Some(current)) };
            let replacing = self.replacing(&current);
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
                    self.overtaken(&current, &newer);
                    current = newer;
                }
                Some(_) => return Err(failed("write", &*current, &error).into()),
                None => return Ok(None),
            }
        }
        let name = first.name();
        Err(Reason::HubUnavailable
            .because(format!("{} {name} keeps changing, and could not be written", K::kind(&())))
            .into())
    }

    /// The write that removes the last finalizer deletes the resource, and is answered with no new version.
    fn written(&self, reply: Value, before: &Arc<K>) -> Result<Option<Arc<K>>, Problem> {
        let after = self.learned(reply, true)?;
        let is_last = |it: &K| it.is_terminating() && it.meta().finalizers.as_ref().is_none_or(Vec::is_empty);
        if is_last(&after) {
            self.vanished(before);
            return Ok(None);
        }
        Ok(Some(after))
    }
}

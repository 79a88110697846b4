//! Server-side apply, stage by stage. Every entry is on record before its object is sent.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use unmoor_kube::{
    Api, Error, Path, Target, View, WRITES_AHEAD,
    apply::{Apply, Mode},
};
use unmoor_model::{
    GroupKind, ObjectKey, Problem,
    api::{ApplicationSpec, Health, InventorySpec, Origin},
    base::kinds::{GROUP, NAMESPACE},
    inventory::{Applied, Change, Difference, Existing, Written},
    object::{
        marks::Owner,
        metadata::{Live, Observed},
    },
    render::manifest::{Manifest, Stage},
    sync::{
        apply::{ThreeWayMerge, is_about_immutability},
        ownership::OwnershipContext,
        recreate,
    },
};

use super::SyncEngine;

/// How long a CRD that was just applied may take to be served.
const ESTABLISHING: Duration = Duration::from_secs(10);
const CONFLICT_TRIES: usize = 10;

pub struct Applier<'a> {
    pub target: &'a Target,
    /// For every write: the target, as the Project's account.
    pub writer: Api,
    pub spec: &'a ApplicationSpec,
    control_namespace: &'a str,
    ownership_context: OwnershipContext<'a>,
    epochs: HashMap<&'a ObjectKey, u32>,
    /// The namespace to create if it is missing.
    namespace: Option<&'a str>,
    may_create_namespace: Result<(), Problem>,
    /// The manifests of the last sync, for the objects that someone has edited since.
    previous: &'a [Manifest],
}

impl<'a> Applier<'a> {
    pub fn new(
        engine: &'a SyncEngine,
        spec: &'a ApplicationSpec,
        target: &'a Target,
        inventory: &'a InventorySpec,
    ) -> Self {
        let namespace = spec.destination.namespace.as_str();
        Self {
            target,
            previous: &[],
            writer: target.api.acting_as(&inventory.account),
            spec,
            control_namespace: &engine.runtime.hub.namespace,
            may_create_namespace: engine.projects.rules(&inventory.project).and_then(|rules| {
                rules.allow_object(&Default::default(), &GroupKind::from(NAMESPACE).named("", namespace))
            }),
            ownership_context: engine.ownership_context(spec, inventory),
            epochs: inventory.entries.iter().map(|entry| (&entry.key, entry.epoch)).collect(),
            namespace: (spec.sync_policy.creates_namespace() && !namespace.is_empty()).then_some(namespace),
        }
    }

    pub fn remembering(self, previous: &'a [Manifest]) -> Self {
        Self { previous, ..self }
    }

    /// Fails if these objects need a namespace that is missing, and that the Project does not let the sync create.
    pub async fn check_namespace(&self, keys: &[&ObjectKey]) -> Result<(), Problem> {
        let (Some(name), Err(refusal)) = (self.namespace, &self.may_create_namespace) else { return Ok(()) };
        if !keys.iter().any(|key| key.namespace == name) {
            return Ok(());
        }
        match self.target.api.get(&Path::namespaces().join(name), View::Metadata).await {
            Ok(None) => Err(refusal.reason.because(format!("CreateNamespace=true cannot be honoured: {refusal}"))),
            // The apply reports a failed read.
            _ => Ok(()),
        }
    }

    /// Applies `body`, or predicts its effect. `live` is the object at the manifest's API version.
    pub async fn write(
        &self,
        path: &Path,
        key: &ObjectKey,
        body: &Value,
        live: Option<&Value>,
        mode: Mode,
    ) -> Result<Value, Error> {
        let previous = self.previous.iter().find(|manifest| manifest.key == *key);
        let previous = &previous.map(Manifest::body).unwrap_or_default();
        Box::pin(Apply { path, body, live, previous, mode }.send(&self.writer)).await
    }

    /// A failure lets the rest of its wave go on, and stops the later ones.
    pub async fn apply<'m>(
        mut self,
        due: &[Change<'m>],
        seen: &BTreeMap<ObjectKey, Observed<Value>>,
    ) -> Vec<(&'m Manifest, Applied)> {
        let (mut results, mut failed_wave) = (Vec::new(), None);
        for stage in due.chunk_by(|a, b| a.manifest.stage() == b.manifest.stage()) {
            let wave = match stage[0].manifest.stage() {
                Stage::Containers => None,
                Stage::Wave(wave, ..) => Some(wave),
            };
            let verdict =
                match self.namespace.take_if(|it| stage.iter().any(|change| change.manifest.key.namespace == **it)) {
                    _ if failed_wave.is_some_and(|failed| failed != wave) => Some(Applied::NotSent),
                    Some(name) => self.create_namespace(name).await.err(),
                    None => None,
                };
            let (applier, verdict, began) = (&self, &verdict, Instant::now());
            let apply = |index: usize| async move {
                let change @ Change { manifest, .. } = &stage[index];
                let live = seen.get(&manifest.key).and_then(Observed::present);
                match verdict {
                    Some(verdict) => (*manifest, verdict.clone()),
                    None => (*manifest, applier.apply_one(change, live, began).await),
                }
            };
            let mut applies = stream::iter(0..stage.len()).map(apply).buffered(WRITES_AHEAD);
            while let Some((manifest, applied)) = applies.next().await {
                if !matches!(applied, Applied::Done(_) | Applied::Theirs(_) | Applied::NotSent) {
                    failed_wave.get_or_insert(wave);
                }
                results.push((manifest, applied));
            }
        }
        results
    }

    /// The namespace gets no marks and no entry, so it is never deleted.
    async fn create_namespace(&self, name: &str) -> Result<(), Applied> {
        let failed = |error| unsent(&error, format!("cannot create its namespace: {error}"));
        if self.target.api.get(&Path::namespaces().join(name), View::Metadata).await.map_err(failed)?.is_some() {
            return Ok(());
        }
        self.may_create_namespace.clone().map_err(|problem| Applied::Refused(problem.message))?;
        match self.writer.create(&Path::namespaces(), &json!({"metadata": {"name": name}})).await {
            Err(error) if !error.is_conflict() => Err(failed(error)),
            _ => Ok(()),
        }
    }

    async fn apply_one(&self, change: &Change<'_>, live: Option<&Value>, stage_began: Instant) -> Applied {
        let (manifest, mut difference) = (change.manifest, change.difference.clone());
        let path = match self.path(manifest, stage_began).await {
            Ok(path) => path,
            Err(applied) => return applied,
        };
        let mut live = live.map(Cow::Borrowed);
        for _ in 0..CONFLICT_TRIES {
            let existing = match difference {
                Difference::Absent => None,
                Difference::Outdated(existing) => Some(existing),
                Difference::Theirs(owner) => return Applied::Theirs(owner),
                Difference::Blocked(why) => return Applied::Deferred(why),
            };
            match self.send(&path, manifest, existing.clone(), live.as_deref()).await {
                Ok(done) => return done,
                Err(error) if error.is_conflict() => {}
                Err(error) if self.needs_new_object(manifest, live.as_deref(), &error).await => {
                    let refuse = |hint: String| Applied::Refused(format!("{error}; {hint}"));
                    return self
                        .may_recreate(change, existing, live.as_deref())
                        .await
                        .map_or_else(refuse, |()| Applied::NeedsRecreate);
                }
                Err(error) => return self.failure(error).await,
            }
            let found = self.target.read(&manifest.key, View::Whole).await;
            live = found.present().cloned().map(Cow::Owned);
            difference = match found.metadata() {
                Observed::Present(live) => self.ownership_context.difference(&manifest.key, &live),
                // The record still has the UID of the one that went, and must lose it before another is made.
                Observed::Gone if change.difference != Difference::Absent => {
                    Difference::Blocked("it has just been deleted".into())
                }
                Observed::Gone => Difference::Absent,
                Observed::Unknown(why) => Difference::Blocked(format!("it exists, and cannot be read: {why}")),
            };
        }
        Applied::Deferred("it keeps changing".into())
    }

    /// Whether the refusal is about changing the object, and not about what the object would then hold.
    async fn needs_new_object(&self, manifest: &Manifest, live: Option<&Value>, error: &Error) -> bool {
        if error.code() != Some(422) {
            return false;
        }
        if is_about_immutability(&error.to_string()) {
            return true;
        }
        // A custom resource words immutability as it likes. It is that if the very same object could be created.
        let Some(live) = live.filter(|_| manifest.recreates && error.causes().next().is_some()) else { return false };
        let merge = ThreeWayMerge { live, wanted: &manifest.body(), previous: &Value::Null, causes: &[] };
        self.could_create(manifest, &merge.as_new_object()).await.is_ok()
    }

    /// A dry run of creating `body`, which has the name of an object that exists.
    async fn could_create(&self, manifest: &Manifest, body: &Value) -> Result<(), String> {
        let served = self.target.served(&manifest.key.group_kind(), Some(&manifest.version)).await.ok().flatten();
        let served = served.ok_or("its kind cannot be looked up")?;
        // The server validates before it finds the name taken. A Service's ports and addresses are taken too.
        match self.writer.dry_run_create(&Path::of_kind(&served, &manifest.key.namespace), body).await {
            Err(error) if !error.is_conflict() && !error.to_string().contains("already allocated") => {
                Err(format!("a new one would be refused too: {error}"))
            }
            _ => Ok(()),
        }
    }

    /// Whether an object may be deleted to change an immutable field, or else what a person can do.
    async fn may_recreate(
        &self,
        change: &Change<'_>,
        existing: Option<Existing>,
        live: Option<&Value>,
    ) -> Result<(), String> {
        let live = live.and_then(Live::of);
        recreate::check(change, existing.as_ref().zip(live.as_ref()), self.control_namespace)?;
        let created = self.could_create(change.manifest, &change.manifest.body()).await;
        created.map_err(|why| format!("it is not recreated, since {why}"))
    }

    async fn send(
        &self,
        path: &Path,
        manifest: &Manifest,
        existing: Option<Existing>,
        live: Option<&Value>,
    ) -> Result<Applied, Error> {
        let (mut body, mut is_as_in_git) = (manifest.body(), true);
        if let Some(live) = live {
            // A tenant could otherwise keep a child's live Project, after its manifest has passed the rules.
            let is_order = self.ownership_context.is_tenant && manifest.key.group == GROUP;
            self.keep_exempt(
                &manifest.key,
                live,
                &mut body,
                self.spec.sync_policy.respects_ignored_fields() && !is_order,
            )
            .await?;
            is_as_in_git = body == manifest.body();
        }
        let live = match live.filter(|_| existing.is_some()) {
            // The object was read at the preferred version, whose fields may not be the manifest's.
            Some(live) if live["apiVersion"] != body["apiVersion"] => {
                let converted = self.target.api.get(path, View::Whole).await?;
                converted.filter(|converted| converted["metadata"]["uid"] == live["metadata"]["uid"]).map(Cow::Owned)
            }
            live => live.map(Cow::Borrowed),
        };
        let written = self.address(&manifest.key, existing, &mut body);
        let applied = self.write(path, &manifest.key, &body, live.as_deref(), Mode::Store).await?;
        let Some(Live { uid, fields, .. }) = Live::of(&applied) else {
            return Ok(Applied::Unanswered("the reply is not an object".into()));
        };
        // No fingerprint vouches for a value that is not Git's, since its exemption may end.
        let fields = if is_as_in_git { fields } else { String::new() };
        let generation = applied["metadata"]["generation"].as_i64().unwrap_or_default();
        Ok(Applied::Done(Written {
            uid,
            fields,
            generation,
            health: Health::of(&manifest.key.group_kind(), &applied),
            ..written
        }))
    }

    /// Adds our marks and the preconditions. Returns the origin and epoch that the marks carry.
    pub fn address(&self, key: &ObjectKey, existing: Option<Existing>, body: &mut Value) -> Written {
        let recorded = self.epochs.get(key).copied().unwrap_or(0);
        let (origin, epoch) =
            existing.as_ref().map_or((Origin::Created, recorded), |it| (it.origin, recorded.max(it.epoch)));
        let (installation, application) =
            (self.ownership_context.installation.clone(), self.ownership_context.application.clone());
        Owner { installation, application, origin, epoch, object: key.clone() }.stamp(body);
        match existing {
            // No object has this version, so the apply can only create. "Created" is then true without a read.
            None => body["metadata"]["resourceVersion"] = json!("1"),
            Some(existing) => {
                body["metadata"]["uid"] = json!(existing.uid);
                existing.resource_version.inspect(|version| body["metadata"]["resourceVersion"] = json!(version));
            }
        }
        Written { origin, epoch, ..Written::default() }
    }

    async fn failure(&self, error: Error) -> Applied {
        // The kind may have gone since discovery last ran, and the next render should say so.
        if error.code() == Some(404) {
            let _ = self.target.current_catalog().await;
        }
        if error.is_refusal() { unsent(&error, error.to_string()) } else { Applied::Unanswered(error.to_string()) }
    }

    async fn path(&self, manifest: &Manifest, began: Instant) -> Result<Path, Applied> {
        let kind = manifest.key.group_kind();
        loop {
            match self
                .target
                .served(&kind, Some(&manifest.version))
                .await
                .map_err(|error| Applied::Deferred(error.to_string()))?
            {
                Some(served) => return Ok(Path::of_object(&served, &manifest.key)),
                None if began.elapsed() < ESTABLISHING => sleep(Duration::from_millis(100)).await,
                None => {
                    return Err(Applied::Refused(format!("the cluster does not serve {kind} {}", manifest.version)));
                }
            }
        }
    }
}

/// For an object that was not written. Throttling and lapsed credentials say nothing about its manifest.
fn unsent(error: &Error, why: String) -> Applied {
    if error.is_refusal() && !matches!(error.code(), Some(401 | 429)) {
        Applied::Refused(why)
    } else {
        Applied::Deferred(why)
    }
}

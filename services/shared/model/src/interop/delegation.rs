//! Delegates an Application to Argo CD. This module builds the Argo CD Application that does the work, called the
//! delegate, and translates the delegate's status.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{ARGOCD_API, ARGOCD_APPLICATION, RESOURCES_FINALIZER};
use crate::{
    AppRef, GroupKind, InstallationId, ObjectKey, Problem, Reason,
    api::{
        Application, DeletionAction, Health, HealthState, REVISION_SEPARATOR, SYNC_ANNOTATION, SyncRequest, SyncState,
        SyncStatus, is_argocd_finalizer,
    },
    base::{
        ids::digest,
        json::{items, text},
        text::clipped,
        url::without_credentials,
    },
    object::metadata::Live,
};

/// A label on the delegate that holds the installation's ID.
pub const DELEGATE_LABEL: &str = "unmoor.dev/delegate-of";
/// An annotation on the delegate that holds its [`mark`]. Unmoor never changes an Argo CD Application without it.
pub const MARK_ANNOTATION: &str = "unmoor.dev/delegate-for";
const CHECKSUM_ANNOTATION: &str = "unmoor.dev/checksum";
/// The annotation that makes Argo CD stop reconciling an Application.
pub const PAUSE_ANNOTATION: &str = "argocd.argoproj.io/skip-reconcile";

/// Returns the value of [`MARK_ANNOTATION`]. It includes the delegate's own name, so that a copy of the delegate is not
/// mistaken for the original.
pub fn mark(installation: &InstallationId, ours: &AppRef, theirs: &ObjectKey) -> String {
    format!("{ours} {installation} {}/{}", theirs.namespace, theirs.name)
}

/// Returns the Unmoor Application that a delegate's mark names.
pub fn marked_for(live: &Live) -> Option<AppRef> {
    let (namespace, name) = live.annotation(MARK_ANNOTATION)?.split(' ').next()?.split_once('/')?;
    Some(AppRef::new(namespace, name))
}

/// Returns the key of an Application's delegate. The name is short enough to be the name of a Helm release.
pub fn key_for(installation: &InstallationId, ours: &AppRef, namespace: &str) -> ObjectKey {
    let stem = crate::base::text::normalized(&ours.name.replace('.', "-").chars().take(30).collect::<String>());
    let name = format!("{stem}-{}", digest(&[&installation.0, &ours.namespace, &ours.name], 6));
    GroupKind::from(ARGOCD_APPLICATION).named(namespace, &name)
}

/// The data from which a delegate is built.
pub struct DelegateTemplate<'a> {
    pub application: &'a Application,
    pub installation: &'a InstallationId,
    pub key: &'a ObjectKey,
    pub project: &'a str,
    pub cluster: &'a str,
    /// The revision that was checked against the Project's rules, if a check was needed. The delegate is pinned to it.
    pub checked: Option<&'a str>,
    /// Whether the Application is suspended or waits for its dependencies. The delegate then has no automated sync.
    pub is_held: bool,
}

impl DelegateTemplate<'_> {
    /// Returns the fields of the delegate that Unmoor manages.
    pub fn wanted(&self) -> Value {
        let (metadata, mut own) = (&self.application.metadata, self.application.spec.clone());
        own.sync_policy.automated.take_if(|_| self.is_held);
        let sources = if own.sources.is_empty() { std::slice::from_mut(&mut own.source) } else { &mut own.sources };
        for (source, revision) in
            sources.iter_mut().zip(self.checked.iter().flat_map(|it| it.split(REVISION_SEPARATOR)))
        {
            revision.clone_into(&mut source.target_revision);
        }
        let mut spec = json!(own);
        let shared = ["source", "sources", "syncPolicy", "ignoreDifferences", "revisionHistoryLimit", "info"];
        spec.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| shared.contains(&name.as_str())));
        spec["project"] = json!(self.project);
        spec["destination"] = json!({"name": self.cluster, "namespace": own.destination.namespace});
        // These labels and annotations are not copied, because the tool that set them would treat the delegate as its
        // own.
        const MARKS: [&str; 7] = [
            "unmoor.dev/",
            "kubectl.kubernetes.io/",
            "helm.sh/",
            "meta.helm.sh/",
            "app.kubernetes.io/instance",
            "argocd.argoproj.io/instance",
            super::TRACKING_ANNOTATION,
        ];
        let [mut labels, mut annotations] = [&metadata.labels, &metadata.annotations].map(|all| {
            let mut all = all.clone().unwrap_or_default();
            all.retain(|name, _| !MARKS.iter().any(|mark| name.starts_with(mark)) && name != REFRESH);
            all
        });
        let checksum = digest(&[&json!([spec, labels, annotations]).to_string()], 8);
        labels.insert(DELEGATE_LABEL.into(), self.installation.0.clone());
        annotations.insert(MARK_ANNOTATION.into(), mark(self.installation, &self.application.reference(), self.key));
        annotations.insert(CHECKSUM_ANNOTATION.into(), checksum);
        let metadata = json!({"name": self.key.name, "labels": labels, "annotations": annotations});
        json!({"apiVersion": ARGOCD_API, "kind": "Application", "metadata": metadata, "spec": spec})
    }
}

/// The annotation that asks Argo CD to refresh an Application.
pub const REFRESH: &str = "argocd.argoproj.io/refresh";

/// Returns the patch that makes Argo CD reconcile the delegate again, after a take-over was started and then cancelled.
pub fn resume() -> Value {
    json!({"metadata": {"annotations": {PAUSE_ANNOTATION: null}}})
}

/// Returns the patch that asks Argo CD for a refresh.
pub fn refresh() -> Value {
    json!({"metadata": {"annotations": {REFRESH: "normal"}}})
}

/// Whether `live` has every field of `wanted`, with the same value. Argo CD drops fields that are empty, false or zero,
/// so their absence is not a difference.
pub fn has_all_of(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| has_all_of(&live[name], wanted)),
        Value::Array(all) => {
            items(live).count() == all.len() && items(live).zip(all).all(|(live, it)| has_all_of(live, it))
        }
        wanted => live == wanted || (live.is_null() && (*wanted == "" || *wanted == false || *wanted == 0)),
    }
}

/// The state of a sync request in Argo CD.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Argo CD has not been asked yet. This patch starts the sync.
    Due(Value),
    /// Argo CD is running an operation, for this request or another one.
    UnderWay,
    Ended {
        succeeded: bool,
    },
}

/// Reads the state of `request` from the delegate, `theirs`.
pub fn progress(application: &Application, request: &SyncRequest, theirs: &Value) -> Progress {
    let (state, info) = (&theirs["status"]["operationState"], json!({"name": SYNC_ANNOTATION, "value": request.id}));
    if !theirs["operation"].is_null() {
        return Progress::UnderWay;
    }
    if items(&state["operation"]["info"]).any(|it| *it == info) {
        return Progress::Ended { succeeded: state["phase"] == "Succeeded" };
    }
    let mut sync = json!({"prune": request.prune, "syncOptions": application.spec.sync_policy.sync_options, "resources": request.objects});
    match request.revision.split(REVISION_SEPARATOR).collect::<Vec<_>>()[..] {
        [""] => {}
        ref revisions if !application.spec.sources.is_empty() => sync["revisions"] = json!(revisions),
        _ => sync["revision"] = json!(request.revision),
    }
    Progress::Due(json!({"operation": {"sync": sync, "info": [info], "initiatedBy": {"username": "unmoor"}}}))
}

/// Returns the revision in the delegate's sync status. The revisions of several sources are joined.
pub fn revision(theirs: &Value) -> String {
    let sync = &theirs["status"]["sync"];
    Vec::from_iter(items(&sync["revisions"]).chain([&sync["revision"]]).filter_map(Value::as_str))
        .join(REVISION_SEPARATOR)
}

/// Returns the first error among the delegate's conditions, without credentials.
pub fn first_error(theirs: &Value) -> Option<String> {
    let error = items(&theirs["status"]["conditions"]).find(|it| text(&it["type"]).ends_with("Error"))?;
    Some(clipped(&without_credentials(text(&error["message"])), 1024))
}

/// How long after a sync Argo CD's cache of the cluster may still lack what the sync applied.
const CACHE_LAG: SignedDuration = SignedDuration::from_secs(10);

/// Whether the delegate's sync status may describe the cluster as it was before a successful sync. Argo CD compares Git
/// with a cache that a watch fills, so even its first comparison after a sync can report OutOfSync.
fn may_predate_sync(status: &Value, now: Timestamp) -> bool {
    let (last, time) = (&status["operationState"], |field: &Value| text(field).parse::<Timestamp>().ok());
    let Some(finished) = time(&last["finishedAt"]).filter(|_| last["phase"] == "Succeeded") else { return false };
    time(&status["reconciledAt"]) < Some(finished) || now.duration_since(finished) < CACHE_LAG
}

/// Translates the delegate's status into the Application's sync status, its health, and the problem that keeps it from
/// being Ready.
pub fn mirrored(theirs: &Value, now: Timestamp) -> (SyncStatus, Health, Option<Problem>) {
    let (status, spec) = (&theirs["status"], &theirs["spec"]);
    let compared = &status["sync"]["comparedTo"];
    let is_current =
        ["source", "sources"].iter().all(|field| has_all_of(&compared[field], &spec[field]) || spec[field].is_null())
            && has_all_of(&compared["destination"], &spec["destination"]);
    let state = match text(&status["sync"]["status"]) {
        "Synced" if is_current => SyncState::Synced,
        "OutOfSync" if is_current => SyncState::OutOfSync,
        _ => SyncState::Unknown,
    };
    let health = match HealthState::parse(text(&status["health"]["status"])) {
        HealthState::Healthy => HealthState::Healthy.because(""),
        other => other.because(format!("Argo CD reports that the Application is {other}")),
    };
    let last = &status["operationState"];
    let says = |reason: Reason, what: &str| Some(reason.because(format!("Argo CD {what}")));
    let problem = match (first_error(theirs), state) {
        (Some(first_error), _) => says(Reason::EngineFailed, &format!("says: {first_error}")),
        _ if !theirs["operation"].is_null() => says(Reason::Syncing, "is syncing the Application"),
        (_, SyncState::Unknown) => says(Reason::Syncing, "has not compared the Application with Git yet"),
        (_, SyncState::OutOfSync) if ["Failed", "Error"].contains(&text(&last["phase"])) => {
            says(Reason::SyncFailed, &format!("says: {}", clipped(&without_credentials(text(&last["message"])), 1024)))
        }
        (_, SyncState::OutOfSync) if may_predate_sync(status, now) => {
            says(Reason::Syncing, "has synced the Application, but does not report it as Synced yet")
        }
        (_, SyncState::OutOfSync) => says(Reason::OutOfSync, "reports that the Application differs from Git"),
        (_, SyncState::Synced) => health.problem(),
    };
    (SyncStatus { status: state, revision: revision(theirs) }, health, problem)
}

/// Returns the finalizers that the delegate needs so that deleting it carries out `action`. Returns `None` if no change
/// is needed.
pub fn finalizers_for(action: DeletionAction, live: &Live) -> Option<Vec<String>> {
    let mut wanted = live.finalizers.clone();
    let cascades = wanted.iter().any(|it| it.starts_with(RESOURCES_FINALIZER));
    match action {
        DeletionAction::Orphan => wanted.retain(|it| !is_argocd_finalizer(it)),
        DeletionAction::Teardown if !cascades && !live.is_terminating() => wanted.push(RESOURCES_FINALIZER.to_owned()),
        DeletionAction::Teardown => {}
    }
    (wanted != live.finalizers).then_some(wanted)
}

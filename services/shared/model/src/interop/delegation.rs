//! An Application that Argo CD carries out: the Argo CD Application that stands for it, and what that one's status means.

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

/// On Argo CD's, the installation.
pub const DELEGATE_LABEL: &str = "unmoor.dev/delegate-of";
/// On Argo CD's, its [`mark`]. One without it is never touched.
pub const MARK_ANNOTATION: &str = "unmoor.dev/delegate-for";
const CHECKSUM_ANNOTATION: &str = "unmoor.dev/checksum";
pub const PAUSE_ANNOTATION: &str = "argocd.argoproj.io/skip-reconcile";

/// It names Argo CD's Application too, so that a copy gives itself away.
pub fn mark(installation: &InstallationId, ours: &AppRef, theirs: &ObjectKey) -> String {
    format!("{ours} {installation} {}/{}", theirs.namespace, theirs.name)
}

pub fn marked_for(live: &Live) -> Option<AppRef> {
    let (namespace, name) = live.annotation(MARK_ANNOTATION)?.split(' ').next()?.split_once('/')?;
    Some(AppRef::new(namespace, name))
}

/// Short enough for a Helm release.
pub fn key_for(installation: &InstallationId, ours: &AppRef, namespace: &str) -> ObjectKey {
    let stem = crate::base::text::normalized(&ours.name.replace('.', "-").chars().take(30).collect::<String>());
    let name = format!("{stem}-{}", digest(&[&installation.0, &ours.namespace, &ours.name], 6));
    GroupKind::from(ARGOCD_APPLICATION).named(namespace, &name)
}

pub struct DelegateTemplate<'a> {
    pub application: &'a Application,
    pub installation: &'a InstallationId,
    pub key: &'a ObjectKey,
    pub project: &'a str,
    pub cluster: &'a str,
    /// The revision that the Project's rules have passed, if they had to.
    pub checked: Option<&'a str>,
    /// It is suspended, or its dependencies are not ready.
    pub is_held: bool,
}

impl DelegateTemplate<'_> {
    /// Our fields of Argo CD's Application.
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
        // Another tool's marks would have it take Argo CD's Application for its own.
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

pub const REFRESH: &str = "argocd.argoproj.io/refresh";

/// After a take-over that was begun and given up.
pub fn resume() -> Value {
    json!({"metadata": {"annotations": {PAUSE_ANNOTATION: null}}})
}

pub fn refresh() -> Value {
    json!({"metadata": {"annotations": {REFRESH: "normal"}}})
}

/// Argo CD drops fields that say nothing, which is no difference.
pub fn has_all_of(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| has_all_of(&live[name], wanted)),
        Value::Array(all) => {
            items(live).count() == all.len() && items(live).zip(all).all(|(live, it)| has_all_of(live, it))
        }
        wanted => live == wanted || (live.is_null() && (*wanted == "" || *wanted == false || *wanted == 0)),
    }
}

/// How far Argo CD is with a request.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// The patch that asks for it.
    Due(Value),
    UnderWay,
    Ended {
        succeeded: bool,
    },
}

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

pub fn revision(theirs: &Value) -> String {
    let sync = &theirs["status"]["sync"];
    Vec::from_iter(items(&sync["revisions"]).chain([&sync["revision"]]).filter_map(Value::as_str))
        .join(REVISION_SEPARATOR)
}

/// The first error among its conditions.
pub fn complaint(theirs: &Value) -> Option<String> {
    let error = items(&theirs["status"]["conditions"]).find(|it| text(&it["type"]).ends_with("Error"))?;
    Some(clipped(&without_credentials(text(&error["message"])), 1024))
}

/// Its sync and health, and what keeps it from being Ready.
pub fn mirrored(theirs: &Value) -> (SyncStatus, Health, Option<Problem>) {
    let (status, spec) = (&theirs["status"], &theirs["spec"]);
    let compared = &status["sync"]["comparedTo"];
    let is_current = ["source", "sources"].iter().all(|it| has_all_of(&compared[it], &spec[it]) || spec[it].is_null())
        && has_all_of(&compared["destination"], &spec["destination"]);
    let state = match text(&status["sync"]["status"]) {
        "Synced" if is_current => SyncState::Synced,
        "OutOfSync" if is_current => SyncState::OutOfSync,
        _ => SyncState::Unknown,
    };
    let health = match HealthState::parse(text(&status["health"]["status"])) {
        HealthState::Healthy => HealthState::Healthy.because(""),
        other => other.because(format!("Argo CD finds it {other}")),
    };
    let last = &status["operationState"];
    let says = |reason: Reason, what: &str| Some(reason.because(format!("Argo CD {what}")));
    let problem = match (complaint(theirs), state) {
        (Some(complaint), _) => says(Reason::EngineFailed, &format!("says: {complaint}")),
        _ if !theirs["operation"].is_null() => says(Reason::Syncing, "is syncing it"),
        (_, SyncState::Unknown) => says(Reason::Syncing, "has not compared it yet"),
        (_, SyncState::OutOfSync) if ["Failed", "Error"].contains(&text(&last["phase"])) => {
            says(Reason::SyncFailed, &format!("says: {}", clipped(&without_credentials(text(&last["message"])), 1024)))
        }
        (_, SyncState::OutOfSync)
            if last["phase"] == "Succeeded" && text(&status["reconciledAt"]) <= text(&last["finishedAt"]) =>
        {
            says(Reason::Syncing, "has synced it, and not compared it since")
        }
        (_, SyncState::OutOfSync) => says(Reason::OutOfSync, "finds that it differs from Git"),
        (_, SyncState::Synced) => health.problem(),
    };
    (SyncStatus { status: state, revision: revision(theirs) }, health, problem)
}

/// The finalizers that Argo CD's Application must have before it is deleted, unless it has them.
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

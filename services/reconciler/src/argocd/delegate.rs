//! Delegates an Application to Argo CD. This module keeps an Argo CD Application (the delegate) up to date with
//! Unmoor's Application, and copies the delegate's status back.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;
use unmoor_kube::{Patch, Path, Step, View};
use unmoor_model::{
    Interrupt, ObjectKey, Problem, Reason,
    api::{
        self, Application, ArgoCdEngine, DEFAULT_PROJECT, Foreign, NAME_LABEL, OperationStatus, REFRESH_ANNOTATION,
        Stored,
    },
    cluster::lookup::Registration,
    interop::{
        delegation::{self, DelegateTemplate, PAUSE_ANNOTATION, Progress, has_all_of, key_for, mirrored},
        deployed,
    },
    object::metadata::Live,
    sync::gate::{Gate, Work},
};

use super::ArgoCd;
use crate::{record::Record, sync::Findings};

impl ArgoCd {
    pub(crate) async fn delegate(
        &self,
        application: &Arc<Application>,
        engine: &ArgoCdEngine,
        cluster: &Registration,
        record: &mut Record<'_>,
        findings: &mut Findings,
    ) -> Result<(), Interrupt> {
        let (ours, installation) = (application.reference(), &self.runtime.hub.installation);
        let key = key_for(installation, &ours, &engine.namespace);
        self.allow_delegation(record, &key)?;
        // The label is set first, because the render below must use the same Application name as Argo CD will.
        let label = |it: &Application| {
            let has_it = it.metadata.labels.as_ref().and_then(|it| it.get(NAME_LABEL)) == Some(&key.name);
            (!has_it).then(|| json!({"labels": {NAME_LABEL: key.name}}))
        };
        let labelled = self.applications.edit_metadata(&self.runtime.hub.api, application, label).await?;
        let labelled = labelled.filter(|it| it.metadata.generation == application.metadata.generation);
        let application = &labelled.ok_or_else(|| Interrupt::stale("the Application has changed"))?;
        let is_tenant = !self.projects.rules(&application.spec.project)?.administers;
        let checked = match is_tenant {
            true => Some(
                self.engine
                    .desired(application, cluster, record.spec(), None, application.wants_fetch().then(Instant::now))
                    .await?
                    .revision,
            ),
            false => None,
        };
        let find = |name: &_| self.applications.named(name);
        let window =
            self.projects.rules(&application.spec.project)?.windows.closed_for(application, cluster, Timestamp::now());
        let gate_for = |is_manual| {
            let gate = Gate::of(application).within(window.as_ref(), Work { is_manual, has_begun: false });
            gate.unless_pinned(application, None)
                .after_dependencies(application, checked.as_deref().unwrap_or_default(), find)
                .check()
        };
        let (gate, allows_request) = (gate_for(false), gate_for(true).is_ok());
        let (project, checked) = (&self.app_project(application, engine).await?, checked.as_deref());
        let wanted = DelegateTemplate {
            application,
            installation,
            key: &key,
            project,
            cluster: &cluster.name,
            checked,
            is_held: gate.is_err(),
        }
        .wanted();

        // The delegate is written to the Inventory before it is created, so that a deletion cannot miss it.
        let blank = Foreign { deployer: key.clone(), is_delegate: true, ..Foreign::default() };
        let ahead = Foreign {
            objects: record.spec().foreign.iter().flat_map(|it| it.objects.clone()).collect(),
            ..blank.clone()
        };
        if record.spec().delegate().is_none_or(|it| it.deployer != key) {
            record.edit(|spec| spec.foreign = Some(Box::new(ahead.clone()))).await?;
        }

        // The delegate is about to move to another cluster, and Argo CD does not clean up the old one. The old
        // Inventories keep their lists of objects, but no longer control the delegate.
        for old in self.inventories.of(&self.runtime.hub.namespace, &ours) {
            if old.spec.delegate().is_some() && old.spec.cluster.identity != record.spec().cluster.identity {
                self.inventories
                    .edit_spec(&old, |spec| spec.foreign.iter_mut().for_each(|it| it.is_delegate = false))
                    .await?;
            }
        }

        // A tenant's sync request is ignored unless it is for the revision that was checked against the Project's
        // rules.
        let request = application
            .pending_request()
            .filter(|it| it.rollback.is_none() && checked.is_none_or(|checked| it.is_for(checked)));
        let request = request.filter(|_| allows_request);
        let refreshes = findings.status.observed_refresh.as_deref() != application.annotation(REFRESH_ANNOTATION);
        let decide = |found: Option<(&Value, &Live)>| match found {
            Some((_, live)) if live.is_terminating() => Step::Nothing,
            Some((_, live))
                if live.annotation(PAUSE_ANNOTATION).is_some()
                    && application.annotation(PAUSE_ANNOTATION).is_none() =>
            {
                Step::Write(Patch::Merge, delegation::resume())
            }
            Some((theirs, live)) if has_all_of(theirs, &wanted) => {
                match request.as_ref().map(|it| delegation::progress(application, it, theirs)) {
                    Some(Progress::Due(patch)) => Step::Write(Patch::Merge, patch),
                    _ if refreshes && live.annotation(delegation::REFRESH).is_none() => {
                        Step::Write(Patch::Merge, delegation::refresh())
                    }
                    _ => Step::Nothing,
                }
            }
            _ => Step::Write(Patch::Apply, wanted.clone()),
        };
        let taken = || Reason::OwnedByAnother.because(format!("{key} exists, and Unmoor did not create it"));
        let theirs = self.settle_delegate(&ours, &key, decide).await?.map_err(|_| taken())?.unwrap_or_default();
        let live = Live::of(&theirs).unwrap_or_default();
        // Argo CD lists no objects while its comparison fails. They may still be deployed, so keep the previous list.
        let objects = Some(deployed(&theirs)).filter(|it| !it.is_empty()).unwrap_or(ahead.objects);
        let seen = Foreign { uid: Some(live.uid.clone()), objects, ..blank };
        record.edit(|spec| spec.foreign = Some(Box::new(seen.clone()))).await?;

        let (status, problem);
        (status, findings.status.health, problem) = mirrored(&theirs, Timestamp::now());
        let progress = request.as_ref().map(|it| (it, delegation::progress(application, it, &theirs)));
        findings.has_applied = matches!(progress, Some((_, Progress::Ended { succeeded: true })));
        findings.status.operation = progress.filter(|(_, it)| *it == Progress::UnderWay).map(|(request, _)| {
            Box::new(OperationStatus {
                phase: api::Progress::Running,
                revision: status.revision.clone(),
                request: request.id.clone(),
            })
        });
        findings.status.sync = status;
        match problem {
            _ if live.is_terminating() => Err(Reason::Deleting
                .because(format!("{key} is being deleted; Unmoor will create it again once it is gone"))
                .into()),
            Some(problem) if problem.reason == Reason::OutOfSync => Ok(gate.and(Err(problem))?),
            problem => problem.map_or(Ok(()), |problem| Err(problem.into())),
        }
    }

    fn allow_delegation(&self, record: &Record, key: &ObjectKey) -> Result<(), Problem> {
        let spec = record.spec();
        let invalid = |why: &str| Err(Reason::InvalidSpec.because(format!("spec.engine: {why}")));
        if self.runtime.hub.is_read_only {
            Err(Reason::ReadOnly.because(format!("Unmoor runs with --read-only; it would create or update {key}")))
        } else if !spec.account.is_empty() {
            Err(Reason::NotPermitted.because(format!(
                "Project {} has destinationServiceAccounts, which Argo CD would not use, so this Application cannot be \
                 delegated; remove spec.engine, or use another Project",
                spec.project
            )))
        } else if !spec.entries.is_empty() {
            invalid(
                "Unmoor has already deployed this Application itself; to delegate it to Argo CD, delete it with \
                 --orphan, and create it again",
            )
        } else if spec.delegate().is_some_and(|it| it.deployer != *key && it.uid.is_some()) {
            invalid(
                "a delegated Application cannot move to another Argo CD; delete it with --orphan, and create it again",
            )
        } else {
            Ok(())
        }
    }

    async fn app_project(&self, application: &Application, engine: &ArgoCdEngine) -> Result<String, Problem> {
        if !engine.project.is_empty() {
            return Ok(engine.project.clone());
        }
        let path = Path::of_argocd("appprojects", &engine.namespace).join(application.namespace());
        let found = self
            .runtime
            .hub
            .api
            .get(&path, View::Metadata)
            .await
            .map_err(|error| error.on_hub("read Argo CD's AppProjects"))?;
        Ok(found.map_or(DEFAULT_PROJECT, |_| application.namespace()).to_owned())
    }
}

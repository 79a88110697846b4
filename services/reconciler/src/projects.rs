//! Projects. They have no finalizer of ours, so that Helm can replace one while its Applications exist.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use unmoor_kube::Change;
use unmoor_model::{
    ObjectKey, Problem, Reason,
    api::{Application, IndexKey, InventorySpec, Project, Stored, is_argocd_finalizer},
    base::kinds,
    cluster::lookup::Registration,
    project::Rules,
    render::source::access::Access,
};
use unmoor_runtime::{Action, REREAD};

use crate::Reconciler;

/// By name, each Project's rules, with the version that they were compiled from.
pub type Compiled = Mutex<HashMap<String, (Arc<Project>, Result<Arc<Rules>, Problem>)>>;

impl Reconciler {
    pub(crate) fn rules(&self, name: &str) -> Result<Arc<Rules>, Problem> {
        let control = &self.runtime.hub.namespace;
        let missing =
            || Reason::ProjectNotFound.because(format!("there is no Project {name:?} in the namespace {control}"));
        let (project, mut compiled) = (self.projects.get(control, name).ok_or_else(missing)?, self.rules.lock());
        if let Some((_, rules)) = compiled.get(name).filter(|(source, _)| Arc::ptr_eq(source, &project)) {
            return rules.clone();
        }
        let rules = Rules::of(&project).map(Arc::new);
        compiled.insert(name.to_owned(), (project, rules.clone()));
        rules
    }

    /// Checks all that can be told from the spec.
    pub(crate) fn admit(&self, application: &Application) -> Result<(), Problem> {
        self.rules(&application.spec.project)?.admit_application(application)
    }

    /// Checks the destination and the record that it would use. Returns the account that applies and deletes run as.
    pub(crate) fn permit(
        &self,
        application: &Application,
        cluster: &Registration,
        inventory: &InventorySpec,
    ) -> Result<String, Problem> {
        let rules = self.rules(&application.spec.project)?;
        rules.allow_destination(cluster, &application.spec.destination.namespace)?;
        let project_of_child = |key: &ObjectKey| match (key.group.as_str(), key.kind.as_str()) {
            _ if inventory.cluster.identity != self.runtime.hub.identity => None,
            kinds::APPLICATION => Some(self.applications.get(&key.namespace, &key.name)?.spec.project.clone()),
            kinds::APPLICATION_SET => self.sets.store.get(&key.namespace, &key.name)?.spec.project(),
            _ => None,
        };
        rules.allow_inheritance(inventory, application, cluster, project_of_child)?;
        rules.account(application, cluster)
    }

    /// The way to a repository, if the Project may use it.
    pub(crate) fn access(&self, url: &str, project: &str) -> Result<Access, Problem> {
        self.rules(project)?.allow_repository(url)?;
        self.keyring.access(url, project)
    }

    pub(crate) fn project_changed(&self, change: Change<Project>) {
        let Some(name) = change.latest().map(|it| it.name().to_owned()) else { return };
        self.rules.lock().remove(&name);
        self.enqueue_referring_to(&IndexKey::Project(name.clone()));
        self.enqueue_sets();
        if change.after.is_some_and(|it| it.is_terminating()) {
            self.deleted_projects.add(name);
        }
    }

    pub(crate) async fn let_project_go(self: Arc<Self>, name: String) -> Action {
        let Some(project) = self.projects.get(&self.runtime.hub.namespace, &name) else { return Action::AwaitChange };
        let goes = |it: &Project, finalizer: &str| it.is_terminating() && is_argocd_finalizer(finalizer);
        let removed = self.projects.remove_finalizers(&self.runtime.hub.priority_client, &project, goes).await;
        removed
            .inspect_err(|problem| tracing::warn!("{problem}"))
            .map_or(Action::RetryWithBackoff(REREAD), |_| Action::AwaitChange)
    }
}

//! Guesses which controller should remove a finalizer. Kubernetes does not record this, so the search looks for a
//! workload whose service account has RBAC rights to update the object's kind.

use serde_json::Value;
use unmoor_kube::Error;
use unmoor_model::{
    GroupKind, ObjectKey,
    deletion::why::{Controller, accounts_that_update, workload_state},
};

use crate::Diagnosis;

impl Diagnosis<'_> {
    pub(crate) async fn controller_of(&self, key: &ObjectKey) -> Controller {
        self.search_by_rights(key).await.unwrap_or_else(|error| Controller::Unknown(error.to_string()))
    }

    async fn search_by_rights(&self, key: &ObjectKey) -> Result<Controller, Error> {
        let served = self.target.served(&key.group_kind(), None).await?.unwrap_or_default();
        let roles = self.rbac(["ClusterRole", "Role"], &key.namespace).await?;
        let bindings = self.rbac(["ClusterRoleBinding", "RoleBinding"], &key.namespace).await?;
        let accounts = accounts_that_update(&served, &roles, &bindings);
        let mut down = None;
        for (namespace, account) in &accounts {
            for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
                for (workload, object) in self.all_of(GroupKind::new("apps", kind), namespace).await? {
                    match workload_state(&object) {
                        (runs_as, true) if runs_as == account => return Ok(Controller::Running(workload)),
                        (runs_as, false) if runs_as == account => down = Some(workload),
                        _ => {}
                    }
                }
            }
        }
        let names = accounts.iter().map(|(namespace, name)| format!("ServiceAccount {namespace}/{name}"));
        Ok(down.map_or_else(|| Controller::Gone(names.collect()), Controller::Down))
    }

    async fn rbac(&self, kinds: [&str; 2], namespace: &str) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        for kind in kinds {
            objects.extend(self.all_of(GroupKind::new("rbac.authorization.k8s.io", kind), namespace).await?);
        }
        Ok(objects.into_iter().map(|(_, object)| object).collect())
    }
}

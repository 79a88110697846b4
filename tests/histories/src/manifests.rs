//! The files of a repository.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::repository::{Kind, Node, Object, ObjectKind, Repository};

const API_VERSION: &str = "unmoor.dev/v1alpha1";

/// Where a history is played.
pub struct Place {
    pub repo_url: String,
    /// The control namespace on the hub, and the destination namespace on each cluster.
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Directory {
    pub manifests: Vec<Value>,
    /// It also has a file that does not parse.
    pub is_broken: bool,
}

impl Place {
    pub fn manifest(&self, object: &Object) -> Value {
        let own_namespace = |id| format!("{}-n{id}", self.namespace);
        let namespace = object.namespace.map_or(self.namespace.clone(), own_namespace);
        let metadata = json!({"name": format!("o{}", object.id), "namespace": namespace});
        match object.kind {
            ObjectKind::ConfigMap => json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            ObjectKind::VolumeClaim => json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata,
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
            }),
            ObjectKind::Namespace => {
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": own_namespace(object.id)}})
            }
        }
    }

    /// The tenants' Project. It allows all that a history deploys, and does not administer.
    pub fn project(&self) -> Value {
        let spec = json!({
            "sourceRepos": [self.repo_url], "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "", "kind": "Namespace"}],
        });
        self.resource("Project", "team", spec)
    }

    pub fn root(&self, repository: &Repository) -> Value {
        self.child(repository, 0)
    }

    fn resource(&self, kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "namespace": self.namespace}, "spec": spec})
    }

    fn spec(&self, node: &Node, path: &str, cluster: &str) -> Value {
        json!({
            "project": if node.is_tenant { "team" } else { "default" },
            "source": {"repoURL": self.repo_url, "path": path, "targetRevision": "main"},
            "destination": {"name": cluster, "namespace": self.namespace},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
        })
    }

    /// The manifest that a node has in its parent's directory.
    fn child(&self, repository: &Repository, id: usize) -> Value {
        let node = &repository.nodes[&id];
        let application = |cluster| self.resource("Application", &node.name, self.spec(node, &node.directory, cluster));
        let set = |generator: Value, name: &str, path: &str, cluster: &str| {
            let template = json!({"metadata": {"name": name}, "spec": self.spec(node, path, cluster)});
            self.resource("ApplicationSet", &node.name, json!({"generators": [generator], "template": template}))
        };
        match node.kind {
            Kind::Workload => application(node.cluster),
            Kind::Parent => application("in-cluster"),
            Kind::ListSet => {
                let element =
                    |(_, it): (usize, &Node)| json!({"app": it.name, "path": it.directory, "cluster": it.cluster});
                set(
                    json!({"list": {"elements": repository.children(id).map(element).collect::<Value>()}}),
                    "{{app}}",
                    "{{path}}",
                    "{{cluster}}",
                )
            }
            Kind::GitSet => {
                let directories = json!([{"path": format!("{}/*", node.directory)}]);
                let git = json!({"repoURL": self.repo_url, "revision": "main", "directories": directories});
                set(json!({"git": git}), "{{path.basename}}", "{{path}}", node.cluster)
            }
            Kind::ClusterSet => {
                let name = format!("{}-{{{{name}}}}", node.directory);
                set(
                    json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}),
                    &name,
                    &node.directory,
                    "{{name}}",
                )
            }
        }
    }

    /// By path. Each directory exists even if it has no manifest.
    pub fn directories(&self, repository: &Repository) -> BTreeMap<String, Directory> {
        let directory = |(id, node): (&usize, &Node)| {
            let manifests = match node.kind {
                Kind::Parent => repository.children(*id).map(|(child, _)| self.child(repository, child)).collect(),
                Kind::Workload | Kind::ClusterSet => node.objects.iter().map(|object| self.manifest(object)).collect(),
                Kind::ListSet | Kind::GitSet => return None,
            };
            Some((repository.path(node), Directory { manifests, is_broken: node.is_broken }))
        };
        repository.nodes.iter().filter_map(directory).collect()
    }
}

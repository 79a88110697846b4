//! Automatic registration: derives an Unmoor Cluster from a Cluster API cluster or from an Argo CD cluster Secret. In
//! this module, that original object is called the source.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{
        Cluster, IN_CLUSTER, IN_CLUSTER_SERVER, SECRET_FOR_ANNOTATION, SECRET_TYPE_LABEL, Stored, default_secret_key,
    },
    base::{
        json::text,
        text::{decode, is_dns_name, normalized},
        url::normal_server,
    },
    object::metadata::Live,
};

/// On a Cluster, this annotation holds its [`Provenance`]. An owner reference would not do: after a restore from backup
/// its UID would be wrong, and Kubernetes would delete the Cluster.
pub const PROVENANCE_ANNOTATION: &str = "unmoor.dev/registered-from";
/// On a source, this annotation chooses the name of its Cluster.
pub const NAME_ANNOTATION: &str = "unmoor.dev/cluster-name";
/// The name of a cluster's kubeconfig Secret is the cluster's name with this suffix.
pub const KUBECONFIG_SUFFIX: &str = "-kubeconfig";
/// The group and kind of Cluster API's clusters.
pub const CLUSTER_API: (&str, &str) = ("cluster.x-k8s.io", "Cluster");
/// Longer annotations are not copied, because some tools store a whole copy of a Secret in an annotation.
const MAX_ANNOTATION_BYTES: usize = 256;

/// A tool whose clusters Unmoor can register automatically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Provider {
    ClusterApi,
    ArgoCd,
}

/// The object that a Cluster is registered from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub provider: Provider,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.provider == Provider::ArgoCd { "Argo CD's Secret" } else { "Cluster API's Cluster" };
        write!(f, "{kind} {}/{}", self.namespace, self.name)
    }
}

/// Says which source a Cluster was registered from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    #[serde(flatten)]
    pub origin: Origin,
    /// The UID that the source had when Unmoor first saw it.
    pub uid: crate::Uid,
    /// The Cluster's own name. It shows whether the annotation was copied to another Cluster.
    pub cluster: String,
    /// A value that changes whenever anything that is copied from the source changes.
    pub version: String,
}

impl Provenance {
    /// Reads the annotation. Returns `None` if it is missing, invalid, or was copied from another Cluster.
    pub fn of(cluster: &Cluster) -> Option<Self> {
        serde_json::from_str(cluster.annotation(PROVENANCE_ANNOTATION)?)
            .ok()
            .filter(|it: &Self| it.cluster == cluster.name())
    }
}

/// Builds a Secret for a kubeconfig. Its annotation names the Cluster, so that the Secret is deleted when that Cluster
/// is removed.
pub fn kubeconfig_secret(name: &str, cluster: &str, kubeconfig: &[u8]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": {SECRET_FOR_ANNOTATION: cluster}},
        "data": {default_secret_key(): BASE64_STANDARD.encode(kubeconfig)},
    })
}

/// Returns the labels or annotations that describe a cluster. It leaves out long values, and the keys that tools use to
/// manage the object.
pub fn descriptive(all: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    const OTHERS: [&str; 5] =
        ["unmoor.dev/", "kubectl.kubernetes.io/", "argocd.argoproj.io/", "helm.sh/", "meta.helm.sh/"];
    let is_descriptive =
        |key: &str, value: &str| !OTHERS.iter().any(|it| key.starts_with(it)) && value.len() <= MAX_ANNOTATION_BYTES;
    all.iter()
        .filter(|(key, value)| is_descriptive(key, value))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// The trimmed text under `key` in a Secret's `stringData` or `data`. Empty if the key is missing or is not text.
pub fn secret_field(secret: &Value, key: &str) -> String {
    let bytes = secret["stringData"][key].as_str().map(Vec::from);
    let bytes = bytes.unwrap_or_else(|| BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap_or_default());
    decode(&bytes).unwrap_or_default().trim().to_owned()
}

impl Provider {
    /// Whether a Cluster should be registered for this object. An object that is being deleted does not count, because
    /// its cluster may already be losing its machines.
    pub fn is_source(self, object: &Value, live: &Live) -> bool {
        let is_remote = || {
            live.label(SECRET_TYPE_LABEL) == Some("cluster")
                && normal_server(&secret_field(object, "server")) != IN_CLUSTER_SERVER
        };
        !live.is_terminating() && (self == Self::ClusterApi || is_remote())
    }

    /// Chooses the Cluster's name: from the annotation, or else from the key `name` of an Argo CD Secret, or else the
    /// source's own name. Fails if a Cluster cannot have that name.
    pub fn cluster_name(self, object: &Value, live: &Live) -> Result<String, String> {
        let own = Some(normalized(&secret_field(object, "name"))).filter(|it| self == Self::ArgoCd && !it.is_empty());
        let name = live.annotation(NAME_ANNOTATION).map(str::to_owned).or(own).unwrap_or_else(|| live.name.clone());
        if is_dns_name(&name) && name != IN_CLUSTER {
            return Ok(name);
        }
        Err(format!("a Cluster cannot have the name {name:?}; choose one with the annotation {NAME_ANNOTATION}"))
    }

    /// The namespaces that the source limits its credentials to.
    pub fn namespaces(self, object: &Value) -> Vec<String> {
        let listed = if self == Self::ArgoCd { secret_field(object, "namespaces") } else { String::new() };
        listed.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    /// Reads the kubeconfig from Cluster API's kubeconfig Secret, or builds one from Argo CD's cluster Secret. The
    /// errors never quote a credential.
    pub fn kubeconfig(self, secret: &Value) -> Result<String, String> {
        if self == Self::ClusterApi {
            return Some(secret_field(secret, "value"))
                .filter(|it| !it.is_empty())
                .ok_or("the kubeconfig Secret has no key \"value\"".into());
        }
        let (server, config) = (secret_field(secret, "server"), secret_field(secret, "config"));
        let config = serde_json::from_str::<Value>(&config).ok().filter(|it| it.is_object() && !server.is_empty());
        let config = config.ok_or("the Secret needs the key \"server\", and the key \"config\" with a JSON object")?;
        let (tls, aws, exec) = (&config["tlsClientConfig"], &config["awsAuthConfig"], &config["execProviderConfig"]);
        let given = |pairs: &[(&str, &Value)]| -> Value {
            pairs
                .iter()
                .filter(|(_, it)| !it.is_null() && *it != "")
                .map(|(key, value)| (*key, (*value).clone()))
                .collect()
        };
        let cluster = given(&[
            ("server", &json!(server)),
            ("certificate-authority-data", &tls["caData"]),
            ("insecure-skip-tls-verify", &tls["insecure"]),
            ("tls-server-name", &tls["serverName"]),
            ("proxy-url", &config["proxyUrl"]),
        ]);
        let user = given(&[
            ("token", &config["bearerToken"]),
            ("username", &config["username"]),
            ("password", &config["password"]),
            ("client-certificate-data", &tls["certData"]),
            ("client-key-data", &tls["keyData"]),
            ("exec", &if aws.is_object() { aws_plugin(aws) } else { plugin(exec) }),
        ]);
        let context = json!({"name": "it", "context": {"cluster": "it", "user": "it"}});
        let (clusters, users) = ([json!({"name": "it", "cluster": cluster})], [json!({"name": "it", "user": user})]);
        Ok(json!({"apiVersion": "v1", "kind": "Config", "clusters": clusters, "users": users, "contexts": [context]})
            .to_string())
    }
}

fn plugin(exec: &Value) -> Value {
    let variables =
        exec["env"].as_object().into_iter().flatten().map(|(name, value)| json!({"name": name, "value": value}));
    let plugin = json!({"apiVersion": exec["apiVersion"], "command": exec["command"], "args": exec["args"], "env": Vec::from_iter(variables)});
    if exec.is_object() { plugin } else { Value::Null }
}

fn aws_plugin(aws: &Value) -> Value {
    let flags = [("cluster-name", "clusterName"), ("role-arn", "roleARN"), ("profile", "profile")].into_iter();
    let flags =
        flags.filter(|(_, key)| !text(&aws[key]).is_empty()).map(|(flag, key)| format!("--{flag}={}", text(&aws[key])));
    let arguments: Vec<_> = ["eks", "get-token", "--output=json"].map(str::to_owned).into_iter().chain(flags).collect();
    json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": arguments})
}

//! Clusters that register themselves: what a Cluster API cluster or an Argo CD Secret means as one of ours.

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

/// On a Cluster, its [`Provenance`]. An owner reference would dangle after a restore, and delete it.
pub const PROVENANCE_ANNOTATION: &str = "unmoor.dev/registered-from";
/// On a source, the name that its Cluster is to have.
pub const NAME_ANNOTATION: &str = "unmoor.dev/cluster-name";
pub const KUBECONFIG_SUFFIX: &str = "-kubeconfig";
pub const CLUSTER_API: (&str, &str) = ("cluster.x-k8s.io", "Cluster");
/// Tools keep whole copies of a Secret in annotations, and those are long.
const MAX_ANNOTATION_BYTES: usize = 256;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    #[serde(flatten)]
    pub origin: Origin,
    /// The source's, when it was first seen.
    pub uid: crate::Uid,
    /// The Cluster's own name, so that a copy gives itself away.
    pub cluster: String,
    /// Changes with all that is taken from the source.
    pub version: String,
}

impl Provenance {
    pub fn of(cluster: &Cluster) -> Option<Self> {
        serde_json::from_str(cluster.annotation(PROVENANCE_ANNOTATION)?)
            .ok()
            .filter(|it: &Self| it.cluster == cluster.name())
    }
}

/// A Secret that goes when its Cluster is removed.
pub fn kubeconfig_secret(name: &str, cluster: &str, kubeconfig: &[u8]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": {SECRET_FOR_ANNOTATION: cluster}},
        "data": {default_secret_key(): BASE64_STANDARD.encode(kubeconfig)},
    })
}

/// The labels or annotations that describe a cluster, and not who manages the object that they are on.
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

pub fn secret_field(secret: &Value, key: &str) -> String {
    let bytes = secret["stringData"][key].as_str().map(Vec::from);
    let bytes = bytes.unwrap_or_else(|| BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap_or_default());
    decode(&bytes).unwrap_or_default().trim().to_owned()
}

impl Provider {
    /// Whether this object stands for a cluster. One that is being deleted has begun to lose its machines.
    pub fn is_source(self, object: &Value, live: &Live) -> bool {
        let is_remote = || {
            live.label(SECRET_TYPE_LABEL) == Some("cluster")
                && normal_server(&secret_field(object, "server")) != IN_CLUSTER_SERVER
        };
        !live.is_terminating() && (self == Self::ClusterApi || is_remote())
    }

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

    /// From Cluster API's Secret beside the cluster, or from Argo CD's own. No error quotes a credential.
    pub fn kubeconfig(self, secret: &Value) -> Result<String, String> {
        if self == Self::ClusterApi {
            return Some(secret_field(secret, "value"))
                .filter(|it| !it.is_empty())
                .ok_or("its Secret has no key \"value\"".into());
        }
        let (server, config) = (secret_field(secret, "server"), secret_field(secret, "config"));
        let config = serde_json::from_str::<Value>(&config).ok().filter(|it| it.is_object() && !server.is_empty());
        let config = config.ok_or("it needs a server, and a config that is a JSON object")?;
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

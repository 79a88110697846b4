//! The summary of an object that the graph stores instead of the whole object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    ObjectKey, Uid,
    api::Health,
    base::{
        json::{items, text},
        kinds::{self, Served},
    },
    object::{health::HealthCheck, marks::Owner, metadata::Live},
};

/// One way to name an owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Link {
    Uid(Uid),
    /// The owner's API version, kind, namespace and name.
    Name([String; 4]),
    /// Links a StatefulSet to its volume claims. It holds the namespace, and the claims' name without the ordinal.
    Claims(String, String),
}

fn named(parts: [&str; 4]) -> Link {
    Link::Name(parts.map(str::to_owned))
}

/// How traffic reaches a Pod, Service or Ingress, and where it goes from there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    /// A Pod's labels, which a Service's selector is matched against.
    pub labels: BTreeMap<String, String>,
    pub selector: BTreeMap<String, String>,
    /// The Services that an Ingress sends traffic to.
    pub targets: BTreeSet<ObjectKey>,
    pub addresses: Vec<String>,
    pub urls: BTreeSet<String>,
}

/// The parts of an object that are needed to link it to its owners, and to show it in a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub key: ObjectKey,
    pub uid: Uid,
    pub health: Health,
    pub images: BTreeSet<String>,
    /// Short facts to display, such as a Pod's status and number of restarts.
    pub facts: Vec<(&'static str, String)>,
    pub network: Option<Box<Network>>,
    /// The owner that Unmoor's marks name. `None` if the object has no marks, or they were copied from another object.
    pub owner: Option<Box<Owner>>,
    pub(super) offers: Vec<Link>,
    pub(super) needs: Vec<Link>,
}

impl Summary {
    /// Summarises an object. Returns `None` if its metadata is invalid or has no UID.
    pub fn of(served: &Served, object: &Value, check: &dyn HealthCheck) -> Option<Self> {
        let live = Live::of(object)?;
        let key = served.kind.named(&live.namespace, &live.name);
        let spec = &object["spec"];
        let pods = [spec, &spec["template"]["spec"], &spec["jobTemplate"]["spec"]["template"]["spec"]];
        let containers =
            pods.into_iter().flat_map(|pod| items(&pod["initContainers"]).chain(items(&pod["containers"])));
        let mut offers =
            vec![Link::Uid(live.uid.clone()), named([&served.api_version(), &key.kind, &key.namespace, &key.name])];
        if key.is(("apps", "StatefulSet")) {
            let stem = |template: &Value| format!("{}-{}", text(&template["metadata"]["name"]), key.name);
            offers.extend(items(&spec["volumeClaimTemplates"]).map(|it| Link::Claims(key.namespace.clone(), stem(it))));
        }
        Some(Self {
            health: check.health(&served.kind, object),
            images: containers.filter_map(|it| Some(it["image"].as_str()?.to_owned())).collect(),
            facts: facts(&key, object),
            network: network(&key, object, &live).map(Box::new),
            owner: Owner::of(&key, &live).map(Box::new),
            needs: needs(&key, &live),
            uid: live.uid,
            offers,
            key,
        })
    }
}

fn needs(key: &ObjectKey, live: &Live) -> Vec<Link> {
    let mut needs = Vec::new();
    for owner in &live.owner_references {
        match owner.uid.0.as_str() {
            // An owner reference does not say whether the owner is namespaced, so both possibilities are linked.
            "" => needs.extend(
                [key.namespace.as_str(), ""].map(|it| named([&owner.api_version, &owner.kind, it, &owner.name])),
            ),
            _ => needs.push(Link::Uid(owner.uid.clone())),
        }
    }
    // Endpoints belong to their Service, and volume claims to their StatefulSet, even without an owner reference.
    if key.is(("", "Endpoints")) {
        needs.push(named(["v1", "Service", &key.namespace, &key.name]));
    }
    if let Some((stem, _)) =
        key.name.rsplit_once('-').filter(|(_, ordinal)| key.is(kinds::VOLUME_CLAIM) && ordinal.parse::<u32>().is_ok())
    {
        needs.push(Link::Claims(key.namespace.clone(), stem.to_owned()));
    }
    needs
}

fn facts(key: &ObjectKey, object: &Value) -> Vec<(&'static str, String)> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let facts = match (key.group.as_str(), key.kind.as_str()) {
        ("", "Pod") => {
            let containers = || items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
            let trouble = |it: &'_ Value| {
                it["state"]["waiting"]["reason"]
                    .as_str()
                    .or(it["state"]["terminated"]["reason"].as_str())
                    .map(str::to_owned)
            };
            let state = containers().filter_map(trouble).find(|reason| reason != "Completed");
            let state = state.unwrap_or_else(|| status["reason"].as_str().unwrap_or(text(&status["phase"])).to_owned());
            let ready = items(&status["containerStatuses"]).filter(|it| it["ready"] == true).count();
            vec![
                (
                    "status",
                    if object["metadata"]["deletionTimestamp"].is_string() { "Terminating".to_owned() } else { state },
                ),
                ("ready", format!("{ready}/{}", items(&spec["containers"]).count())),
                (
                    "restarts",
                    containers().map(|it| number(&it["restartCount"])).fold(0, u64::saturating_add).to_string(),
                ),
                ("node", text(&spec["nodeName"]).to_owned()),
            ]
        }
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") => {
            vec![("ready", format!("{}/{}", number(&status["readyReplicas"]), number(&spec["replicas"])))]
        }
        ("", "Service") => vec![("type", text(&spec["type"]).to_owned())],
        kinds::VOLUME_CLAIM => vec![("status", text(&status["phase"]).to_owned())],
        _ => Vec::new(),
    };
    facts.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn network(key: &ObjectKey, object: &Value, live: &Live) -> Option<Network> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let address = |it: &Value| Some(it["hostname"].as_str().or(it["ip"].as_str())?.to_owned());
    let balanced: Vec<_> = items(&status["loadBalancer"]["ingress"]).filter_map(address).collect();
    match (key.group.as_str(), key.kind.as_str()) {
        ("", "Pod") => Some(Network {
            labels: live.labels.clone(),
            addresses: items(&status["podIPs"]).filter_map(address).collect(),
            ..Network::default()
        }),
        ("", "Service") => {
            let own = items(&spec["clusterIPs"])
                .chain(items(&spec["externalIPs"]))
                .chain([&spec["externalName"]])
                .filter_map(Value::as_str);
            Some(Network {
                selector: serde_json::from_value(spec["selector"].clone()).unwrap_or_default(),
                addresses: own.filter(|it| *it != "None").map(str::to_owned).chain(balanced).collect(),
                ..Network::default()
            })
        }
        ("networking.k8s.io", "Ingress") => {
            let routes: Vec<_> = items(&spec["rules"])
                .flat_map(|rule| items(&rule["http"]["paths"]).map(move |path| (rule, path)))
                .collect();
            let backends = routes.iter().map(|(_, path)| &path["backend"]).chain([&spec["defaultBackend"]]);
            let target = |backend: &Value| {
                Some(ObjectKey::new("", "Service", &key.namespace, backend["service"]["name"].as_str()?))
            };
            let url = |(rule, path): &(&Value, &Value)| {
                let host = rule["host"].as_str().or(balanced.first().map(String::as_str))?;
                let wildcard = format!("*.{}", host.split_once('.').unwrap_or_default().1);
                let is_secure = items(&spec["tls"])
                    .any(|tls| tls["hosts"].is_null() || items(&tls["hosts"]).any(|it| it == host || *it == wildcard));
                let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
                Some(format!("{}://{host}{}", if is_secure { "https" } else { "http" }, text(&path["path"])))
            };
            let urls = routes.iter().filter_map(url).collect();
            Some(Network {
                targets: backends.filter_map(target).collect(),
                urls,
                addresses: balanced,
                ..Network::default()
            })
        }
        _ => None,
    }
}

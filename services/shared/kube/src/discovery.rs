//! Finds out which kinds a cluster serves, through aggregated discovery.

use std::sync::{Arc, Weak};

use kube::core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2;
use parking_lot::Mutex;
use serde_json::Value;
use unmoor_model::{
    GroupKind,
    base::{
        json::{items, text},
        kinds::{Catalog, Served},
    },
};

use crate::{Api, Error};

pub(crate) async fn discover(api: &Api) -> Result<Arc<Catalog>, Error> {
    let (core, groups, version) = tokio::try_join!(read(api, "/api"), read(api, "/apis"), api.version())?;
    let mut catalog = Catalog { version, ..groups };
    catalog.kinds.extend(core.kinds);
    catalog.stale.extend(core.stale);
    Ok(shared(catalog))
}

/// Converts the reply at once. As JSON it is many times larger, and all clusters of a fleet may be discovered together.
async fn read(api: &Api, root: &str) -> Result<Catalog, Error> {
    let list = api.read(root, ACCEPT_AGGREGATED_DISCOVERY_V2).await?;
    if list["kind"] != "APIGroupDiscoveryList" {
        let message = "the API server has no aggregated discovery; Unmoor needs Kubernetes 1.30 or later";
        return Err(Error::Unanswered(message.into()));
    }
    let mut catalog = Catalog::default();
    for group in items(&list["items"]) {
        items(&group["versions"]).for_each(|version| add(&mut catalog, text(&group["metadata"]["name"]), version));
    }
    Ok(catalog)
}

/// Returns an equal catalog that is in use already, if there is one. Most clusters of a fleet serve the same kinds, and
/// a catalog is larger than all else that Unmoor keeps for a cluster.
fn shared(catalog: Catalog) -> Arc<Catalog> {
    static IN_USE: Mutex<Vec<Weak<Catalog>>> = Mutex::new(Vec::new());
    let mut in_use = IN_USE.lock();
    in_use.retain(|known| known.strong_count() > 0);
    let equal = in_use.iter().filter_map(Weak::upgrade).find(|known| **known == catalog);
    equal.unwrap_or_else(|| {
        let catalog = Arc::new(catalog);
        in_use.push(Arc::downgrade(&catalog));
        catalog
    })
}

fn add(catalog: &mut Catalog, group: &str, version: &Value) {
    let name = text(&version["version"]);
    if version["freshness"] == "Stale" {
        catalog.stale.insert(group.to_owned(), name.to_owned());
    }
    for resource in items(&version["resources"]) {
        let allows = |verb: &str| items(&resource["verbs"]).any(|allowed| allowed == verb);
        catalog.add(Served {
            kind: GroupKind::new(group, text(&resource["responseKind"]["kind"])),
            version: name.to_owned(),
            plural: text(&resource["resource"]).to_owned(),
            short_names: items(&resource["shortNames"]).map(|short| text(short).to_owned()).collect(),
            namespaced: resource["scope"] == "Namespaced",
            stored: allows("list") && allows("delete"),
        });
    }
}

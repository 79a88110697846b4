//! Installs Unmoor's CRDs on the hub, and checks that they are up to date.

use std::time::Duration;

use serde_json::{Value, json};
use unmoor_model::{
    Problem, Reason,
    api::{self, DEFAULT_PROJECT, Project, ProjectSpec},
    base::json::condition,
};

use crate::{Error, Hub, Patch, Path, View};

/// Installs the CRDs, and the control namespace and the default Project if they are missing.
pub async fn install(hub: &Hub) -> Result<(), Problem> {
    let if_missing = |reply: Result<_, Error>| {
        reply.map(drop).or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })
    };
    let steps = async {
        for (crd, name) in api::crds().into_iter().zip(api::crd_names()) {
            let path = Path::crds().join(name);
            let mut stored = Some(hub.api.patch(&path, Patch::Apply, &json!(crd)).await?);
            while stored
                .as_ref()
                .and_then(|crd| condition(crd, "Established"))
                .is_none_or(|found| found["status"] != "True")
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
                stored = hub.api.get(&path, View::Whole).await?;
            }
        }
        if_missing(hub.api.create(&Path::namespaces(), &json!({"metadata": {"name": hub.namespace}})).await)?;
        let project = json!(Project::new(DEFAULT_PROJECT, ProjectSpec::default()));
        if_missing(hub.api.create(&Path::of::<Project>(&hub.namespace), &project).await)
    };
    let late = |_| Error::Unanswered("timed out after 1 minute waiting for the CRDs to be established".into());
    let done = tokio::time::timeout(Duration::from_mins(1), steps).await.map_err(late).flatten();
    done.map_err(|error| error.on_hub("install Unmoor's resources"))
}

/// Fails if a CRD on the hub is from an older version of Unmoor. The API server would silently drop the newer fields,
/// and some of those fields prevent deletions.
pub async fn check_crds(hub: &Hub) -> Result<(), Problem> {
    const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";
    for (crd, name) in api::crds().into_iter().zip(api::crd_names()) {
        let installed = hub.api.get(&Path::crds().join(name), View::Whole).await;
        let installed = installed.map_err(|error| error.on_hub(format_args!("read the CRD {name}")))?;
        let (crd, installed) = (json!(crd), installed.as_ref().and_then(|installed| installed.pointer(SCHEMA)));
        if let Some(field) =
            crd.pointer(SCHEMA).zip(installed).and_then(|(own, installed)| missing_field(own, installed))
        {
            return Err(Reason::InvalidSpec.because(format!(
                "the CRD {name} on the hub is from an older version of Unmoor, and lacks the field {field}; \
                 run `unmoor crds | kubectl apply --server-side --force-conflicts -f -` on the hub"
            )));
        }
    }
    Ok(())
}

/// Returns the path of the first field that the schema `own` has and the schema `installed` lacks.
fn missing_field(own: &Value, installed: &Value) -> Option<String> {
    if let Some(items) = own.get("items") {
        return missing_field(items, &installed["items"]);
    }
    own["properties"].as_object()?.iter().find_map(|(name, own)| match installed["properties"].get(name) {
        None => Some(name.clone()),
        Some(installed) => missing_field(own, installed).map(|below| format!("{name}.{below}")),
    })
}

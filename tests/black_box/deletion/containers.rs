//! Guard 4: a Namespace or CRD is deleted only once it would take nothing along.

use crate::harness::*;

/// A namespace for the Application to ship, and a client of it.
fn inner(site: &Site) -> (Kube, Value) {
    let inner = site.edge.within(&format!("{}-inner", site.name));
    let spec = json!({"destination": {"namespace": inner.namespace}});
    (inner, spec)
}

#[tokio::test]
async fn a_namespace_that_holds_only_ours_and_what_follows_from_it_is_deleted() {
    let site = Site::start().await;
    let (inner, spec) = inner(&site);
    site.deploy_with("shop", spec, &[namespace(&inner.namespace), deployment("web"), service("web")]).await;
    eventually("what Kubernetes derives", async || {
        for kind in ["pods", "endpoints", "endpointslices", "serviceaccounts", "configmaps", "events"] {
            ensure!(!inner.list(kind).await.is_empty(), "there are no {kind}");
        }
        Ok(())
    })
    .await;
    site.cli_says("app delete shop --dry-run", &[&format!("delete Namespace {}", inner.namespace)]).await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.find(&format!("ns/{}", inner.namespace)).await, None);
}

#[tokio::test]
async fn a_namespace_or_crd_that_holds_someone_elses_object_is_kept_and_names_it() {
    let site = Site::start().await;
    let ((inner, spec), group) = (inner(&site), site.group());
    site.deploy_with(
        "shop",
        spec.clone(),
        &[namespace(&inner.namespace), widgets(&group, &[("v1", true)]), widget(&group, "ours")],
    )
    .await;
    site.deploy_with("neighbour", spec, &[config_map("neighbours")]).await;
    // Its owner is outside the namespace, and alive.
    inner.apply(&config_map("strangers").with(owned_by(&site.edge.get(&format!("ns/{}", site.name)).await))).await;
    site.edge.apply(&widget(&group, "theirs")).await;
    let named = ["/neighbours", "/strangers", "/theirs"];
    site.cli_says(
        "app delete shop --dry-run",
        &[&["keep Namespace", "keep CustomResourceDefinition"], &named[..]].concat(),
    )
    .await;
    site.tear_down("shop").await;
    site.cli_says("leftovers", &[&["shop edge Held 2"], &named[..]].concat()).await;
    site.edge.uid(&format!("ns/{}", inner.namespace)).await;
    site.edge.uid(&format!("widgets.{group}/theirs")).await;
    assert_eq!(inner.find(&format!("widgets.{group}/ours")).await, None);
    site.cli_says("events inventory.object-kept.>", &named).await;
}

#[tokio::test]
async fn what_is_still_in_git_keeps_its_container() {
    let site = Site::start().await;
    let ((inner, spec), group) = (inner(&site), site.group());
    site.deploy_with(
        "shop",
        spec,
        &[namespace(&inner.namespace), widgets(&group, &[("v1", true)]), widget(&group, "w")],
    )
    .await;
    let uid = inner.uid(&format!("widgets.{group}/w")).await;
    site.update("shop", &[widget(&group, "w")]).await;
    site.synced("shop").await;
    assert_eq!(inner.uid(&format!("widgets.{group}/w")).await, uid);
    site.edge.uid(&format!("ns/{}", inner.namespace)).await;
    site.edge.uid(&format!("crd/widgets.{group}")).await;
}

#[tokio::test]
async fn a_stateful_sets_claims_and_their_namespace_are_kept_and_named() {
    let site = Site::start().await;
    let (inner, spec) = inner(&site);
    let claims = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [volume_claim("data")]}});
    site.deploy_with("shop", spec, &[namespace(&inner.namespace), deployment("db").with(claims)]).await;
    inner.until_names("pvc", &["data-db-0"]).await;
    site.tear_down("shop").await;
    inner.uid("pvc/data-db-0").await;
    site.edge.uid(&format!("ns/{}", inner.namespace)).await;
    site.cli_says("events inventory.object-kept.>", &["kept Namespace", "data-db-0"]).await;
}

#[tokio::test]
async fn a_terminating_stranger_makes_the_namespace_wait() {
    let site = Site::start().await;
    let (inner, spec) = inner(&site);
    site.deploy_with("shop", spec, &[namespace(&inner.namespace)]).await;
    inner.apply(&config_map("leaving").held()).await;
    inner.delete("cm/leaving").await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "Deleting", &["leaving must be gone first"]).await;
    site.edge.uid(&format!("ns/{}", inner.namespace)).await;
    inner.unhold("cm/leaving").await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.find(&format!("ns/{}", inner.namespace)).await, None);
}

#[tokio::test]
async fn a_namespace_that_is_kept_needs_no_approval() {
    let site = Site::start().await;
    let (inner, spec) = inner(&site);
    site.deploy_with("shop", spec, &[namespace(&inner.namespace), config_map("ours")]).await;
    inner.apply(&config_map("theirs")).await;
    site.update("shop", &[]).await;
    site.reports("uapp/shop", "ApprovalRequired").await;
    site.cli("app approve shop --yes").await;
    site.synced("shop").await;
    assert_eq!(inner.names("cm").await, ["theirs"]);
}

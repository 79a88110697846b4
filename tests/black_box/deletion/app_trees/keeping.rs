//! Every way of saying "keep" is heard.

use super::*;

#[tokio::test]
async fn kubectl_delete_with_cascade_orphan_keeps_the_objects() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let mut kubectl = site.kubectl();
    kubectl.args(["delete", "uapp/shop", "--cascade=orphan"]);
    assert!(run(kubectl, "").await.succeeded);
    assert!(!has_marks(&site.edge.get("cm/a").await));
}

#[tokio::test]
async fn an_unknown_field_anywhere_in_the_spec_holds_the_objects() {
    let site = Site::start().await;
    let misplaced =
        [("top", json!({"deletionPolicy": "Orphan"})), ("policy", json!({"syncPolicy": {"preserve": true}}))];
    for (name, spec) in misplaced {
        site.deploy(name, &[config_map(name)]).await;
        site.create(name, spec).await;
        site.cli_says(&format!("app delete {name} --dry-run"), &["keep ConfigMap"]).await;
        site.tear_down(name).await;
    }
    site.cli_says("leftovers", &["policy edge Held 1", "top edge Held 1"]).await;
    assert_eq!(site.edge.names("cm").await, ["policy", "top"]);
}

#[tokio::test]
async fn a_set_deletes_no_application_that_is_marked_to_be_kept() {
    let site = Site::start().await;
    let names = ["dropped", "goes", "last"];
    names.iter().for_each(|name| drop(site.push(name, &[config_map(name)])));
    site.hub.apply(&list_set(&site, "all", &names)).await;
    all_synced(&site, &names).await;
    for name in ["uapp/dropped", "uapp/last"] {
        site.hub.patch(name, json!({}).annotated("unmoor.dev/keep", "true")).await;
    }

    site.hub.apply(&list_set(&site, "all", &["last"])).await;
    site.hub.until_names("uapp", &["dropped", "last"]).await;
    site.reports("uappset/all", "Generated").await;
    site.hub.delete("uappset/all").await;
    site.hub.until_gone("uappset/all").await;
    assert_eq!(
        (site.edge.names("cm").await, site.hub.names("uapp").await),
        (vec!["dropped".into(), "last".into()], vec!["dropped".into(), "last".into()])
    );
}

#[tokio::test]
async fn the_owner_of_a_kept_object_is_kept_too() {
    let site = Site::start().await;
    let kept = volume_claim("data").annotated("unmoor.dev/keep", "true");
    site.deploy("shop", &[config_map("grand-owner"), config_map("owner"), config_map("other"), kept]).await;
    site.edge.patch("cm/owner", owned_by(&site.edge.get("cm/grand-owner").await)).await;
    site.edge.patch("pvc/data", owned_by(&site.edge.get("cm/owner").await)).await;

    site.cli_says(
        "app delete shop --dry-run",
        &["/owner it owns PersistentVolumeClaim", "/grand-owner it owns ConfigMap"],
    )
    .await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.names("cm").await, ["grand-owner", "owner"]);
    site.edge.uid("pvc/data").await;
}

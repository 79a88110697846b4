//! A restore onto a new hub, and a first look with `--read-only`.

use unmoor_sandbox::ControlPlane;

use crate::harness::*;

/// As a backup tool keeps it.
fn backed_up(mut object: Value, kind: &str) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| {
        ["name", "labels", "annotations", "finalizers", "ownerReferences"].contains(&field.as_str())
    });
    object.as_object_mut().unwrap().remove("status");
    if kind == "secrets" { object.with(json!({"apiVersion": "v1", "kind": "Secret"})) } else { object }
}

async fn back_up(site: &Site, kinds: &[&str]) -> Vec<Value> {
    let mut all = Vec::new();
    for kind in kinds {
        all.extend(site.hub.list(kind).await.into_iter().map(|it| backed_up(it, kind)));
    }
    all
}

async fn restore(new_hub: &ControlPlane, inventories: &str, seed: u64) {
    let mut site = Site::start().await;
    site.edge.apply(&config_map("borrowed")).await;
    site.push("generated", &[config_map("generated")]);
    site.hub.apply(&site.set(json!({"clusters": {"selector": {"matchExpressions": [{"key": "argocd.argoproj.io/secret-type", "operator": "Exists"}]}}}), "generated", json!({}))).await;
    site.deploy("shop", &["a", "borrowed", "back"].map(config_map)).await;
    // The old backup has an intent for an object that has since come back, and lacks another.
    site.edge.patch("cm/back", json!({}).held()).await;
    site.update("shop", &["a", "borrowed"].map(config_map)).await;
    site.edge.until("cm/back", "terminating", is_terminating).await;
    let old = back_up(&site, &["uinv"]).await;
    site.edge.unhold("cm/back").await;
    site.synced("shop").await;
    site.update("shop", &["a", "borrowed", "back", "new"].map(config_map)).await;
    site.refresh("generated").await;
    tokio::join!(site.synced("shop"), site.synced("generated"));
    site.services.kill_all().await;

    let mut backup = back_up(&site, &["uapp", "uappset", "ucluster", "uproject", "secrets"]).await;
    backup.extend(match inventories {
        "current" => back_up(&site, &["uinv"]).await,
        "old" => old,
        _ => Vec::new(),
    });
    fastrand::Rng::with_seed(seed).shuffle(&mut backup);
    let uids = async |site: &Site| {
        Vec::from_iter(site.edge.list("cm").await.into_iter().map(|mut it| it["metadata"]["uid"].take()))
    };
    let (before, id) =
        (uids(&site).await, site.edge.get("cm/a").await["metadata"]["labels"]["unmoor.dev/installation"].take());
    site.hub = Kube::new(new_hub, &site.name).await;
    site.hub.apply(&namespace(&site.name)).await;
    for object in &backup {
        site.hub.apply(object).await;
    }
    site.services.variables.extend([
        ("UNMOOR_KUBECONFIG".into(), new_hub.kubeconfig.display().to_string()),
        ("UNMOOR_INSTALLATION_ID".into(), text(&id).into()),
    ]);
    site.services.start_all().await;
    tokio::join!(site.synced("shop"), site.synced("generated"));
    assert_eq!(uids(&site).await, before, "with {inventories} Inventories");

    // They are still ours. An object that the old record knows by another UID counts as someone else's.
    site.hub.delete("uappset/all").await;
    site.tear_down("shop").await;
    site.edge.until_names("cm", if inventories == "old" { &["back", "borrowed"] } else { &["borrowed"] }).await;
}

#[tokio::test]
async fn a_restore_deletes_and_recreates_no_workload_whatever_became_of_the_inventories() {
    let new_hub = own_cluster().await;
    install_crds(&new_hub).await;
    tokio::join!(restore(&new_hub, "current", 1), restore(&new_hub, "old", 2), restore(&new_hub, "no", 3));
}

#[tokio::test]
async fn read_only_says_what_it_would_do_and_writes_nothing() {
    let mut site = Site::proxied().await;
    site.deploy("shop", &[config_map("a"), config_map("old")]).await;
    site.deploy("doomed", &[config_map("d")]).await;
    site.services.kill_all().await;
    site.services.variables.push(("UNMOOR_READ_ONLY".into(), "true".into()));
    site.edge_proxy.take_calls();
    site.push("shop", &[config_map("a"), config_map("new"), job("j").hook("PreSync")]);
    site.services.start_all().await;
    site.hub.delete("uapp/doomed").await;
    site.reports_that("uapp/shop", "ReadOnly", &["would apply ConfigMap", "/new", "no longer finds in Git", "/old"])
        .await;
    site.reports_that("uapp/doomed", "ReadOnly", &["/d"]).await;
    site.cli_says("app sync shop --dry-run", &["create ConfigMap", "delete ConfigMap"]).await;
    assert!(!site.try_cli("app sync shop", "").await.succeeded);
    let calls = site.edge_proxy.take_calls();
    assert!(!calls.is_empty() && !calls.iter().any(Call::is_write), "{calls:?}");
}

#[tokio::test]
async fn tenants_and_their_children_come_back_without_inventories_in_four_processes() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    let tenant = json!({"sourceRepos": [site.git.url()], "destinations": [{"server": "*", "namespace": "*"}]});
    site.hub.apply(&project("team", tenant)).await;
    let of_team = json!({"project": "team"});
    site.write("child", &[config_map("child")]);
    site.write("shop", &[config_map("shop")]);
    site.create("shop", of_team.clone()).await;
    let on_hub = of_team.clone().with(json!({"destination": {"name": "in-cluster"}}));
    site.deploy_with("parent", on_hub, &[site.application("child", of_team)]).await;
    site.refresh("shop").await;
    tokio::join!(site.synced("shop"), site.synced("child"));
    let uid = site.edge.uid("cm/shop").await;

    site.services.kill_all().await;
    for name in site.hub.names("uinv").await {
        site.hub.delete(&format!("uinv/{name}")).await;
    }
    // Some backup tools keep the status, and some do not.
    site.hub.patch("uapp/child/status", json!({"status": null})).await;
    site.git.commit().unwrap();
    site.services.start_all().await;

    tokio::join!(site.synced("shop"), site.synced("child"), site.synced("parent"));
    assert_eq!(site.edge.uid("cm/shop").await, uid);
    site.tear_down("parent").await;
    site.edge.until_names("cm", &["shop"]).await;
}

#[tokio::test]
async fn an_inventory_keeps_its_own_label_and_that_of_a_backup_tool_through_edits() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let own = json!({"unmoor.dev/app": site.edge.get("cm/a").await["metadata"]["labels"]["unmoor.dev/app"]});
    let (inventory, _) = site.inventories("shop").await.remove(0);
    assert_eq!(site.hub.get(&inventory).await["metadata"]["labels"], own);

    let backup = json!({"velero.io/backup-name": "nightly"});
    site.hub.patch(&inventory, json!({"metadata": {"labels": backup}})).await;
    site.update("shop", &["a", "b"].map(config_map)).await;
    site.synced("shop").await;
    assert_eq!(site.hub.get(&inventory).await["metadata"]["labels"], own.with(backup));
}

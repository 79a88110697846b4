//! Applications that the real Argo CD carries out.

use std::time::Duration;

use unmoor_sandbox::argocd;

use crate::harness::*;

fn delegated(more: Value) -> Value {
    json!({"engine": {"argocd": {"namespace": "argocd"}}}).with(more)
}

async fn delegate_of(site: &Site, name: &str) -> String {
    let label = |it: &Value| it["metadata"]["labels"]["unmoor.dev/argocd-application"].as_str().map(str::to_owned);
    let ours = site.hub.until(&format!("uapp/{name}"), "labelled", |it| label(it).is_some()).await;
    format!("applications.argoproj.io/{}", label(&ours).unwrap())
}

#[tokio::test]
async fn argo_cd_follows_our_spec_syncs_and_deletions_and_is_released_with_the_cluster() {
    let mut argo = Argo::start(Vec::new()).await;
    let (site, theirs) = (&argo.site, &argo.hub);
    theirs.apply(&argocd::project(&site.name)).await;
    ["shop", "base", "kept", "late", "cut", "tenant"]
        .iter()
        .for_each(|name| drop(site.push(name, &[config_map(name)])));

    site.create("shop", delegated(json!({"dependsOn": [{"name": "base"}]}))).await;
    site.reports("uapp/shop", "DependencyNotReady").await;
    site.create("base", delegated(json!({"syncPolicy": {"automated": null}}))).await;
    site.reports("uapp/base", "OutOfSync").await;
    site.cli("app sync base --wait").await;
    assert_eq!(site.reports("uapp/shop", "Synced").await["status"]["health"]["status"], "Healthy");
    let shop = delegate_of(site, "shop").await;
    theirs.patch(&shop, json!({"metadata": {"labels": {"theirs": "stays"}}, "spec": {"source": {"path": "base"}, "syncPolicy": {"automated": null}}})).await;
    site.hub.patch("uapp/shop", json!({"metadata": {"labels": {"team": "a"}}})).await;
    let is_in_step = |it: &Value| it["metadata"]["labels"]["team"] == "a" && it["spec"]["source"]["path"] == "shop";
    let now = theirs.until(&shop, "in step", is_in_step).await;
    assert_eq!(
        (text(&now["metadata"]["labels"]["theirs"]), text(&now["spec"]["project"])),
        ("stays", site.name.as_str())
    );
    site.cli_says("app delete shop --dry-run", &["delete ConfigMap", "without Unmoor's guards"]).await;

    // Our Project decides what Argo CD is given.
    let rules = json!({"sourceRepos": [site.git.url()], "destinations": [{"name": "*", "namespace": "*"}], "namespaceResourceWhitelist": [{"kind": "ConfigMap"}]});
    site.hub.apply(&project("team", rules)).await;
    site.create("tenant", delegated(json!({"project": "team"}))).await;
    let commit = site.synced("tenant").await["status"]["sync"]["revision"].take();
    site.update("tenant", &[service("forbidden")]).await;
    site.reports("uapp/tenant", "NotPermitted").await;
    assert_eq!(theirs.get(&delegate_of(site, "tenant").await).await["spec"]["source"]["targetRevision"], commit);

    site.create("kept", delegated(json!({"deletion": {"policy": "Orphan"}}))).await;
    site.create("late", delegated(json!({"deletion": {"timeout": "3s"}}))).await;
    site.create("cut", delegated(json!({}))).await;
    futures::future::join_all(["kept", "late", "cut"].map(|name| site.synced(name))).await;
    theirs.patch(&delegate_of(site, "kept").await, json!({"metadata": {"finalizers": [RESOURCES_FINALIZER]}})).await;
    site.edge.patch("cm/shop", json!({}).held()).await;
    site.hub.delete("uapp/shop").await;
    site.hub.delete("uapp/base").await;
    site.reports_that("uapp/base", "Deleting", &["shop is torn down first"]).await;
    site.edge.until("cm/shop", "terminating", is_terminating).await;
    site.edge.unhold("cm/shop").await;
    tokio::join!(site.hub.until_gone("uapp/base"), site.tear_down("kept"), site.tear_down("tenant"));
    assert_eq!(site.edge.names("cm").await, ["cut", "kept", "late"]);
    site.deploy_with("dropped", delegated(json!({})), &[config_map("dropped")]).await;
    let dropped = delegate_of(site, "dropped").await;

    argo.stop();
    let (site, theirs) = (&argo.site, &argo.hub);
    // Here the test does what Argo CD does for a cluster that it no longer knows.
    site.hub.delete("uapp/dropped").await;
    theirs.until(&dropped, "terminating", is_terminating).await;
    theirs.unhold(&dropped).await;
    site.cli_says("leftovers", &["/dropped; Argo CD removed its finalizer without deleting these objects"]).await;
    site.hub.delete("uapp/cut").await;
    site.tear_down("late").await;
    site.reports_that("uapp/cut", "Deleting", &["Argo CD has not finished"]).await;
    site.hub.delete("ucluster/edge").await;
    site.hub.until_names("uapp", &[]).await;
    assert_eq!(theirs.names("applications.argoproj.io").await, [""; 0]);
    site.cli_says("leftovers", &["/late; its deadline passed", "/cut; its Cluster was deleted"]).await;
    assert_has(&site.try_cli("leftovers sweep cut --yes", "").await.errors, &["no proof"]);

    // One that has the name, and that we did not create.
    site.register_edge().await;
    let stranger = theirs.apply(&argo.application(shop.split('/').nth(1).unwrap(), json!({}))).await;
    site.create("shop", delegated(json!({"deletion": {"timeout": "1s"}}))).await;
    site.reports("uapp/shop", "OwnedByAnother").await;
    site.tear_down("shop").await;
    assert_eq!(theirs.get(&shop).await, stranger);
}

#[tokio::test]
async fn a_hundred_deleted_at_once_under_other_writers_leave_nothing() {
    run_alone();
    let argo = Argo::start(Vec::new()).await;
    let (site, names) = (&argo.site, Vec::from_iter((0..100).map(|number| format!("a{number}"))));
    names.iter().for_each(|name| site.write(name, &[config_map(name)]));
    site.git.commit().unwrap();
    for batch in names.chunks(25) {
        let quick = json!({"syncPolicy": {"syncOptions": ["ServerSideApply=true", "Validate=false"]}});
        futures::future::join_all(batch.iter().map(|name| site.create(name, delegated(quick.clone())))).await;
        for name in batch {
            site.synced(name).await;
        }
    }
    let delegates = futures::future::join_all(names.iter().map(|name| delegate_of(site, name))).await;
    let meddle = async {
        for round in 0..200 {
            let patch = json!({}).annotated("example.com/round", &round.to_string());
            for (ours, theirs) in names.iter().zip(&delegates) {
                let ours = format!("uapp/{ours}");
                let _ = tokio::join!(site.hub.try_patch(&ours, &patch), argo.hub.try_patch(theirs, &patch));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        std::future::pending().await
    };
    let delete = async {
        futures::future::join_all(names.iter().map(async |name| site.hub.delete(&format!("uapp/{name}")).await)).await;
        for name in &names {
            site.hub.until_gone(&format!("uapp/{name}")).await;
        }
    };
    tokio::select! { () = meddle => {}, () = delete => {} }
    assert_eq!((site.edge.names("cm").await, argo.hub.names("applications.argoproj.io").await), (vec![], vec![]));
    site.hub.until_names("uinv", &[]).await;
}

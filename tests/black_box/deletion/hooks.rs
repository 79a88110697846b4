//! PreDelete and PostDelete hooks.

use crate::harness::*;

#[tokio::test]
async fn delete_hooks_run_from_the_inventory_without_the_repository_or_the_project() {
    let site = Site::start().await;
    let name = format!("{}-inner", site.name);
    let key = object("v1", "Secret", "key").annotated("helm.sh/hook", "post-delete");
    let objects = [
        config_map("data"),
        job("backup").hook("PreDelete"),
        job("notify").annotated("helm.sh/hook", "post-delete"),
        key,
    ];
    site.deploy("shop", &[objects.map(|it| it.within(&name)).as_slice(), &[namespace(&name)]].concat()).await;
    let inner = site.edge.within(&name);
    assert_eq!(inner.names("jobs").await, [""; 0]);
    site.cli_says("app delete shop --dry-run", &["run Job.batch", "it is a PreDelete hook", "it is a PostDelete hook"])
        .await;
    std::fs::remove_dir_all(site.git.path().join(".git")).unwrap();
    site.hub.delete("uproject/default").await;
    site.services.kill_all().await;
    site.hub.delete("uapp/shop").await;
    site.services.start_all().await;

    site.reports_that("uapp/shop", "Deleting", &["the PreDelete hook", "backup"]).await;
    site.cli_says("why application/shop", &["the PreDelete hook", "must succeed first"]).await;
    inner.uid("cm/data").await;
    inner.end_job("backup", true).await;
    site.reports_that("uapp/shop", "Deleting", &["the PostDelete hook"]).await;
    assert_eq!((inner.names("cm").await, inner.names("secrets").await), (vec![], vec!["key".into()]));
    inner.end_job("notify", true).await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.find(&format!("ns/{name}")).await, None);
}

#[tokio::test]
async fn a_failed_hook_holds_the_objects_and_not_the_application() {
    let site = Site::start().await;
    for name in ["swept", "retried"] {
        let objects = [config_map(name), job(name).hook("PreDelete")];
        let application = format!("uapp/{name}");
        site.deploy(name, &objects).await;
        site.hub.delete(&application).await;
        site.edge.end_job(name, false).await;
        site.hub.until(&application, "blocked", |it| text(&it["status"]["blockedBy"]).contains("has failed")).await;
        site.hub.patch(&application, json!({"spec": {"deletion": {"timeout": "1s"}}})).await;
    }
    site.hub.until_names("uapp", &[]).await;
    site.cli_says("leftovers", &["swept", "retried", "has failed: the test says so"]).await;
    assert_eq!(site.edge.names("cm").await, ["retried", "swept"]);
    site.cli("leftovers sweep swept --yes").await;
    site.edge.delete_with("job/retried", json!({"propagationPolicy": "Background"})).await.unwrap();
    site.edge.end_job("retried", true).await;
    site.hub.until_names("uinv", &[]).await;
    assert_eq!((site.edge.names("cm").await, site.edge.names("jobs").await), (vec![], vec![]));
}

#[tokio::test]
async fn delete_hooks_run_for_neither_an_orphaning_nor_a_move_nor_in_a_namespace_that_is_gone() {
    let (site, hook) = (Site::start().await, job("drop").hook("PreDelete,PostDelete"));
    site.deploy_with("kept", json!({"deletion": {"policy": "Orphan"}}), &[config_map("kept"), hook.clone()]).await;
    site.tear_down("kept").await;
    site.deploy("homeless", &[config_map("homeless"), hook.clone().within("never-made")]).await;
    site.tear_down("homeless").await;
    site.deploy("shop", &[config_map("moved"), hook]).await;
    let far = site.register_far().await;
    site.create("shop", json!({"destination": {"name": "far"}})).await;
    site.edge.until_names("cm", &["kept"]).await;
    assert_eq!((site.edge.names("jobs").await, far.names("cm").await), (vec![], vec!["moved".into()]));
}

//! Only ours is deleted: the guards of proof, keep and budget.

use http::Method;

use crate::harness::*;

/// `copy`, with the labels and annotations of `original`.
fn marked_like(original: &Value, copy: Value) -> Value {
    copy.with(json!({"metadata": {"labels": original["metadata"]["labels"], "annotations": original["metadata"]["annotations"]}}))
}

#[tokio::test]
async fn a_copy_of_our_marks_survives_prune_rebuild_and_teardown() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a"), config_map("b")]).await;
    site.edge.apply(&marked_like(&site.edge.get("cm/a").await, config_map("copy"))).await;
    site.edge.apply(&marked_like(&site.edge.get("cm/a").await, object("v1", "Secret", "a"))).await;
    site.hub.delete(&site.inventories("shop").await[0].0).await;
    site.update("shop", &[config_map("b")]).await;
    site.synced("shop").await;
    site.tear_down("shop").await;
    assert_eq!((site.edge.names("cm").await, site.edge.names("secret").await), (vec!["copy".into()], vec!["a".into()]));
}

#[tokio::test]
async fn someone_elses_object_of_the_same_name_survives() {
    let site = Site::start().await;
    site.deploy("shop", &["plain", "lookalike", "ours"].map(config_map)).await;
    site.services.kill_all().await;
    let lookalike = marked_like(&site.edge.get("cm/lookalike").await, config_map("lookalike"));
    for (name, theirs) in [("cm/plain", config_map("plain")), ("cm/lookalike", lookalike)] {
        site.edge.delete(name).await;
        site.edge.apply(&theirs).await;
    }
    site.hub.delete("uapp/shop").await;
    site.services.start_all().await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.names("cm").await, ["lookalike", "plain"]);
}

#[tokio::test]
async fn an_object_replaced_or_marked_keep_just_before_its_delete_survives() {
    let site = Site::proxied().await;
    site.deploy("shop", &[config_map("replaced"), config_map("marked")]).await;
    let (about_to_delete, resume) = site.edge_proxy.pause(|call| call.method == Method::DELETE);
    site.hub.delete("uapp/shop").await;
    about_to_delete.await;
    site.edge.delete("cm/replaced").await;
    site.edge.apply(&config_map("replaced")).await;
    site.edge.patch("cm/marked", json!({}).annotated("unmoor.dev/keep", "true")).await;
    drop(resume);
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.names("cm").await, ["marked", "replaced"]);
}

#[tokio::test]
async fn a_change_of_api_version_keeps_the_object() {
    let site = Site::start().await;
    let scaler = |version| {
        let spec =
            json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
        [object(version, "HorizontalPodAutoscaler", "web").with(json!({"spec": spec}))]
    };
    site.deploy("shop", &scaler("autoscaling/v1")).await;
    let uid = site.edge.uid("hpa/web").await;
    site.update("shop", &scaler("autoscaling/v2")).await;
    site.synced("shop").await;
    assert_eq!(site.edge.uid("hpa/web").await, uid);
}

#[tokio::test]
async fn a_large_prune_waits_for_approval_of_those_objects() {
    let site = Site::start().await;
    site.deploy("shop", &config_maps(30)).await;
    site.update("shop", &[config_map("c0"), config_map("new")]).await;
    site.reports_that("uapp/shop", "ApprovalRequired", &["29 of 30", "unmoor app approve shop"]).await;
    assert_eq!(site.edge.names("cm").await.len(), 31);
    site.cli_says("why app/shop", &["To finish it: unmoor app approve shop"]).await;
    assert_eq!(site.cli("app approve shop --dry-run").await.matches("needs approval").count(), 29);
    assert!(!site.try_cli("app approve shop", "n\n").await.succeeded);
    assert_eq!(site.edge.names("cm").await.len(), 31);
    assert_has(&site.try_cli("app approve shop", "y\n").await.output, &["Approved the deletion of 29 objects"]);
    site.synced("shop").await;
    assert_eq!(site.edge.names("cm").await, ["c0", "new"]);
}

#[tokio::test]
async fn a_total_prune_waits_for_approval_and_names_its_data() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("c0"), config_map("new"), object("v1", "Secret", "s")]).await;
    site.update("shop", &[]).await;
    site.reports_that("uapp/shop", "ApprovalRequired", &["every object, including 1 Secret"]).await;
    site.cli_says("app approve shop --dry-run", &["This deletes 3 objects, including 1 Secret."]).await;
    assert_eq!(site.edge.names("cm").await, ["c0", "new"]);
    // A teardown that someone asked for has no budget.
    site.tear_down("shop").await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

#[tokio::test]
async fn every_spelling_of_keep_survives_prune_teardown_and_its_namespace() {
    let site = Site::start().await;
    let inner = format!("{}-inner", site.name);
    let marks = [
        ("unmoor.dev/keep", "true"),
        ("helm.sh/resource-policy", "keep"),
        ("argocd.argoproj.io/sync-options", "Prune=false"),
        ("argocd.argoproj.io/sync-options", "Delete=false"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    let kept = |stem: &str| -> Vec<_> {
        let marked = |(number, (name, value)): (usize, &(&str, &str))| {
            config_map(&format!("{stem}{number}")).annotated(name, value)
        };
        marks.iter().enumerate().map(|mark| marked(mark).within(&inner)).collect()
    };
    let lasting = [kept("torn"), vec![namespace(&inner), config_map("plain").within(&inner)]].concat();
    site.deploy("shop", &[kept("pruned"), lasting.clone()].concat()).await;
    site.update("shop", &lasting).await;
    site.synced("shop").await;
    site.tear_down("shop").await;
    site.edge.uid(&format!("ns/{inner}")).await;
    assert_eq!(site.edge.within(&inner).names("cm").await.len(), 10);
    assert!(!site.edge.within(&inner).list("cm").await.iter().any(has_marks));
}

#[tokio::test]
async fn a_borrowed_object_survives_unless_it_is_adopted() {
    let site = Site::start().await;
    for name in ["borrowed", "adopted"] {
        site.edge.apply(&config_map(name)).await;
        let label = object("v1", "ConfigMap", name).with(json!({"metadata": {"labels": {"team": "shop"}}}));
        site.deploy_with(name, json!({"adopt": name == "adopted"}), &[label]).await;
        assert_eq!(site.edge.get(&format!("cm/{name}")).await["metadata"]["labels"]["team"], "shop");
        site.tear_down(name).await;
    }
    assert_eq!(site.edge.names("cm").await, ["borrowed"]);
    let borrowed = site.edge.get("cm/borrowed").await;
    assert!(!has_marks(&borrowed) && borrowed["data"]["key"] == "value");
}

#[tokio::test]
async fn system_namespaces_and_unmoor_itself_are_kept_even_when_adopted() {
    let plane = own_cluster().await;
    let site = Setup { hub: Some(&plane), ..Setup::default() }.start().await;
    let own = deployment("unmoor").with(json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "unmoor"}}}));
    let spec = json!({"adopt": true, "destination": {"name": "in-cluster"}});
    site.deploy_with("platform", spec, &[namespace("kube-node-lease"), namespace(&site.name), own]).await;
    // The watcher now knows the Deployment, so the pruner could take its word and not look.
    site.hub.until("uapp/platform", "watched", |it| it["status"]["health"]["status"] == "Progressing").await;
    site.tear_down("platform").await;
    for object in ["ns/kube-node-lease", &format!("ns/{}", site.name), "deploy/unmoor"] {
        site.hub.uid(object).await;
    }
}

#[tokio::test]
async fn an_object_that_is_applied_again_wins_the_race_with_the_pruner() {
    let site = Site::proxied().await;
    // Released at the deadline while its DELETE is still on its way, and then created again.
    site.deploy_with("shop", json!({"deletion": {"timeout": "0s"}}), &[config_map("a")]).await;
    let uid = site.edge.uid("cm/a").await;
    let (about_to_delete, resume) = site.edge_proxy.pause(|call| call.method == Method::DELETE);
    site.tear_down("shop").await;
    about_to_delete.await;
    site.create("shop", json!({})).await;
    site.synced("shop").await;
    assert_eq!(owner(&site.edge.get("cm/a").await)["epoch"], 1);
    drop(resume);
    site.update("shop", &[config_map("a"), config_map("b")]).await;
    site.synced("shop").await;
    assert_eq!(site.edge.uid("cm/a").await, uid);
}

#[tokio::test]
async fn a_stale_object_that_is_reverted_in_git_is_not_deleted() {
    let site = Site::start().await;
    site.deploy("shop", &[deployment("first").held(), config_map("second"), config_map("stays")]).await;
    let uid = site.edge.uid("cm/second").await;
    site.update("shop", &[config_map("stays")]).await;
    site.reports_that("uapp/shop", "Pruning", &["2 objects left"]).await;
    site.update("shop", &[config_map("second"), config_map("stays")]).await;
    site.edge.until("cm/second", "applied again", |it| owner(it)["epoch"] == 1).await;
    site.edge.unhold("deploy/first").await;
    site.synced("shop").await;
    assert_eq!(site.edge.uid("cm/second").await, uid);
}

#[tokio::test]
async fn a_registration_that_flaps_deletes_nothing() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let before = site.edge.get("cm/a").await;
    for _ in 0..5 {
        site.hub.delete("ucluster/edge").await;
        site.register("edge", &site.edge_kubeconfig).await;
    }
    site.git.commit().unwrap();
    site.refresh("shop").await;
    assert!(is_held_by_unmoor(&site.synced("shop").await));
    assert_eq!(site.edge.get("cm/a").await, before);
}

#[tokio::test]
async fn two_installations_and_two_registrations_leave_each_others_objects_alone() {
    let (one, two) = tokio::join!(Site::start(), Site::start());
    one.deploy("shop", &[config_map("a"), config_map("both")]).await;
    two.push("shop", &[config_map("b"), config_map("both")]);
    two.create("shop", json!({"adopt": true, "destination": {"namespace": one.name}})).await;
    two.reports_that("uapp/shop", "OwnedByAnother", &["both belongs to", "of the installation"]).await;
    one.register("twin", &one.edge_kubeconfig).await;
    one.deploy_with("other", json!({"destination": {"name": "twin"}}), &[config_map("c")]).await;
    assert_eq!(one.edge.names("cm").await, ["a", "b", "both", "c"]);
    two.tear_down("shop").await;
    one.tear_down("other").await;
    assert_eq!(one.edge.names("cm").await, ["a", "both"]);
}

#[tokio::test]
async fn a_suspended_application_neither_applies_nor_prunes_but_is_torn_down() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a"), config_map("b")]).await;
    site.create("shop", json!({"suspend": true})).await;
    site.synced("shop").await;
    site.update("shop", &[config_map("a"), config_map("c")]).await;
    site.reports_that("uapp/shop", "Suspended", &["to apply", "to prune"]).await;
    assert_has(&site.try_cli("app sync shop", "").await.errors, &["suspended"]);
    assert_eq!(site.edge.names("cm").await, ["a", "b"]);
    site.tear_down("shop").await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

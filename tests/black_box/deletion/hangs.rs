//! Deletion finishes.

use std::time::{Duration, Instant};

use crate::harness::*;

#[tokio::test]
async fn an_application_that_never_applied_goes_at_once() {
    let site = Site::proxied().await;
    site.push("shop", &[config_map("a")]);
    site.edge_proxy.die();
    for (destination, reason) in [
        (json!({"name": "nowhere"}), "ClusterNotFound"),
        (json!({"server": "https://example.com"}), "InvalidDestination"),
        (json!({}), "ClusterUnreachable"),
    ] {
        site.create("shop", json!({"destination": destination, "deletion": {"timeout": "Never"}})).await;
        site.reports("uapp/shop", reason).await;
        site.tear_down("shop").await;
    }
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn a_cluster_that_never_answers_releases_at_the_deadline_and_leaves_a_leftover() {
    let site = Site::proxied().await;
    site.deploy_with("shop", json!({"deletion": {"timeout": "4s"}}), &[config_map("a")]).await;
    site.edge_proxy.treat(|_| Treatment::Hang);
    let began = Instant::now();
    site.tear_down("shop").await;
    // A deletionTimestamp is in whole seconds, and a request to the cluster would take 15 to time out.
    assert!((Duration::from_secs(3)..Duration::from_secs(10)).contains(&began.elapsed()), "{:?}", began.elapsed());
    site.cli_says("leftovers", &["shop edge Teardown 1", "its deadline passed"]).await;
    site.edge_proxy.recover();
    site.edge_proxy.sever();
    site.edge.until_gone("cm/a").await;
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn a_revoked_token_is_named_and_a_new_one_finishes_the_teardown() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.register("edge", &site.edge_kubeconfig.replace(&shared().await.sandbox.token, "revoked")).await;
    site.reports("uapp/shop", "ClusterUnauthorized").await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "ClusterUnauthorized", &["the teardown waits", "401"]).await;
    site.register_edge().await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.find("cm/a").await, None);
}

#[tokio::test]
async fn a_registry_that_is_down_is_no_deleted_cluster() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    site.deploy("live", &[config_map("a")]).await;
    site.deploy("shop", &[config_map("b")]).await;
    site.services.killer()("cluster-registry");
    assert!(is_held_by_unmoor(&site.reports_that("uapp/live", "ServiceUnavailable", &["cluster-registry"]).await));
    site.hub.delete("uapp/shop").await;
    site.reports("uapp/shop", "ServiceUnavailable").await;
    site.services.start_all().await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.names("cm").await, ["a"]);
}

#[tokio::test]
async fn a_teardown_needs_neither_project_nor_repository() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.hub.delete("uproject/default").await;
    std::fs::remove_dir_all(site.git.path().join(".git")).unwrap();
    site.reports("uapp/shop", "ProjectNotFound").await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.find("cm/a").await, None);
}

#[tokio::test]
async fn an_instance_is_gone_with_its_crd_but_not_with_a_version() {
    let site = Site::start().await;
    let group = site.group();
    site.edge.apply(&widgets(&group, &[("v1", true)])).await;
    site.edge.served(&format!("widgets.{group}")).await;
    site.deploy("shop", &[widget(&group, "w")]).await;
    site.edge.apply(&widgets(&group, &[("v1", false)])).await;
    let is_unserved = async || {
        site.edge
            .target
            .current_catalog()
            .await?
            .matching(&format!("widgets.{group}"))
            .is_empty()
            .then_some(())
            .context("it is served")
    };
    eventually("the version to go", is_unserved).await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "Deleting", &["Widget", "serves no version"]).await;
    site.edge.apply(&widgets(&group, &[("v1", false), ("v2", true)])).await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(
        site.edge
            .target
            .api
            .list(&unmoor_kube::Path::collection(&format!("{group}/v2"), "widgets", ""), "", unmoor_kube::View::Whole)
            .await
            .unwrap()
            .len(),
        0
    );

    let instance = widget(&group, "w").with(json!({"apiVersion": format!("{group}/v2")}));
    site.deploy_with("shop", json!({"syncPolicy": {"automated": {"selfHeal": false}}}), &[instance, config_map("a")])
        .await;
    site.edge.delete(&format!("crd/widgets.{group}")).await;
    site.edge.until_gone(&format!("crd/widgets.{group}")).await;
    site.update("shop", &[config_map("a")]).await;
    site.synced("shop").await;
    assert_eq!(items(&site.inventories("shop").await[0].1["entries"]).count(), 1);
}

#[tokio::test]
async fn an_operator_outlasts_its_held_resource() {
    let site = Site::start().await;
    let group = site.group();
    site.deploy("shop", &[widgets(&group, &[("v1", true)]), deployment("operator"), widget(&group, "w").held()]).await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "Deleting", &["Widget", HOLD]).await;
    site.edge.uid("deploy/operator").await;
    site.edge.unhold(&format!("widgets.{group}/w")).await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.find("deploy/operator").await, None);
    assert_eq!(site.edge.find(&format!("crd/widgets.{group}")).await, None);
}

#[tokio::test]
async fn depends_on_applies_after_and_tears_down_before() {
    let site = Site::start().await;
    site.push("shop", &[config_map("resource").held()]);
    site.create("shop", json!({"dependsOn": [{"name": "operator"}]})).await;
    site.reports_that("uapp/shop", "DependencyNotReady", &["operator"]).await;
    assert_eq!(site.edge.find("cm/resource").await, None);
    site.deploy("operator", &[deployment("operator")]).await;
    site.edge.start_pods(1).await;
    site.synced("shop").await;

    site.hub.delete("uapp/shop").await;
    site.hub.delete("uapp/operator").await;
    site.reports_that("uapp/operator", "Deleting", &["shop depends on this one"]).await;
    site.cli_says("why app/operator", &["shop has been terminating", HOLD]).await;
    site.edge.uid("deploy/operator").await;
    site.edge.unhold("cm/resource").await;
    site.hub.until_names("uapp", &[]).await;
    assert_eq!(site.edge.find("deploy/operator").await, None);
}

#[tokio::test]
async fn cycles_are_reported_and_hold_up_no_teardown() {
    let site = Site::start().await;
    site.deploy("a", &[config_map("a1"), config_map("a2")]).await;
    site.deploy_with("b", json!({"dependsOn": [{"name": "a"}]}), &[config_map("b")]).await;
    site.create("a", json!({"dependsOn": [{"name": "b"}]})).await;
    site.reports_that("uapp/a", "DependencyCycle", &["/a → ", "/b → "]).await;
    site.edge.patch("cm/a1", owned_by(&site.edge.get("cm/a2").await)).await;
    site.edge.patch("cm/a2", owned_by(&site.edge.get("cm/a1").await)).await;
    site.services.kill_all().await;
    site.hub.delete("uapp/a").await;
    site.hub.delete("uapp/b").await;
    site.services.start_all().await;
    site.hub.until_names("uapp", &[]).await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

#[tokio::test]
async fn a_dead_webhook_of_our_own_goes_as_soon_as_it_blocks() {
    let site = Site::start().await;
    let webhook = dead_webhook(&site.name, "DELETE").annotated("argocd.argoproj.io/sync-wave", "-1");
    site.deploy("shop", &[webhook, config_map("a")]).await;
    site.edge.until_guarded("cm/a").await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.find("cm/a").await, None);
    assert_eq!(site.edge.find(&format!("validatingwebhookconfigurations/{}", site.name)).await, None);
}

#[tokio::test]
async fn an_unrelated_api_that_is_down_holds_up_only_what_must_list_it() {
    let plane = own_cluster().await;
    let site = Setup { edge: Some(&plane), ..Setup::default() }.start().await;
    let group = site.group();
    site.edge.apply(&widgets(&group, &[("v1", true)])).await;
    site.edge.within("inner").apply(&namespace("inner")).await;
    site.edge.within("inner").apply(&widget(&group, "w")).await;
    let conversion = json!({"strategy": "Webhook", "webhook": {
        "conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "default", "name": "converter"}},
    }});
    site.edge
        .apply(&widgets(&group, &[("v1", true), ("v2", true)]).with(json!({"spec": {"conversion": conversion}})))
        .await;
    site.edge.apply(&dead_api_service()).await;
    site.edge.until_stale("gauges.example.com").await;

    site.deploy("shop", &[config_map("a"), config_map("b")]).await;
    site.update("shop", &[config_map("a")]).await;
    site.synced("shop").await;
    site.tear_down("shop").await;

    site.deploy_with("space", json!({"adopt": true}), &[namespace("inner")]).await;
    site.hub.delete("uapp/space").await;
    site.reports_that("uapp/space", "Deleting", &["Namespace inner", "APIService v1.gauges.example.com", "Widget"])
        .await;
    site.edge.delete("apiservice/v1.gauges.example.com").await;
    site.cli_says("why app/space", &[&format!("the conversion webhook of the CRD widgets.{group}")]).await;
    site.edge.uid("ns/inner").await;
}

#[tokio::test]
async fn deletion_cancels_a_running_sync() {
    let site = Site::proxied().await;
    let (stuck, _never) = site.edge_proxy.pause(|call| call.is_write() && call.path.ends_with("/slow"));
    let wave = |name, wave| config_map(name).annotated("argocd.argoproj.io/sync-wave", wave);
    site.push("shop", &[wave("first", "0"), wave("slow", "1"), wave("last", "2")]);
    site.create("shop", json!({})).await;
    stuck.await;
    site.edge.uid("cm/first").await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
    assert!(!site.edge_proxy.take_calls().iter().any(|call| call.is_write() && call.path.ends_with("/last")));
}

#[tokio::test]
async fn a_silent_cluster_slows_no_other_and_no_release() {
    let site = Site::proxied().await;
    let names: Vec<_> = (0..40).map(|number| format!("stuck-{number}")).collect();
    names.iter().for_each(|name| site.write(name, &[config_map(name)]));
    site.push("healthy", &[config_map("a")]);
    for name in &names {
        site.create(name, json!({})).await;
    }
    for name in &names {
        site.synced(name).await;
    }
    site.register_far().await;
    site.edge_proxy.treat(|_| Treatment::Hang);
    for name in &names {
        site.hub.delete(&format!("uapp/{name}")).await;
    }
    // Anything that queued behind the silent cluster would wait out a request's 15 s.
    let began = Instant::now();
    site.create("healthy", json!({"destination": {"name": "far"}})).await;
    site.synced("healthy").await;
    site.tear_down("healthy").await;
    site.hub.delete("ucluster/edge").await;
    site.hub.until_names("uapp", &[]).await;
    assert!(began.elapsed() < Duration::from_secs(12), "{:?}", began.elapsed());
}

#[tokio::test]
async fn an_object_whose_status_keeps_changing_is_still_deleted() {
    let site = Site::start().await;
    site.deploy("shop", &[service("busy")]).await;
    let churn = async {
        for round in 0..20_000 {
            let status = json!({"status": {"conditions": [{
                "type": "Busy", "status": "True", "reason": "Test", "message": round.to_string(), "lastTransitionTime": "2020-01-01T00:00:00Z",
            }]}});
            if site.edge.try_patch("svc/busy/status", &status).await.is_err() {
                return round;
            }
        }
        panic!("it outlived the churn");
    };
    let (rounds, ()) = tokio::join!(churn, site.tear_down("shop"));
    assert!(rounds > 0);
    assert_eq!(site.edge.find("svc/busy").await, None);
}

#[tokio::test]
async fn a_project_and_an_application_replaced_as_helm_hooks_recreate_nothing() {
    let site = Site::start().await;
    site.push("shop", &[config_map("a")]);
    let copied = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
    let hook = site.application("shop", json!({})).annotated("helm.sh/hook", "post-upgrade").with(copied.clone());
    let project = object("unmoor.dev/v1alpha1", "Project", "default").with(json!({"spec": {}})).with(copied);
    site.hub.apply(&project).await;
    site.hub.apply(&hook).await;
    site.synced("shop").await;
    let before = site.edge.get("cm/a").await;
    // Helm deletes each hook, waits until it is gone, and creates it again.
    for (name, object) in [("uproject/default", &project), ("uapp/shop", &hook)] {
        site.hub.delete(name).await;
        site.hub.until_gone(name).await;
        site.hub.apply(object).await;
    }
    site.synced("shop").await;
    assert_eq!(site.edge.get("cm/a").await, before);
}

#[tokio::test]
async fn a_child_that_depends_on_its_parent_is_previewed_and_torn_down() {
    let site = Site::start().await;
    site.write("child", &[config_map("a")]);
    // The parent would otherwise wait for the health of a child that waits for it.
    site.deploy_with("parent", json!({"destination": {"name": "in-cluster"}}), &[site.application("child", json!({}))])
        .await;
    site.synced("child").await;
    site.update("parent", &[site.application("child", json!({"dependsOn": [{"name": "parent"}]}))]).await;
    site.hub.until(&site.inventories("child").await[0].0, "dependent", |it| it["spec"]["dependsOn"].is_array()).await;
    site.cli_says("app delete parent --dry-run", &["delete Application.unmoor.dev", "delete ConfigMap"]).await;
    site.tear_down("parent").await;
    assert_eq!(site.edge.find("cm/a").await, None);
}

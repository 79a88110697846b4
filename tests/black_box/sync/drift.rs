//! Changed fields: what counts, what is repaired, and `app diff`.

use http::Method;

use crate::harness::*;

fn image(name: &str) -> Value {
    json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": name}])
}

fn image_of(deployment: &Value) -> &str {
    text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"])
}

async fn scale(site: &Site, replicas: u32) {
    let uri = format!("/apis/apps/v1/namespaces/{}/deployments/web/scale?fieldManager=scaler", site.name);
    site.edge
        .send(Method::PATCH, uri, "application/merge-patch+json", &json!({"spec": {"replicas": replicas}}))
        .await
        .unwrap();
}

/// Has the Application compare a new commit that changes nothing.
async fn compare_again(site: &Site) {
    site.git.commit().unwrap();
    site.refresh("shop").await;
    site.synced("shop").await;
}

#[tokio::test]
async fn a_changed_field_is_out_of_sync_at_once_and_self_heal_repairs_it() {
    let site = Site::start().await;
    let secret = object("v1", "Secret", "s").with(json!({"stringData": {"password": "hunter2", "user": "me"}}));
    site.deploy_with(
        "shop",
        json!({"syncPolicy": {"automated": {"selfHeal": false}}}),
        &[deployment("web"), secret, config_map("a")],
    )
    .await;
    assert_eq!(site.try_cli("app diff shop", "").await.code, Some(0));

    site.edge.patch("deploy/web", image("example.com/other")).await;
    site.edge.patch("secret/s", json!({"data": {"password": "aHVudGVyMw=="}})).await;
    site.edge.patch("cm/a", json!({"data": {"key": null}})).await;
    site.reports_that("uapp/shop", "OutOfSync", &["Deployment.apps", "Secret", "ConfigMap"]).await;
    let diff = site.try_cli("app diff shop", "").await;
    assert_eq!(diff.code, Some(1), "{}", diff.errors);
    let changed: Vec<_> = diff
        .output
        .lines()
        .filter(|line| line.starts_with(['-', '+']) && !line.starts_with("---") && !line.starts_with("+++"))
        .collect();
    assert_eq!(changed.len(), 6, "{}", diff.output);
    assert_has(
        &changed.join("\n"),
        &["image: example.com/other", "image: example.com/main", "(before)", "(after)", "key: value"],
    );
    assert!(!diff.output.contains("aHVudGVy") && !diff.output.contains("bWU=") && !diff.output.contains('\u{1b}'));
    assert_eq!(site.try_cli("app diff shpo", "").await.code, Some(2));
    assert_eq!(image_of(&site.edge.get("deploy/web").await), "example.com/other");

    site.create("shop", json!({})).await;
    site.synced("shop").await;
    assert_eq!(site.edge.get("cm/a").await["data"]["key"], "value");
    site.edge.patch("deploy/web", image("example.com/again")).await;
    site.edge.until("deploy/web", "repaired", |it| image_of(it) == "example.com/main").await;
}

#[tokio::test]
async fn defaults_and_other_managers_fields_are_no_drift_and_cause_no_write() {
    let site = Setup { proxy_hub: true, proxy_edge: true, ..Setup::default() }.start().await;
    let web = |label: &str| {
        deployment("web").with(json!({"metadata": {"labels": {"release": label}}, "spec": {"replicas": 1}}))
    };
    site.deploy("shop", &[web("one"), service("web"), config_map("a")]).await;
    site.edge.start_pods(1).await;
    site.reports("uapp/shop", "Synced").await;
    site.hub_proxy.take_calls();
    site.edge_proxy.take_calls();
    site.edge.patch("cm/a", json!({"data": {"theirs": "x"}})).await;
    site.edge.patch("svc/web", json!({}).annotated("example.com/theirs", "x")).await;
    // The refresh is the one thing that must be answered with a write.
    site.refresh("shop").await;
    site.hub.until("uapp/shop", "refreshed", |it| it["status"]["observedRefresh"].is_string()).await;
    assert_eq!(site.try_cli("app diff shop", "").await.code, Some(0));
    let writes =
        [site.hub_proxy.take_calls(), site.edge_proxy.take_calls()].concat().into_iter().filter(Call::is_write);
    assert_eq!(writes.map(|call| call.path.rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>(), ["status"]);

    let target =
        json!({"maxReplicas": 9, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    site.edge.apply(&object("autoscaling/v2", "HorizontalPodAutoscaler", "web").with(json!({"spec": target}))).await;
    for (replicas, release) in [(0, "two"), (3, "three")] {
        scale(&site, replicas).await;
        compare_again(&site).await;
        site.update("shop", &[web(release), service("web"), config_map("a")]).await;
        site.synced("shop").await;
        assert_eq!(site.edge.get("deploy/web").await["spec"]["replicas"], replicas);
    }
    site.edge.delete("hpa/web").await;
    compare_again(&site).await;
    assert_eq!(site.edge.get("deploy/web").await["spec"]["replicas"], 1);
    scale(&site, 5).await;
    site.edge.until("deploy/web", "scaled back", |it| it["spec"]["replicas"] == 1).await;
}

#[tokio::test]
async fn ignored_fields_are_no_drift_and_survive_a_sync_only_if_that_is_asked() {
    let site = Site::start().await;
    let rules = json!([
        {"kind": "ConfigMap", "name": "a", "jsonPointers": ["/data/key"]},
        {"group": "*", "kind": "*", "name": "b", "managedFieldsManagers": ["someone"]},
        {"group": "apps", "kind": "Deployment", "jqPathExpressions": [".spec.template.spec.containers[] | select(.name == \"main\") | .image"]},
    ]);
    let objects = |label: &str| {
        [config_map("a"), config_map("b"), config_map("c"), deployment("web")]
            .map(|it| it.annotated("example.com/release", label))
    };
    let respecting =
        json!({"ignoreDifferences": rules, "syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]}});
    site.deploy_with("shop", respecting, &objects("one")).await;
    site.edge.patch("deploy/web", image("example.com/other")).await;
    for name in ["cm/a", "cm/b", "cm/c"] {
        site.edge.patch(name, json!({"data": {"key": "theirs"}})).await;
    }
    site.edge.until("cm/c", "repaired", |it| it["data"]["key"] == "value").await;
    let values = async || {
        let (a, b, web) = (site.edge.get("cm/a").await, site.edge.get("cm/b").await, site.edge.get("deploy/web").await);
        [text(&a["data"]["key"]), text(&b["data"]["key"]), image_of(&web)].join(" ")
    };
    compare_again(&site).await;
    site.update("shop", &objects("two")).await;
    site.synced("shop").await;
    assert_eq!(values().await, "theirs theirs example.com/other");

    // A value that was kept is drift again once its rule goes.
    let without_a = json!({"ignoreDifferences": rules.as_array().unwrap()[1..]});
    site.create("shop", without_a).await;
    site.edge.until("cm/a", "repaired", |it| it["data"]["key"] == "value").await;
    site.create("shop", json!({"ignoreDifferences": rules})).await;
    site.update("shop", &objects("three")).await;
    site.synced("shop").await;
    assert_eq!(values().await, "value value example.com/main");
    site.create("shop", json!({"ignoreDifferences": [{"kind": "ConfigMap", "jqPathExpressions": ["repeat(.)"]}]}))
        .await;
    site.reports_that("uapp/shop", "InvalidSpec", &["repeat(.)"]).await;
}

#[tokio::test]
async fn a_fight_backs_off_and_names_the_other_side() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let contested = eventually("a fight", async || {
        site.edge.patch("cm/a", json!({"data": {"key": "theirs"}})).await;
        let ready = site.hub.get("uapp/shop").await["status"]["conditions"][0].take();
        ensure!(ready["reason"] == "Contested", "it is {ready}");
        Ok(ready)
    })
    .await;
    assert_has(text(&contested["message"]), &["someone keeps changing ConfigMap", "ignoreDifferences"]);
    site.edge.until("cm/a", "repaired after the pause", |it| it["data"]["key"] == "value").await;
}

#[tokio::test]
async fn an_object_that_the_garbage_collector_keeps_taking_is_not_applied_without_end() {
    let site = Site::start().await;
    let absent = config_map("absent").with(json!({"metadata": {"uid": "00000000-0000-0000-0000-000000000000"}}));
    site.push("shop", &[config_map("a").with(owned_by(&absent))]);
    site.create("shop", json!({})).await;
    site.reports_that("uapp/shop", "Contested", &["something keeps deleting ConfigMap"]).await;
}

#[tokio::test]
async fn a_manifest_that_keeps_failing_is_no_licence_to_repair() {
    let site = Site::start().await;
    site.push("shop", &[config_map("a"), service("bad").with(json!({"spec": {"ports": [{"port": 99_999}]}}))]);
    site.create("shop", json!({"syncPolicy": {"automated": {"selfHeal": false}}})).await;
    site.reports("uapp/shop", "ApplyFailed").await;
    site.edge.patch("cm/a", json!({"data": {"key": "theirs"}})).await;
    site.cli_says("app diff shop", &["key: theirs"]).await;
    site.refresh("shop").await;
    let refreshed = site.hub.until("uapp/shop", "refreshed", |it| it["status"]["observedRefresh"].is_string()).await;
    // The message counts the retries.
    let message = |it: &Value| it["status"]["conditions"][0]["message"].clone();
    site.hub.until("uapp/shop", "tried again", |it| message(it) != message(&refreshed)).await;
    assert_eq!(site.edge.get("cm/a").await["data"]["key"], "theirs");
}

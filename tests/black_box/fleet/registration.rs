//! Clusters that register themselves, credential plugins, and `cluster add --context`.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[tokio::test]
async fn an_argo_cd_secret_registers_rotates_and_unregisters_and_an_outage_removes_nothing() {
    let mut site = Setup { proxy_hub: true, ..Setup::default() }.prepare().await;
    site.services.variables.push(("UNMOOR_REGISTER_ARGOCD".into(), site.name.clone()));
    let site = site.started().await;
    let token = &shared().await.sandbox.token;
    let secret = |given| {
        unmoor_sandbox::argocd::cluster_secret("Far Away", &site.edge_kubeconfig.replace(token, given)).unwrap()
    };
    site.hub.apply(&secret("wrong").with(json!({"metadata": {"labels": {"env": "prod"}}}))).await;
    assert_eq!(
        site.reports("ucluster/far-away", "ClusterUnauthorized").await["metadata"]["labels"],
        json!({"env": "prod"})
    );
    site.hub.apply(&secret(token)).await;
    site.reports("ucluster/far-away", "Connected").await;
    site.hub.until("ucluster/far-away", "without labels", |it| it["metadata"]["labels"].is_null()).await;
    site.deploy_with("shop", json!({"destination": {"name": "far-away"}}), &[config_map("a")]).await;
    assert_has(&site.try_cli("cluster remove far-away --yes", "").await.errors, &["would come back"]);

    let uid = site.hub.uid("ucluster/far-away").await;
    site.hub_proxy
        .treat(|call| if call.path.ends_with("/argocd-far-away") { Treatment::Status(404) } else { Treatment::Pass });
    site.hub.delete("secret/argocd-far-away").await;
    eventually("a failed read", async || site.services.log().find("cannot update the Cluster").context("none")).await;
    assert_eq!(site.hub.uid("ucluster/far-away").await, uid);
    site.hub_proxy.recover();
    assert!(!is_held_by_unmoor(&site.reports("uapp/shop", "ClusterNotFound").await));
    site.hub.until_names("secrets", &["edge"]).await;
    site.cli_says("events cluster.deleted.>", &["far-away"]).await;
}

#[tokio::test]
async fn probing_a_dead_cluster_reads_its_secret_only_when_that_changes() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.edge_proxy.treat(|_| Treatment::Status(503));
    // The Secret comes second, so it is the watch that brings the news of it.
    let [secret, cluster] = site.registration("dead", &site.edge_proxy.kubeconfig());
    site.hub.apply(&cluster).await;
    site.reports("ucluster/dead", "InvalidKubeconfig").await;
    site.hub.apply(&secret).await;
    site.reports("ucluster/dead", "ClusterUnreachable").await;

    drop((site.hub_proxy.take_calls(), site.edge_proxy.take_calls()));
    let mut probes = Vec::new();
    eventually("two more probes", async || {
        probes.extend(site.edge_proxy.take_calls());
        probes.get(1).map(drop).context("fewer")
    })
    .await;
    assert!(probes.iter().all(|call| call.path.ends_with("/kube-system")), "{probes:?}");
    assert_eq!(site.hub_proxy.take_calls().iter().filter(|call| call.path.ends_with("/secrets/dead")).count(), 0);

    site.hub.delete("secret/dead").await;
    site.reports("ucluster/dead", "InvalidKubeconfig").await;
}

#[tokio::test]
async fn a_cluster_api_cluster_registers_once_it_has_a_kubeconfig_and_leaves_when_it_is_deleted() {
    let mut site = Setup::default().prepare().await;
    site.hub.apply(&cluster_api_crd()).await;
    site.hub.served("cluster.cluster.x-k8s.io").await;
    site.services.variables.push(("UNMOOR_REGISTER_CLUSTER_API".into(), site.name.clone()));
    let site = site.started().await;
    for name in ["edge", "made"] {
        let [cluster, secret] = cluster_api_cluster(name, &site.edge_kubeconfig);
        site.hub.apply(&cluster.held().with(json!({"metadata": {"labels": {"env": "prod"}}}))).await;
        site.hub.apply(&secret).await;
    }
    assert_eq!(site.reports("ucluster/made", "Connected").await["metadata"]["labels"]["env"], "prod");
    for name in ["edge", "made"] {
        site.hub.delete(&format!("cluster.cluster.x-k8s.io/{name}")).await;
    }
    site.hub.until_gone("ucluster/made").await;
    assert_eq!(
        site.hub.get("ucluster/edge").await["metadata"]["labels"],
        Value::Null,
        "it was not registered from there"
    );
}

#[tokio::test]
async fn an_allowed_plugin_runs_again_when_its_token_expires() {
    let mut site = Setup::default().prepare().await;
    let (plugin, runs) = (site.services.files.path.join("plugin"), site.services.files.path.join("runs"));
    let script = r#"#!/bin/sh
echo "$AWS_PROFILE $UNMOOR_NATS_URL" >> "$1"
printf '{"status": {"token": "%s", "expirationTimestamp": "%s"}}' "$(cat "$1.token")" "$(date -u -d "+$2 seconds" +%FT%TZ)"
"#;
    std::fs::write(&plugin, script).unwrap();
    std::fs::set_permissions(&plugin, std::fs::Permissions::from_mode(0o755)).unwrap();
    std::fs::write(runs.with_extension("token"), &shared().await.sandbox.token).unwrap();
    site.services.variables.push(("UNMOOR_EXEC_PLUGIN".into(), plugin.display().to_string()));
    let site = site.started().await;
    let register = async |variable: &str, lifetime: &str| {
        let exec = json!({"command": plugin, "args": [runs, lifetime], "env": [{"name": variable, "value": "shop"}]});
        let users = json!({"users": [{"name": "admin", "user": {"exec": exec}}]});
        site.register("edge", &serde_json::from_str::<Value>(&site.edge_kubeconfig).unwrap().with(users).to_string())
            .await;
    };
    let count =
        || std::fs::read_to_string(&runs).unwrap_or_default().lines().inspect(|it| assert_eq!(*it, "shop ")).count();
    register("LD_PRELOAD", "3600").await;
    site.reports_that("ucluster/edge", "InvalidKubeconfig", &["LD_PRELOAD", "--exec-variable"]).await;
    register("AWS_PROFILE", "3600").await;
    site.deploy("shop", &config_maps(20)).await;
    assert!((1..=2).contains(&count()), "once for the probes, and once for the work");

    register("AWS_PROFILE", "2").await;
    let before = count();
    eventually("four more runs", async || Some(()).filter(|()| count() >= before + 3).context("too few")).await;
    std::fs::write(runs.with_extension("token"), "revoked").unwrap();
    site.reports("ucluster/edge", "ClusterUnauthorized").await;
}

#[tokio::test]
async fn cluster_add_makes_a_service_account_and_the_list_counts_what_uses_it() {
    let (site, far) = (Site::start().await, &shared().await.far);
    let add = format!("cluster add far --context far --cluster-kubeconfig {}", far.kubeconfig.display());
    for _ in 0..2 {
        assert_has(&site.cli(&add).await, &["kube-system/unmoor-manager", "is registered: Kubernetes"]);
    }
    let stored = site.hub.get("secret/far-kubeconfig").await;
    let stored = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text(&stored["data"]["value"])).unwrap();
    assert!(!String::from_utf8(stored).unwrap().contains(&shared().await.sandbox.token));
    let spec = json!({"destination": {"name": "far"}, "syncPolicy": {"syncOptions": ["CreateNamespace=true"]}});
    site.deploy_with("shop", spec, &[config_map("a")]).await;
    let identity = Kube::new(far, "").await.uid("ns/kube-system").await;
    site.cli_says("cluster list", &[&format!("{identity} v1.34.3 Connected 1 0")]).await;
}

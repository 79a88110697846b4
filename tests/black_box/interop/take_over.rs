//! Moving from the real Argo CD, and back.

use unmoor_sandbox::argocd;

use crate::harness::*;

/// The UID of each workload, and the Pod templates.
async fn workloads(site: &Site) -> Vec<Value> {
    let mut all = Vec::new();
    for kind in ["deploy", "svc", "cm", "sa"] {
        all.extend(
            site.edge
                .list(kind)
                .await
                .iter()
                .map(|it| json!([it["metadata"]["name"], it["metadata"]["uid"], it["spec"]["template"]])),
        );
    }
    all
}

#[tokio::test]
async fn a_parent_and_its_children_move_over_with_nothing_recreated_and_one_moves_back() {
    run_alone();
    let argo = Argo::start(Vec::new()).await;
    let (site, theirs) = (&argo.site, &argo.hub);
    let hub = std::fs::read_to_string(&argo.plane.kubeconfig).unwrap();
    theirs.apply(&argocd::cluster_secret("hub", &hub).unwrap()).await;
    site.hub.delete("ucluster/edge").await;
    tool(site.git.path(), "helm create chart").await;
    let settings = config_map("settings").with(json!({"data": {"dropped": "later"}}));
    site.write("plain", &[deployment("web"), service("web"), settings]);
    let children = [
        argo.application("plain", json!({})),
        argo.application("chart", json!({"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}})),
    ];
    site.push("parent", &children);
    theirs.apply(&argo.application("parent", json!({"destination": {"name": "hub", "namespace": "argocd"}}))).await;
    futures::future::join_all(["parent", "plain", "chart"].map(|name| argo.synced(name))).await;
    let before = workloads(site).await;

    let printed = site.try_cli("import argocd", "").await;
    assert_has(&printed.output, &["kind: Cluster", "kind: Project", "name: plain"]);
    assert_has(&printed.errors, &["edge-kubeconfig: not printed. To include it, pass --with-credentials"]);
    assert!(!printed.output.contains(&shared().await.sandbox.token));
    let values = "url: https://example.com/?a=b\nimage: app@sha256:abc";
    let source = json!({"source": {"repoURL": "https://me:hunter2@example.com/a", "helm": {"values": values}}});
    let file = site.services.files.path.join("theirs.yaml");
    std::fs::write(&file, json!({"kind": "List", "items": [argo.application("filed", source)]}).to_string()).unwrap();
    let printed = site.cli(&format!("import argocd --file {}", file.display())).await;
    assert!(
        !printed.contains("hunter2") && printed.contains("?a=b") && printed.contains("app@sha256:abc"),
        "{printed}"
    );
    assert_has(&site.cli(&format!("import argocd --with-credentials --file {}", file.display())).await, &["hunter2"]);
    assert_has(&site.try_cli("import argocd --take-over plain --yes", "").await.errors, &["take over the parent"]);
    site.cli_says("import argocd --take-over parent --dry-run", &["create Cluster edge", "create Application chart"])
        .await;
    assert_eq!(site.hub.names("uapp").await, [""; 0]);

    // The services die as soon as Argo CD has lost its first Application, and the command with them.
    let interrupt = async {
        eventually("the first to go", async || {
            Some(theirs.names("applications.argoproj.io").await).filter(|it| it.len() < 3).context("none")
        })
        .await;
        site.services.kill_all().await;
    };
    tokio::select! { _ = async { site.cli("import argocd --take-over parent --yes").await; std::future::pending::<()>().await } => {}, () = interrupt => {} }
    site.services.start_all().await;
    site.cli("import argocd --take-over parent --yes").await;
    futures::future::join_all(["parent", "plain", "chart"].map(|name| site.synced(name))).await;
    assert_eq!((theirs.names("applications.argoproj.io").await, workloads(site).await), (vec![], before.clone()));

    site.update("plain", &[deployment("web"), service("web"), config_map("settings")]).await;
    site.synced("plain").await;
    let settings = site.edge.get("cm/settings").await;
    assert_eq!(
        (&settings["data"], settings["metadata"].to_string().contains("argocd")),
        (&json!({"key": "value"}), false)
    );

    // The way back, as the docs give it.
    site.hub.patch("uapp/parent", json!({"spec": {"suspend": true}})).await;
    site.cli("app delete plain --orphan --yes --wait").await;
    theirs.apply(&children[0]).await;
    argo.synced("plain").await;
    assert_eq!(workloads(site).await, before);
    theirs.delete("applications.argoproj.io/plain").await;
    site.tear_down("parent").await;
    for kind in ["deploy", "svc", "cm"] {
        site.edge.until_names(kind, &[]).await;
    }

    // Removing `engine` does the same, and the chart keeps the release name that Argo CD gave it.
    site.create("chart", json!({"engine": {"argocd": {"namespace": "argocd"}}})).await;
    site.synced("chart").await;
    let before = workloads(site).await;
    site.create("chart", json!({})).await;
    site.synced("chart").await;
    assert_eq!((theirs.names("applications.argoproj.io").await, workloads(site).await), (vec![], before));
    site.create("chart", json!({"source": {"helm": {"valuesObject": {"replicaCount": 2}}}})).await;
    site.synced("chart").await;
    assert_eq!(Vec::from_iter(site.edge.list("deploy").await.iter().map(|it| &it["spec"]["replicas"])), [2]);
    site.tear_down("chart").await;
    assert_eq!(site.edge.names("deploy").await, [""; 0]);
}

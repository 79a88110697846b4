//! Argo CD's and Flux's own stuck deletions. Flux's CRDs are real, and no controller of Flux's runs.

use unmoor_sandbox::argocd;

use crate::harness::*;

async fn why(site: &Site, object: &str, parts: &[&str]) {
    site.cli_says(&format!("why {object} -n argocd"), parts).await;
}

#[tokio::test]
async fn why_names_the_cause_and_a_deleted_cluster_releases_what_was_terminating() {
    let mut argo =
        Argo::start(vec![("UNMOOR_UNSTICK", "argocd".into()), ("UNMOOR_UNSTICK_REPORT_ONLY", "true".into())]).await;
    let (site, theirs) = (&argo.site, &argo.hub);
    let flux =
        tool(&site.services.files.path, "flux install --export --components=kustomize-controller,helm-controller")
            .await;
    for crd in unmoor_model::render::manifest::parse_all("flux.yaml", flux.as_bytes())
        .unwrap()
        .iter()
        .filter(|it| it["kind"] == "CustomResourceDefinition")
    {
        theirs.apply(crd).await;
    }
    theirs.apply(&cluster_api_crd()).await;

    let hook = argocd::project("team")
        .annotated("helm.sh/hook", "post-upgrade")
        .with(json!({"metadata": {"finalizers": [RESOURCES_FINALIZER]}}));
    theirs.apply(&hook).await;
    for name in ["shop", "live"] {
        site.push(name, &[config_map(name)]);
        theirs.apply(&argo.application(name, json!({"project": "team"}))).await;
        argo.synced(name).await;
    }
    theirs.delete("appproject/team").await;
    why(site, "appproject/team", &["Applications use it: live, shop", "Helm waits", "kubectl patch"]).await;
    // From here on Argo CD would, in its own time, release some of them itself.
    argo.stop();
    let (site, theirs) = (&argo.site, &argo.hub);
    theirs.unhold("appproject/team").await;
    theirs
        .patch("applications.argoproj.io/shop", json!({"metadata": {"finalizers": [RESOURCES_FINALIZER, HOLD]}}))
        .await;
    theirs.delete("applications.argoproj.io/shop").await;
    why(site, "applications.argoproj.io/shop", &["AppProject team was deleted first"]).await;
    theirs.apply(&argocd::project("team")).await;
    site.edge_proxy.die();
    theirs.apply(&argocd::cluster_secret("edge", &site.edge_proxy.kubeconfig()).unwrap()).await;
    why(site, "applications.argoproj.io/shop", &["cluster edge is unreachable"]).await;

    let [cluster, secret] = cluster_api_cluster("made", &site.edge_proxy.kubeconfig());
    theirs.apply(&secret).await;
    let remote = json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}, "spec": {"interval": "1m", "kubeConfig": {"secretRef": {"name": "made-kubeconfig"}}}});
    let source = json!({"spec": {"prune": true, "sourceRef": {"kind": "GitRepository", "name": "a"}}});
    let chart = json!({"spec": {"chartRef": {"kind": "OCIRepository", "name": "a"}}});
    theirs
        .apply(&object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "base").with(remote.clone()).with(source))
        .await;
    theirs.apply(&object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db").with(remote).with(chart)).await;
    theirs
        .patch(
            "kustomization/base/status",
            json!({"status": {"inventory": {"entries": [{"id": "shop_flux-made__ConfigMap", "v": "v1"}]}}}),
        )
        .await;
    tokio::join!(theirs.delete("kustomization/base"), theirs.delete("helmrelease/db"));
    // So far the Secret could be a copy, of a Cluster in another namespace.
    why(site, "kustomization/base", &["cluster made is unreachable"]).await;
    theirs.apply(&cluster.held()).await;

    tokio::join!(theirs.delete("secret/argocd-edge"), theirs.delete("cluster.cluster.x-k8s.io/made"));
    why(site, "applications.argoproj.io/shop", &["cluster edge is gone"]).await;
    why(site, "helmrelease/db", &["cluster made is gone"]).await;
    site.cli_says(
        "events application.stuck.>",
        &["would remove the finalizer of Application.argoproj.io", "would remove the finalizer of HelmRelease"],
    )
    .await;
    assert_eq!((theirs.names("kustomization").await.len(), site.hub.names("uinv").await.len()), (1, 0));

    argo.site.services.kill_all().await;
    argo.site.services.variables.pop();
    let (site, theirs) = (&argo.site, &argo.hub);
    theirs.apply(&argocd::cluster_secret("edge", &site.edge_proxy.kubeconfig()).unwrap()).await;
    site.services.start_all().await;
    tokio::join!(theirs.until_gone("kustomization/base"), theirs.until_gone("helmrelease/db"));
    assert_eq!(
        theirs.get("applications.argoproj.io/shop").await["metadata"]["finalizers"],
        json!([RESOURCES_FINALIZER, HOLD])
    );
    theirs.delete("secret/argocd-edge").await;
    theirs.until("applications.argoproj.io/shop", "released", |it| it["metadata"]["finalizers"] == json!([HOLD])).await;
    assert_eq!(
        theirs.get("applications.argoproj.io/live").await["metadata"]["finalizers"],
        json!([RESOURCES_FINALIZER])
    );
    site.cli_says("leftovers", &["argocd/shop edge Held 1", "shop/flux-made"]).await;
    site.cli("leftovers forget shop --yes").await;
    assert_eq!(site.edge.names("cm").await, ["live", "shop"]);
}

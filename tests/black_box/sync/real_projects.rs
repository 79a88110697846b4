//! What other tools really generate deploys, updates, and tears down with nothing left.

use crate::harness::*;

async fn tear_down_all(site: &Site) {
    site.tear_down("shop").await;
    // Discovery still names a CRD for a moment after it has gone.
    let left = eventually("every kind to be listed", async || {
        let (left, gaps) =
            site.edge.target.list_across("", "unmoor.dev/installation", |_| true, &|_, live| Some(live)).await;
        ensure!(gaps.is_empty(), "{gaps:?}");
        Ok(left)
    })
    .await;
    let left: Vec<_> =
        left.iter().filter(|(key, live)| key.namespace == site.name && live.owner_references.is_empty()).collect();
    assert!(left.iter().all(|(key, _)| key.kind == "Endpoints"), "{left:?}");
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn the_chart_from_helm_create() {
    let site = Site::start().await;
    tool(site.git.path(), "helm create shop").await;
    site.git.commit().unwrap();
    site.create("shop", json!({})).await;
    site.edge.start_pods(1).await;
    site.reports("uapp/shop", "Synced").await;
    site.create(
        "shop",
        json!({"source": {"helm": {"valuesObject": {"replicaCount": 2, "ingress": {"enabled": true}}}}}),
    )
    .await;
    site.synced("shop").await;
    assert_eq!(
        (&site.edge.get("deploy/shop").await["spec"]["replicas"], site.edge.names("ing").await),
        (&json!(2), vec!["shop".into()])
    );
    assert!(site.edge.find("pod/shop-test-connection").await.is_none());
    tear_down_all(&site).await;
}

#[tokio::test]
async fn the_output_of_flux_install_and_five_mebibytes_of_crds() {
    run_alone();
    let edge = own_cluster().await;
    let site = Setup { edge: Some(&edge), ..Setup::default() }.start().await;
    let names = async || {
        futures::future::join_all(["crd", "clusterroles", "clusterrolebindings", "ns"].map(|it| site.edge.names(it)))
            .await
    };
    let before = names().await;
    let large = |version: &str, index| {
        let field = |number| (format!("field{number}"), json!({"type": "string", "description": version.repeat(150)}));
        let mut crd = widgets(&format!("g{index}.example.com"), &[("v1", true)]);
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
            Value::Object((0..1400).map(field).collect());
        crd
    };
    for (version, flags) in
        [("old. ", ""), ("new. ", " --components=source-controller,kustomize-controller --log-level=debug")]
    {
        let crds: Vec<_> = (0..5).map(|index| large(version, index)).collect();
        assert!(json!(crds).to_string().len() > 5 << 20);
        site.git
            .write("shop/flux.yaml", tool(&site.services.files.path, &format!("flux install --export{flags}")).await)
            .unwrap();
        site.push("shop", &crds);
        site.create("shop", json!({"info": [{"name": "version", "value": version}]})).await;
        site.synced("shop").await;
        assert!(site.edge.get("crd/widgets.g4.example.com").await.to_string().contains(version));
    }
    assert_eq!(site.edge.within("flux-system").names("deploy").await, ["kustomize-controller", "source-controller"]);
    tear_down_all(&site).await;
    assert_eq!(names().await, before);
}

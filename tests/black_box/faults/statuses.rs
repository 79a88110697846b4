//! A status is built on the one before it, so it must only replace that one.

use futures::FutureExt;
use http::Method;
use tokio_util::sync::CancellationToken;

use crate::harness::*;

fn writes_status(call: &Call) -> bool {
    call.is_write() && call.path.ends_with("/applications/shop/status")
}

#[tokio::test]
async fn a_reconcile_of_an_old_version_does_not_replace_a_newer_status() {
    let site = Setup { apart: true, proxy_hub: true, ..Setup::default() }.prepare().await;
    site.push("shop", &[config_map("a")]);
    // The reconciler's first list, which is served again below, then has the Application without a status.
    site.create("shop", json!({})).await;
    let site = site.started().await;
    site.synced("shop").await;
    // The old version then differs in its spec, which is a reason to reconcile it.
    site.create("shop", json!({"revisionHistoryLimit": 3})).await;
    let synced = site.synced("shop").await;
    site.hub.delete("ucluster/edge").await;
    site.reports("uapp/shop", "ClusterNotFound").await;

    let (mut has_listed, resume) = (false, CancellationToken::new());
    let resumed = resume.clone();
    site.hub_proxy.treat(move |call| {
        if call.service != "unmoor-reconciler" || !call.path.ends_with("/applications") {
            Treatment::Pass
        } else if call.fills_a_mirror() {
            has_listed = true;
            Treatment::Stale
        } else if has_listed {
            Treatment::After(resumed.clone().cancelled_owned().boxed())
        } else {
            Treatment::Status(410)
        }
    });
    site.hub_proxy.take_calls();
    site.hub_proxy.sever();
    eventually("a write of the status", async || {
        ensure!(site.hub_proxy.take_calls().iter().any(writes_status));
        Ok(())
    })
    .await;

    resume.cancel();
    site.refresh("shop").await;
    let after = site.hub.until("uapp/shop", "refreshed", |it| it["status"]["observedRefresh"].is_string()).await;
    assert_eq!(after["status"]["cluster"], synced["status"]["cluster"]);
    assert_eq!(after["status"]["sync"]["revision"], synced["status"]["sync"]["revision"]);
}

#[tokio::test]
async fn a_status_arrives_although_another_client_changes_the_application_before_each_write() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    let hub = site.hub.clone();
    site.hub_proxy.treat(move |call| {
        if !writes_status(call) {
            return Treatment::Pass;
        }
        let (hub, application) = (hub.clone(), call.path.replace("/status", ""));
        let touch = json!({}).annotated("example.com/touched", &jiff::Timestamp::now().to_string());
        let change = async move { hub.send(Method::PATCH, application, "application/merge-patch+json", &touch).await };
        Treatment::After(change.map(|changed| _ = changed.unwrap()).boxed())
    });

    site.deploy("shop", &[config_map("a")]).await;
    assert!(site.hub.get("uapp/shop").await["metadata"]["annotations"]["example.com/touched"].is_string());
}

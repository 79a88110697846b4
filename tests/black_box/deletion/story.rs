//! The main story, in one process and in four.

use std::time::{Duration, Instant};

use futures::{StreamExt, future::join_all};

use crate::harness::*;

async fn the_story(apart: bool) {
    let mut plane = own_cluster().await;
    let site = Setup { apart, edge: Some(&plane), ..Setup::default() }.start().await;

    site.deploy("shop", &[deployment("web").held(), config_map("settings"), config_map("banner")]).await;
    assert_eq!(site.edge.names("cm").await, ["banner", "settings"]);

    site.update("shop", &[deployment("web").held(), config_map("settings")]).await;
    site.synced("shop").await;
    assert_eq!(site.edge.names("cm").await, ["settings"]);
    let first = site.edge.uid("cm/settings").await;
    site.edge.delete("cm/settings").await;
    site.edge.until("cm/settings", "back", |it| it["metadata"]["uid"] != first).await;

    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "Deleting", &["Deployment.apps", HOLD]).await;
    site.edge.uid("cm/settings").await;
    site.edge.unhold("deploy/web").await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.find("cm/settings").await, None);
    site.hub.until_names("uinv", &[]).await;

    for name in ["ledger", "one", "two"] {
        site.deploy(name, &[config_map(name)]).await;
    }
    let ledger = site.edge.get("cm/ledger").await;
    plane.kill().await.unwrap();
    for name in ["uapp/one", "uapp/two"] {
        site.hub.delete(name).await;
        site.reports_that(name, "ClusterUnreachable", &["Cluster edge does not answer", "at the latest"]).await;
    }
    let bus = async_nats::connect(site.nats.url()).await.unwrap();
    let mut events = bus.subscribe("unmoor.v1.cluster.deleted.edge").await.unwrap();
    bus.flush().await.unwrap();
    site.hub.delete("ucluster/edge").await;
    assert!(tokio::time::timeout(PATIENCE, events.next()).await.unwrap().is_some());
    let heard = Instant::now();
    site.hub.until_names("uapp", &["ledger"]).await;
    // The re-read would take up to 9 s.
    assert!(heard.elapsed() < Duration::from_secs(5), "{:?}", heard.elapsed());
    assert!(!is_held_by_unmoor(&site.reports("uapp/ledger", "ClusterNotFound").await));

    plane.start().await.unwrap();
    assert_eq!(site.edge.names("cm").await, ["ledger", "one", "two"]);
    site.register_edge().await;
    assert!(is_held_by_unmoor(&site.synced("ledger").await));
    site.edge.until_names("cm", &["ledger"]).await;
    assert_eq!(site.edge.get("cm/ledger").await, ledger);
    site.cli_says("leftovers", &["no leftovers"]).await;
}

#[tokio::test]
async fn the_story_holds_in_one_process() {
    the_story(false).await;
}

#[tokio::test]
async fn the_story_holds_in_four_processes() {
    the_story(true).await;
}

#[tokio::test]
async fn with_nats_down_a_deleted_cluster_releases_within_the_re_read() {
    let mut site = Setup { apart: true, proxy_edge: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.nats.kill().await.unwrap();
    site.edge_proxy.die();
    site.hub.delete("uapp/shop").await;
    site.reports("uapp/shop", "ClusterUnreachable").await;
    site.hub.delete("ucluster/edge").await;
    let began = Instant::now();
    site.hub.until_gone("uapp/shop").await;
    // Two seconds are for this test's own reads on a busy machine.
    assert!(began.elapsed() < Duration::from_secs(12), "{:?}", began.elapsed());

    site.nats.start().await.unwrap();
    site.edge_proxy.recover();
    site.register_edge().await;
    site.edge.until_gone("cm/a").await;
}

#[tokio::test]
async fn a_forged_event_releases_nothing() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.hub_proxy.take_calls();
    let bus = async_nats::connect(site.nats.url()).await.unwrap();
    let forged = unmoor_proto::v1::Event::of_cluster("cluster.deleted", "edge", "forged");
    bus.publish(forged.subject.clone(), prost::Message::encode_to_vec(&forged).into()).await.unwrap();
    bus.publish("unmoor.v1.object.gone.x", "not protobuf".into()).await.unwrap();
    site.cli_says("events cluster.deleted.>", &["forged"]).await;
    site.update("shop", &[config_map("a"), config_map("b")]).await;
    assert!(is_held_by_unmoor(&site.synced("shop").await));
    assert!(
        !site
            .hub_proxy
            .take_calls()
            .iter()
            .any(|call| String::from_utf8_lossy(&call.body).contains(r#""finalizers":[]"#))
    );
}

#[tokio::test]
async fn an_application_that_outlives_the_finalizer_keeps_its_field_owners() {
    let site = Setup::default().start().await;
    for name in ["live", "held"] {
        site.deploy(name, &[config_map(name)]).await;
    }
    site.hub.patch("uapp/held", json!([{"op": "add", "path": "/metadata/finalizers/0", "value": HOLD}])).await;
    site.hub.delete("uapp/held").await;
    site.hub.delete("ucluster/edge").await;
    for application in ["uapp/live", "uapp/held"] {
        let released = site.hub.until(application, "without Unmoor's finalizer", |it| !is_held_by_unmoor(it)).await;
        let owners = released["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        assert!(owners.iter().any(|owner| owner["fieldsV1"]["f:spec"].is_object()), "{released}");
    }
}

#[tokio::test]
async fn destinations_are_found_by_server_and_in_cluster() {
    let site = Site::start().await;
    let server = format!("https://{}/", shared().await.edge.port.address());
    site.deploy_with("by-server", json!({"destination": {"name": null, "server": server}}), &[config_map("a")]).await;
    site.deploy_with("home", json!({"destination": {"name": "in-cluster"}}), &[config_map("b")]).await;
    let argo = json!({"destination": {"name": null, "server": "https://kubernetes.default.svc"}});
    site.deploy_with("argo", argo, &[config_map("c")]).await;
    assert_eq!(site.edge.names("cm").await, ["a"]);
    assert_eq!(site.hub.names("cm").await, ["b", "c"]);

    site.register("twin", &site.edge_kubeconfig).await;
    assert!(is_held_by_unmoor(&site.reports_that("uapp/by-server", "ClusterAmbiguous", &["edge, twin"]).await));
}

#[tokio::test]
async fn without_automation_changes_wait_for_a_sync() {
    let site = Site::start().await;
    let fresh = format!("{}-fresh", site.name);
    site.push("shop", &[config_map("a"), config_map("b")]);
    let manual = json!({"destination": {"namespace": fresh}, "syncPolicy": {"automated": null, "syncOptions": ["CreateNamespace=true"]}});
    site.create("shop", manual).await;
    site.reports_that("uapp/shop", "OutOfSync", &["unmoor app sync shop"]).await;
    assert_eq!(site.edge.find(&format!("ns/{fresh}")).await, None);
    assert_has(&site.cli("app sync shop").await, &["Synced"]);

    let edge = site.edge.within(&fresh);
    site.push("shop", &[config_map("a")]);
    assert_has(&site.cli("app sync shop").await, &["OutOfSync", "to prune: ConfigMap"]);
    site.cli_says("app sync shop --prune --dry-run", &[&format!("delete ConfigMap {fresh}/b it is not in Git")]).await;
    assert_eq!(edge.names("cm").await, ["a", "b"]);
    site.cli("app sync shop --prune --yes").await;
    assert_eq!(edge.names("cm").await, ["a"]);

    edge.delete("cm/a").await;
    site.reports_that("uapp/shop", "OutOfSync", &["to apply: ConfigMap"]).await;
    site.tear_down("shop").await;
    edge.uid(&format!("ns/{fresh}")).await;
}

#[tokio::test]
async fn a_restart_applies_nothing_again() {
    let site = Site::proxied().await;
    site.deploy("shop", &[deployment("web"), config_map("a")]).await;
    site.services.kill_all().await;
    site.edge_proxy.take_calls();
    site.services.start_all().await;
    site.git.commit().unwrap();
    site.refresh("shop").await;
    site.synced("shop").await;
    let writes: Vec<_> = site.edge_proxy.take_calls().into_iter().filter(Call::is_write).collect();
    assert!(writes.is_empty(), "{writes:?}");
}

#[tokio::test]
async fn two_hundred_applications_deleted_under_constant_patching_leave_nothing() {
    run_alone();
    let site = Site::start().await;
    let names: Vec<_> = (0..200).map(|number| format!("app-{number:03}")).collect();
    names
        .iter()
        .for_each(|name| site.write(name, &[config_map(&format!("{name}-a")), config_map(&format!("{name}-b"))]));
    site.git.commit().unwrap();
    let all = async |what: &str, test: fn(&Value) -> bool| {
        let holds = async || {
            let count = site.hub.list("uapp").await.iter().filter(|it| test(it)).count();
            ensure!(count == names.len(), "only {count}");
            Ok(())
        };
        unmoor_sandbox::until(what, 4 * PATIENCE, holds).await.unwrap();
    };
    futures::stream::iter(&names).for_each_concurrent(8, |name| site.create(name, json!({}))).await;
    all("Synced", |it| it["status"]["sync"]["status"] == "Synced").await;
    assert_eq!(site.edge.names("cm").await.len(), 400);

    // Another controller's finalizer goes on just before each deletion, and its patches never pause.
    let delete = async |name: &String| {
        site.hub
            .patch(&format!("uapp/{name}"), json!([{"op": "add", "path": "/metadata/finalizers/0", "value": HOLD}]))
            .await;
        site.hub.delete(&format!("uapp/{name}")).await;
    };
    let patch = async |lane: usize| {
        for (round, name) in names.iter().cycle().enumerate().skip(lane * 50).take(100_000) {
            site.hub.patch(&format!("uapp/{name}"), json!({}).annotated("example.com/round", &round.to_string())).await;
        }
    };
    let deleting = async {
        futures::stream::iter(&names).for_each_concurrent(50, delete).await;
        all("released", |it| it["metadata"]["finalizers"] == json!([HOLD])).await;
    };
    tokio::select! {
        () = deleting => {}
        _ = join_all((0..4).map(patch)) => panic!("the patching ended first"),
    }
    assert_eq!(site.edge.names("cm").await, [""; 0]);
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn the_demo_plays_to_its_end() {
    share_cores();
    let mut command = std::process::Command::new(program());
    command.args(["demo", "--applications", "3"]);
    let ran = run(command, "").await;
    assert!(ran.succeeded, "{}{}", ran.output, ran.errors);
    assert_has(&ran.output, &["all 3 Applications are gone", "the 3 teardowns have finished", "Everything is stopped"]);
}

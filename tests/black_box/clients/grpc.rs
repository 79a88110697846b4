//! The gRPC API, from clients that share no code with Unmoor.

use std::{path::Path, process::Command};

use unmoor_proto::v1::{
    WatchApplicationsRequest, WatchClustersRequest, application_service_client::ApplicationServiceClient,
    cluster_service_client::ClusterServiceClient, watch_applications_response, watch_clusters_response,
};
use unmoor_sandbox::find_tool;

use crate::harness::*;

fn address(site: &Site) -> String {
    site.services.server().replace("http://", "")
}

async fn grpcurl(site: &Site, method: &str, request: Value) -> Ran {
    let mut command = Command::new(find_tool("grpcurl").unwrap());
    command.args(["-plaintext", "-max-time", "30", "-d", &request.to_string(), &address(site), method]);
    run(command, "").await
}

#[tokio::test]
async fn grpcurl_reaches_all_four_services_through_one_address() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    for (name, team) in [("a", "shop"), ("b", "other"), ("c", "shop")] {
        site.deploy(name, &[config_map(name)]).await;
        site.hub.patch(&format!("uapp/{name}"), json!({"metadata": {"labels": {"team": team}}})).await;
    }
    site.cli_says("app list -l team=shop", &["a edge", "c edge"]).await;
    assert!(!site.cli("app list -l team=shop").await.contains("\nb "));
    let call = async |method: &str, request| {
        let ran = grpcurl(&site, &format!("unmoor.v1.{method}"), request).await;
        assert!(ran.succeeded, "{method}: {}", ran.errors);
        serde_json::Deserializer::from_str(&ran.output).into_iter::<Value>().next().unwrap().unwrap()
    };
    let first =
        call("ApplicationService/ListApplications", json!({"selector": "team in (shop)", "page_size": 1})).await;
    let second = call(
        "ApplicationService/ListApplications",
        json!({"selector": "team in (shop)", "page_token": first["nextPageToken"]}),
    )
    .await;
    assert_eq!([&first, &second].map(|page| text(&page["applications"][0]["ref"]["name"])), ["a", "c"]);
    assert_eq!(
        call("ClusterService/ResolveClusters", json!({"selectors": [{"name": "none"}]})).await["resolutions"][0]["notFound"],
        true
    );
    assert_eq!(
        call("WatcherService/GetTree", json!({"application": {"name": "a"}})).await["nodes"][0]["object"]["name"],
        "a"
    );
    assert_has(&call("PrunerService/Explain", json!({"name": "a"})).await.to_string(), &["is not being deleted"]);
    assert_eq!(
        call("ApplicationService/StreamEvents", json!({"filter": "cluster.registered.>"})).await["event"]["cluster"],
        "edge"
    );
    assert_has(&grpcurl(&site, "grpc.health.v1.Health/Check", json!({})).await.output, &["\"SERVING\""]);

    for (method, request, expected) in [
        (
            "ApplicationService/GetApplication",
            json!({"application": {"name": "none"}}),
            ["Code: NotFound", "\"reason\": \"NotFound\""],
        ),
        (
            "ClusterService/ListClusters",
            json!({"selector": "a b"}),
            ["Code: InvalidArgument", "\"reason\": \"InvalidRequest\""],
        ),
        (
            "ApplicationService/ApprovePrune",
            json!({"application": {"name": "a"}}),
            ["Code: FailedPrecondition", "\"reason\": \"Refused\""],
        ),
    ] {
        assert_has(&grpcurl(&site, &format!("unmoor.v1.{method}"), request).await.errors, &expected);
    }
    site.services.killer()("watcher");
    let down = grpcurl(&site, "unmoor.v1.WatcherService/GetTree", json!({"application": {"name": "a"}})).await;
    assert_has(&down.errors, &["Code: Unavailable"]);
}

#[tokio::test]
async fn the_python_example_runs() {
    let (site, root) = (Site::start().await, Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    for name in ["a", "b", "shop"] {
        site.deploy(name, &[config_map(name)]).await;
    }
    let (python, generated) = (find_tool("python").unwrap(), site.services.files.path.display());
    let mut generate = Command::new(&python);
    generate.current_dir(root).args([
        "-m",
        "grpc_tools.protoc",
        "-Iproto",
        &format!("--python_out={generated}"),
        &format!("--grpc_python_out={generated}"),
    ]);
    generate.args(
        std::fs::read_dir(root.join("proto/unmoor/v1"))
            .unwrap()
            .map(|file| Path::new("proto/unmoor/v1").join(file.unwrap().file_name())),
    );
    assert!(run(generate, "").await.succeeded);
    let client = async |name: &str| {
        let mut client = Command::new(&python);
        client
            .arg(root.join("docs/examples/client.py"))
            .args([address(&site).as_str(), name])
            .env("PYTHONPATH", generated.to_string());
        run(client, "").await
    };
    let ran = client("shop").await;
    assert_eq!(
        ran.output, "a Synced Healthy\nb Synced Healthy\nshop Synced Healthy\nConfigMap/shop Healthy\nshop is Ready\n",
        "{}",
        ran.errors
    );
    assert_has(&client("none").await.errors, &["NOT_FOUND: Application", "has no Inventory"]);
}

async fn until<T: std::fmt::Debug>(stream: &mut tonic::Streaming<T>, is_it: impl Fn(&T) -> bool) {
    let found = async { while !is_it(&stream.message().await.unwrap().unwrap()) {} };
    tokio::time::timeout(PATIENCE, found).await.unwrap();
}

#[tokio::test]
async fn streams_follow_applications_and_clusters_past_a_client_that_never_reads() {
    use watch_applications_response::News as Application;
    use watch_clusters_response::News as Cluster;

    let site = Setup { apart: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a")]).await;
    // The streams begin with the reconciler's cache, which can be behind the hub.
    site.cli_says("app list", &["shop edge Synced"]).await;
    // With a window this small, the very first message fills the connection.
    let endpoint = tonic::transport::Endpoint::from_shared(site.services.server()).unwrap();
    let narrow = endpoint.clone().initial_stream_window_size(16).connect().await.unwrap();
    let _stalled =
        ApplicationServiceClient::new(narrow).watch_applications(WatchApplicationsRequest::default()).await.unwrap();

    let channel = endpoint.connect().await.unwrap();
    let mut applications = ApplicationServiceClient::new(channel.clone())
        .watch_applications(WatchApplicationsRequest::default())
        .await
        .unwrap()
        .into_inner();
    let mut clusters = ClusterServiceClient::new(channel)
        .watch_clusters(WatchClustersRequest { selector: "env=prod".into() })
        .await
        .unwrap()
        .into_inner();
    until(&mut applications, |it| matches!(&it.news, Some(Application::Changed(shop)) if shop.ready)).await;
    until(&mut applications, |it| it.news == Some(Application::CaughtUp(true))).await;
    assert_eq!(clusters.message().await.unwrap().unwrap().news, Some(Cluster::CaughtUp(true)));

    site.hub.patch("ucluster/edge", json!({"metadata": {"labels": {"env": "prod"}}})).await;
    until(&mut clusters, |it| matches!(&it.news, Some(Cluster::Changed(edge)) if edge.name == "edge")).await;
    site.hub.delete("ucluster/edge").await;
    until(&mut clusters, |it| matches!(it.news, Some(Cluster::Removed(_)))).await;
    until(
        &mut applications,
        |it| matches!(&it.news, Some(Application::Changed(shop)) if shop.reason == "ClusterNotFound"),
    )
    .await;
    site.tear_down("shop").await;
    until(&mut applications, |it| matches!(it.news, Some(Application::Removed(_)))).await;
}

#[tokio::test]
async fn the_pruner_reads_an_inventory_live_unless_its_watch_shows_the_written_version() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let inventory = site.hub.list("uinv").await.remove(0);
    let (name, current) = (text(&inventory["metadata"]["name"]), text(&inventory["metadata"]["resourceVersion"]));

    for (version, expected) in [(current, 0), ("1", 1), ("999999999999", 1), ("", 1)] {
        site.hub_proxy.take_calls();
        let ran =
            grpcurl(&site, "unmoor.v1.PrunerService/Prune", json!({"inventory": name, "writtenVersion": version}))
                .await;
        assert!(ran.succeeded, "{}", ran.errors);
        let reads = site.hub_proxy.take_calls().iter().filter(|call| call.path.ends_with(name)).count();
        assert_eq!(reads, expected, "{version:?}");
    }
}

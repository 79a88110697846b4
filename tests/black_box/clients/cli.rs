//! The CLI, as a person uses it.

use std::process::Command;

use crate::harness::*;

#[tokio::test]
async fn a_cluster_is_added_listed_and_removed() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    let far = &shared().await.far;
    Kube::new(far, "").await.apply(&namespace(&site.name)).await;
    let add = format!("cluster add far --cluster-kubeconfig {} --label env=prod", far.kubeconfig.display());
    let misdirected = site.try_cli(&format!("{add} --kubeconfig {}", far.kubeconfig.display()), "").await;
    assert_has(&misdirected.errors, &["not for Unmoor's hub"]);
    assert_has(&site.cli(&add).await, &["Cluster far is registered: Kubernetes v1."]);
    assert_eq!(site.hub.get("ucluster/far").await["metadata"]["labels"]["env"], "prod");
    let listed = site.cli("cluster list -o json").await;
    assert!(!listed.contains(&shared().await.sandbox.token));
    let listed: Value = serde_json::from_str(&listed).unwrap();
    assert_eq!(
        items(&listed["clusters"]).map(|it| text(&it["name"])).collect::<Vec<_>>(),
        ["edge", "far", "in-cluster"]
    );

    for (name, object) in [("live", config_map("a")), ("stuck", config_map("b").held())] {
        site.deploy_with(name, json!({"destination": {"name": "far"}}), &[object]).await;
    }
    site.cli("app delete stuck --yes").await;
    let plan = ["live Stays, but stops syncing. 1 object left running", "stuck Finishes terminating. 1 object"];
    site.cli_says("cluster remove far --dry-run", &plan).await;
    assert_has(&site.try_cli("cluster remove far", "").await.errors, &["pass --yes"]);
    site.hub.uid("ucluster/far").await;
    site.cli("cluster remove far --yes").await;
    site.hub.until_names("uapp", &["live"]).await;
    assert_eq!(site.hub.names("secret").await, ["edge"]);
    assert_has(&site.try_cli("cluster remove far --yes", "").await.errors, &["no Cluster with name far"]);
}

#[tokio::test]
async fn list_and_get_show_an_application() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("doomed"), config_map("safe").annotated("unmoor.dev/keep", "true")]).await;
    site.cli_says("app list", &["shop edge Synced"]).await;
    site.cli_says("app get shop", &["Sync: Synced", "/doomed created"]).await;
    let shown: Value = serde_json::from_str(&site.cli("app get shop -o json").await).unwrap();
    assert_eq!(shown["application"]["syncStatus"], "Synced");
    assert_has(&site.try_cli("app get shpo", "").await.errors, &["there is no Application"]);
}

#[tokio::test]
async fn a_dry_run_writes_nothing() {
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("doomed"), config_map("safe").annotated("unmoor.dev/keep", "true")]).await;
    let inventory = site.hub.list("uinv").await;
    site.edge_proxy.take_calls();
    site.cli_says("app delete shop --dry-run", &["delete ConfigMap", "/safe it is marked unmoor.dev/keep"]).await;
    assert!(!site.edge_proxy.take_calls().iter().any(Call::is_write));
    assert_eq!(site.hub.list("uinv").await, inventory);
}

#[tokio::test]
async fn every_outcome_of_a_deletion_is_an_event() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("doomed"), config_map("safe").annotated("unmoor.dev/keep", "true")]).await;
    let uid = site.hub.uid("uapp/shop").await;
    assert_has(&site.cli("app delete shop --yes --wait").await, &["shop is gone"]);
    let subject = format!("inventory.object-deleted.{}.shop", site.name);
    site.cli_says("events", &[&subject, "/doomed: Application", "shop was deleted", "application.released"]).await;
    eventually("the Kubernetes Events", async || {
        let events = site.hub.list("events").await;
        let has = |reason: &str, name| {
            events.iter().any(|it| {
                it["reason"] == reason && it["involvedObject"]["uid"] == uid && text(&it["message"]).contains(name)
            })
        };
        ensure!(has("Deleted", "doomed") && has("Kept", "safe"), "there are {events:?}");
        Ok(())
    })
    .await;
    assert_eq!(site.cli("events cluster.deleted.>").await, "");
    assert_has(&site.try_cli("events a..b", "").await.errors, &["not a subject filter"]);
}

#[tokio::test]
async fn run_starts_a_private_bus_and_reaches_loopback_without_the_proxy() {
    let mut site = Setup::default().prepare().await;
    site.nats.kill().await.unwrap();
    site.services.variables.retain(|(name, _)| name != "UNMOOR_NATS_URL");
    let closed = unmoor_sandbox::Port::reserve().unwrap();
    site.services.variables.push(("HTTPS_PROXY".into(), format!("http://{}", closed.address())));
    site.started().await.cli_says("events cluster.>", &["cluster.registered.edge"]).await;
}

#[tokio::test]
async fn without_a_server_the_error_says_what_to_do() {
    let (mut command, closed) = (Command::new(program()), unmoor_sandbox::Port::reserve().unwrap());
    command.args(["app", "list", "--server", &format!("http://{}", closed.address())]);
    let ran = run(command, "").await;
    assert!(!ran.succeeded);
    assert_has(&ran.errors, &[&closed.address(), "unmoor run", "--server"]);
}

#[tokio::test]
async fn a_sync_deletes_only_what_its_plan_showed() {
    let site = Site::start().await;
    let manual = |cluster| json!({"destination": {"name": cluster}, "syncPolicy": {"automated": null}});
    site.push("shop", &["a", "b", "c"].map(config_map));
    site.create("shop", manual("edge")).await;
    site.cli("app sync shop").await;
    let seen = site.push("shop", &["a", "b"].map(config_map));
    site.push("shop", &[config_map("a")]);
    let request = json!({"id": "late", "prune": true, "revision": seen}).to_string();
    site.hub.patch("uapp/shop", json!({}).annotated("unmoor.dev/sync", &request)).await;
    site.hub
        .until("uapp/shop", "answered", |it| it["status"]["lastRequest"] == json!({"id": "late", "succeeded": false}))
        .await;
    assert_eq!(site.edge.names("cm").await, ["a", "b", "c"]);

    site.register_far().await;
    site.create("shop", manual("far")).await;
    site.cli_says("app sync shop --dry-run", &["on Cluster edge:", "delete ConfigMap"]).await;
    assert_has(&site.try_cli("app sync shop", "").await.errors, &["pass --yes"]);
    site.cli("app sync shop --yes").await;
    site.edge.until_names("cm", &[]).await;
}

#[tokio::test]
async fn credentials_for_nats_are_used_and_never_logged() {
    let (mut site, port) = (Setup::default().prepare().await, unmoor_sandbox::Port::reserve().unwrap());
    let (mut nats, files) =
        (Command::new(unmoor_sandbox::find_tool("nats-server").unwrap()), site.services.files.path.clone());
    nats.args([
        "--addr",
        "127.0.0.1",
        "--port",
        &port.number.to_string(),
        "--user",
        "me",
        "--pass",
        "hunter/2",
        "-js",
        "-sd",
    ])
    .arg(&files);
    site.services.variables.push(("UNMOOR_NATS_URL".into(), format!("nats://me:hunter%2F2@{}", port.address())));
    let site = site.started().await;
    eventually("a warning", async || site.services.log().contains("NATS at").then_some(()).context("there is none"))
        .await;
    let _nats = unmoor_sandbox::Process::start(&nats, &files.join("nats")).unwrap();
    site.cli_says("events cluster.>", &["cluster.registered.edge"]).await;
    assert!(!site.services.log().contains("hunter"));
}

#[tokio::test]
async fn output_is_coloured_only_when_that_is_wanted_and_shells_get_completions() {
    let site = Site::start().await;
    assert!(!site.cli("cluster list").await.contains('\u{1b}'));
    let mut forced = Command::new(program());
    forced
        .args(["cluster", "list", "--server", &site.services.server()])
        .env("CLICOLOR_FORCE", "1")
        .env_remove("NO_COLOR");
    assert_has(&run(forced, "").await.output, &["\u{1b}[32mConnected"]);
    assert_has(&site.cli("completions bash").await, &["leftovers", "--dry-run"]);
}

#[tokio::test]
async fn events_are_stored_as_soon_as_their_stream_can_be_created() {
    let site = Setup::default().prepare().await;
    let streams = async_nats::jetstream::new(async_nats::connect(site.nats.url()).await.unwrap());
    let (name, subjects) = ("RIVAL".to_owned(), vec!["unmoor.v1.>".to_owned()]);
    streams
        .create_stream(async_nats::jetstream::stream::Config { name, subjects, ..Default::default() })
        .await
        .unwrap();
    let site = site.started().await;
    let logs = async |line: &str| eventually(line, async || site.services.log().find(line).context("not logged")).await;
    logs("events are not stored for replay").await;

    streams.delete_stream("RIVAL").await.unwrap();
    logs("events are now stored for replay").await;
    site.deploy("shop", &[config_map("a")]).await;
    site.cli_says("events", &["application.ready"]).await;
}

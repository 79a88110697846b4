//! The last release deploys, and today's binary carries on from what it has stored.

use crate::harness::*;

const PASSWORD_TEMPLATE: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {value: '{{ randAlphaNum 24 }}'}}";

/// The Applications that are alive at the upgrade, with the reason that each reports.
const LIVE: [(&str, &str); 7] = [
    ("chart", "Synced"),
    ("flat", "Synced"),
    ("deep", "Synced"),
    ("hooks", "Syncing"),
    ("one", "Synced"),
    ("two", "Synced"),
    ("prune", "ApprovalRequired"),
];

/// Leaves a chart, a sync that waits for its hook, a set, a waiting prune, an unfinished teardown and a leftover.
async fn deploy_with_the_release(site: &Site) {
    site.write(
        "chart/templates",
        &[config_map("chart"), config_map("installed").annotated("helm.sh/hook", "post-install")],
    );
    site.commit(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/templates/password.yaml", PASSWORD_TEMPLATE),
    ]);
    site.create("chart", json!({})).await;
    site.synced("chart").await;

    site.push("hooks", &[job("migrate").hook("PreSync"), config_map("migrated"), config_map("bye").hook("PreDelete")]);
    site.create("hooks", json!({})).await;

    site.write("apps/one", &[config_map("one")]);
    site.write("more/flat", &[config_map("flat")]);
    site.write("more/flat/deep", &[config_map("deep")]);
    site.push("apps/two", &[config_map("two")]);
    let directories = json!({"repoURL": site.git.url(), "revision": "main", "directories": [{"path": "apps/*"}, {"path": "more/**"}]});
    site.hub
        .apply(&site.set(json!({"git": directories}), "{{path.basename}}", json!({"source": {"path": "{{path}}"}})))
        .await;

    site.deploy("prune", &[config_map("pruned")]).await;
    site.update("prune", &[]).await;

    site.deploy("teardown", &[config_map("held").held().in_wave(1), config_map("last")]).await;
    site.hub.delete("uapp/teardown").await;
    site.reports_that("uapp/teardown", "Deleting", &[HOLD]).await;

    site.deploy("leftover", &[config_map("left")]).await;
    site.hub.patch("uapp/leftover", json!({}).annotated("helm.sh/hook", "post-upgrade")).await;
    site.tear_down("leftover").await;
    for (name, reason) in LIVE {
        site.reports(&format!("uapp/{name}"), reason).await;
    }
}

async fn objects(site: &Site) -> Vec<Value> {
    [site.edge.list("cm").await, site.edge.list("secrets").await, site.edge.list("jobs").await].concat()
}

#[tokio::test]
async fn todays_binary_carries_on_from_the_last_release_and_serves_its_cli() {
    let (released, hub) = (last_release().join("unmoor"), own_cluster().await);
    let mut site = Setup { hub: Some(&hub), proxy_edge: true, ..Setup::default() }.prepare().await;
    site.services.program.clone_from(&released);
    let mut site = site.started().await;
    deploy_with_the_release(&site).await;
    site.services.kill_all().await;
    let (before, generated) = (objects(&site).await, site.hub.uid("uapp/one").await);
    site.edge_proxy.take_calls();

    site.services.program = program();
    site.services.start_all().await;
    let commit = site.git.commit().unwrap();
    for (name, reason) in LIVE {
        site.refresh(name).await;
        site.hub.until(&format!("uapp/{name}"), "compared", |it| it["status"]["sync"]["revision"] == commit).await;
        site.reports(&format!("uapp/{name}"), reason).await;
    }
    let mut writes = site.edge_proxy.take_calls();
    writes.retain(Call::is_write);
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!((objects(&site).await, site.hub.uid("uapp/one").await), (before, generated));

    let old_cli = async |line: &str, parts: &[&str]| {
        let ran = site.try_client(&released, line, "").await;
        assert!(ran.succeeded, "the released `unmoor {line}`: {}", ran.errors);
        assert_has(&ran.output, parts);
    };
    old_cli("app list", &["chart", "ApprovalRequired"]).await;
    old_cli("app get chart -o json", &[r#""syncStatus": "Synced""#]).await;
    old_cli("app tree chart", &["password"]).await;
    old_cli("app history chart", &[]).await;
    old_cli("appset generate all", &["keep", "two"]).await;
    old_cli("cluster remove edge --dry-run", &["/chart"]).await;
    old_cli("why application/teardown", &[HOLD]).await;
    old_cli("leftovers", &["leftover", "Held"]).await;

    site.edge.end_job("migrate", true).await;
    site.reports("uapp/hooks", "Synced").await;
    site.edge.unhold("cm/held").await;
    old_cli("app approve prune --yes", &["1 object"]).await;
    old_cli("leftovers sweep leftover --yes", &[]).await;
    old_cli("app delete hooks --yes --wait", &["PreDelete"]).await;
    site.git.remove("apps/two/all.yaml").unwrap();
    site.hub.patch("uappset/all", json!({}).annotated("unmoor.dev/refresh", &site.git.commit().unwrap())).await;
    site.edge.until_names("cm", &["chart", "deep", "flat", "installed", "one"]).await;

    // The release let `**` match any depth. What only that generated goes when a person says so.
    site.cli_says("appset list", &["Warning:", "no longer matched: deep"]).await;
    old_cli("appset approve all --yes", &["needs approval", "1 Application"]).await;
    site.hub.until_names("uapp", &["chart", "flat", "one", "prune"]).await;
    site.hub.until("uappset/all", "without a warning", |set| !set["status"].to_string().contains("Warning")).await;
}

//! Health scripts, from the ConfigMap and from a directory.

use std::{path::Path, process::Command};

use unmoor_sandbox::Scratch;

use crate::harness::*;

const BY_COLOUR: &str = r#"
    local states = {green = "Healthy", black = "Degraded"}
    local colour = obj.status and obj.status.colour or "unpainted"
    return {status = states[colour] or "Progressing", message = "it is " .. colour}"#;

fn scripts_config_map(group: &str, script: &str) -> Value {
    object("v1", "ConfigMap", "argocd-cm")
        .with(json!({"data": {format!("resource.customizations.health.{group}_Widget"): script}}))
}

fn write_script(root: &Path, folder: &str, script: &str) {
    std::fs::create_dir_all(root.join(folder)).unwrap();
    std::fs::write(root.join(folder).join("health.lua"), script).unwrap();
}

async fn paint(site: &Site, name: &str, colour: &str) {
    site.edge.patch(&format!("widgets.{}/{name}", site.group()), json!({"status": {"colour": colour}})).await;
}

#[tokio::test]
async fn a_change_to_the_config_map_judges_existing_objects_again_in_four_processes() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    let group = site.group();
    site.deploy("shop", &[widgets(&group, &[("v1", true)]), widget(&group, "w")]).await;
    site.reports("uapp/shop", "Synced").await;

    site.hub.apply(&scripts_config_map(&group, BY_COLOUR)).await;
    site.reports_that("uapp/shop", "Progressing", &["it is unpainted"]).await;
    paint(&site, "w", "black").await;
    site.reports_that("uapp/shop", "Degraded", &["it is black"]).await;
    site.hub.apply(&scripts_config_map(&group, "while true do end")).await;
    site.reports_that("uapp/shop", "ReadFailed", &["_Widget failed: it ran for too long"]).await;
    site.hub.delete("cm/argocd-cm").await;
    site.reports("uapp/shop", "Synced").await;
}

#[tokio::test]
async fn a_hook_and_a_wave_wait_for_a_script_from_the_directory_across_a_restart() {
    let scripts = Scratch::new().unwrap();
    write_script(&scripts.path, "_/Widget", BY_COLOUR);
    let variables = vec![("UNMOOR_HEALTH_SCRIPTS", scripts.path.display().to_string())];
    let site = Setup { variables, ..Setup::default() }.start().await;
    let group = site.group();
    site.deploy("kinds", &[widgets(&group, &[("v1", true)])]).await;
    site.reports("uapp/kinds", "Synced").await;
    let hook = widget(&group, "hook").annotated("argocd.argoproj.io/hook", "PreSync");
    site.push("shop", &[hook, widget(&group, "w"), config_map("later").annotated("argocd.argoproj.io/sync-wave", "1")]);
    site.create("shop", json!({})).await;
    site.reports_that("uapp/shop", "Syncing", &["/hook", "it is unpainted"]).await;

    paint(&site, "hook", "green").await;
    site.reports_that("uapp/shop", "Syncing", &["waiting for wave 0", "it is unpainted"]).await;
    site.services.kill_all().await;
    paint(&site, "w", "yellow").await;
    site.services.start_all().await;
    site.reports_that("uapp/shop", "Syncing", &["waiting for wave 0", "it is yellow"]).await;
    assert_eq!(site.edge.find("cm/later").await, None);

    paint(&site, "w", "green").await;
    site.reports("uapp/shop", "Synced").await;
    site.edge.uid("cm/later").await;
}

#[tokio::test]
async fn the_health_command_needs_no_cluster() {
    let files = Scratch::new().unwrap();
    write_script(&files.path, "scripts/example.com/Widget", BY_COLOUR);
    std::fs::write(
        files.path.join("cm.json"),
        scripts_config_map("example.com", "return {status = 'Suspended'}").to_string(),
    )
    .unwrap();
    let black = widget("example.com", "w").with(json!({"status": {"colour": "black"}}));
    let health = async |flags: &[&str], input: &Value| {
        let mut command = Command::new(program());
        command.args(["health", "-"]).args(flags).current_dir(&files.path).env("KUBECONFIG", "/dev/null");
        run(command, &input.to_string()).await
    };

    assert_eq!(health(&[], &black).await.output.trim_end(), "Healthy");
    assert_eq!(health(&["--health-scripts", "scripts"], &black).await.output, "Degraded\nit is black\n");
    assert_eq!(
        health(&["--health-scripts", "scripts", "--config-map", "cm.json"], &black).await.output.trim_end(),
        "Suspended"
    );
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [black, deployment("web")]});
    assert_has(
        &health(&["--health-scripts", "scripts"], &list).await.output,
        &["w: Degraded it is black", "web: Progressing"],
    );
    assert_has(
        &health(&["--health-scripts", "missing"], &list).await.errors,
        &["cannot list the health scripts in missing"],
    );
}

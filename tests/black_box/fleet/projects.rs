//! A Project's rules, and the ways that a tenant might try to get past them.

use crate::harness::*;

async fn team(site: &Site, more: Value) {
    let spec = json!({"sourceRepos": [site.git.url()], "destinations": [{"name": "*", "namespace": site.name}]});
    site.hub.apply(&project("team", spec.with(more))).await;
}

#[tokio::test]
async fn one_refused_object_or_hook_stops_the_whole_sync_and_names_the_rule() {
    let site = Site::start().await;
    team(&site, json!({"namespaceResourceBlacklist": [{"group": "batch", "kind": "*"}]})).await;
    site.push("shop", &[config_map("a")]);
    site.create("shop", json!({"project": "team", "source": {"repoURL": "git://127.0.0.1:1/other"}})).await;
    site.reports_that("uapp/shop", "NotPermitted", &["spec.sourceRepos"]).await;
    site.create("shop", json!({"project": "team", "destination": {"namespace": "default"}})).await;
    site.reports_that("uapp/shop", "NotPermitted", &["the namespace default", "spec.destinations"]).await;
    for (object, rule) in [
        (namespace("grab"), "spec.clusterResourceWhitelist"),
        (config_map("b").within("default"), "spec.destinations"),
        (job("j").hook("PostDelete"), "spec.namespaceResourceBlacklist[0]"),
    ] {
        site.update("shop", &[config_map("a"), object]).await;
        site.create("shop", json!({"project": "team", "adopt": true})).await;
        site.reports_that("uapp/shop", "NotPermitted", &["Project team", rule]).await;
    }
    assert_eq!(site.edge.names("cm").await, [""; 0]);
    site.update("shop", &[config_map("a")]).await;
    team(&site, json!({"destinations": [{"name": "*", "namespace": "*"}]})).await;
    let options = json!({"syncOptions": ["CreateNamespace=true"]});
    site.create("shop", json!({"project": "team", "destination": {"namespace": "grab"}, "syncPolicy": options})).await;
    site.reports_that("uapp/shop", "NotPermitted", &["spec.clusterResourceWhitelist"]).await;
}

#[tokio::test]
async fn narrowing_deleting_and_replacing_a_project_deletes_nothing_and_blocks_nothing() {
    let site = Site::start().await;
    team(&site, json!({})).await;
    site.deploy_with("shop", json!({"project": "team"}), &[config_map("a"), service("s")]).await;
    let uid = site.edge.uid("svc/s").await;
    team(&site, json!({"namespaceResourceWhitelist": [{"kind": "ConfigMap"}]})).await;
    site.reports("uapp/shop", "NotPermitted").await;
    site.hub.delete("uproject/team").await;
    assert_eq!(site.hub.find("uproject/team").await, None);
    site.reports("uapp/shop", "ProjectNotFound").await;
    team(&site, json!({})).await;
    site.reports("uapp/shop", "Synced").await;
    assert_eq!(site.edge.uid("svc/s").await, uid);
    site.hub.delete("uproject/team").await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.find("svc/s").await, None);
}

#[tokio::test]
async fn a_tenant_gets_no_further_through_a_child_a_set_or_adoption() {
    let site = Site::start().await;
    team(&site, json!({})).await;
    site.deploy("victim", &[config_map("v")]).await;
    let child = |name, project: &str| site.application(name, json!({"project": project}));
    let set = site.set(json!({"list": {"elements": [{"p": "default"}]}}), "x", json!({"project": "{{p}}"}));
    for (object, reason, part) in [
        (child("child", "default"), "NotPermitted", "names the Project \"default\""),
        (set, "NotPermitted", "may name any Project"),
        (project("team", json!({})), "NotPermitted", "configures Unmoor"),
        (object("v1", "Secret", "edge"), "NotPermitted", "control namespace"),
        (child("victim", "team"), "OwnedByAnother", "victim"),
    ] {
        site.push("parent", &[object]);
        site.create("parent", json!({"project": "team", "adopt": true, "destination": {"name": "in-cluster"}})).await;
        site.refresh("parent").await;
        site.reports_that("uapp/parent", reason, &[part]).await;
    }
    site.tear_down("parent").await;
    assert_eq!(site.hub.get("uapp/victim").await["spec"]["project"], "default");
}

#[tokio::test]
async fn applies_and_deletes_run_as_the_projects_account_even_once_the_project_is_gone() {
    let site = Site::start().await;
    let grant = async |verbs: &[&str]| {
        for object in
            role("deployer", &site.name, json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]))
        {
            site.edge.apply(&object).await;
        }
    };
    grant(&["create", "patch"]).await;
    team(
        &site,
        json!({"destinationServiceAccounts": [{"server": "*", "namespace": "*", "defaultServiceAccount": "deployer"}]}),
    )
    .await;
    site.deploy_with("shop", json!({"project": "team"}), &[config_map("a")]).await;
    site.update("shop", &[config_map("a"), service("s")]).await;
    let account = format!("system:serviceaccount:{}:deployer", site.name);
    site.reports_that("uapp/shop", "ApplyFailed", &[&account, "forbidden"]).await;
    site.hub.delete("uproject/team").await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "DeleteFailed", &[&account, "cannot delete"]).await;
    grant(&["delete"]).await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.find("cm/a").await, None);
}

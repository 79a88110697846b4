//! A Namespace waits for the siblings that are emptying it, and one that must stay is not forgotten.

use super::*;

#[tokio::test]
async fn a_namespace_waits_for_a_sibling_that_is_torn_down_too_and_then_goes() {
    let site = Site::start().await;
    let inner = inner(&site);
    site.write("space", &[namespace(&inner.namespace)]);
    site.write("shop", &[config_map("a").within(&inner.namespace).held()]);
    site.deploy_with("parent", on_hub(), &[site.application("space", json!({})), list_set(&site, "all", &["shop"])])
        .await;
    all_synced(&site, &["space", "shop"]).await;

    site.hub.delete("uapp/parent").await;
    site.reports_that("uapp/space", "Deleting", &["/shop has deleted its part"]).await;
    // Until `shop` itself is deleted, it would repair the finalizer.
    inner.until("cm/a", "terminating", is_terminating).await;
    inner.unhold("cm/a").await;
    site.edge.until_gone(&format!("ns/{}", inner.namespace)).await;
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn a_namespace_in_a_later_wave_than_its_contents_holds_no_teardown_up() {
    let site = Site::start().await;
    let inner = inner(&site);
    site.write("space", &[namespace(&inner.namespace)]);
    site.write("shop", &[config_map("a").within(&inner.namespace)]);
    let children = |wave| [site.application("space", json!({})).in_wave(wave), site.application("shop", json!({}))];
    site.deploy_with("parent", on_hub(), &children(0)).await;
    all_synced(&site, &["space", "shop"]).await;
    site.update("parent", &children(1)).await;
    site.synced("parent").await;

    site.tear_down("parent").await;
    site.edge.until_gone(&format!("ns/{}", inner.namespace)).await;
}

#[tokio::test]
async fn a_namespace_that_a_teardown_had_to_keep_is_a_held_leftover_until_it_is_swept_or_wanted() {
    let site = Site::start().await;
    let (inner, key) = (inner(&site), format!("ns/{}-inner", site.name));
    site.deploy("shop", &[namespace(&inner.namespace)]).await;
    inner.apply(&config_map("strangers")).await;
    site.tear_down("shop").await;
    site.cli_says("leftovers", &["shop edge Held 1", "would also delete ConfigMap", "/strangers"]).await;
    site.cli_says("leftovers sweep shop --dry-run", &["keep Namespace"]).await;

    site.deploy("successor", &[namespace(&inner.namespace)]).await;
    assert_eq!(owner(&site.edge.get(&key).await)["origin"], "Created");
    site.cli_says("leftovers", &["There are no leftovers"]).await;

    site.tear_down("successor").await;
    inner.delete("cm/strangers").await;
    site.cli("leftovers sweep successor --yes").await;
    site.edge.until_gone(&key).await;
}

#[tokio::test]
async fn a_namespace_that_a_prune_had_to_keep_is_a_held_leftover_while_its_application_lives() {
    let site = Site::start().await;
    let [swept, forgotten] = ["swept", "forgotten"].map(|name| site.edge.within(&format!("{}-{name}", site.name)));
    for (name, inner) in [("swept", &swept), ("forgotten", &forgotten)] {
        site.deploy(name, &[namespace(&inner.namespace), config_map(name)]).await;
        inner.apply(&config_map("strangers")).await;
        site.update(name, &[config_map(name)]).await;
        site.synced(name).await;
        site.cli_says("leftovers", &[&format!("{name} edge Held 1"), "/strangers"]).await;
    }

    swept.delete("cm/strangers").await;
    assert!(!site.cli("leftovers sweep swept --yes").await.contains("ConfigMap"));
    assert!(!site.cli("leftovers forget forgotten --yes").await.contains("ConfigMap"));
    site.edge.until_gone(&format!("ns/{}", swept.namespace)).await;
    site.edge.until(&format!("ns/{}", forgotten.namespace), "unmarked", |it| !has_marks(it)).await;
    assert_eq!(site.edge.names("cm").await, ["forgotten", "swept"]);
    site.cli_says("leftovers", &["There are no leftovers"]).await;
}

//! `unmoor ui` in a real browser, used by keyboard alone.

use crate::harness::*;

const MARKUP: &str = "<img src=x onerror=\"document.title='run'\">";

#[tokio::test]
async fn the_page_shows_the_fleet_live_and_syncs_approves_deletes_and_sweeps() {
    let site = Site::start().await;
    let browser = Browser::start(&site).await;
    browser.open("").await;
    browser.shows(&["Live", "Nothing needs attention.", "There are no Applications yet"]).await;

    let database = config_map("database").annotated("unmoor.dev/keep", "true");
    site.deploy("shop", &[deployment("web"), service("web"), config_map("settings").held(), database]).await;
    site.edge.start_pods(1).await;
    site.deploy("reports", &config_maps(3)).await;
    site.update("reports", &[]).await;
    site.deploy("legacy", &[config_map("legacy")]).await;
    site.hub.patch("uapp/legacy", json!({}).annotated("helm.sh/hook", "post-install")).await;
    site.tear_down("legacy").await;
    site.push("billing", &[config_map("billing").with(json!({"data": {"key": MARKUP}}))]);
    site.create("billing", json!({"syncPolicy": {"automated": null}})).await;
    site.edge_proxy.die();
    site.register("lisbon", &site.edge_proxy.kubeconfig()).await;
    browser
        .shows(&[
            "Needs approval reports",
            "Unreachable Cluster lisbon",
            "Leftover legacy",
            "edge OutOfSync",
            "3 of 3 Applications",
        ])
        .await;
    browser.screenshot("fleet").await;
    browser.press("/bill").await;
    browser.shows(&["1 of 3 Applications"]).await;
    browser.reload().await;
    browser.shows(&["1 of 3 Applications"]).await;

    browser.choose("billing").await;
    browser.choose("Diff").await;
    browser.shows(&[MARKUP]).await;
    assert_eq!(browser.script("return [document.images.length, document.title]").await, json!([0, "billing · Unmoor"]));
    browser.screenshot("diff").await;
    browser.choose("Sync…").await;
    browser.shows(&["Create ConfigMap"]).await;
    browser.choose(&format!("Sync {}", site.git.git(&["rev-parse", "--short=7", "HEAD"]).unwrap())).await;
    site.edge.until("cm/billing", "there", |_| true).await;
    browser.choose("History").await;
    browser.shows(&["Synced Healthy", "billing at main"]).await;
    browser.choose("Events").await;
    browser.shows(&["asked to sync Application"]).await;

    browser.open("").await;
    browser.choose("reports").await;
    browser.choose("Delete 3 objects").await;
    site.edge.until_gone("cm/c0").await;
    browser.choose("Leftovers").await;
    browser.choose(&format!("{}/legacy", site.name)).await;
    browser.choose("Sweep").await;
    site.edge.until_gone("cm/legacy").await;

    browser.open(&format!("app/{}/shop", site.name)).await;
    browser.shows(&["Pod · Healthy", "ReplicaSet · Healthy"]).await;
    browser.screenshot("tree").await;
    browser.choose("Light or dark").await;
    browser.choose("Delete…").await;
    browser.shows(&["Keep ConfigMap", "unmoor.dev/keep", "Delete Deployment"]).await;
    browser.screenshot("plan").await;
    browser.choose("Delete shop").await;
    browser
        .shows(&[
            "3 of 4 objects done",
            "removes its finalizer within 15 min",
            "Why the deletion is waiting",
            HOLD,
            "kubectl patch",
        ])
        .await;
    browser.screenshot("progress").await;
    browser.choose("Fleet").await;
    browser.choose("shop").await;
    site.edge.unhold("cm/settings").await;
    browser.shows(&["There is no Application"]).await;
    assert_eq!(
        (site.edge.names("cm").await, browser.errors().await),
        (vec!["billing".to_owned(), "database".to_owned()], json!([]))
    );

    // The page's own work at 5,000 Applications, on copies of a real one.
    browser.open("").await;
    let typing = r#"return import("/state.js").then(({fleet}) => {
        const [real] = fleet.applications.values(), search = document.querySelector("input");
        for (let n = 0; n < 5000; n++) fleet.applications.set(n, {...real, ref: {namespace: "copies", name: `copy${n}`}});
        const times = ["c", "co", "copy", "copy4", "copy"].map((value) => {
            const began = performance.now();
            search.value = value;
            search.dispatchEvent(new Event("input"));
            return document.body.offsetHeight && performance.now() - began;
        });
        return [Math.min(...times), document.querySelectorAll("tr").length];
    })"#;
    let measured = browser.script(typing).await;
    println!("milliseconds for a keystroke, and rows: {measured}");
    assert!(measured[0].as_f64().unwrap() < 500.0 && measured[1].as_u64().unwrap() < 120);
    browser.shows(&["5,000 of 5,002 Applications"]).await;

    site.services.kill_all().await;
    browser.shows(&["Out of date", "Unmoor does not answer", "5,002 Applications"]).await;
    browser.screenshot("error").await;
    site.services.start_all().await;
    browser.shows(&["Live", "of 2 Applications"]).await;

    let (address, port) = (browser.page.address(), browser.page.number);
    let (delete, rebound) = (json!({"application": {"name": "billing"}}).to_string(), format!("example.com:{port}"));
    for (host, origin, kind, code) in [
        (&rebound, format!("http://{rebound}"), "application/json", 403),
        (&address, "http://example.com".to_owned(), "application/json", 403),
        (&address, "http://127.0.0.1:1".to_owned(), "application/json", 403),
        (&address, "null".to_owned(), "application/json", 403),
        (&address, format!("http://{address}"), "text/plain", 415),
    ] {
        let headers = [("host", host.as_str()), ("origin", &origin), ("content-type", kind)];
        assert_eq!(
            http(&address, "POST", "/api/ApplicationService/DeleteApplication", &headers, &delete).await.0,
            code
        );
    }
    assert_eq!(http(&address, "GET", "/", &[("host", &rebound)], "").await.0, 403);
    site.hub.uid("uapp/billing").await;
}

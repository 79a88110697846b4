//! Clusters as they are found: slow webhooks, platforms' objects, narrow credentials and unusual addresses.

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::*;

/// A webhook on the site's ConfigMaps that accepts connections, and never answers.
async fn silent_webhook(site: &Site, operation: &str, policy: &str) -> (Value, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut webhook = dead_webhook(&site.name, operation);
    webhook["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{}/", listener.local_addr().unwrap())});
    webhook["webhooks"][0]["failurePolicy"] = policy.into();
    (webhook, listener)
}

#[tokio::test]
async fn an_object_is_created_behind_a_silent_webhook_that_may_be_ignored() {
    let site = Site::start().await;
    let (webhook, listener) = silent_webhook(&site, "CREATE", "Ignore").await;
    site.edge.until("cm/kube-root-ca.crt", "there", |_| true).await;
    site.edge.apply(&webhook).await;

    let objects = [config_map("a")];
    let is_asked = tokio::time::timeout(PATIENCE, listener.accept());
    let (_, connection) = tokio::join!(site.deploy("shop", &objects), is_asked);

    assert!(connection.is_ok(), "the webhook was never asked");
    assert_eq!(site.edge.names("cm").await, ["a"]);
}

#[tokio::test]
async fn a_teardown_gets_past_its_own_webhook_that_times_out() {
    let site = Site::start().await;
    let (webhook, _listener) = silent_webhook(&site, "DELETE", "Fail").await;
    // In a lower wave the webhook would be deleted last.
    site.deploy("shop", &[webhook.in_wave(-1), config_map("a")]).await;

    site.tear_down("shop").await;

    assert_eq!(site.edge.find("cm/a").await, None);
}

#[tokio::test]
async fn what_a_platform_puts_into_a_namespace_does_not_keep_it_but_a_custom_event_does() {
    let variables = vec![("UNMOOR_PLATFORM_OBJECTS", "Secret/pull-*".to_owned())];
    let site = Setup { variables, ..Setup::default() }.start().await;
    let [empty, used] = ["empty", "used"].map(|name| site.edge.within(&format!("{}-{name}", site.name)));
    site.deploy("shop", &[namespace(&empty.namespace), namespace(&used.namespace)]).await;
    let [_, _, pullers] = role("system:image-pullers", &empty.namespace, json!([]));
    for object in [
        config_map("istio-ca-root-cert"),
        config_map("openshift-service-ca.crt"),
        object("coordination.k8s.io/v1", "Lease", "leader"),
        object("v1", "ServiceAccount", "builder"),
        pullers.with(json!({"subjects": []})),
        object("v1", "ResourceQuota", "gke-resource-quotas"),
        object("v1", "Secret", "pull-eu"),
    ] {
        empty.apply(&object).await;
    }
    site.edge.apply(&open_crd(&site.group(), "v1", "Event")).await;
    used.apply(&object(&format!("{}/v1", site.group()), "Event", "launch")).await;

    site.tear_down("shop").await;

    assert_eq!(site.edge.find(&format!("ns/{}", empty.namespace)).await, None);
    site.cli_says("leftovers", &[&used.namespace, "/launch"]).await;
}

#[tokio::test]
async fn credentials_for_two_namespaces_deploy_repair_find_and_delete() {
    let mut site = Setup { apart: true, ..Setup::default() }.prepare().await;
    site.services.variables.push(("UNMOOR_REGISTER_ARGOCD".into(), site.name.clone()));
    site.services.start_all().await;
    let second = site.edge.within(&format!("{}-second", site.name));
    site.edge.apply(&namespace(&second.namespace)).await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps", "namespaces"], "verbs": ["*"]}]);
    for object in role("narrow", &site.name, rules) {
        site.edge.apply(&object).await;
        second.apply(&object).await;
    }
    let kubeconfig = site.edge_kubeconfig.replace(&shared().await.sandbox.token, &site.edge.token("narrow").await);
    let secret = unmoor_sandbox::argocd::cluster_secret("edge", &kubeconfig).unwrap();
    site.hub.apply(&secret).await;
    site.reports_that("ucluster/edge", "ClusterUnauthorized", &["spec.namespaces"]).await;
    let namespaces = format!("not-made-yet, {},{}", site.name, second.namespace);
    site.hub.apply(&secret.with(json!({"stringData": {"namespaces": namespaces}}))).await;
    site.reports("ucluster/edge", "Connected").await;

    site.deploy("shop", &[config_map("a"), config_map("b").within(&second.namespace)]).await;
    // The resync is far away, so only a watch can bring the news.
    for (cluster, name) in [(&site.edge, "cm/a"), (&second, "cm/b")] {
        cluster.patch(name, json!({"data": {"key": "by hand"}})).await;
        cluster.until(name, "repaired", |now| now["data"]["key"] == "value").await;
    }
    assert!(!site.services.log().contains("cannot watch"));
    let tree = site.cli_says("app tree shop", &["/b Healthy", "credentials cannot list"]).await;
    assert!(tree.lines().count() < 10, "{tree}");

    site.push("outside", &[config_map("c").within("default")]);
    site.create("outside", json!({})).await;
    site.reports_that("uapp/outside", "NotPermitted", &["add default to its spec.namespaces"]).await;

    site.hub.delete(&site.inventories("shop").await[0].0).await;
    site.tear_down("shop").await;
    assert_eq!((site.edge.find("cm/a").await, second.find("cm/b").await), (None, None));
}

#[tokio::test]
async fn a_server_with_a_path_prefix_and_an_ipv6_address_works() {
    let site = Setup::default().prepare().await;
    site.services.start_all().await;
    let (listener, proxy) = (TcpListener::bind("[::1]:0").await.unwrap(), site.edge_proxy.url().replace("http://", ""));
    let server = format!("http://{}{PATH_PREFIX}", listener.local_addr().unwrap());
    let _relay = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut upstream = TcpStream::connect(&proxy).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut upstream).await });
        }
    }));
    site.register("edge", &site.edge_proxy.kubeconfig().replace(&site.edge_proxy.url(), &server)).await;

    site.deploy_with(
        "shop",
        json!({"destination": {"name": null, "server": format!("{server}/")}}),
        &[config_map("a")],
    )
    .await;
    site.edge.delete("cm/a").await;
    site.edge.until("cm/a", "repaired", |_| true).await;
    site.tear_down("shop").await;

    assert_eq!(site.edge.find("cm/a").await, None);
    let calls = site.edge_proxy.take_calls();
    assert!(calls.iter().all(|call| call.path.starts_with(PATH_PREFIX)), "{calls:?}");
}

#[tokio::test]
async fn a_version_1_client_certificate_is_refused_with_advice() {
    let site = Site::start().await;
    let keys = rcgen::generate_simple_self_signed(["admin".to_owned()]).unwrap();
    let mut der = keys.cert.der().to_vec();
    let version = der.windows(5).position(|bytes| bytes == [0xA0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
    let user = json!({"client-certificate-data": BASE64_STANDARD.encode(pem), "client-key-data": BASE64_STANDARD.encode(keys.signing_key.serialize_pem())});
    let kubeconfig: Value = serde_json::from_str(&site.edge_kubeconfig).unwrap();

    site.register("micro", &kubeconfig.with(json!({"users": [{"name": "admin", "user": user}]})).to_string()).await;

    site.reports_that("ucluster/micro", "InvalidKubeconfig", &["X.509 v1", "service account's token"]).await;
}

#[tokio::test]
async fn a_low_soft_limit_on_open_files_is_raised() {
    let mut site = Setup::default().prepare().await;
    site.services.open_files = Some(24);
    let site = site.started().await;

    site.deploy("shop", &config_maps(100)).await;

    assert!(!site.services.log().contains("Too many open files"));
}

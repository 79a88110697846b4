//! A sync fails when it cannot succeed.

use crate::harness::*;

#[tokio::test]
async fn a_manifest_that_does_not_fit_its_kind_fails_the_sync_and_is_named() {
    let site = Site::start().await;
    let mut too_big = deployment("c");
    too_big["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "1GB"}});
    let broken = [
        deployment("a").with(json!({"spec": {"replica": 1}})),
        deployment("b").with(json!({"spec": {"replicas": "two"}})),
        too_big,
    ];
    site.push("shop", &[&broken[..], &[config_map("fine"), config_map("alert").hook("SyncFail")]].concat());
    let policy = json!({"automated": {"selfHeal": false}, "retry": {"limit": 1, "backoff": {"duration": "1"}}});
    site.create("shop", json!({"syncPolicy": policy})).await;

    let named = [
        "shop/all.yaml, line",
        ".spec.replica: field not declared",
        ".spec.replicas: expected numeric",
        r#"containers[0].resources.limits.memory is "1GB""#,
        "2 attempts",
    ];
    site.reports_that("uapp/shop", "SyncFailed", &named).await;
    assert_eq!(site.edge.names("cm").await, ["alert", "fine"]);
}

#[tokio::test]
async fn a_refusal_of_a_secret_that_needs_a_merge_quotes_no_value() {
    let site = Site::start().await;
    let secret = |data: Value| object("v1", "Secret", "s").with(json!({"data": data}));
    site.edge.apply(&secret(json!({"old": "YQ==", "password": "aHVudGVyMg=="}))).await;
    site.deploy("shop", &[secret(json!({"old": "YQ==", "password": "aHVudGVyMg=="}))]).await;

    site.update("shop", &[secret(json!({"password": "aHVudGVyMg=="})).with(json!({"immutible": true}))]).await;

    let application = site.reports_that("uapp/shop", "ApplyFailed", &["immutible"]).await;
    assert!(!format!("{application}{}", site.services.log()).contains("aHVudGVy"));
}

#[tokio::test]
async fn a_namespace_that_the_project_may_not_create_is_not_permitted() {
    let site = Site::start().await;
    let rules = json!({"sourceRepos": [site.git.url()], "destinations": [{"server": "*", "namespace": "*"}]});
    site.hub.apply(&project("team", rules)).await;
    let missing = format!("{}-new", site.name);
    site.push("shop", &[config_map("a")]);
    let spec = json!({"project": "team", "destination": {"namespace": missing}, "syncPolicy": {"syncOptions": ["CreateNamespace=true"]}});
    site.create("shop", spec).await;

    let application =
        site.reports_that("uapp/shop", "NotPermitted", &["CreateNamespace", "clusterResourceWhitelist"]).await;
    assert_eq!(application["status"]["operation"], Value::Null);

    site.edge.apply(&namespace(&missing)).await;
    site.synced("shop").await;
}

#[tokio::test]
async fn force_recreates_whatever_the_wording_of_the_refusal() {
    let site = Site::start().await;
    let mut crd = widgets(&site.group(), &[("v1", true)]);
    let zone = json!({"type": "string", "maxLength": 9, "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "pick one and stay"}]});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"zone": zone});
    site.edge.apply(&crd).await;
    site.edge.served(&format!("widgets.{}", site.group())).await;
    let objects = |policy: &str, value: u32| {
        [
            object("storage.k8s.io/v1", "StorageClass", &site.name)
                .with(json!({"provisioner": "example.com/disk", "reclaimPolicy": policy})),
            object("scheduling.k8s.io/v1", "PriorityClass", &site.name).with(json!({"value": value})),
            widget(&site.group(), "w").with(json!({"zone": policy})),
        ]
        .map(|it| it.annotated("argocd.argoproj.io/sync-options", "Force=true,Replace=true"))
    };
    site.deploy("shop", &objects("Delete", 1)).await;

    site.update("shop", &objects("Retain", 2)).await;
    site.synced("shop").await;

    assert_eq!(site.edge.get(&format!("storageclass/{}", site.name)).await["reclaimPolicy"], "Retain");
    assert_eq!(site.edge.get(&format!("priorityclass/{}", site.name)).await["value"], 2);
    assert_eq!(site.edge.get(&format!("widgets.{}/w", site.group())).await["zone"], "Retain");
}

#[tokio::test]
async fn a_role_goes_before_its_binding_and_an_account_before_its_token() {
    let site = Site::proxied().await;
    let token = object("v1", "Secret", "a").with(json!({"type": "kubernetes.io/service-account-token"}));
    let token = token.annotated("kubernetes.io/service-account.name", "app");
    let is_first =
        |call: &Call| call.is_write() && (call.path.contains("/roles/") || call.path.contains("/serviceaccounts/"));
    site.edge_proxy.treat(move |call| match is_first(call) {
        true => Treatment::After(Box::pin(tokio::time::sleep(std::time::Duration::from_millis(500)))),
        false => Treatment::Pass,
    });
    let rules = json!([{"apiGroups": ["", "rbac.authorization.k8s.io"], "resources": ["serviceaccounts", "secrets", "roles", "rolebindings"], "verbs": ["get", "create", "patch"]}]);
    for object in role("deployer", &site.name, rules.clone()) {
        site.edge.apply(&object).await;
    }
    let accounts = json!([{"server": "*", "namespace": "*", "defaultServiceAccount": "deployer"}]);
    let tenant = json!({"sourceRepos": [site.git.url()], "destinations": [{"server": "*", "namespace": "*"}], "destinationServiceAccounts": accounts});
    site.hub.apply(&project("team", tenant)).await;

    let without_retries = json!({"project": "team", "syncPolicy": {"retry": {"limit": 0}}});
    site.deploy_with("shop", without_retries, &[&[token][..], &role("app", &site.name, rules)].concat()).await;

    site.edge.until("secret/a", "filled", |now| now["data"]["token"].is_string()).await;
    assert_eq!(site.edge_proxy.take_calls().iter().filter(|call| call.is_write()).count(), 4);
}

#[tokio::test]
async fn someone_elses_value_that_is_out_of_range_is_neither_removed_nor_a_reason_to_recreate() {
    let site = Site::start().await;
    let limited = |cpu: &str| {
        let mut web = deployment("web").annotated("argocd.argoproj.io/sync-options", "Force=true,Replace=true");
        web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": cpu}});
        web
    };
    site.deploy("shop", &[limited("2")]).await;
    let requests = "/spec/template/spec/containers/0/resources/requests";
    let edited = site.edge.patch("deploy/web", json!([{"op": "add", "path": requests, "value": {"cpu": "1"}}])).await;

    site.update("shop", &[limited("500m")]).await;

    site.reports_that("uapp/shop", "ApplyFailed", &["less than or equal to cpu limit"]).await;
    assert_eq!(site.edge.get("deploy/web").await["spec"], edited["spec"]);
}

//! TLS, tokens and tenants, on every call of the API.

use std::process::Command;

use unmoor_sandbox::find_tool;

use crate::harness::*;

/// Prints the gRPC status of a call that only an administrator may make.
const DROPS_ITS_TOKEN: &str = r#"
import http.client, ssl, sys
context = ssl.create_default_context(cafile="ca.crt")
connection = http.client.HTTPSConnection(sys.argv[1].removeprefix("https://"), context=context, timeout=10)
headers = {"authorization": "Bearer " + sys.argv[2], "connection": "authorization", "content-type": "application/grpc"}
connection.request("POST", "/unmoor.v1.ClusterService/ResolveClusters", bytes(5), headers)
print(connection.getresponse().getheader("grpc-status"))
"#;

async fn grpcurl(site: &Site, service: &str, arguments: &[&str], last: &str) -> String {
    let mut command = Command::new(find_tool("grpcurl").unwrap());
    command.args(["-cacert", "ca.crt", "-max-time", "5"]).args(arguments).current_dir(&site.services.files.path);
    command.arg(site.services.url(service).trim_start_matches("https://")).args(last.split(' '));
    let ran = run(command, "").await;
    ran.output + &ran.errors
}

#[tokio::test]
async fn every_call_refuses_no_token_and_a_wrong_one_and_shows_a_tenant_only_their_own() {
    let hub = own_cluster().await;
    install_crds(&hub).await;
    let mut site = Setup { apart: true, hub: Some(&hub), ..Setup::default() }.prepare().await;
    site.use_tls().await;
    let site = site.started().await;
    site.deploy("victim", &[config_map("victim")]).await;
    site.hub
        .apply(
            &site.set(json!({"list": {"elements": []}}), "x", json!({})).with(json!({"metadata": {"name": "victim"}})),
        )
        .await;
    site.deploy("victim-left", &[config_map("left")]).await;
    site.hub.patch("uapp/victim-left", json!({}).annotated("helm.sh/hook", "post-install")).await;
    site.tear_down("victim-left").await;
    site.deploy("victim-gone", &[config_map("gone")]).await;
    site.tear_down("victim-gone").await;
    site.create("victim-broken", json!({})).await;
    site.reports("uapp/victim-broken", "PathNotFound").await;

    let team = site.hub.within("team");
    site.hub.apply(&namespace("team")).await;
    for object in role("tenant", "team", json!([{"apiGroups": ["unmoor.dev"], "resources": ["*"], "verbs": ["*"]}])) {
        team.apply(&object).await;
    }
    site.push("own", &[config_map("own")]);
    let own = site.set(json!({"list": {"elements": [{}]}}), "own", json!({"project": "team"}));
    let rules = json!({"sourceRepos": [site.git.url()], "destinations": [{"name": "*", "namespace": "*"}]});
    site.hub.apply(&project("team", rules.clone())).await;
    team.apply(&own).await;
    team.until("uappset/all", "refused", |it| it["status"].to_string().contains("spec.sourceNamespaces")).await;
    site.hub.apply(&project("team", rules.with(json!({"sourceNamespaces": ["te*"]})))).await;
    site.edge.until_names("cm", &["left", "own", "victim"]).await;

    let (token, inventory) = (team.token("tenant").await, site.inventories("victim").await[0].0.replace("uinv/", ""));
    let (mut methods, victim) = (Vec::new(), json!({"name": "victim"}));
    for service in grpcurl(&site, "reconciler", &[], "list").await.lines().filter(|it| it.starts_with("unmoor.")) {
        methods.extend(grpcurl(&site, "reconciler", &[], &format!("list {service}")).await.lines().map(str::to_owned));
    }
    // Agents have credentials of their own, which the tests of agents cover.
    methods.retain(|method| !method.contains(".AgentService.") && !method.contains(".LinkService."));
    assert!(methods.len() >= 27, "{methods:?}");
    let call = async |method: &str, token: Option<&str>| {
        let name = ["Cluster", "Leftover"]
            .iter()
            .position(|it| method.contains(it))
            .map_or("victim", |it| ["edge", "victim-left"][it]);
        let name = if method.ends_with("Undo") || method.ends_with("EmptyBin") {
            json!({"name": "victim-gone"})
        } else {
            json!(name)
        };
        // A search that names the Application would find only its requests, and nobody has made any.
        let application = if method.ends_with("SearchAudit") { json!({}) } else { victim.clone() };
        let request = json!({"application": application, "applicationSet": victim, "name": name, "inventory": inventory, "allNamespaces": true});
        let request = request.with(json!({"requests": [{"application": victim}]}));
        let (request, header) =
            (request.to_string(), token.map(|token| format!("-rpc-header=authorization: Bearer {token}")));
        let arguments: Vec<_> =
            ["-allow-unknown-fields", "-d", &request].into_iter().chain(header.as_deref()).collect();
        grpcurl(&site, "reconciler", &arguments, method).await
    };
    for method in &methods {
        let (none, wrong, tenants) =
            tokio::join!(call(method, None), call(method, Some("wrong")), call(method, Some(&token)));
        assert!(
            none.contains("Code: Unauthenticated") && wrong.contains("Code: Unauthenticated"),
            "{method}: {none}{wrong}"
        );
        let name = method.rsplit('.').next().unwrap();
        if name.ends_with("Leftover") {
            assert_has(&tenants, &["there is no leftover"]);
        } else if name == "GetStatus" {
            assert_has(&tenants, &["system:serviceaccount:team:tenant"]);
        } else if name == "PlanRevision" {
            assert_has(&tenants, &["that you may read"]);
        } else if ["Undo", "EmptyBin"].contains(&name) {
            assert_has(&tenants, &["the bin has nothing of"]);
        } else if name.starts_with("Watch")
            || ["StreamEvents", "SearchAudit", "SearchApplications"].contains(&name)
            || (name.starts_with("List") && name != "ListObjects")
        {
            let admins = call(method, Some(&shared().await.sandbox.token)).await;
            let secret = match name {
                "ListProjects" => "\"default\"",
                _ if name.ends_with("Clusters") => "\"edge\"",
                _ => "victim",
            };
            assert!(admins.contains(secret) && !tenants.contains(secret), "{method}: {admins}{tenants}");
            assert!(!tenants.contains("ERROR") || tenants.contains("DeadlineExceeded"), "{method}: {tenants}");
        } else {
            assert!(tenants.contains("Code: PermissionDenied"), "{method}: {tenants}");
        }
    }
    assert_has(&grpcurl(&site, "pruner", &[], "unmoor.v1.PrunerService.Prune").await, &["Unauthenticated"]);

    // Over HTTP/1.1 a caller can ask for a header to be dropped on the way, which must not leave only the reconciler's certificate.
    let mut python = Command::new(find_tool("python").unwrap());
    python.args(["-c", DROPS_ITS_TOKEN, &site.services.server(), &token]).current_dir(&site.services.files.path);
    assert_eq!(run(python, "").await.output.trim(), "7");

    assert_has(&site.cli(&format!("app tree own -n team --token {token}")).await, &["ConfigMap"]);
    site.cli(&format!("app sync own -n team --token {token}")).await;
    site.cli_says(
        "events application.requested.>",
        &["system:serviceaccount:team:tenant asked to sync Application team/own"],
    )
    .await;
    assert!(!site.services.log().contains(&token));

    let verbs =
        json!([{"apiGroups": ["unmoor.dev"], "resources": ["applications"], "verbs": ["get", "list", "patch"]}]);
    for object in role("operator", &site.name, verbs) {
        site.hub.apply(&object).await;
    }
    let operator = site.hub.token("operator").await;
    site.cli_says(&format!("undo victim-gone --dry-run --token {operator}"), &["old spec"]).await;
    assert_has(&site.try_cli(&format!("undo victim-gone --yes --token {operator}"), "").await.errors, &["create"]);
    assert_has(&site.try_cli(&format!("bin empty victim-gone --yes --token {operator}"), "").await.errors, &["delete"]);
    assert!(site.hub.find("uapp/victim-gone").await.is_none());

    // A new authority, and no restart: the CLI trusts only the new one, and the pruner comes back with it.
    site.issue_certificates().await;
    site.services.killer()("pruner");
    site.services.start("pruner").await;
    site.cli_says("app delete victim --dry-run", &["delete ConfigMap"]).await;
}

#[tokio::test]
async fn without_authentication_nothing_listens_beyond_loopback() {
    let mut command = Command::new(program());
    command.args(["serve", "pruner", "--listen", "0.0.0.0:0"]);
    assert_has(&run(command, "").await.errors, &["loopback only"]);
}

//! What is read from Git, and how.

use std::process::Command;

use unmoor_sandbox::{Port, Process, find_tool};

use crate::harness::*;

#[tokio::test]
async fn files_are_read_as_kubectl_reads_them() {
    let site = Site::start().await;
    let yaml = |name: &str, rest: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{rest}");
    let utf16: Vec<_> =
        format!("\u{feff}{}", yaml("utf16", "data: {a: é}\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let pod = "apiVersion: v1\nkind: PodTemplate\nmetadata: {name: modes}\ntemplate:\n  spec:\n    hostPID: yes\n    \
               containers: [{name: a, image: a}]\n    volumes: [{name: v, configMap: {name: a, defaultMode: 0644}}]\n";
    for (file, content) in [
        ("empty.yaml", Vec::new()),
        ("comments.yaml", format!("# only a comment\n---\n---\n{}---\n# another\n", yaml("commented", "")).into()),
        ("short.yml", yaml("nulls", "  labels:\n  annotations: null\ndata:\n").into()),
        ("plain.json", config_map("json").to_string().into()),
        ("list.yaml", json!({"apiVersion": "v1", "kind": "List", "items": [config_map("listed")]}).to_string().into()),
        (
            "windows.yaml",
            format!("\u{feff}{}", yaml("windows", "data:\n  text: |\n    a\n    b\n")).replace('\n', "\r\n").into(),
        ),
        ("utf16.yaml", utf16),
        ("anchors.yaml", yaml("anchors", "  labels: &shared {a: b}\ndata:\n  <<: *shared\n  day: 2024-01-02\n").into()),
        ("modes.yaml", pod.into()),
        ("twice.yaml", config_map("json").to_string().into()),
        ("README.md", "not: [a manifest".into()),
        ("deeper/ignored.yaml", config_map("ignored").to_string().into()),
    ] {
        site.git.write(&format!("shop/{file}"), content).unwrap();
    }
    site.git.commit().unwrap();
    site.create("shop", json!({})).await;
    site.synced("shop").await;

    let reference = site.edge.within(&format!("{}-kubectl", site.name));
    reference.apply(&namespace(&reference.namespace)).await;
    let mut kubectl = Command::new(find_tool("kubectl").unwrap());
    kubectl
        .args(["apply", "--server-side", "-n", &reference.namespace, "--kubeconfig"])
        .arg(&shared().await.edge.kubeconfig);
    kubectl.arg("--cache-dir").arg(&site.services.files.path).arg("-f").arg(site.git.path().join("shop"));
    let ran = run(kubectl, "").await;
    assert!(ran.succeeded, "{}", ran.errors);
    assert_eq!(site.edge.names("cm").await, ["anchors", "commented", "json", "listed", "nulls", "utf16", "windows"]);
    assert_eq!(site.edge.names("cm").await, reference.names("cm").await);
    for name in site.edge.names("cm").await.iter().map(|name| format!("cm/{name}")) {
        assert_eq!(site.edge.get(&name).await["data"], reference.get(&name).await["data"], "{name}");
    }
    assert_eq!(
        site.edge.get("podtemplate/modes").await["template"],
        reference.get("podtemplate/modes").await["template"]
    );
}

#[tokio::test]
async fn scalars_keys_and_merges_mean_what_they_do_to_kubectl() {
    let site = Site::start().await;
    site.edge.apply(&widgets(&site.group(), &[("v1", true)])).await;
    let scalars = "y|Y|n|yes|NO|On|oFF|tRUE|~|Null|nULL|0|-0|+1|0644|0o17|0O17|08|019|0x1F|0X1f|-0x1F|0b11|-0b11|1_000|_1|1__|0x|1.|.5|-.5|+.5|.|1.0|\
        1e3|1E-2|1.5e+3|1e|1e999|1_0.5|12:30|1:2:3|2024-01-02|2024-01-02T03:04:05Z|9223372036854775807|-9223372036854775808|\
        123456789012345678901234567890|1.10|1.2.3|inf|-inf|nan|+|=|'yes'|\"0644\"|!!str 1|!!int \"3\"|!!float 3|!!bool \"yes\"|\
        !!binary aGk=|!custom 1|\"\\x41\\u00e9\\U0001F600\\e\\_\"|\"\\x7f\\N\\L\"|'it''s'|a #b|a#b|😀|>\n    a\n    b\n\n    c";
    let list: String = scalars.split('|').map(|scalar| format!("  - {scalar}\n")).collect();
    let maps = "  keys: {on: 1, n: 2, 0x10: 3, 1.5: 4, '<<': 5, twice: 1, twice: 2}\n  a: &a {x: 1, z: 1}\n  b: &b {x: 2, w: 2}\n  \
                merged: {z: 0, <<: [*a, *b], w: 3}\n  last: |+\n    no newline";
    let head = format!("apiVersion: {}/v1\nkind: Widget\n", site.group());
    let json =
        widget(&site.group(), "json").to_string().replacen('{', r#"{"spec": [1.0, 1e2, 0.10, "\ud83d\ude00\/"], "#, 1);
    site.commit(&[
        ("shop/a.yaml", &format!("{head}metadata: {{name: yaml}}\nspec:\n  list:\n{list}{maps}")),
        ("shop/b.yaml", &json),
    ]);
    let kind = site.edge.served(&format!("widgets.{}", site.group())).await.kind;
    site.create("shop", json!({})).await;
    site.synced("shop").await;

    let reference = site.edge.within(&format!("{}-kubectl", site.name));
    reference.apply(&namespace(&reference.namespace)).await;
    let kubeconfig = shared().await.edge.kubeconfig.display();
    let line = format!(
        "kubectl create -n {} --kubeconfig {kubeconfig} -f {}/shop",
        reference.namespace,
        site.git.path().display()
    );
    tool(&site.services.files.path, &line).await;
    for name in ["yaml", "json"].map(|name| format!("{kind}/{name}")) {
        assert_eq!(site.edge.get(&name).await["spec"], reference.get(&name).await["spec"]);
    }
}

#[tokio::test]
async fn a_revision_is_a_branch_a_tag_or_a_commit() {
    let site = Site::start().await;
    let value = |value: &str| [config_map("a").with(json!({"data": {"key": value}}))];
    let first = site.push("shop", &value("first"));
    let tagged = site.push("shop", &value("tagged"));
    site.git.git(&["tag", "--annotate", "--message=A release", "v1"]).unwrap();
    let head = site.push("shop", &value("head"));
    for (revision, commit, expected) in [
        (first.as_str(), &first, "first"),
        ("v1", &tagged, "tagged"),
        (&first[..10], &first, "first"),
        ("HEAD", &head, "head"),
        ("refs/tags/v1", &tagged, "tagged"),
        ("", &head, "head"),
    ] {
        site.create("shop", json!({"source": {"targetRevision": revision}})).await;
        site.reports_that("uapp/shop", "Synced", &[commit]).await;
        assert_eq!(site.edge.get("cm/a").await["data"]["key"], expected);
    }
}

#[tokio::test]
async fn an_application_that_waited_for_its_cluster_still_gets_the_newest_commit() {
    let site = Site::start().await;
    site.deploy("first", &[config_map("a")]).await;
    site.push("shop", &[config_map("b")]);
    site.create("shop", json!({"destination": {"name": "far"}})).await;
    site.reports("uapp/shop", "ClusterNotFound").await;
    let far = site.register_far().await;
    site.synced("shop").await;
    assert_eq!(far.names("cm").await, ["b"]);
}

#[tokio::test]
async fn a_symlink_is_followed_only_inside_the_repository() {
    let site = Site::start().await;
    let link = |to: &std::path::Path, at: &str| std::os::unix::fs::symlink(to, site.git.path().join(at)).unwrap();
    site.write("base", &[config_map("linked")]);
    site.write("shop", &[config_map("a")]);
    link("../base/all.yaml".as_ref(), "shop/base.yaml");
    site.deploy("shop", &[config_map("a")]).await;
    assert_eq!(site.edge.names("cm").await, ["a", "linked"]);

    let outside = site.services.files.path.join("outside.yaml");
    std::fs::write(&outside, config_map("outside").to_string()).unwrap();
    link(&outside, "shop/out.yaml");
    link(&site.services.files.path, "away");
    site.update("shop", &[config_map("a")]).await;
    site.reports_that("uapp/shop", "InvalidManifest", &["shop/out.yaml is a symlink that leaves the repository"]).await;
    site.create("away", json!({})).await;
    site.reports_that("uapp/away", "PathNotFound", &["leaves the repository"]).await;
    assert_eq!(site.edge.names("cm").await, ["a", "linked"]);
}

#[tokio::test]
async fn one_fetch_serves_every_application_and_the_poll_finds_new_commits() {
    let trace = unmoor_sandbox::Scratch::new().unwrap();
    let trace = trace.path.join("git.trace");
    let variables = vec![("UNMOOR_POLL_INTERVAL", "1s".to_owned()), ("GIT_TRACE", trace.display().to_string())];
    let (site, port) = (Setup { variables, ..Setup::default() }.start().await, Port::reserve().unwrap());
    let mut daemon = Command::new("git");
    daemon
        .args(["daemon", "--export-all", "--reuseaddr", "--listen=127.0.0.1", &format!("--port={}", port.number)])
        .arg(site.git.path().join(".git"));
    let mut daemon = Process::start(&daemon, &site.services.files.path.join("daemon")).unwrap();
    daemon.until_ready("git daemon", async || port.answers()).await.unwrap();
    let url = format!("git://{}{}/.git", port.address(), site.git.path().display());

    let names = ["a", "b", "c", "d"];
    for round in 1..=2 {
        names.iter().for_each(|name| site.write(name, &[config_map(&format!("{name}{round}"))]));
        site.git.commit().unwrap();
        for name in names {
            site.create(name, json!({"source": {"repoURL": url}})).await;
        }
        for name in names {
            site.synced(name).await;
        }
        assert_eq!(std::fs::read_to_string(&trace).unwrap().matches("built-in: git fetch").count(), round);
    }
    assert_eq!(site.edge.names("cm").await, ["a2", "b2", "c2", "d2"]);
}

#[tokio::test]
async fn a_repository_that_never_answers_is_named_and_holds_up_no_deletion() {
    let site = Site::start().await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = json!({"source": {"repoURL": format!("git://{}/repo", silent.local_addr().unwrap())}});
    site.deploy("shop", &[config_map("a")]).await;
    site.create("shop", source.clone()).await;
    site.create("other", source).await;
    site.deploy("healthy", &[config_map("b")]).await;
    site.tear_down("shop").await;
    assert_eq!(site.hub.get("uapp/other").await["status"]["sync"]["revision"], Value::Null);
    site.reports_that("uapp/other", "RepositoryUnavailable", &["no answer within 15 s"]).await;
    assert_eq!(site.edge.names("cm").await, ["b"]);
}

#[tokio::test]
async fn a_custom_resource_its_crd_and_its_namespace_apply_in_one_sync() {
    let site = Site::start().await;
    let (group, inner) = (site.group(), format!("{}-inner", site.name));
    site.push("shop", &[widget(&group, "w").within(&inner), widgets(&group, &[("v1", true)]), namespace(&inner)]);
    site.create("shop", json!({"syncPolicy": {"automated": null}})).await;
    assert_has(&site.cli("app sync shop").await, &["is Synced"]);
    site.edge.within(&inner).uid(&format!("widgets.{group}/w")).await;
}

#[tokio::test]
async fn a_key_that_leaves_string_data_leaves_the_secret() {
    let site = Site::start().await;
    let secret = |data: Value| [object("v1", "Secret", "s").with(json!({"stringData": data}))];
    site.deploy("shop", &secret(json!({"a": "1", "b": "2"}))).await;
    site.update("shop", &secret(json!({"a": "1"}))).await;
    site.synced("shop").await;
    assert_eq!(site.edge.get("secret/s").await["data"], json!({"a": "MQ=="}));
}

#[tokio::test]
async fn a_branch_that_takes_a_tags_name_moves_nothing() {
    let site = Site::start().await;
    site.push("shop", &[config_map("tagged")]);
    site.git.git(&["tag", "v1"]).unwrap();
    site.create("shop", json!({"source": {"targetRevision": "v1"}})).await;
    site.synced("shop").await;

    site.push("shop", &[config_map("tagged"), config_map("branched")]);
    site.git.git(&["branch", "v1"]).unwrap();
    site.refresh("shop").await;

    site.reports_that("uapp/shop", "AmbiguousRevision", &["refs/heads/v1", "refs/tags/v1"]).await;
    site.create("shop", json!({"source": {"targetRevision": "refs/tags/v1"}})).await;
    site.reports("uapp/shop", "Synced").await;
    assert_eq!(site.edge.names("cm").await, ["tagged"]);
}

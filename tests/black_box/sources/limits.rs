//! Input past a limit, and renderers that look around.

use crate::harness::*;

const CHART: &str = "{apiVersion: v2, name: a, version: 1.0.0}";

#[tokio::test]
async fn input_past_a_limit_is_refused_under_a_memory_cap_and_others_carry_on() {
    let mut site =
        Setup { variables: vec![("UNMOOR_RENDER_TIMEOUT", "20s".to_owned())], ..Setup::default() }.prepare().await;
    site.services.max_bytes = Some(768 << 20);
    let site = site.started().await;
    let laughs: String =
        (1..12).map(|it| format!("a{it}: &a{it} [{}]\n", format!("*a{},", it - 1).repeat(9))).collect();
    let cases = [
        ("file", "a.yaml", "#".repeat(17 << 20), "larger than 16 MiB"),
        ("nesting", "a.yaml", "[".repeat(1 << 20), "limit of 100 levels"),
        ("aliases", "a.yaml", format!("a0: &a0 {{a: b}}\n{laughs}"), "aliases expanded"),
        ("maps", "a.json", format!("[{}1]", r#"{"":0},"#.repeat(2 << 20)), "limit of 500000 keys and values"),
        (
            "size",
            "templates/a.yaml",
            "{{ range until 70 }}\n---\n# {{ repeat 1000000 \"x\" }}{{ end }}".into(),
            "limit of ",
        ),
        ("memory", "templates/a.yaml", "{{ repeat 3000000000 \"x\" | len }}".into(), "on its memory"),
        (
            "time",
            "templates/a.yaml",
            "{{ range 100000 }}{{ range 100000 }}{{ range 9 }}{{ end }}{{ end }}{{ end }}".into(),
            "20 s on render time",
        ),
    ];
    for (name, file, content, _) in &cases {
        site.git.write(&format!("{name}/{file}"), content).unwrap();
        file.starts_with("templates").then(|| site.git.write(&format!("{name}/Chart.yaml"), CHART).unwrap());
    }
    site.commit(&[("shop/Chart.yaml", CHART), ("shop/templates/a.yaml", &config_map("a").to_string())]);
    for name in cases.iter().map(|case| case.0).chain(["shop"]) {
        site.create(name, json!({"source": {"helm": (name == "time").then(|| json!({"apiVersions": ["v1"]}))}})).await;
    }
    site.synced("shop").await;
    for (name, _, _, limit) in cases {
        site.reports_that(&format!("uapp/{name}"), "TooLarge", &[limit]).await;
        site.tear_down(name).await;
    }
}

#[tokio::test]
async fn a_renderer_sees_neither_the_files_nor_the_variables_of_the_service() {
    let site = Setup { variables: vec![("SERVICE_SECRET", "hunter2".to_owned())], ..Setup::default() }.start().await;
    let outside = site.services.files.path.join("outside.json");
    std::fs::write(&outside, json!({"required": ["hunter2"]}).to_string()).unwrap();
    site.commit(&[
        ("schema/Chart.yaml", CHART),
        ("schema/values.schema.json", &json!({"$ref": format!("file://{}", outside.display())}).to_string()),
        ("link/Chart.yaml", CHART),
        (
            "env/kustomization.yaml",
            "configMapGenerator: [{name: a, envs: [a.env], options: {disableNameSuffixHash: true}}]",
        ),
        ("env/a.env", "SERVICE_SECRET\n"),
        ("file/kustomization.yaml", &format!("configMapGenerator: [{{name: b, files: ['{}']}}]", outside.display())),
    ]);
    std::os::unix::fs::symlink(&outside, site.git.path().join("link/values.yaml")).unwrap();
    site.git.commit().unwrap();
    for (name, reason, part) in [
        ("schema", "RenderFailed", "permission denied"),
        ("link", "InvalidManifest", "link/values.yaml is a symlink that leaves the repository"),
        ("file", "RenderFailed", "is not in or below"),
        ("env", "Synced", ""),
    ] {
        site.create(name, json!({})).await;
        let application = site.reports_that(&format!("uapp/{name}"), reason, &[part]).await;
        assert!(!application.to_string().contains("hunter2"), "{application}");
    }
    assert_eq!(site.edge.get("cm/a").await["data"], json!({"SERVICE_SECRET": ""}));
}

/// Runs a command, and prints the most memory that it or one of its children has used, in MiB.
const PEAK_MEMORY: &str = "
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
";

#[tokio::test]
async fn one_large_allocation_of_jsonnet_is_refused_before_it_uses_the_memory() {
    let git = unmoor_sandbox::Repository::new().unwrap();
    git.write("a.jsonnet", "if std.repeat('xxxxxxxx', 190000000) == '' then {} else []").unwrap();
    git.commit().unwrap();
    let spec = json!({"source": {"repoURL": git.url(), "path": "."}, "destination": {"name": "edge"}});
    let application = object("unmoor.dev/v1alpha1", "Application", "a").with(json!({"spec": spec}));

    let mut python = std::process::Command::new(unmoor_sandbox::find_tool("python").unwrap());
    python.args(["-c", PEAK_MEMORY]).arg(program()).args(["render", "--file", "-"]);
    let ran = run(python, &application.to_string()).await;
    assert_has(&ran.errors, &["jsonnet exceeded the limit of 1024 MiB on its memory"]);
    assert!(ran.output.trim().parse::<u32>().unwrap() < 1024, "{} MiB", ran.output);
}

//! An ApplicationSet's template functions and its `templatePatch`.

use std::process::Command;

use unmoor_model::appset::{Facts, generate};
use unmoor_sandbox::{Scratch, find_tool};

use crate::harness::*;

const EXPRESSIONS: &str = r#"
    title "hello big-world_wide o'neil"
    nospace " a b\tc "
    cat "a" 1 "b"
    repeat 3 "ab"
    list (substr 1 3 "hello") (substr 2 -1 "hello") (substr -1 2 "hello") (substr 2 99 "hello")
    list (ext "a/b.tar.gz") (ext "a.d/b") (ext "")
    b64dec "aGVsbG8="
    split "/" "a/b//c"
    splitn "/" 2 "a/b/c"
    list (regexFind "[0-9]+" "v12.3") (regexFind "x" "a")
    list (regexFindAll "[0-9]+" "1.22.3" -1) (regexFindAll "[0-9]+" "1.22.3" 2)
    list (regexSplit "-+" "a--b-c" -1) (regexSplit "-+" "a--b-c" 2)
    regexReplaceAllLiteral "a(x*)" "axxb" "${1}"
    list (append (list 1) 2) (prepend (list 1) 2) (concat (list 1) (list) (list 2 3))
    list (rest (list 1 2 3)) (initial (list 1 2 3)) (reverse (list 1 2 3))
    list (compact (list "" "a" 0 1)) (uniq (list 1 "1" 1 "a")) (without (list "a" "b" "c") "a" "c")
    list (has "a" (list "a")) (has 1 (list "1"))
    list (sortAlpha (list "b" 10 9)) (toStrings (list 1 true)) (until 3)
    list (dict "a" 1 "b") (pick (dict "a" 1 "b" 2) "a" "z") (omit (dict "a" 1 "b" 2) "a")
    list (keys (dict "b" 1 "a" 2) | sortAlpha) (values (dict "a" 1)) (pluck "a" (dict "a" 1) (dict "b" 2))
    list (add 1 "2" 3) (add1 4) (sub 1 3) (mul 2 3 4) (div 7 2) (div -7 2) (mod -7 2) (max 1 5 3) (min 4 2)
    list (int "12") (int "x") (int 2.9) (int64 true) (atoi "-4")
    list (all 1 "a") (all 1 "") (any 0 "") (any 0 "a")
    list (kindOf "a") (kindOf 1) (kindOf 1.5) (kindOf (list)) (kindOf (dict)) (kindIs "bool" true)
    fromJson "{\"a\": [1, null, \"b\"]}"
    list (toPrettyJson (dict "a" (list 1))) (toRawJson "<a>")
"#;

/// Helm has the real Sprig, which is also what Argo CD calls.
#[tokio::test]
async fn the_template_functions_give_the_same_results_as_sprig() {
    let expressions: Vec<_> = EXPRESSIONS.trim().lines().map(str::trim).collect();
    let calls: Vec<_> = expressions.iter().map(|expression| format!("{{{{ {expression} | toJson }}}}")).collect();
    let template = format!("[{}]", calls.join(", "));

    let chart = Scratch::new().unwrap();
    std::fs::create_dir(chart.path.join("templates")).unwrap();
    std::fs::write(chart.path.join("Chart.yaml"), "{apiVersion: v2, name: oracle, version: 1.0.0}").unwrap();
    std::fs::write(chart.path.join("templates/results.yaml"), format!("results: {template}")).unwrap();
    let mut helm = Command::new(find_tool("helm").unwrap());
    helm.arg("template").arg(&chart.path).env("HOME", &chart.path).env("KUBECONFIG", "/dev/null");
    let ran = run(helm, "").await;
    let (_, printed) = ran.output.split_once("results: ").expect(&ran.errors);
    let expected: Vec<Value> = serde_json::from_str(printed).unwrap();

    let spec = json!({"source": {"repoURL": "git://host/repo"}, "destination": {"name": "edge"}});
    let set = json!({"metadata": {"name": "all", "namespace": "ops"}, "spec": {
        "goTemplate": true,
        "generators": [{"list": {"elements": [{}]}}],
        "template": {"metadata": {"name": "a", "annotations": {"results": template}}, "spec": spec},
    }});
    let generated = generate(&serde_json::from_value(set).unwrap(), &Facts::default()).unwrap();
    let annotations = generated["a"].as_ref().unwrap().metadata.annotations.as_ref().unwrap();
    let found: Vec<Value> = serde_json::from_str(&annotations["results"]).unwrap();
    assert_eq!([found.len(), expected.len()], [expressions.len(); 2]);
    for ((found, expected), expression) in found.iter().zip(&expected).zip(expressions) {
        assert_eq!(found, expected, "{expression}");
    }
}

#[tokio::test]
async fn a_template_patch_reaches_the_applications_and_a_broken_one_removes_nothing() {
    let site = Site::start().await;
    ["a", "b"].iter().for_each(|name| drop(site.push(name, &[config_map(name)])));
    let list = json!({"list": {"elements": [{"n": "a", "held": false}, {"n": "b", "held": true}]}});
    let set = |patch: &str| {
        site.set(list.clone(), "{{.n}}", json!({})).with(json!({"spec": {"goTemplate": true, "templatePatch": patch}}))
    };
    site.hub.apply(&set("spec: {suspend: {{ .held }} }")).await;
    site.synced("a").await;
    site.reports("uapp/b", "Suspended").await;

    site.hub.apply(&set("spec: [")).await;
    site.reports_that("uappset/all", "GeneratorFailed", &["spec.templatePatch"]).await;
    assert_eq!(site.hub.names("uapp").await, ["a", "b"]);
    site.hub.apply(&set("spec: {suspend: false}")).await;
    site.edge.until_names("cm", &["a", "b"]).await;
}

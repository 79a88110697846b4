//! The same manifests and the same edits go through Unmoor on one cluster and through `kubectl apply` on another.
//!
//! `APPLY_SEED` chooses other sequences.

use std::process::Command;

use http::Method;
use unmoor_kube::Path;
use unmoor_sandbox::{ControlPlane, find_tool};

use super::cases::{self, Case, nested, shop_crd};
use crate::harness::*;

const COPIES: usize = 3;
const ROUNDS: usize = 5;

/// One object, and what has happened to it.
struct Subject<'a> {
    case: &'a Case,
    name: String,
    picks: Vec<usize>,
    story: Vec<String>,
    /// kubectl has refused one of its manifests, so there is nothing to compare with any more.
    is_beyond_kubectl: bool,
}

impl Subject<'_> {
    fn manifest(&self) -> Value {
        let chosen = self.case.choices.iter().zip(&self.picks).map(|(choice, pick)| choice[*pick].clone());
        let mut manifest =
            chosen.fold(self.case.base.clone(), With::with).with(json!({"metadata": {"name": self.name}}));
        let [container, pod] =
            ["container", "pod"].map(|part| manifest.as_object_mut().unwrap().remove(part).unwrap_or(json!({})));
        if self.case.template.is_empty() {
            return manifest;
        }
        let container = json!({"name": "main", "image": "example.com/main:1"}).with(container);
        manifest.with(nested(self.case.template, json!({"spec": pod.with(json!({"containers": [container]}))})))
    }

    /// As for kubectl.
    fn reference(&self) -> String {
        let group = unmoor_model::base::ids::split_api_version(text(&self.case.base["apiVersion"])).0;
        format!("{}.{group}/{}", text(&self.case.base["kind"]), self.name)
    }

    async fn edit(&self, cluster: &Kube, edit: &Value) -> bool {
        let served = cluster.served(self.reference().split_once('/').unwrap().0).await;
        let uri = format!("{}?fieldManager=kubectl-edit", Path::of_kind(&served, &cluster.namespace).join(&self.name));
        let style = if served.kind.kind == "Shop" { "merge" } else { "strategic-merge" };
        cluster.send(Method::PATCH, uri, &format!("application/{style}-patch+json"), edit).await.is_ok()
    }
}

/// Returns the names of the objects that kubectl has applied.
async fn kubectl_apply(site: &Site, plane: &ControlPlane, manifests: &[Value]) -> Vec<String> {
    let mut kubectl = Command::new(find_tool("kubectl").unwrap());
    kubectl.args(["apply", "-f", "-", "-o", "name", "-n", &site.name, "--kubeconfig"]).arg(&plane.kubeconfig);
    kubectl.arg("--cache-dir").arg(&site.services.files.path);
    let ran = run(kubectl, &manifests.iter().map(|manifest| format!("---\n{manifest}\n")).collect::<String>()).await;
    ran.output.lines().map(|line| line.rsplit('/').next().unwrap().to_owned()).collect()
}

/// Without what differs between any two clusters, and without each tool's own notes.
fn comparable(value: &mut Value) {
    const PER_CLUSTER: [&str; 13] = [
        "status",
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
        "clusterIP",
        "clusterIPs",
        "nodePort",
        "controller-uid",
        "batch.kubernetes.io/controller-uid",
        "deprecated.daemonset.template.generation",
        "deployment.kubernetes.io/revision",
    ];
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| {
                !PER_CLUSTER.contains(&name.as_str())
                    && !name.starts_with("unmoor.dev/")
                    && !name.starts_with("kubectl.")
            });
            fields.values_mut().for_each(comparable);
        }
        Value::Array(elements) => {
            // The two merges put someone else's element in different places among Git's.
            elements.sort_by_key(|element| element["name"] == "theirs");
            elements.iter_mut().for_each(comparable);
        }
        _ => {}
    }
}

async fn assert_same(subjects: &[Subject<'_>], ours: &Kube, theirs: &Kube) {
    eventually("Unmoor's objects to equal kubectl's", async || {
        let mut differences = Vec::new();
        for subject in subjects.iter().filter(|subject| !subject.is_beyond_kubectl) {
            let mut pair = [theirs.get(&subject.reference()).await, ours.get(&subject.reference()).await];
            pair.iter_mut().for_each(comparable);
            let diff = unmoor_model::sync::drift::unified_diff(&Default::default(), &pair[0], &pair[1]);
            differences.extend(
                diff.map(|diff| format!("{}\n- is kubectl's, + is Unmoor's\n{diff}", subject.story.join("\n"))),
            );
        }
        ensure!(differences.is_empty(), "{}", differences.join("\n"));
        Ok(())
    })
    .await;
}

#[derive(Clone, Copy, PartialEq)]
enum Edits {
    /// Self-heal undoes each edit, and kubectl applies the same manifests again.
    AreRepaired,
    /// An edit stays until the next version is applied.
    MeetTheNextCommit,
}

async fn compare_with_kubectl(edits: Edits) {
    let seed = std::env::var("APPLY_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap()) * 2 + edits as u64;
    let (site, planes, mut random) = (Site::start().await, shared().await, fastrand::Rng::with_seed(seed));
    let oracle = Kube::new(&planes.far, &site.name).await;
    oracle.apply(&namespace(&site.name)).await;
    for cluster in [&site.edge, &oracle] {
        cluster.apply(&shop_crd(&site.group())).await;
        cluster.served(&format!("shops.{}", site.group())).await;
    }
    let cases = cases::all(&site.group());
    let mut subjects: Vec<_> = (0..COPIES * cases.len())
        .map(|index| {
            let case = &cases[index / COPIES];
            let picks = case.choices.iter().map(|choice| random.usize(..choice.len())).collect();
            Subject { case, name: format!("{}-{index}", site.name), picks, story: Vec::new(), is_beyond_kubectl: false }
        })
        .collect();

    for round in 0..ROUNDS {
        // Without self-heal only a changed manifest is sure to be applied, so then each one changes.
        let stamp = if edits == Edits::AreRepaired { 0 } else { round };
        let manifests: Vec<_> =
            subjects.iter().map(|it| it.manifest().annotated("example.com/round", &stamp.to_string())).collect();
        let apply_with_kubectl = async |subjects: &mut [Subject]| {
            let applied = kubectl_apply(&site, &planes.far, &manifests).await;
            subjects.iter_mut().for_each(|subject| subject.is_beyond_kubectl |= !applied.contains(&subject.name));
        };
        subjects
            .iter_mut()
            .zip(&manifests)
            .for_each(|(subject, manifest)| subject.story.push(format!("apply {manifest}")));
        site.push("shop", &manifests);
        if round == 0 {
            // Two of three objects are adopted from kubectl.
            let adopted: Vec<_> = manifests.chunks(COPIES).flat_map(|copies| copies[1..].to_vec()).collect();
            assert_eq!(kubectl_apply(&site, &planes.edge, &adopted).await.len(), adopted.len());
            let policy = json!({"automated": {"selfHeal": edits == Edits::AreRepaired}});
            site.create("shop", json!({"adopt": true, "syncPolicy": policy})).await;
        }
        site.refresh("shop").await;
        tokio::join!(site.synced("shop"), apply_with_kubectl(&mut subjects));
        assert_same(&subjects, &site.edge, &oracle).await;

        // Self-heal waits longer after each repair, so all of a round's edits are made while it is suspended.
        let heals = edits == Edits::AreRepaired;
        if heals {
            site.hub.patch("uapp/shop", json!({"spec": {"suspend": true}})).await;
            site.synced("shop").await;
        }
        for subject in subjects.iter_mut().filter(|subject| !subject.is_beyond_kubectl) {
            let edit = random.choice(&subject.case.edits).unwrap();
            if subject.edit(&oracle, edit).await {
                assert!(subject.edit(&site.edge, edit).await, "{edit}");
                subject.story.push(format!("edit {edit}"));
            }
        }
        if heals {
            site.hub.patch("uapp/shop", json!({"spec": {"suspend": false}})).await;
            apply_with_kubectl(&mut subjects).await;
            assert_same(&subjects, &site.edge, &oracle).await;
        }

        for subject in &mut subjects {
            for (pick, choice) in subject.picks.iter_mut().zip(&subject.case.choices) {
                if random.bool() {
                    *pick = random.usize(..choice.len());
                }
            }
        }
    }

    let compared = subjects.iter().filter(|subject| !subject.is_beyond_kubectl).count();
    println!("kubectl reached all {ROUNDS} versions of {compared} of {} objects", subjects.len());
    assert!(compared * 4 >= subjects.len() * 3);
}

#[tokio::test]
async fn self_heal_and_new_commits_leave_what_kubectl_apply_leaves() {
    compare_with_kubectl(Edits::AreRepaired).await;
}

#[tokio::test]
async fn a_commit_after_an_edit_by_hand_leaves_what_kubectl_apply_leaves() {
    compare_with_kubectl(Edits::MeetTheNextCommit).await;
}

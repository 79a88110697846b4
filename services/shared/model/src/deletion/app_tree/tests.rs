//! The cases that the simulation in `tests/histories` does not generate: stale views, dependencies and cycles.

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{ClusterRef, Commit, DeletionAction, EntryIntent, Prune, Selector, TEARDOWN_FINALIZER, Time},
    deletion::plan::Facts,
    fixtures::*,
};

const URL: &str = "git://host/repo";

fn node(name: &str) -> Node {
    Node::Application(app(name))
}

/// A hub whose Applications have all rendered the commit `new`.
struct Hub(HubState);

impl Hub {
    fn new() -> Self {
        let cluster =
            |name: &str| Registration { name: name.into(), identity: Some(name.into()), ..Default::default() };
        let clusters = vec![cluster("hub"), cluster("edge"), cluster("far")];
        Self(HubState {
            installation: here(),
            hub: "hub".into(),
            control_namespace: "ops".into(),
            clusters,
            ..HubState::default()
        })
    }

    fn add(&mut self, name: &str, cluster: &str, spec: Value) -> &mut Self {
        let mut application = application(name, spec);
        application.spec.destination.name = cluster.into();
        application.metadata.finalizers = Some(vec![TEARDOWN_FINALIZER.into()]);
        let status = json!({
            "observedGeneration": 1, "cluster": {"name": cluster, "identity": cluster}, "sync": {"status": "Synced", "revision": "new"},
        });
        application.status = serde_json::from_value(status).unwrap();
        let mut inventory =
            InventorySpec::new(app(name), ClusterRef { name: cluster.into(), identity: cluster.into() });
        inventory.describe(&application, self.0.clusters.iter().find(|it| it.name == cluster).unwrap());
        inventory.entries.push(entry(&config_map(name)));
        self.0.applications.push(Arc::new(application));
        self.0.assume(&inventory);
        self
    }

    fn application(&mut self, name: &str) -> &mut Application {
        Arc::make_mut(self.0.applications.iter_mut().find(|it| it.name() == name).unwrap())
    }

    fn inventory(&mut self, name: &str) -> &mut InventorySpec {
        &mut Arc::make_mut(self.0.inventories.iter_mut().find(|it| it.spec.application.name == name).unwrap()).spec
    }

    /// Makes `child` a child of `parent`, and returns its entry in the parent's Inventory.
    fn adopt(&mut self, parent: &str, child: &str) -> &mut Entry {
        let key = node(child).key();
        self.application(child).metadata.annotations =
            Some(marked_by(&Owner { application: app(parent), ..owner_of(&key) }).annotations);
        self.inventory(parent).entries.push(Entry { generation: 1, ..entry(&key) });
        self.inventory(parent).entries.last_mut().unwrap()
    }

    fn tear_down(&mut self, name: &str) -> InventorySpec {
        self.application(name).metadata.deletion_timestamp = Some(Time(at(0)));
        self.inventory(name).set_intent(DeletionAction::Teardown, "test", at(0));
        self.inventory(name).clone()
    }

    fn tree(&self) -> AppTree {
        AppTree::new(self.0.clone())
    }

    /// Returns the nodes that a prune of `shop` waits for, if `shop` has rendered `commit`.
    fn awaited_at(&self, commit: &str) -> Vec<String> {
        let commits = vec![Commit::new(URL, "HEAD", commit)];
        let deleter = DeletingNode {
            node: node("shop"),
            generation: Some(1),
            commits,
            is_pinned: false,
            clusters: vec!["edge".into()],
        };
        let head = Revision { project: "default".into(), repo_url: URL.into(), revision: "HEAD".into() };
        let clusters = ["hub", "edge", "far"]
            .map(|name| Selector::Name(name.into()))
            .map(|it| (it.clone(), it.choose(&self.0.clusters)));
        let answers = Answers {
            clusters: clusters.into(),
            heads: [(head, Head::Commit("new".into()))].into(),
            ..Answers::default()
        };
        self.tree().awaited(&deleter, &answers).unwrap().nodes.iter().map(|node| node.name().name.clone()).collect()
    }
}

#[test]
fn a_prune_waits_for_itself_if_a_newer_commit_is_known() {
    let mut hub = Hub::new();
    hub.add("shop", "edge", json!({})).add("other", "edge", json!({}));
    assert_eq!([hub.awaited_at("new"), hub.awaited_at("old")], [vec![], vec!["shop"]]);
}

#[test]
fn a_prune_waits_for_an_application_of_another_cluster_only_if_that_moves_to_its_own_cluster_or_to_the_hub() {
    for (destination, expected) in [("far", vec![]), ("edge", vec!["other"]), ("hub", vec!["other"])] {
        let mut hub = Hub::new();
        hub.add("shop", "edge", json!({})).add("other", "far", json!({}));
        hub.application("other").spec.destination.name = destination.into();
        hub.application("other").metadata.generation = Some(2);
        assert_eq!(hub.awaited_at("new"), expected, "{destination}");
    }
}

#[test]
fn a_prune_waits_for_a_child_whose_new_spec_it_has_not_seen_yet() {
    for (written, expected) in [(1, vec![]), (2, vec!["other"])] {
        let mut hub = Hub::new();
        hub.add("shop", "edge", json!({})).add("other", "edge", json!({})).add("parent", "hub", json!({}));
        hub.adopt("parent", "other").generation = written;
        assert_eq!(hub.awaited_at("new"), expected);
    }
}

#[test]
fn a_prune_waits_for_the_new_spec_that_its_own_parent_has_yet_to_apply() {
    let mut hub = Hub::new();
    hub.add("shop", "edge", json!({})).add("parent", "hub", json!({})).adopt("parent", "shop");
    hub.inventory("parent").pending_children.push(app("shop"));
    assert_eq!(hub.awaited_at("new"), ["shop"]);
}

#[test]
fn a_teardown_waits_for_a_dependent_that_its_parent_is_about_to_delete_unless_that_goes_in_a_later_step() {
    for (wave, expected) in [(0, vec![app("web")]), (-1, vec![])] {
        let mut hub = Hub::new();
        hub.add("parent", "hub", json!({})).add("db", "edge", json!({})).add(
            "web",
            "edge",
            json!({"dependsOn": [{"name": "db"}]}),
        );
        hub.adopt("parent", "db");
        hub.adopt("parent", "web").wave = wave;
        hub.tear_down("parent");
        let db = hub.tear_down("db");
        assert_eq!(hub.tree().torn_down_first(&db), expected);
    }
}

#[test]
fn a_parent_does_not_wait_for_its_own_child_that_depends_on_it() {
    let mut hub = Hub::new();
    hub.add("parent", "hub", json!({}))
        .add("child", "edge", json!({"dependsOn": [{"name": "parent"}]}))
        .adopt("parent", "child");
    let parent = hub.tear_down("parent");
    assert_eq!(hub.tree().torn_down_first(&parent), []);
}

#[test]
fn two_parents_that_have_adopted_each_other_do_not_wait_for_each_other() {
    let mut hub = Hub::new();
    hub.add("a", "hub", json!({})).add("b", "hub", json!({}));
    hub.adopt("a", "b");
    hub.adopt("b", "a");
    hub.tear_down("a");
    let (b, mut facts) = (hub.tear_down("b"), Facts::default());
    hub.tree().add_facts_about_children(&b, &mut facts);
    assert_eq!(facts.ending_ancestors, [node("a").key()].into());
}

#[test]
fn a_child_goes_back_to_the_parent_that_has_not_noticed_its_hand_over() {
    let mut hub = Hub::new();
    hub.add("old", "hub", json!({})).add("new", "hub", json!({})).add("child", "edge", json!({}));
    hub.adopt("old", "child");
    hub.adopt("new", "child").intent = Some(EntryIntent::Stale);
    assert_eq!(hub.tree().claimant_of(&node("child")), Some(Claimant::Application(app("old"))));
    assert!(!hub.tree().is_removed(&node("child")));
}

fn awaiting(count: usize, is_brief: bool) -> Awaited {
    Awaited { nodes: (0..count).map(|number| node(&format!("app{number}"))).collect(), is_brief }
}

/// Updates one prune with each of `waits`, and returns the length of each list that it stores.
fn stored_lists(waits: impl IntoIterator<Item = Awaited>) -> Vec<usize> {
    let (mut inventory, mut lengths) = (InventorySpec::default(), Vec::new());
    for awaited in waits {
        let mut prune = Prune::at("abc", at(0));
        awaited.clone().or_stored_in(&inventory).store_in(&mut prune);
        assert_eq!((prune.awaiting.is_empty(), prune.awaits_briefly), (awaited.is_empty(), awaited.is_brief));
        lengths.push(prune.awaiting.len());
        inventory.prune = Some(Box::new(prune));
    }
    lengths.dedup();
    lengths
}

#[test]
fn a_long_brief_wait_is_stored_again_when_half_of_it_is_over() {
    let waits = (0..50).rev().map(|count| awaiting(count, count > 0));
    assert_eq!(stored_lists(waits), [49, 24, 12, 6, 5, 4, 3, 2, 1, 0]);
}

#[test]
fn a_wait_that_needs_a_user_always_names_the_right_applications() {
    let waits = [(49, true), (48, false), (47, false), (46, true)].map(|(count, is_brief)| awaiting(count, is_brief));
    assert_eq!(stored_lists(waits), [49, 48, 47, 46]);
}

#[test]
fn only_a_parent_or_the_owner_of_a_cluster_needs_a_tree_of_its_own() {
    let mut hub = Hub::new();
    let names = ["plain", "parent", "new-parent", "owner", "elsewhere"];
    for name in names {
        hub.add(name, if name == "elsewhere" { "edge" } else { "hub" }, json!({}));
    }
    hub.adopt("parent", "plain");
    hub.inventory("new-parent").pending_children.push(app("child"));
    for name in ["owner", "elsewhere"] {
        hub.inventory(name).entries.push(entry(&GroupKind::from(kinds::CLUSTER).named("ops", "far")));
    }
    let shapes_tree = names.map(|name| intents_shape_tree(hub.inventory(name), &"hub".into()));
    assert_eq!(shapes_tree, [false, true, true, true, false]);
}

#[test]
fn an_assumed_inventory_replaces_only_the_one_of_its_application_and_cluster() {
    let mut hub = Hub::new();
    hub.add("shop", "far", json!({})).add("zoo", "edge", json!({}));
    hub.add("shop", "edge", json!({})).add("blog", "edge", json!({}));
    let mut assumed = hub.inventory("shop").clone();
    assumed.entries.clear();
    hub.0.assume(&assumed);
    let tree = hub.tree();
    let sizes = |name: &str| {
        let name = app(name);
        Vec::from_iter(tree.inventories_of(&name).map(|it| (it.cluster.name.clone(), it.entries.len())))
    };
    assert_eq!(sizes("shop"), [("edge".into(), 1), ("far".into(), 0)]);
    assert_eq!(
        [sizes("blog"), sizes("none"), sizes("zoo")],
        [vec![("edge".into(), 1)], vec![], vec![("edge".into(), 1)]]
    );
    assert_eq!(tree.inventory(&app("shop"), &"far".into()), Some(&assumed));
    assert_eq!(tree.inventory(&app("zoo"), &"far".into()), None);
}

#[test]
fn a_deleter_asks_only_for_the_clusters_that_a_shared_tree_does_not_know() {
    let mut hub = Hub::new();
    hub.add("shop", "edge", json!({})).add("near", "edge", json!({})).add("other", "far", json!({}));
    let [edge, far] = ["edge", "far"].map(|name| Selector::Name(name.into()));
    let deleter = DeletingNode {
        node: node("shop"),
        generation: Some(1),
        commits: vec![Commit::new(URL, "HEAD", "new")],
        is_pinned: true,
        clusters: vec!["edge".into()],
    };
    let questions = |tree: AppTree| Vec::from_iter(tree.awaited(&deleter, &Answers::default()).unwrap_err());
    assert_eq!(questions(hub.tree()), [Question::Cluster(edge.clone()), Question::Cluster(far.clone())]);
    let lookups = [(far.clone(), far.choose(&hub.0.clusters))].into();
    assert_eq!(questions(hub.tree().for_many_deleters(lookups)), [Question::Cluster(edge)]);
}

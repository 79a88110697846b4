//! Tests each guard on its own, mostly with a table of cases.

use super::{Fate::*, *};
use crate::{
    api::{Origin, Prune, Role},
    base::kinds,
    fixtures::*,
    object::{marks::Owner, metadata::OwnerReference},
};

/// Returns facts in which every entry's object exists and carries this Application's marks.
fn sound(inventory: &InventorySpec) -> Facts {
    let observations =
        inventory.entries.iter().map(|it| (it.key.clone(), Observed::Present(marked(&it.key)))).collect();
    Facts { installation: here(), control_namespace: "ops".into(), now: at(1000), observations, ..Facts::default() }
}

fn torn_down(entries: impl IntoIterator<Item = Entry>) -> InventorySpec {
    let mut inventory = inventory(entries);
    inventory.set_intent(DeletionAction::Teardown, "deleted", at(0));
    inventory
}

fn fates(inventory: &InventorySpec, facts: &Facts) -> Vec<Fate> {
    plan(inventory, facts).into_iter().map(|verdict| verdict.fate).collect()
}

fn fate_of(entry: Entry, observed: Observed<Live>) -> Fate {
    let inventory = torn_down([entry.clone()]);
    fates(&inventory, &Facts { observations: [(entry.key, observed)].into(), ..sound(&inventory) }).remove(0)
}

fn cluster_scoped(kind: (&str, &str), name: &str) -> ObjectKey {
    ObjectKey::new(kind.0, kind.1, "", name)
}

#[test]
fn proof_needs_the_uid_the_annotation_and_the_epoch() {
    use Observed::Present;
    let key = config_map("a");
    let (recorded, ahead) = (entry(&key), Entry { uid: None, ..entry(&key) });
    let by = |owner| Present(marked_by(&owner));
    for (entry, observed, expected) in [
        (&recorded, Present(marked(&key)), Delete),
        (&recorded, Observed::Gone, Gone),
        (&recorded, Observed::Unknown("500".into()), Wait(Hold::Unknown)),
        (&recorded, Present(Live { uid: "new".into(), ..unmarked(&key) }), Gone),
        (&recorded, Present(Live { uid: "new".into(), ..marked(&key) }), Keep),
        (&recorded, Present(unmarked(&key)), Keep),
        (&recorded, by(Owner { application: app("other"), ..owner_of(&key) }), Gone),
        (&recorded, by(Owner { installation: "there".into(), ..owner_of(&key) }), Gone),
        (&recorded, by(Owner { epoch: 1, ..owner_of(&key) }), Wait(Hold::Unknown)),
        (&ahead, Present(marked(&key)), Delete),
        (&ahead, Present(marked(&config_map("original"))), Gone),
        (&ahead, by(Owner { origin: Origin::Borrowed, ..owner_of(&key) }), Keep),
    ] {
        assert_eq!(fate_of(entry.clone(), observed.clone()), expected, "{entry:?} {observed:?}");
    }
}

#[test]
fn a_create_that_was_never_answered_is_awaited_for_the_write_window() {
    let inventory = torn_down([Entry { uid: None, ..entry(&config_map("a")) }]);
    let facts =
        |now| Facts { now: at(now), observations: [(config_map("a"), Observed::Gone)].into(), ..sound(&inventory) };
    assert_eq!(fates(&inventory, &facts(33)), [Wait(Hold::Unknown)]);
    assert_eq!(fates(&inventory, &facts(35)), [Gone]);
}

#[test]
fn an_object_that_has_moved_to_another_group_is_not_pruned_under_the_old_one() {
    let [old, new] = ["old.example.com", "new.example.com"].map(|group| ObjectKey::new(group, "Widget", "shop", "w"));
    let inventory = inventory([stale(&old), Entry { uid: Some(uid_of(&old)), ..entry(&new) }]);
    assert_eq!(fates(&inventory, &sound(&inventory)), [Gone]);
}

#[test]
fn a_claimed_object_is_handed_over_even_if_that_was_half_done() {
    let key = config_map("a");
    let inventory = inventory([stale(&key)]);
    let mut facts =
        Facts { claimants: [(key.clone(), Claimant::Application(app("other")))].into(), ..sound(&inventory) };
    assert_eq!(fates(&inventory, &facts), [HandOver(Claimant::Application(app("other")))]);
    facts
        .observations
        .insert(key.clone(), Observed::Present(marked_by(&Owner { application: app("other"), ..owner_of(&key) })));
    assert_eq!(fates(&inventory, &facts), [HandOver(Claimant::Application(app("other")))]);
}

#[test]
fn the_budget_is_more_than_half_and_more_than_ten_or_everything() {
    for (before, pruned, waits) in [(30, 15, false), (30, 16, true), (11, 10, false), (12, 11, true), (1, 1, true)] {
        let entries =
            (0..before).map(|number| if number < pruned { stale } else { entry }(&config_map(&number.to_string())));
        let mut inventory = InventorySpec { baseline: before, ..inventory(entries) };
        let expected = if waits { Wait(Hold::Approval) } else { Delete };
        assert_eq!(fates(&inventory, &sound(&inventory)), vec![expected; pruned as usize], "{pruned} of {before}");
        inventory.approve(&inventory.entries.iter().filter_map(|entry| entry.uid.clone()).collect());
        assert_eq!(fates(&inventory, &sound(&inventory)), vec![Delete; pruned as usize]);
    }
}

#[test]
fn a_prune_waits_for_the_claims_of_its_siblings() {
    let prune = Some(Prune { awaiting: vec![app("other")], ..Prune::at("abc", at(0)) });
    let inventory =
        InventorySpec { prune: prune.map(Box::new), ..inventory([stale(&config_map("a")), entry(&config_map("b"))]) };
    assert_eq!(fates(&inventory, &sound(&inventory)), [Wait(Hold::Claims)]);
}

#[test]
fn steps_come_one_at_a_time_in_the_documented_order() {
    let namespaced = |(group, kind), name| ObjectKey::new(group, kind, "ops", name);
    let order = [
        Entry { wave: -9, role: Role::SyncHook, ..entry(&namespaced(("batch", "Job"), "hook")) },
        Entry { wave: 1, ..entry(&namespaced(kinds::APPLICATION_SET, "late")) },
        Entry { wave: 1, ..entry(&config_map("late")) },
        entry(&namespaced(kinds::APPLICATION, "child")),
        entry(&namespaced(("gateway.networking.k8s.io", "Gateway"), "a")),
        entry(&cluster_scoped(kinds::VALIDATING_WEBHOOKS, "a")),
        entry(&namespaced(("apps", "Deployment"), "a")),
        entry(&config_map("a")),
        entry(&cluster_scoped(("rbac.authorization.k8s.io", "ClusterRole"), "a")),
        Entry { wave: -1, ..entry(&config_map("early")) },
        Entry { wave: 9, ..entry(&namespaced(kinds::CLUSTER, "a")) },
        entry(&namespaced(kinds::SECRET, "kubeconfig")),
        Entry { wave: 9, ..entry(&cluster_scoped(kinds::NAMESPACE, "shop")) },
        entry(&cluster_scoped(kinds::CRD, "a.example.com")),
    ];
    for first in 0..order.len() {
        let inventory = torn_down(order[first..].iter().rev().cloned());
        let mut facts = sound(&inventory);
        facts.used_by.insert(namespaced(kinds::SECRET, "kubeconfig"), Vec::new());
        facts.contents.insert(order[first].key.clone(), Contents::default());
        let deleted: Vec<_> =
            plan(&inventory, &facts).into_iter().filter(|it| it.fate == Delete).map(|it| it.entry).collect();
        assert_eq!(deleted, [&order[first]]);
    }
}

#[test]
fn what_is_in_a_namespace_decides_its_fate() {
    let (namespace, theirs) = (cluster_scoped(kinds::NAMESPACE, "shop"), config_map("theirs"));
    let inventory = torn_down([entry(&namespace)]);
    let owned = |uid: &str| Live {
        owner_references: vec![OwnerReference { uid: uid.into(), ..Default::default() }],
        ..unmarked(&theirs)
    };
    let account = ObjectKey::new("", "ServiceAccount", "shop", "default");
    let keep = BTreeMap::from([("unmoor.dev/keep".to_owned(), "true".to_owned())]);
    for (key, live, expected) in [
        (&theirs, unmarked(&theirs), Retain),
        (&theirs, owned("alive"), Retain),
        (&theirs, owned(&uid_of(&theirs).0), Retain),
        (&theirs, owned("gone"), Wait(Hold::Contents)),
        (&theirs, owned("unread"), Wait(Hold::Contents)),
        (&theirs, Live { deletion_timestamp: Some("now".into()), ..unmarked(&theirs) }, Wait(Hold::Contents)),
        (&account, unmarked(&account), Delete),
        (&account, Live { annotations: keep, ..unmarked(&account) }, Retain),
    ] {
        let outside_owners = [("alive".into(), Observed::Present(())), ("gone".into(), Observed::Gone)].into();
        let contents =
            Contents { occupants: [(key.clone(), live.clone())].into(), outside_owners, ..Contents::default() };
        let facts = Facts { contents: [(namespace.clone(), contents)].into(), ..sound(&inventory) };
        assert_eq!(fates(&inventory, &facts), [expected], "{key} {live:?}");
    }
    let unlisted = Contents { unlisted: vec!["down".into()], ..Contents::default() };
    assert_eq!(
        fates(&inventory, &Facts { contents: [(namespace, unlisted)].into(), ..sound(&inventory) }),
        [Wait(Hold::Contents)]
    );
    assert_eq!(fates(&inventory, &sound(&inventory)), [Wait(Hold::Contents)]);
}

#[test]
fn a_replacement_or_a_spent_hook_passes_proof_and_keep_and_waits_for_no_prune() {
    use crate::api::EntryIntent::{Replace, Spent};
    for intent in [Replace, Spent] {
        let (key, other) = (config_map("renewed"), config_map("stale"));
        let inventory = inventory([Entry { intent: Some(intent), ..entry(&key) }, stale(&other)]);
        let mut facts = sound(&inventory);
        assert_eq!(fates(&inventory, &facts), [Delete, Wait(Hold::Approval)]);
        let mut kept = marked(&key);
        kept.annotations.insert("unmoor.dev/keep".into(), "true".into());
        for (live, expected) in [(kept, Keep), (Live { uid: "new".into(), ..unmarked(&key) }, Gone)] {
            facts.observations.insert(key.clone(), Observed::Present(live));
            assert_eq!(fates(&inventory, &facts)[0], expected);
        }
    }
}

#[test]
fn delete_hooks_have_their_turns_after_dependents_and_before_the_namespace() {
    use crate::api::{Hook, Phase::*};
    let (object, namespace) = (entry(&config_map("a")), entry(&cluster_scoped(kinds::NAMESPACE, "shop")));
    for (phase, entries, dependents, expected, is_due) in [
        (PreDelete, vec![&object], vec![app("web")], vec![Wait(Hold::Teardown)], false),
        (PreDelete, vec![&object], vec![], vec![Wait(Hold::Turn)], true),
        (PostDelete, vec![&object, &namespace], vec![], vec![Delete, Wait(Hold::Turn)], false),
        (PostDelete, vec![&namespace], vec![], vec![Wait(Hold::Turn)], true),
    ] {
        let mut inventory = torn_down(entries.into_iter().cloned());
        inventory.delete_hooks.push(Hook { key: config_map("hook"), phase, ..Hook::default() });
        let facts = Facts { dependents, ..sound(&inventory) };
        assert_eq!(fates(&inventory, &facts), expected, "{phase:?}");
        assert_eq!(!due_hooks(&plan(&inventory, &facts), &inventory, &facts).is_empty(), is_due, "{phase:?}");
    }
}

#[test]
fn a_prune_that_replaces_everything_asks_only_if_data_goes_and_nothing_is_handed_over() {
    let claim = ObjectKey::new("", "PersistentVolumeClaim", "shop", "data");
    let (old, new) = (config_map("old"), Entry { added: true, ..entry(&config_map("new")) });
    for (entries, claimed, waits) in [
        (vec![stale(&claim), stale(&old), new.clone()], false, true),
        (vec![stale(&claim), stale(&old), new.clone()], true, false),
        (vec![stale(&claim), entry(&old), new.clone()], false, false),
        (vec![stale(&old), new], false, false),
    ] {
        let inventory = inventory(entries);
        let claimants = claimed.then(|| (old.clone(), Claimant::Application(app("other")))).into_iter().collect();
        let fates = fates(&inventory, &Facts { claimants, ..sound(&inventory) });
        assert_eq!(fates.contains(&Wait(Hold::Approval)), waits, "{fates:?}");
    }
}

#[test]
fn a_child_is_not_pruned_until_it_is_known_what_goes_with_it() {
    let set = ObjectKey::new(kinds::GROUP, "ApplicationSet", "ops", "all");
    let inventory = InventorySpec { baseline: 2, ..inventory([stale(&set), entry(&config_map("stays"))]) };
    let with = |count: Option<usize>| {
        let cascade = |count| Cascade {
            applications: (0..count).map(|it: usize| app(&it.to_string())).collect(),
            ..Cascade::default()
        };
        let cascades = count.map(|count| (set.clone(), cascade(count))).into_iter().collect();
        fates(&inventory, &Facts { hub: inventory.cluster.identity.clone(), cascades, ..sound(&inventory) })
    };
    assert_eq!([with(None), with(Some(10)), with(Some(11))], [[Wait(Hold::Unknown)], [Delete], [Wait(Hold::Approval)]]);
}

#[test]
fn a_claim_that_waits_for_its_pods_does_not_hold_their_workload_back() {
    let (claim, workload) = (
        ObjectKey::new("", "PersistentVolumeClaim", "shop", "data"),
        ObjectKey::new("batch", "CronJob", "shop", "backup"),
    );
    let inventory = torn_down([entry(&claim), Entry { wave: -1, ..entry(&workload) }]);
    for (finalizer, expected) in [("kubernetes.io/pvc-protection", Delete), ("example.com/snapshot", Wait(Hold::Turn))]
    {
        let mut facts = sound(&inventory);
        let terminating =
            Live { deletion_timestamp: Some("now".into()), finalizers: vec![finalizer.into()], ..marked(&claim) };
        facts.observations.insert(claim.clone(), Observed::Present(terminating));
        assert_eq!(fates(&inventory, &facts), [Wait(Hold::Terminating), expected]);
    }
}

#[test]
fn the_owner_of_a_namespace_stays_unless_that_is_known_to_be_empty() {
    let (owner, namespace) =
        (cluster_scoped(("example.com", "Tenant"), "shop"), cluster_scoped(kinds::NAMESPACE, "shop"));
    let inventory = torn_down([entry(&owner), entry(&namespace)]);
    let occupied =
        Contents { occupants: [(config_map("theirs"), unmarked(&config_map("theirs")))].into(), ..Contents::default() };
    for (contents, expected) in [
        (None, [Wait(Hold::Unknown), Wait(Hold::Turn)]),
        (Some(occupied), [Keep, Retain]),
        (Some(Contents::default()), [Delete, Wait(Hold::Turn)]),
    ] {
        let mut facts = sound(&inventory);
        let owner_references = vec![OwnerReference { uid: uid_of(&owner), ..Default::default() }];
        facts
            .observations
            .insert(namespace.clone(), Observed::Present(Live { owner_references, ..marked(&namespace) }));
        facts.contents.extend(contents.map(|contents| (namespace.clone(), contents)));
        assert_eq!(fates(&inventory, &facts), expected);
    }
}

#[test]
fn one_object_that_asks_for_confirmation_holds_back_the_deletion_of_its_kind() {
    let [asking, other, staying] = ["a", "b", "c"].map(config_map);
    let prune = inventory([stale(&asking), stale(&other), entry(&staying)]);
    let teardown = torn_down([entry(&asking), entry(&other)]);
    for (inventory, option, expected) in [
        (&prune, "Prune=confirm", Wait(Hold::Approval)),
        (&prune, "Delete=confirm", Delete),
        (&teardown, "Validate=false, Delete=confirm", Wait(Hold::Approval)),
        (&teardown, "Prune=confirm", Delete),
    ] {
        let (mut inventory, mut facts, mut live) = (inventory.clone(), sound(inventory), marked(&asking));
        live.annotations.insert("argocd.argoproj.io/sync-options".into(), option.into());
        facts.observations.insert(asking.clone(), Observed::Present(live));
        assert_eq!(fates(&inventory, &facts), [expected.clone(), expected], "{option}");

        inventory.approve(&[uid_of(&asking), uid_of(&other)].into());
        assert_eq!(fates(&inventory, &facts), [Delete, Delete], "{option}");
    }
}

#[test]
fn allow_empty_lets_a_prune_take_everything_unless_it_is_large_or_holds_data() {
    let many = (0..11).map(|number| config_map(&number.to_string())).collect();
    let claim = ObjectKey::new("", "PersistentVolumeClaim", "shop", "data");
    for (keys, expected) in
        [(vec![config_map("a")], Delete), (many, Wait(Hold::Approval)), (vec![claim], Wait(Hold::Approval))]
    {
        let mut inventory = inventory(keys.iter().map(stale));
        inventory.deletion_options.allow_empty = true;
        assert_eq!(fates(&inventory, &sound(&inventory))[0], expected, "{keys:?}");
    }
}

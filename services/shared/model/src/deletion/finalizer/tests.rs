use proptest::{prelude::*, sample::select};
use serde_json::json;

use super::*;
use crate::{api::Time, fixtures::*};

const TIMEOUT: i64 = 900;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cluster {
    Answers,
    Unreachable,
    RegistryDown,
    Deleted,
    Replaced,
    Rebound,
}

use Cluster::*;

fn lookup(cluster: Cluster) -> Lookup {
    let found = |identity: &str, trouble: Option<Reason>| {
        let trouble = trouble.map(|reason| reason.because("test"));
        Lookup::Found(Registration {
            name: "edge".into(),
            identity: Some(identity.into()),
            trouble,
            ..Default::default()
        })
    };
    match cluster {
        Answers => found("edge-id", None),
        Unreachable => found("edge-id", Some(Reason::ClusterUnreachable)),
        Replaced => found("edge-id", Some(Reason::ClusterReplaced)),
        Rebound => found("new-id", None),
        Deleted => Lookup::NotFound,
        RegistryDown => Lookup::Unknown(Reason::ServiceUnavailable.because("test")),
    }
}

fn placement(cluster: Cluster, objects: usize, action: Option<DeletionAction>) -> Placement {
    let mut spec = inventory((0..objects).map(|number| entry(&config_map(&number.to_string()))));
    action.inspect(|action| spec.set_intent(*action, "test", at(0)));
    Placement { inventory: Arc::new(Inventory::holding(spec, "ops")), cluster: lookup(cluster) }
}

fn deleted(deletion: serde_json::Value) -> Application {
    let mut application = application("shop", json!({"deletion": deletion}));
    application.metadata.deletion_timestamp = Some(Time(at(0)));
    application
}

/// Carries out each `RecordIntent` step, and returns the first step of any other kind.
fn follow(application: &Application, placements: &mut [Placement], is_uninstalling: bool, now: i64) -> FinalizeStep {
    for _ in 0..=placements.len() {
        match finalize(application, placements, is_uninstalling, at(now)) {
            FinalizeStep::RecordIntent(index, action) => {
                Arc::make_mut(&mut placements[index].inventory).spec.set_intent(action, "", at(now))
            }
            other => return other,
        }
    }
    panic!("it records intents for ever");
}

fn releases(ending: &FinalizeStep) -> bool {
    matches!(ending, FinalizeStep::RemoveFinalizer(_) | FinalizeStep::TimeOut(_))
}

#[test]
fn only_an_answer_from_the_registry_moves_a_live_finalizer() {
    let wanted = |destination: Option<Cluster>, placed: Option<Cluster>| {
        wants_finalizer(destination.map(lookup).as_ref(), placed.map(|it| placement(it, 1, None)).as_slice())
    };
    assert_eq!(wanted(Some(Unreachable), None), Some(true));
    assert_eq!(wanted(Some(Deleted), Some(Deleted)), Some(false));
    assert_eq!(wanted(Some(Deleted), Some(Answers)), Some(true));
    assert_eq!(wanted(Some(Deleted), Some(RegistryDown)), None);
    assert_eq!(wanted(None, None), Some(false));
}

#[test]
fn never_has_no_deadline_and_a_timeout_that_does_not_parse_has_the_default() {
    let waiting = || [placement(Unreachable, 1, None)];
    assert!(!releases(&follow(&deleted(json!({"timeout": "Never"})), &mut waiting(), false, 1 << 32)));
    assert!(releases(&follow(&deleted(json!({"timeout": "soon"})), &mut waiting(), false, TIMEOUT)));
}

fn placements() -> impl Strategy<Value = Vec<(Cluster, usize, Option<DeletionAction>)>> {
    let clusters = select(vec![Answers, Unreachable, RegistryDown, Deleted, Replaced, Rebound]);
    proptest::collection::vec(
        (clusters, 0..2_usize, select(vec![None, Some(DeletionAction::Teardown), Some(DeletionAction::Orphan)])),
        0..4,
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_deletion_ends_by_its_deadline_and_earlier_only_when_nothing_can_be_done(
        drawn in placements(), orphans: bool, now in select(vec![0, TIMEOUT - 1, TIMEOUT, 10 * TIMEOUT]),
    ) {
        let application = deleted(if orphans { json!({"policy": "Orphan"}) } else { json!({}) });
        let mut placements: Vec<_> = drawn.iter().map(|(cluster, objects, action)| placement(*cluster, *objects, *action)).collect();
        let ending = follow(&application, &mut placements, false, now);
        let has_hope = drawn.iter().any(|(cluster, objects, _)| *objects > 0 && matches!(cluster, Answers | Unreachable | RegistryDown));
        prop_assert_eq!(releases(&ending), now >= TIMEOUT || !has_hope);
        // The intent is written before the finalizer is removed, and matches the deletion policy in the spec.
        for placement in placements.iter().filter(|it| !it.inventory.spec.is_empty()) {
            prop_assert_eq!(placement.inventory.spec.action(), Some(if orphans { DeletionAction::Orphan } else { DeletionAction::Teardown }));
        }
        if let FinalizeStep::TearDown(indices) = ending {
            prop_assert!(indices.iter().all(|index| drawn[*index].0 == Answers));
        }
    }

    #[test]
    fn a_hook_or_an_uninstall_releases_at_once_and_writes_no_intent(drawn in placements(), is_hook: bool) {
        let mut application = deleted(json!({"timeout": "Never"}));
        application.metadata.annotations = is_hook.then(|| [(HELM_HOOK_ANNOTATION.to_owned(), "post-upgrade".to_owned())].into());
        let placements: Vec<_> = drawn.iter().map(|(cluster, objects, action)| placement(*cluster, *objects, *action)).collect();
        prop_assert!(matches!(finalize(&application, &placements, !is_hook, at(0)), FinalizeStep::RemoveFinalizer(_)));
    }
}

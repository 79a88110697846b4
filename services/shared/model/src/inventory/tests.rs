use serde_json::json;

use super::*;
use crate::{
    Reason,
    api::Inventory,
    fixtures::*,
    inventory::{Change, Difference},
    render::manifest::{MAX_OBJECTS, Manifest},
};

fn manifest(name: &str) -> Manifest {
    Manifest { key: config_map(name), checksum: "new".into(), ..Manifest::default() }
}

fn absent(manifests: &[Manifest]) -> Vec<Change<'_>> {
    manifests.iter().map(|manifest| Change { manifest, difference: Difference::Absent, is_drift: false }).collect()
}

#[test]
fn an_entry_outlives_any_write_that_may_have_landed() {
    let manifests = ["done", "earlier", "refused", "unanswered", "unsent"].map(manifest);
    let mut record = inventory([Entry { uid: None, ..entry(&config_map("earlier")) }]);
    let unsent_before = record.never_sent(&absent(&manifests));
    record.write_ahead(&absent(&manifests)).unwrap();
    assert_eq!(record.entries.len(), 5);
    let (done, refused) =
        (Applied::Done(Written { uid: "u".into(), ..Written::default() }), Applied::Refused(String::new()));
    let results = [done, refused.clone(), refused, Applied::Unanswered(String::new()), Applied::NotSent];
    record.settle(&manifests.iter().zip(results).collect::<Vec<_>>(), &unsent_before);
    let left: Vec<_> = record.entries.iter().map(|it| (it.key.name.as_str(), it.uid.is_some())).collect();
    assert_eq!(left, [("done", true), ("earlier", false), ("unanswered", false)]);
}

#[test]
fn a_withdrawn_intent_takes_its_approval_along_and_defeats_a_late_drop() {
    let key = config_map("a");
    let judged = [Entry { approved: true, ..stale(&key) }];
    let mut record = inventory(judged.clone());
    record.withdraw_entry_intents(&[&key].into(), true);
    record.drop_entries(&judged);
    assert_eq!(record.entries, [Entry { epoch: 1, checksum: String::new(), ..entry(&key) }]);
}

#[test]
fn a_record_that_would_not_fit_is_refused_whole() {
    let long: Vec<_> = (0..3000).map(|number| manifest(&format!("{number:0>250}"))).collect();
    let many: Vec<_> = (0..MAX_OBJECTS).map(|number| manifest(&number.to_string())).collect();
    assert_eq!(inventory([]).write_ahead(&absent(&many)), Ok(()));
    for manifests in [long, many] {
        let mut record = inventory([entry(&config_map("old"))]);
        assert_eq!(record.write_ahead(&absent(&manifests)).unwrap_err().reason, Reason::TooLarge);
        assert_eq!(record.entries.len(), 1);
    }
}

/// Existing hubs store Inventories in exactly this form, under exactly this name. Every later version of Unmoor must
/// read all of it.
#[test]
fn the_stored_form_of_an_inventory_is_fixed() {
    let stored = json!({
        "application": {"namespace": "ops", "name": "shop"}, "cluster": {"name": "edge", "identity": "edge-id"},
        "applicationUid": "u", "pendingChildren": [{"namespace": "ops", "name": "child"}],
        "destination": "name edge", "dependsOn": [{"namespace": "ops", "name": "db"}],
        "deletion": {"policy": "Orphan", "timeout": "2m"}, "ephemeral": true, "baseline": 2, "incomplete": true,
        "intent": {"action": "Teardown", "cause": "deleted", "since": "2026-01-02T03:04:05Z"},
        "prune": {"revision": "abc", "since": "2026-01-02T03:04:05Z", "requested": true, "awaiting": [{"namespace": "ops", "name": "db"}]},
        "unregisteredSince": "2026-01-02T03:04:05Z", "explanation": "its deadline passed",
        "entries": [{
            "group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "u", "origin": "Borrowed",
            "wave": -1, "checksum": "c", "fields": "f", "epoch": 2, "intent": "Stale", "approved": true, "role": "SyncHook",
        }],
        "claims": [{"kind": "Namespace", "name": "shop", "owner": "Application ops/db"}],
        "renderedFrom": "r", "project": "team", "account": "system:serviceaccount:shop:deployer",
        "deleteHooks": [{
            "group": "batch", "kind": "Job", "namespace": "shop", "name": "backup-", "generatesName": true,
            "version": "v1", "phase": "PreDelete", "wave": 1, "cleanUp": ["HookSucceeded"], "manifest": "{}",
        }],
        "operation": {
            "number": 3, "since": "2026-01-02T03:04:05Z", "generation": 2, "revision": "abc", "inputs": "i",
            "request": {"id": "1", "prune": true, "revision": "abc", "objects": [{"kind": "Pod", "name": "a"}], "rollback": 1},
            "progress": "Retrying", "retries": 1, "finished": {"phase": "Sync", "number": 0},
            "hooks": [{"kind": "Pod", "name": "a", "phase": "PreSync", "succeeded": true, "isSpent": true}],
            "failure": {"reason": "HookFailed", "message": "m", "retryAt": "2026-01-02T03:04:05Z"},
        },
        "history": [{"number": 2, "revision": "abc", "at": "2026-01-02T03:04:05Z", "sources": [{"repoURL": "u"}], "rollback": 1}],
    });
    let spec: InventorySpec = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(json!(spec), stored);
    assert_eq!(Inventory::name_for(&spec.application, &spec.cluster.identity), "shop-a0960b68907d9f9a");
}

#[test]
fn an_object_that_cannot_be_read_is_claimed() {
    let (manifest, mut record) = (manifest("a"), inventory([]));
    record.note_claims(
        &[&manifest.key].into(),
        &[Change { manifest: &manifest, difference: Difference::Blocked("500".into()), is_drift: false }],
    );
    assert_eq!(record.claims.iter().map(|claim| &claim.key).collect::<Vec<_>>(), [&manifest.key]);
}

#[test]
fn a_restored_entry_catches_up_with_the_epoch_of_its_object() {
    let key = config_map("a");
    let mut record = inventory([entry(&key)]);
    record
        .catch_up_epochs(&[(key.clone(), Observed::Present(marked_by(&Owner { epoch: 3, ..owner_of(&key) })))].into());
    assert_eq!(record.entries[0].epoch, 3);
}

#[test]
fn an_earlier_account_stays_only_with_what_has_left_git_and_only_within_its_project() {
    let (old, both) = (config_map("old"), config_map("both"));
    let mut record =
        InventorySpec { project: "team".into(), account: "first".into(), ..inventory([entry(&both), entry(&old)]) };
    let accounts = |record: &InventorySpec| Vec::from_iter(record.entries.iter().map(|entry| entry.account.clone()));
    record.switch_account("team", "second");
    record.withdraw_entry_intents(&[&both].into(), true);
    assert_eq!(accounts(&record), ["", "first"]);
    record.switch_account("other", "third");
    assert_eq!(accounts(&record), ["", ""]);
}

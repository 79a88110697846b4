//! One run of a hook: its object, and what to do about whatever is at that name.

use serde_json::{Value, json};

use crate::{
    ObjectKey,
    api::{CleanUp, Entry, EntryIntent, Health, HealthState, Hook, HookResult, Origin, Phase, Role},
    base::{
        ids::digest,
        json::text,
        kinds::{JOB, WORKFLOW},
    },
    deletion::plan::asks_to_be_kept,
    inventory::Difference,
    object::{
        marks::{Owner, RUN_ANNOTATION},
        metadata::Observed,
    },
    render::manifest::Manifest,
    sync::ownership::{Ownership, OwnershipContext},
};

/// A Job that is deleted before its result has been read would run again.
const SHORTEST_JOB_TTL: u64 = 300;
/// A Job's name goes into a label.
const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub enum HookState {
    /// It has not ended, for this reason.
    Pending(String),
    Succeeded,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum HookStep {
    Apply(Difference),
    /// An earlier run's object is in the way. This is its entry, with the intent.
    Spend(Entry),
    /// How this run stands, with its entry if its object exists.
    Report(HookState, Option<Entry>),
}

impl Hook {
    /// Its object for one run. A generated name follows from the run, so a pass after a crash makes no second one.
    pub fn instance(&self, run: &str) -> Manifest {
        let (mut key, mut body) =
            (self.key.clone(), serde_json::from_str(&self.manifest).unwrap_or_else(|_| json!({})));
        if self.generates_name {
            let suffix = digest(&[run, &self.manifest], 4);
            key.name.truncate(key.name.floor_char_boundary(MAX_NAME_BYTES - suffix.len()));
            key.name += &suffix;
            body["metadata"]["name"] = json!(key.name);
        }
        body["metadata"]["annotations"][RUN_ANNOTATION] = json!(run);
        if let Some(ttl) = body.pointer_mut("/spec/ttlSecondsAfterFinished").filter(|it| key.is(JOB) && it.is_u64()) {
            *ttl = json!(ttl.as_u64().max(Some(SHORTEST_JOB_TTL)));
        }
        Manifest {
            key,
            version: self.version.clone(),
            wave: self.in_wave(),
            role: if self.phase < Phase::PreDelete { Role::SyncHook } else { Role::DeleteHook },
            checksum: run.to_owned(),
            json: body.to_string().into(),
            ..Manifest::default()
        }
    }

    /// `None` while it has not ended.
    pub fn result(&self, key: &ObjectKey, state: &HookState) -> Option<HookResult> {
        let (succeeded, policy) = match state {
            HookState::Pending(_) => return None,
            HookState::Succeeded => (true, CleanUp::HookSucceeded),
            HookState::Failed(_) => (false, CleanUp::HookFailed),
        };
        Some(HookResult { key: key.clone(), phase: self.phase, succeeded, is_spent: self.clean_up.contains(&policy) })
    }

    pub fn step(&self, instance: &Manifest, found: &Observed<Value>, ownership_context: &OwnershipContext) -> HookStep {
        let (key, report) = (&instance.key, |state| HookStep::Report(state, None));
        let (object, live) = match (found, found.metadata()) {
            (Observed::Present(object), Observed::Present(live)) => (object, live),
            (_, Observed::Unknown(why)) => return report(HookState::Pending(format!("it cannot be read: {why}"))),
            _ => return HookStep::Apply(Difference::Absent),
        };
        let (state, ownership) = (state_of(key, object), ownership_context.judge(key, &live));
        let entry =
            Owner::of(key, &live).map(|owner| Entry { role: instance.role, ..Entry::from_marks(&owner, &live) });
        // A sync that was overtaken has not cleaned up after itself. A delete hook must not pass for having run.
        let is_replaced = self.clean_up.contains(&CleanUp::BeforeHookCreation)
            || self.phase >= Phase::PreDelete
            || key.runs_to_completion()
            || self.result(key, &state).is_none_or(|result| result.is_spent);
        match (ownership, entry) {
            (Ownership::Theirs(owner), _) => report(HookState::Failed(format!("it belongs to {owner}"))),
            (Ownership::Ours(_), entry) if live.annotation(RUN_ANNOTATION) == Some(&instance.checksum) => {
                HookStep::Report(state, entry)
            }
            _ if live.is_terminating() => report(HookState::Pending("an earlier one is terminating".into())),
            (Ownership::Ours(Origin::Created), Some(entry)) if is_replaced && asks_to_be_kept(&live).is_none() => {
                HookStep::Spend(Entry { intent: Some(EntryIntent::Spent), ..entry })
            }
            // Applying onto it would run nothing, and take its old result for a new one.
            _ if key.runs_to_completion() => report(HookState::Failed(
                "an earlier one exists that is kept, or is not ours to delete; delete it".into(),
            )),
            _ => HookStep::Apply(ownership_context.difference(key, &live)),
        }
    }
}

fn state_of(key: &ObjectKey, object: &Value) -> HookState {
    let (health, phase) = (Health::of(&key.group_kind(), object), text(&object["status"]["phase"]));
    match health.status {
        _ if key.runs_to_completion() && phase == "Succeeded" => HookState::Succeeded,
        _ if key.is(WORKFLOW) && ["Failed", "Error"].contains(&phase) => HookState::Failed("it has failed".into()),
        HealthState::Healthy if key.is(WORKFLOW) => HookState::Pending("it has not finished".into()),
        HealthState::Healthy => HookState::Succeeded,
        HealthState::Degraded => HookState::Failed(health.message),
        _ => HookState::Pending(health.message),
    }
}

/// Whether a container of this hook is running. Cutting a migration short is worse than waiting for it, but one that
/// cannot start must not hold up the commit that fixes it.
pub fn is_at_work(key: &ObjectKey, object: &Value) -> bool {
    let status = &object["status"];
    let is_running = status["phase"] == "Running" || status["ready"].as_u64() > Some(0);
    key.runs_to_completion() && is_running && matches!(state_of(key, object), HookState::Pending(_))
}

//! The API gives each state twice: as the released word, and as an enum beside it.

use unmoor_model::api::{DeletionAction, HealthState, SyncState};

use crate::v1;

impl From<HealthState> for v1::HealthState {
    fn from(state: HealthState) -> Self {
        match state {
            HealthState::Healthy => Self::Healthy,
            HealthState::Suspended => Self::Suspended,
            HealthState::Progressing => Self::Progressing,
            HealthState::Missing => Self::Missing,
            HealthState::Degraded => Self::Degraded,
            HealthState::Unknown => Self::Unknown,
        }
    }
}

impl From<SyncState> for v1::SyncState {
    fn from(state: SyncState) -> Self {
        match state {
            SyncState::Synced => Self::Synced,
            SyncState::OutOfSync => Self::OutOfSync,
            SyncState::Unknown => Self::Unknown,
        }
    }
}

impl From<Option<DeletionAction>> for v1::LeftoverState {
    fn from(action: Option<DeletionAction>) -> Self {
        match action {
            None => Self::Held,
            Some(DeletionAction::Teardown) => Self::Teardown,
            Some(DeletionAction::Orphan) => Self::Orphan,
        }
    }
}

/// `GENERATED_ACTION_HAND_OVER` has the released word `hand over`.
fn word(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_lowercase().replace('_', " ")
}

impl v1::ObjectChange {
    pub fn new(object: &unmoor_model::ObjectKey, action: v1::ObjectAction, reason: String) -> Self {
        let word = word(action.as_str_name(), "OBJECT_ACTION_");
        Self { object: Some(object.into()), action: word, action_type: action.into(), reason }
    }
}

impl v1::GeneratedApplication {
    pub fn new(name: String, uid: String, action: v1::GeneratedAction, reason: String) -> Self {
        Self { name, uid, action: word(action.as_str_name(), "GENERATED_ACTION_"), action_type: action.into(), reason }
    }
}

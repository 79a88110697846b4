//! Decides whether a wave is healthy enough for the next wave to begin.

use serde_json::Value;
use unmoor_kube::{Target, View};
use unmoor_model::{
    api::{Health, HealthState},
    base::kinds,
    inventory::Applied,
    object::{
        health::{has_state, storage_class_awaited_by},
        metadata::Observed,
    },
    render::manifest::Manifest,
};

use super::compare::Comparison;

pub async fn wave_health(
    target: &Target,
    awaited: &[&Manifest],
    comparison: &Comparison<'_>,
    results: &[(&Manifest, Applied)],
) -> Health {
    // The watcher's view may be a moment old. It can show that the wave must wait, but only a live read ends the wait.
    let keys = awaited.iter().map(|manifest| &manifest.key);
    let cached = comparison.health(keys.clone().filter(|key| !key.is(kinds::VOLUME_CLAIM)), results);
    if !matches!(cached.status, HealthState::Healthy | HealthState::Degraded) {
        return cached;
    }

    let found = target.read_all(keys.filter(|key| has_state(&key.group_kind())).cloned().collect()).await;
    let mut parts = Vec::new();
    for manifest @ Manifest { key, .. } in awaited {
        let health = match found.get(key) {
            None => continue,
            Some(Observed::Present(claim)) if key.is(kinds::VOLUME_CLAIM) && waits_for_pod(target, claim).await => {
                continue;
            }
            Some(Observed::Present(object)) => Health::in_a_wave(key, object, &comparison.health_scripts),
            Some(Observed::Gone) if manifest.expires() && cached.status == HealthState::Healthy => continue,
            Some(Observed::Gone) => HealthState::Missing.because("it has been deleted"),
            Some(Observed::Unknown(why)) => HealthState::Unknown.because(why),
        };
        parts.push((key, health));
    }
    Health::of_all(parts)
}

/// Whether a PersistentVolumeClaim is bound only once a Pod uses it. That Pod may be in a later wave, so waiting for
/// the claim would block the sync forever.
async fn waits_for_pod(target: &Target, claim: &Value) -> bool {
    let Some(class) = storage_class_awaited_by(claim) else { return false };
    let class = target.read(&class, View::Whole).await;
    class.present().is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer")
}
